import json

import pytest

import eartune
from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.origin import describe_origin
from eartune.reporting.terminal import describe_change, describe_score
from eartune.results.compare import compare_rows
from eartune.results.store import load_predictions
from eartune.results.vocabulary import check_entities, describe_vocabulary
from eartune.runs.verdict import make_verdict
from eartune.tasks.registry import get_task
from eartune.text.terms import TermFinder

WRONG, RIGHT = ([{"text": f"row {n}", "pred_text": f"{word} {n}"} for n in range(40)] for word in ("roe", "row"))


def examples(*rows):
    return [Example(str(line), (), row, "train.json", line) for line, row in enumerate(rows, 1)]


@pytest.mark.parametrize("marked", ["baseline", "tuned"])
def test_synthetic_speech_qualifies_the_verdict_whichever_file_says_so(saved, marked):
    sides = {"baseline": WRONG, "tuned": RIGHT}
    plain = eartune.compare(*(saved(name, rows) for name, rows in sides.items()))
    assert plain["headline"] == "Better" and "synthetic" not in describe_change(plain)
    sides[marked] = [row | {"Synthetic": flag} for row, flag in zip(sides[marked], ["TRUE", "no"] * 20, strict=True)]
    files = {name: saved(name, rows) for name, rows in sides.items()}
    change = eartune.compare(*files.values())
    assert change["verdict"] == "better" and change["synthetic"] and change["tuned"]["synthetic_rows"] == 20
    assert describe_change(change).startswith("Better on synthetic speech\n")
    assert "synthetic speech" in describe_score(eartune.score(files[marked])).splitlines()[0]


def test_a_score_against_a_models_labels_says_so(saved):
    score = eartune.score(saved("labels", [row | {"model_labelled": True} for row in RIGHT]))
    assert "40 of 40 rows have a model-labelled reference" in score["warnings"][0]


def test_the_verdict_gives_the_weighted_share_and_counts_real_dev_clips():
    real, made = examples(*[{"seconds": 3}] * 10), examples(*[{"seconds": 1, "synthetic": True}] * 90)

    def described(*sets, weights=(None,)):
        return describe_origin(sets, weights, lambda example: example.row["seconds"])

    def verdict(dev):
        data = {"train": described(real, made, weights=[0.5, 0.5]), "dev": described(dev), "test": None}
        changes = {"dev": compare_rows(get_task(), WRONG, RIGHT), "test": None, "guard": None}
        return make_verdict(changes, data, None, False, 0.15)

    assert described(real, made, weights=[None, None])["synthetic_share"] == 0.75
    mixed = verdict(real + made + made)
    assert (mixed["result"], mixed["headline"]) == ("better", "Better on synthetic speech")
    assert "75% real and 25% synthetic" in mixed["summary"] and "only 10 real clips, fewer than 100" in mixed["summary"]
    assert "no real clips" in verdict(made)["summary"]
    assert verdict(real * 10)["headline"] == "Better" and "clips" not in verdict(real * 10)["summary"]


def test_terms_are_whole_tokens_and_do_not_overlap():
    found = TermFinder([("a", "a"), ("an",), ("北", "京")]).count("a a a and 去北京")
    assert found == {("a", "a"): 1, ("北", "京"): 1}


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
