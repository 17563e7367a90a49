import pytest
from made_up_run import make_run
from scored_outputs import saved

import eartune
from eartune.core.records import Example
from eartune.data.origin import describe_origin
from eartune.reporting.terminal import describe_change, describe_score
from eartune.results.wording import few_real_clips
from eartune.runs.verdict import with_verdict

WRONG, RIGHT = ([{"text": f"row {n}", "pred_text": f"{word} {n}"} for n in range(40)] for word in ("roe", "row"))


def examples(*rows):
    return [Example(str(line), (), row, "train.json", line) for line, row in enumerate(rows, 1)]


@pytest.mark.parametrize("marked", ["baseline", "tuned"])
def test_synthetic_speech_qualifies_the_verdict_whichever_file_says_so(marked, tmp_path):
    sides = {"baseline": WRONG, "tuned": RIGHT}
    plain = eartune.compare(*(saved(tmp_path / name, rows) for name, rows in sides.items()))
    assert plain["headline"] == "Better" and "synthetic" not in describe_change(plain)
    sides[marked] = [row | {"Synthetic": flag} for row, flag in zip(sides[marked], ["TRUE", "no"] * 20, strict=True)]
    files = {name: saved(tmp_path / name, rows) for name, rows in sides.items()}
    change = eartune.compare(*files.values())
    assert change["verdict"] == "better" and change["synthetic"] and change["tuned"]["synthetic_rows"] == 20
    assert describe_change(change).startswith("Better on synthetic speech\n")
    assert "synthetic speech" in describe_score(eartune.score(files[marked])).splitlines()[0]


def test_a_score_against_a_models_labels_says_so(tmp_path):
    score = eartune.score(saved(tmp_path / "labels", [row | {"model_labelled": True} for row in RIGHT]))
    assert "40 of 40 rows have a model-labelled reference" in score["warnings"][0]


def test_the_verdict_gives_the_weighted_share_and_counts_real_dev_clips(tmp_path):
    real, made = examples(*[{"seconds": 3}] * 10), examples(*[{"seconds": 1, "synthetic": True}] * 90)

    def described(*sets, weights=(None,)):
        return describe_origin(sets, weights, lambda example: example.row["seconds"])

    def verdict(dev):
        data = {"train": described(real, made, weights=[0.5, 0.5]), "dev": described(dev), "test": None, "guard": None}
        return with_verdict(make_run(tmp_path, splits=("dev",))[1] | {"data": data}, None)["verdict"]

    assert described(real, made, weights=[None, None])["synthetic_share"] == 0.75
    mixed = verdict(real + made + made)
    assert mixed["result"] == "better" and mixed["headline"].startswith("Better on synthetic speech")
    assert "75% real and 25% synthetic" in mixed["summary"]
    assert verdict(real * 10)["headline"].startswith("Better, ")
    assert "only 10 real clips, fewer than 100" in few_real_clips(described(real + made)["real_rows"])[0]
    assert "no real clips" in few_real_clips(described(made)["real_rows"])[0]
    assert few_real_clips(described(real * 10)["real_rows"]) == []
