"""What is compared with what. A trial is one piece of work, and its rivals share eartune's timing of it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from plain_loop import TRAINING_ROWS
from processes import apart

from eartune.core.files import write_json_lines
from eartune.core.records import SAMPLE_RATE
from sides import decoding, matmul, peer, qwen3_asr, training, whisper
from sides.stopwatch import Figures
from sides.work import Work

Started = AbstractContextManager[Callable[[], Figures]]


class Rival(NamedTuple):
    """A `peer` is a program in an environment of its own. Its `side` starts it, given that environment's Python.

    `pads` says that it gives a Whisper encoder the exact 30 s window. `batched` says that it takes `Work.batch_rows`.
    """

    name: str
    description: str
    bar: float | None
    side: Callable[[Work], Figures] | Callable[[Work, str], Started]
    peer: str | None = None
    pads: bool = False
    batched: bool = False


class Trial(NamedTuple):
    """`data` is an option's name, and `model` a property of `Models`. `rows` is the sample that a CPU takes."""

    description: str
    data: str
    model: str
    rows: int
    ours: Callable[[Work], Figures]
    rivals: list[Rival]

    @property
    def name(self) -> str:
        return self.rivals[0].name


def _start_nemo(work: Work, python: str) -> Started:
    rows = (
        {"audio_filepath": clip.path, "offset": clip.offset, "duration": count / SAMPLE_RATE, "text": example.text}
        for example, count in zip(work.examples, work.samples, strict=True)
        for clip in example.audio
    )
    write_json_lines(manifest := work.scratch / "nemo.json", rows)
    job = {"checkpoint": work.model[0], "manifest": manifest, "epochs": work.epochs, "rows": TRAINING_ROWS}
    job |= {"device": work.device, "precision": work.compute.precision, "workers": work.loader_workers}
    return peer.start(python, "sides.nemo_salm", job)


def _start_vllm(work: Work, python: str) -> Started:
    stop_ids = apart(decoding.save_embeddings, work, file := work.scratch / "embeddings.safetensors")
    job = {"llm": work.model[0] / "llm", "embeddings": file, "caps": work.caps, "stop_ids": stop_ids}
    job |= {"device": work.device, "precision": work.compute.precision}
    # As one process, vLLM computes on every core, and its memory is that process's.
    variables = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
    variables |= {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    return peer.start(python, "sides.vllm_embeddings", job, **variables)


_PLAIN, _GENERATE = "the plain loop", "`generate`"
TRIALS = [
    Trial(
        "training",
        "data",
        "composed",
        24,
        training.by_eartune,
        [
            Rival("train", _PLAIN, 8, training.by_plain_loop, pads=True),
            Rival(
                "bucketed",
                f"{_PLAIN} with length bucketing",
                6,
                partial(training.by_plain_loop, bucketed=True),
                pads=True,
            ),
            Rival("matmul", "this machine's matmul rate", 0.5, matmul.fastest_product),
        ],
    ),
    Trial(
        "training on long clips",
        "long_data",
        "composed",
        8,
        training.by_eartune,
        [Rival("long", _PLAIN, 4, training.by_plain_loop, pads=True)],
    ),
    Trial(
        "training the encoder too",
        "data",
        "composed",
        8,
        partial(training.by_eartune, settings={"encoder.train": "full"}),
        [Rival("encoder", _PLAIN, 4, partial(training.by_plain_loop, train_encoder=True), pads=True)],
    ),
    Trial(
        "training a SALM whose encoder is random",
        "data",
        "salm",
        16,
        training.by_eartune,
        [Rival("salm", "NeMo's `SALM`", 2, _start_nemo, peer="nemo")],
    ),
    Trial(
        "decoding",
        "dev",
        "export",
        32,
        decoding.by_eartune,
        [Rival("decode", _GENERATE, 6, decoding.by_generate, pads=True, batched=True)],
    ),
    Trial(
        "decoding from the same embeddings",
        "dev",
        "export",
        32,
        partial(decoding.by_eartune, encoded=True),
        [Rival("vllm", "vLLM", 1.5, _start_vllm, peer="vllm")],
    ),
    Trial(
        f"decoding {decoding.CANDIDATES} candidates, with one encoding and drafts",
        "dev",
        "run",
        32,
        partial(decoding.candidates, cached=True, drafted=True),
        [
            Rival("candidates", "separate decodes", 2, partial(decoding.candidates, cached=False, drafted=False)),
            Rival("drafts", "one encoding, no drafts", None, partial(decoding.candidates, cached=True, drafted=False)),
        ],
    ),
    Trial(
        "training Whisper whole",
        "data",
        "whisper",
        16,
        partial(training.by_eartune, settings=whisper.WHOLE),
        [Rival("whisper-train", "`Seq2SeqTrainer`", 2, whisper.by_seq2seq_trainer, pads=True)],
    ),
    Trial(
        "decoding with Whisper",
        "dev",
        "whisper",
        32,
        decoding.by_eartune,
        [Rival("whisper-decode", _GENERATE, 2, whisper.by_generate, pads=True, batched=True)],
    ),
    Trial(
        "training a random Qwen3-ASR",
        "data",
        "qwen3_asr",
        8,
        training.by_eartune,
        [Rival("qwen-train", _PLAIN, None, qwen3_asr.by_plain_loop)],
    ),
    Trial(
        "decoding with a random Qwen3-ASR",
        "dev",
        "qwen3_asr",
        16,
        decoding.by_eartune,
        [Rival("qwen-decode", _GENERATE, None, qwen3_asr.by_generate, batched=True)],
    ),
]
