"""A run folder with a report, and no model behind it."""

import numpy as np

from eartune.audio.decode import write_audio
from eartune.core.files import read_json, write_json, write_json_lines
from eartune.core.records import SAMPLE_RATE
from eartune.results.compare import compare_rows
from eartune.results.wording import NOTHING_KEPT
from eartune.runs.run import Run
from eartune.tasks.registry import get_task

# Reference, baseline, tuned.
TEXTS = [
    *[
        (f"turn the {name} lamp on", f"turn {name} lamb on please", f"turn the {name} lamp on")
        for name in "abcdefghijk"
    ],
    ("close the door", "close the door", "close the drawer"),
]
# Name, metric, the base's figure, the limit, and a figure on each side of the limit.
MEASURES = [
    ("general speech", "wer", 10.0, 12.0, 11.0, 30.0),
    ("other languages", "cer", 40.0, 46.0, 41.0, 80.0),
    ("language detection", "accuracy", 90.0, 80.0, 88.0, 45.0),
    ("punctuation", "marks", 136.0, 108.8, 141.0, 3.0),
    ("silence", "clips with text", 1.0, 2.0, 0.0, 7.0),
    ("long recordings", "wer", 15.0, 18.0, 16.0, 50.0),
    ("dev clips joined", "wer", 20.0, 25.0, 9.0, 60.0),
    ("timed segments", "segments", 34.0, 20.4, 35.0, 12.0),
]


def make_kept(lost=(), unjudged=(), without=(), rows=30, **fields):
    """Every measure is within its limit, but for those that are named."""
    measures = [
        {
            "name": name,
            "metric": metric,
            "higher_is_better": limit < base,
            "baseline": base,
            "tuned": bad if name in (*lost, *unjudged) else good,
            "limit": None if name in unjudged else limit,
            "lost": name in lost,
            "rows": rows,
        }
        for name, metric, base, limit, good, bad in MEASURES
        if name not in without
    ]
    audio = {"source": "built-in", "synthetic": True, "model_labelled": False, "seconds": 510.0}
    return audio | {"specialized": False, "measures": measures} | fields


def make_kept_run(folder, kept, **changes):
    """As `make_run`, for a run that measured what it kept. If it lost something unasked, it exported nothing."""
    refused = any(each["lost"] for each in kept["measures"]) and not kept["specialized"]
    run, _ = make_run(folder, splits=("dev",) if refused else ("dev", "test"))
    stored = read_json(run.report_file) | {"kept": kept} | changes
    stored["verdict"] |= {"exported": not refused, "refusal": NOTHING_KEPT if refused else None}
    stored["model"]["parts"]["llm"] = {"mode": "lora", "parameters": 30_000_000, "trained": 1_000_000}
    keep = {"enabled": True, "specialize": kept["specialized"], "weight": 3.0}
    stored["settings"]["recipe"] |= {
        "keep": keep,
        "train": {"epochs": 4},
        "llm": {"lr": 1e-4},
        "guard": {"tolerance": 0.2},
    }
    write_json(run.report_file, stored)
    return run, run.report()


def make_run(folder, texts=TEXTS, task="asr", splits=("dev", "test"), synthetic=False, **fields):
    """Write a run folder whose scores come from the real comparison. Each row is second 1 to 3 of a rising tone.

    The stored report has only the fields that every release wrote. The one that is returned is read back from it.
    """
    run, audio = Run(folder / "run"), folder / "tone.wav"
    seconds = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    write_audio(audio, 0.3 * np.sin(2 * np.pi * np.where(seconds < 1, 200, 440) * seconds))
    scorer = get_task(task, target_field="text")
    clip = {"audio_filepath": str(audio), "offset": 1.0, "duration": 2.0, "finish_reason": "stop"}
    baseline, tuned = (
        [
            {"id": f"{row[0][:40]} {index}", **clip, "text": row[0], "pred_text": row[column], **fields}
            for index, row in enumerate(texts)
        ]
        for column in (1, 2)
    )
    change = compare_rows(scorer, baseline, tuned)
    data = {"rows": len(texts), "seconds": 2.0 * len(texts), "speakers": 1, "synthetic": synthetic}
    report = {
        "format_version": 1,
        "eartune": "0.1.0",
        "fingerprint": "0123456789abcdef",
        "task": task,
        "verdict": {"result": change["verdict"], "basis": splits[-1], "exported": True, "summary": "It changed."},
        "model": {
            "base": "some/encoder + some/llm",
            "family": "composed",
            "baseline_untrained": False,
            "parts": {"encoder": {"mode": "frozen", "parameters": 20_590_592, "trained": 0}},
        },
        **{split: change if split in splits else None for split in ("dev", "test", "guard")},
        "rival": None,
        "checks": [{"name": "Export", "status": "passed", "detail": "The reloaded model gives the same output."}],
        "curves": {
            "loss": [[step, 4 / step] for step in range(1, 101)],
            "candidates": [
                {"step": step, "dev": score, "guard": None, "selected": step == 75}
                for step, score in [(25, 30.0), (50, 9.0), (75, 2.0), (100, 3.0)]
            ],
        },
        "data": {split: data if split in ("train", *splits) else None for split in ("train", "dev", "test", "guard")},
        "settings": {
            "prompt": "Transcribe the audio.",
            "language": "en",
            "normalizer": scorer.normalizer,
            "decoder": {"strategy": "greedy"},
            "recipe": {"lora": {"rank": 32, "targets": ["q_proj", "v_proj"]}},
        },
        "timing": {
            "total_seconds": 600,
            "train_seconds": 420,
            "train_audio_seconds": 9000,
            "decode_seconds": 80,
            "device": "cpu",
            "peak_memory_gb": 2.5,
            "cost": None,
        },
    }
    for split in splits:
        write_json_lines(run.predictions_file(split, "tuned"), tuned)
    write_json(run.report_file, report)
    return run, run.report()
