import pytest
from scored_outputs import saved

import eartune
from eartune.core.errors import EartuneError
from eartune.data.rows import read_rows


@pytest.fixture
def files(tmp_path):
    outputs = ["x b c", "a y c", "a b z"]
    rows = [
        [{"id": 1, "text": "a b c", "pred_text": text}, {"id": 2, "text": "d", "pred_text": "d"}] for text in outputs
    ]
    return [saved(tmp_path / f"{index}.jsonl", each[:: -1 if index else 1]) for index, each in enumerate(rows)]


def test_rover_pairs_rows_writes_the_vote_and_scores_each_system(files, tmp_path):
    result = eartune.rover(files, out=tmp_path / "vote.jsonl")
    assert [row["pred_text"] for _, row in read_rows(tmp_path / "vote.jsonl")] == ["a b c", "d"]
    assert [system["score"]["value"] for system in result["systems"]] == [25, 25, 25]
    assert (result["score"]["value"], result["warnings"]) == (0, [])


def test_rover_needs_no_references(tmp_path):
    files = [saved(tmp_path / f"{text}.jsonl", [{"pred_text": text}]) for text in ("x b c", "a y c", "a b z")]
    assert eartune.rover(files, out=tmp_path / "vote.jsonl")["score"] is None
    assert next(read_rows(tmp_path / "vote.jsonl"))[1]["pred_text"] == "a b c"


def test_votes_that_cannot_work_get_a_note(files, tmp_path):
    def notes(chosen, **options):
        return " ".join(eartune.rover(chosen, out=tmp_path / "vote.jsonl", overwrite=True, **options)["warnings"])

    assert "three or more" in notes(files[:2])
    assert "half of the weight" in notes(files, weights=[5, 1, 1])
    assert "identical outputs" in notes([files[0], *files])


def test_rover_overwrites_nothing_and_checks_its_weights(files, tmp_path):
    kept = saved(tmp_path / "kept.jsonl", [{"mine": 1}])
    before = kept.read_bytes(), files[0].read_bytes()
    for options, message in (
        ({"out": kept}, "--overwrite"),
        ({"out": files[0], "overwrite": True}, "one of the inputs"),
        ({"out": tmp_path, "overwrite": True}, "is a folder"),
        ({"out": tmp_path / "new", "weights": [1, 1]}, "one positive --weight for each"),
        ({"out": tmp_path / "new", "weights": [1, 1, float("nan")]}, "one positive --weight for each"),
    ):
        with pytest.raises(EartuneError, match=message):
            eartune.rover(files, **options)
    assert (kept.read_bytes(), files[0].read_bytes()) == before


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("vote.csv", "JSON-lines"),
        ("a/vote", "a: this is not a folder.*another --out"),
        ("old", "absent: there"),
    ],
)
def test_rover_names_a_path_that_it_cannot_use(out, message, tmp_path):
    rows = [{"text": "a", "pred_text": "a"}]
    saved(tmp_path / "old", rows)
    with pytest.raises(EartuneError, match=message):
        eartune.rover([saved(tmp_path / "a", rows), tmp_path / "absent"], out=tmp_path / out, overwrite=True)
