"""Questions about a recording. Each row's question is its prompt."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.columns import find_column
from eartune.data.fields import structured
from eartune.metrics.answers import UNANSWERABLE, grade_answer
from eartune.metrics.metric import percentage
from eartune.tasks.cells import as_list
from eartune.tasks.task import Measurement, Row, Task, as_text


class QuestionAnswering(Task):
    name = "qa"
    usual_fields = ("answers", "answer")
    metric_names = ("f1", "exact_match")
    answer_form = "Reply with as few words as possible, and no explanation."
    published_gain = "F1 43.3 to 84.4 on one benchmark (HeySQuAD)"

    def default_prompt(self, examples: Sequence[Example]) -> str:
        return f'Answer the question in the audio in a few words. If it has no answer, say "{UNANSWERABLE}".'

    def require_prompts(self, examples: Sequence[Example]) -> None:
        for example in examples:
            if example.prompt is None and (column := find_column(example.row, "question")):
                raise EartuneError(
                    f"the row has a {column!r} field but no prompt, so the model would never see the question. Add "
                    f"--column context={column}, or give --prompt if the question is spoken in the audio.",
                    example.file,
                    example.line,
                )

    def parse(self, value: Any) -> list[str]:
        """One answer, a list of them, or either of SQuAD's layouts. No answers means unanswerable."""
        value = structured(value)
        if isinstance(value, dict) and "text" in value:
            value = value["text"]
        answers = as_list(value)
        texts = [as_text(answer.get("text", answer) if isinstance(answer, dict) else answer) for answer in answers]
        return [text for text in texts if text.strip()]

    def write(self, reference: list[str]) -> str:
        return reference[0] if reference else UNANSWERABLE

    def measure(self, references: list[list[str]], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        f1, exact, answerable = np.array(list(map(grade_answer, references, outputs))).T
        parts = {"answerable": f1[answerable == 1], UNANSWERABLE: f1[answerable == 0]}
        details = {
            name: {"rows": len(part), "f1": float(100 * part.mean())} for name, part in parts.items() if len(part)
        }
        metrics = [percentage("f1", f1), percentage("exact_match", exact)]
        return Measurement(metrics, "f1", 100 * f1, 1 - f1, {"answers": "squad-1"}, details)
