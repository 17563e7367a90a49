"""Speech translation."""

from collections.abc import Sequence
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.fields import structured
from eartune.metrics.translation import translation_metrics
from eartune.tasks.cells import as_list
from eartune.tasks.task import Measurement, Row, Task, as_text

_SAMPLE_ROWS = 200


class Translation(Task):
    name = "translation"
    usual_fields = ("translation",)
    metric_names = ("bleu", "chrf")
    running_text = True
    answer_form = "Reply with the translation alone."
    published_gain = "BLEU 15.2 to 27.8 on one benchmark (CoVoST 2, English into Catalan)"
    # Published BLEU keeps case and punctuation.
    default_normalizer = "none"

    def default_prompt(self, examples: Sequence[Example]) -> str:
        languages = {example.row.get("target_lang") for example in examples}
        language = languages.pop() if len(languages) == 1 else None
        return f"Translate the audio into {language}." if language else "Translate the audio."

    def require_prompts(self, examples: Sequence[Example]) -> None:
        languages = {str(example.row.get("target_lang") or "") for example in examples if example.prompt is None}
        if len(named := sorted(languages - {""})) > 1:
            raise EartuneError(
                f"the rows go into several languages ({', '.join(named[:5])}), and no prompt tells the model which. "
                'Give each its own with: eartune data prompt IN OUT --template "Translate into {target_lang}."',
                examples[0].file,
            )

    def selection_metric(self, examples: Sequence[Example]) -> str | None:
        """BLEU counts 4-grams, so where the translations are shorter it is 0 even for perfect ones."""
        references = list(map(self.example_reference, examples[:: len(examples) // _SAMPLE_ROWS + 1]))
        bleu, chrf = self.measure(references, list(map(self.write, references)), []).metrics
        return None if bleu.value() else chrf.name

    def parse(self, value: Any) -> list[str]:
        value = structured(value)
        if value == []:
            raise EartuneError("The list of translations is empty. Give at least one.")
        return [as_text(text) for text in as_list(value)]

    def write(self, reference: list[str]) -> str:
        return reference[0]

    def measure(self, references: list[list[str]], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        normalize = self.normalize
        expected = [list(map(normalize, texts)) for texts in references]
        (bleu, chrf), by_row, settings = translation_metrics(expected, list(map(normalize, outputs)))
        warnings = []
        # The last column counts 4-grams in the outputs.
        if not bleu.statistics[:, -1].any():
            warnings.append("No output has four tokens, so BLEU is 0 however good they are. Use --metric chrf.")
        settings = {"normalizer": normalize.signature, **settings}
        details = {"tokenizer": settings["tokenizer"]}
        return Measurement([bleu, chrf], "chrf", by_row, 100 - by_row, settings, details, warnings)
