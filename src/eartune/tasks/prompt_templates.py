"""Prompts worth trying: they name the language, the script, the domain and the form of the answer."""

from collections.abc import Sequence

from eartune.core.records import Example
from eartune.tasks.task import Task
from eartune.text.letters import count_scripts
from eartune.text.style import audit_style

_SAMPLE_ROWS = 500
_USUAL = 0.1
_OTHER_WAYS_TO_ASK = ("Write down exactly what is said, and nothing else.", "Give a word-for-word transcript.")


def built_in_prompts(
    task: Task, examples: Sequence[Example], default: str, language: str | None, domain: str | None
) -> list[str]:
    """The likeliest to help come first, since a small sweep tries only those. `language` is the speech's, by name."""
    answers = [task.target(example) for example in examples[:: len(examples) // _SAMPLE_ROWS + 1]]
    about = f"The recording is about this: {domain.rstrip('.')}." if domain else ""
    spoken = f"The speech is in {language}." if language else ""
    scripts = count_scripts(" ".join(answers)).most_common(1)
    written = f"Write in the {scripts[0][0]} script." if scripts and not task.closed_labels else ""
    form = task.answer_form or _transcript_form(answers)
    if task.transcribes and "{context}" not in default:
        second, third = _OTHER_WAYS_TO_ASK
    else:
        second, third = f"Listen carefully. {default}", f"You are an expert listener. {default}"
    templates = [
        (about, spoken, default, written, form),
        (spoken, default, written),
        (second, form),
        (about, default),
        (default, form),
        (about, spoken, third, written),
        (second,),
        (third, form),
        (third,),
    ]
    prompts = dict.fromkeys(" ".join(filter(None, parts)) for parts in templates)
    return [prompt for prompt in prompts if prompt != default]


def _transcript_form(references: Sequence[str]) -> str:
    style = audit_style(references, None)["references"]
    case = "lower case, " if style["case"] in ("lower", "upper") else ""
    punctuation = "punctuation" if style["punctuation"] >= _USUAL else "no punctuation"
    return f"Use {case}{punctuation}, and {'digits' if style['digits'] else 'words'} for numbers."
