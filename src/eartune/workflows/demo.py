"""A whole run that needs no data: synthetic voices speak a small task, and `finetune` learns it."""

from pathlib import Path

from eartune.core.files import StrPath
from eartune.core.progress import say
from eartune.results.report import Report
from eartune.synthesis.demo import demo_texts, prepare_speech
from eartune.workflows.finetune import finetune


def demo(out: StrPath = "runs/demo") -> Report:
    """Speak the task into OUT/speech, fine-tune on it, and return the report. A second call resumes the first."""
    say(
        "This demo's speech is synthetic: Piper voices speak short commands with invented product names, and one "
        "voice is held out for the test. It shows what the model gained, and what it kept of all that the base could "
        "do. That is how eartune works, not how a model does on real recordings."
    )
    speech = prepare_speech(Path(out), demo_texts())
    return finetune(
        out=out,
        train=[speech / "train.json"],
        dev=speech / "dev.json",
        test=speech / "test.json",
        model="openai/whisper-tiny",
        epochs=3,
        settings={"train.evaluations": 1},
        prepared=speech,
    )
