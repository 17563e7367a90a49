import pytest

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.evaluation.pseudo_labels import choose_labels
from eartune.text.normalizers import get_normalizer


def test_labels_are_kept_by_agreement():
    answers = {
        "sure": ["Open the door.", "open the door", "open the door"],
        "nearly": ["a b c d e", "a b c d e", "a b c d x"],
        "disputed": ["yes", "yes", "no"],
        "empty": ["", ".", ""],
        "loop": ["la la la"] * 3,
    }
    examples = [Example(name, (), {"text": "old", "pred_text": "stale"}) for name in answers]
    ends = {name: "length" if name == "loop" else "stop" for name in answers}
    decodes = [[{"pred_text": answers[name][at], "finish_reason": ends[name]} for name in answers] for at in range(3)]
    kept, dropped = choose_labels(examples, decodes, get_normalizer(), 0.9)
    assert dropped == {"empty": 1, "cut_off": 1, "disputed": 1}
    assert kept[1].row == {"original_text": "old", "text": "a b c d e", "model_labelled": True, "agreement": 0.9333}
    with pytest.raises(EartuneError, match="no label was kept"):
        choose_labels(examples[2:], [rows[2:] for rows in decodes], get_normalizer(), 0.9)
