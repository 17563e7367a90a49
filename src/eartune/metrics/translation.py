"""BLEU and chrF. sacrebleu counts and reduces; only the resampling is ours."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from eartune.metrics.metric import Metric, from_sums
from eartune.text.scripts import has_script, unit_for


def bleu_tokenizer(references: list[str]) -> str:
    """sacrebleu's tokenizers for Japanese and Thai need a dictionary or a download, so those go by character."""
    if unit_for(references) == "word":
        return "13a"
    others = sum(has_script(text, "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar") for text in references)
    return "char" if others > len(references) / 10 else "zh"


def translation_metrics(
    references: Sequence[list[str]], hypotheses: Sequence[str]
) -> tuple[list[Metric], np.ndarray, dict[str, Any]]:
    """BLEU and chrF against one or more references a row, each row's own chrF, and the settings behind them."""
    import sacrebleu

    tokenizer = bleu_tokenizer([texts[0] for texts in references])
    streams = list(zip_longest(*references))
    scorers: dict[str, Any] = {"bleu": sacrebleu.BLEU(tokenize=tokenizer, force=True), "chrf": sacrebleu.CHRF()}
    metrics = [_metric(name, scorer, streams, hypotheses) for name, scorer in scorers.items()]
    by_row = _reduce(scorers["chrf"], metrics[1].statistics)
    return metrics, by_row, {"tokenizer": tokenizer, "references": len(streams), "sacrebleu": sacrebleu.__version__}


def _metric(name: str, scorer: Any, streams: list[tuple[str, ...]], hypotheses: Sequence[str]) -> Metric:
    # sacrebleu keeps every reference's n-grams until a call ends.
    step = 1000
    statistics = np.concatenate(
        [
            scorer._extract_corpus_statistics(hypotheses[at : at + step], [texts[at : at + step] for texts in streams])
            for at in range(0, len(hypotheses), step)
        ]
    )
    return Metric(name, statistics, from_sums(lambda sums: _reduce(scorer, sums)))


def _reduce(scorer: Any, sums: np.ndarray) -> np.ndarray:
    return np.minimum([scorer._compute_score_from_stats(row.tolist()).score for row in sums], 100.0)
