"""A small valid input for each parser, and the call that reads it. The fuzzer and the tests mutate them."""

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from eartune.core.files import json_line
from eartune.data.lineage import origins
from eartune.data.profile import profile
from eartune.data.read import read_source
from eartune.data.templates import fill
from eartune.data.texts import read_texts
from eartune.evaluation.prompt_candidates import Prompt, read_candidates
from eartune.recipe.load import load_recipe
from eartune.recipe.schema import Recipe
from eartune.results.reading import grade_files, read_in_step
from eartune.synthesis.inputs import Inputs
from eartune.synthesis.templates import Templates
from eartune.tasks.registry import get_task
from eartune.text.conventions.convention import ASPECTS, Line, render
from eartune.text.spoken import spoken_form


class Parser(NamedTuple):
    """A file's content is text, or rows to write as JSON lines. `read` is given the folder that holds the files."""

    files: dict[str, str | list[Any]]
    read: Callable[[Path], Any]


def as_bytes(content: str | list[Any]) -> bytes:
    return (content if isinstance(content, str) else "".join(f"{json.dumps(row)}\n" for row in content)).encode()


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def rows_of(name: str = "") -> Callable[[Path], Any]:
    def read(folder: Path) -> Any:
        reading = read_source(folder / name, every_split=True)
        # What was read must be fit to describe and to write.
        json_line([profile(reading.examples, []), [example.row for example in reading.examples]])
        return reading.examples

    return read


def graded(name: str, task_name: str) -> Callable[[Path], Any]:
    def read(folder: Path) -> Any:
        files = read_in_step([folder / name] * 2, task := get_task(task_name))
        json_line(files[0].rows)
        return grade_files(task, files[:1])

    return read


def fill_templates(folder: Path) -> Any:
    inputs = Inputs(folder / "texts.txt", folder / "terms.csv", None, None, folder / "say.txt", {})
    templates, rng = Templates([folder / "templates.txt"], inputs.terms, "en"), random.Random(0)
    return [templates._fill(template, {}, rng) for template in templates.templates]


_ROW = {"audio_filepath": "a.wav", "text": "language English<asr_text>no", "offset": 0.5, "duration": 1, "channel": "A"}
_REGIONS = [{"start": 0, "end": 1, "channel": 0, "labels": ["Al"]}, {"start": 1, "end": 2, "labels": ["Bo"]}]
_TURNS = [
    {"role": "user", "content": [{"type": "audio", "audio": "a.wav"}, {"type": "text", "text": "Who?"}]},
    {"role": "assistant", "content": "Al"},
]
_RECORDING = {
    "sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}],
    "transforms": [{"name": "Resample"}],
}
_SUPERVISION = {"start": 0, "duration": 1, "text": "no", "speaker": "al", "custom": {"site": "x"}}
_CUT = {"id": "a", "type": "MonoCut", "start": 0, "duration": 2, "channel": 0, "recording": _RECORDING}
_SCORES = {"scores": {"no": -1, "yes": -2}}
_FIELDS_OF_TASK = {
    "asr": {"text": "no", "entities": [["no", "word"]], "id": 1, "audio_filepath": "a.wav", "offset": 1, "lang": "en"},
    "translation": {"translation": ["no"]},
    "qa": {"answers": ["no"]},
    "classification": {"label": "no", **_SCORES},
    "multilabel": {"labels": ["no"]},
    "detection": {"label": "no", "label_score": 1, **_SCORES},
    "regression": {"score": 1, "pred_text": "1"},
}
_SECOND_ROW = {"id": 2, "pred_text": "2", "label": "yes", "score": 2, "label_score": 2}


def rewritten(folder: Path) -> list[Any]:
    """Each line in every convention, and as it is spoken."""
    styles = [{name: style} for name, aspect in ASPECTS.items() for style in aspect.styles]
    texts = [text for text, _ in read_texts(folder / "a.txt")]
    return [*(render(Line(text, True), style) for text in texts for style in styles), *map(spoken_form, texts)]


PARSERS = {
    "table": Parser(
        {"a.csv": 'Calls\n\naudio,text,start,end,split\na.wav,"no, ""Al""",0:01.5,3,train\nb.wav,yes,0,1,test\n'},
        rows_of("a.csv"),
    ),
    "json_lines": Parser(
        {"a.json": [_ROW | {"speaker": 1, "split": "dev", "_skipme": 0}, {"audio": {"path": "b.wav"}, "shard_id": 0}]},
        rows_of("a.json"),
    ),
    "derived_from": Parser(
        {"a.json": [_ROW | {"derived_from": f"{'0a' * 16}:0.5:1e-05:1 {'b' * 32}:0::"}]},
        lambda folder: list(map(origins, rows_of("a.json")(folder))),
    ),
    "json_array": Parser({"a.json": json.dumps([_ROW, _ROW], indent=1)}, rows_of("a.json")),
    "label_studio": Parser(
        {"a.json": [{"audio": "a.wav", "id": 1, "labels": _REGIONS, "transcription": ["no", "yes"]}]}, rows_of("a.json")
    ),
    "chat": Parser(
        {"a.json": [{"messages": _TURNS}, {"instruction": "Who?", "input": "a", "output": "Al", "audios": ["a.wav"]}]},
        rows_of("a.json"),
    ),
    "lhotse": Parser({"a.json": [_CUT | {"supervisions": [_SUPERVISION], "custom": {"a": 1}}]}, rows_of("a.json")),
    "kaldi": Parser(
        {"wav.scp": "r a.wav\n", "segments": "u r 0 1 A\nv r 1 -1\n", "text": "u no\nv\n", "utt2spk": "u al\n"},
        rows_of(),
    ),
    "folder": Parser(
        {"train/a.wav": "", "train/a.txt": "no\n", "test/1-2.wav": "", "test/1.trans.txt": "1-2 yes\n"}, rows_of()
    ),
    "audiofolder": Parser(
        {"train/a.wav": "", "test/a.wav": "", "metadata.jsonl": [{"file_name": "test/a.wav", "text": "no"}]}, rows_of()
    ),
    "ljspeech": Parser({"wavs/a.wav": "", "metadata.csv": "a|No 1.|No one.\nb|Yes\n"}, rows_of()),
    "chunks": Parser(
        {"a.json": [{"text": "no yes", "pred_text": "no", "parent_id": "p", "chunk_index": n} for n in (1, 0)]},
        graded("a.json", "asr"),
    ),
    "prediction_table": Parser({"a.tsv": "id\tref\thyp\n1\tno\tyes\n2\tyes\tyes\n"}, graded("a.tsv", "asr")),
    **{
        f"predictions_{task}": Parser(
            {
                "a.json": [
                    {"pred_text": "no", **fields},
                    {name: _SECOND_ROW.get(name, value) for name, value in {"pred_text": "", **fields}.items()},
                ]
            },
            graded("a.json", task),
        )
        for task, fields in _FIELDS_OF_TASK.items()
    },
    "recipe": Parser(
        {"a.yaml": "task: asr\nlora: &a {rank: 8, targets: [q_proj]}\ntrain:\n  epochs: 2\ndata: {columns: {a: b}}\n"},
        lambda folder: load_recipe(folder / "a.yaml"),
    ),
    "recipe_json": Parser(
        {"a.yaml": [{"labels": ["no", "yes"], "lora": {"rank": 8}, "data": {"columns": {"a": "b"}}, "llm.lr": 0.1}]},
        lambda folder: load_recipe(folder / "a.yaml"),
    ),
    "texts": Parser({"a.txt": "No.\n\nYes, 2.\n"}, lambda folder: read_texts(folder / "a.txt")),
    "written_numbers": Parser(
        {"a.txt": "Dr. X: $1,200.50, 3/4/2021, 9:05 pm: 2-3 mg, 1/2, IV, a@b.co\nTwenty one point five kilograms.\n"},
        rewritten,
    ),
    "templates": Parser(
        {
            "templates.txt": "Take {01..20} {mg|ml} of {drug}, {dose}.\n{term} or {drug2}\n",
            "texts.txt": "- No.\n- Yes.\n",
        }
        | {"terms.csv": "term,class,dose\nHbA1c,drug,low\n", "say.txt": "HbA1c = H B A one C\n"},
        fill_templates,
    ),
    "prompts": Parser(
        {"a.txt": "Say {lang}.\n{{a}} {context}\n"},
        lambda folder: [
            fill(each.text, {"lang": "en", "context": ["a"]})
            for each in read_candidates(folder / "a.txt", Prompt("Say.", "default"), Recipe(), get_task("asr"))
        ],
    ),
}
