import pytest

import eartune
from eartune.core.errors import EartuneError


def write_chunks(file, *rows, output="pred_text"):
    file.write_text("\n".join([f"Parent ID,Chunk Index,text,{output}", *rows]))
    return file


def test_a_perfect_system_scores_nothing_on_the_leaderboards_chunks(shared):
    score = eartune.score(shared / "inputs/layouts/leaderboard_chunks.jsonl")
    assert (score["value"], score["rows"]) == (0, 1)


def test_chunks_join_in_their_order_in_every_verb(tmp_path):
    words = " ".join("abcdefghijk")
    rows = [f"p,{index},{words},{word}" for index, word in enumerate(words.split())]
    right = write_chunks(tmp_path / "right.csv", *reversed(rows), "q,0,yes,yes")
    wrong = write_chunks(tmp_path / "wrong.csv", "q,0,yes,no", *rows, output="guess")
    change = eartune.compare(wrong, right, columns={"pred_text": "guess"})
    assert (change["baseline"]["value"], change["tuned"]["value"]) == (pytest.approx(100 / 12), 0)
    eartune.rover([wrong, right, right], out=tmp_path / "vote.jsonl", columns={"pred_text": "guess"})
    assert [eartune.score(tmp_path / "vote.jsonl")[name] for name in ("value", "rows")] == [0, 2]


def test_a_missing_chunk_is_said_and_a_repeated_one_refused(tmp_path):
    score = eartune.score(write_chunks(tmp_path / "a.csv", "p,0,a b c d,a b", "p,2,a b c d,d"))
    assert (score["value"], "Chunks are missing from 1 recording" in score["warnings"][0]) == (25, True)
    with pytest.raises(EartuneError, match="line 3: p has chunk 0 twice"):
        eartune.score(write_chunks(tmp_path / "a.csv", "p,0,a b,a", "p,0,a b,b"))


def test_chunks_with_references_of_their_own_stay_rows(tmp_path):
    score = eartune.score(write_chunks(tmp_path / "a.csv", "p,0,a,a", "p,1,b,language English<asr_text>b"))
    assert (score["value"], score["rows"]) == (0, 2)


def test_predictions_of_several_splits_say_so(tmp_path):
    (tmp_path / "a.csv").write_text("text,pred_text,split\na,a,train\nb,c,test")
    assert "holds several splits" in eartune.score(tmp_path / "a.csv")["warnings"][0]
