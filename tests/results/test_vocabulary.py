import json

import pytest

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.results.store import load_predictions
from eartune.results.vocabulary import check_entities, describe_vocabulary
from eartune.tasks.registry import get_task


def examples(*rows):
    return [Example(str(line), (), row, "train.json", line) for line, row in enumerate(rows, 1)]


def test_recall_is_split_by_what_training_said(tmp_path):
    drugs = ["Piopar MF", "aspirin", "Zolvex"]
    row = {"text": "Ann takes Piopar MF, aspirin and Zolvex", "entities": {"drug": drugs, "name": "Ann"}}
    pair = [row | {"pred_text": "Ann takes a spring"}], [row | {"pred_text": "Anne takes piopar-MF and aspirin"}]
    train = examples({"text": "Piopar-MF for Anne", "entities": {"drug": "Piopar MF"}}, {"text": "ZOLVEX"})
    unlisted = tuple([side[0] | {"entities": None}] for side in pair)
    found = describe_vocabulary(tmp_path, get_task(), train, {"dev": pair, "test": unlisted})

    def table(split):
        return [(g["class"], g["seen"], g["baseline"]["recall"], g["tuned"]["recall"]) for g in found[split]["classes"]]

    assert table("dev") == [("drug", True, 0, 50), ("drug", False, 0, 100), ("name", False, 100, 0)]
    assert load_predictions(tmp_path / found["dev"]["file"]) == [
        {"term": "Zolvex", "class": "drug", "missed": 1, "seen": True},
        {"term": "Ann", "class": "name", "missed": 1, "seen": False},
    ]
    assert table("test") == [("drug", True, 0, 100)] and found["test"]["terms_from"] == "train"
    assert json.loads(json.dumps(found)) == found
    assert describe_vocabulary(tmp_path, get_task(), train[1:], {"dev": unlisted}) is None


def test_a_bad_entity_is_found_before_training():
    with pytest.raises(EartuneError, match=r"train\.json, line 2: Cannot read the entity"):
        check_entities(get_task(), examples({"entities": ["a"]}, {"entities": [{"name": "b"}]}))
