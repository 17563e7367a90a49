"""Aligners that fill a table take a long row in parts, and find what they would on the whole."""

import random
import subprocess
import sys

import kaldialign
import pytest

from eartune.core.files import write_json_lines
from eartune.text import align
from eartune.text.align import align_words, count_edits, count_edits_merging_compounds
from eartune.text.normalizers import get_normalizer
from eartune.text.voting import vote

WORDS = [first + second for first in ("bla", "gro", "mu", "pli", "sno") for second in ("ck", "nd", "mp", "rt", "sh")]


def speech(count, seed=0):
    return random.Random(seed).choices(WORDS, k=count)


def misheard(said, rate, seed):
    """Words are dropped, added, changed, joined and split."""
    rng, heard = random.Random(seed), ""
    for word in said:
        mistakes = ["", f" {word} {rng.choice(WORDS)}", f" {rng.choice(WORDS)}", word, f" {word[:2]} {word[2:]}"]
        heard += rng.choice(mistakes) if rng.random() < rate else f" {word}"
    return heard.split()


@pytest.mark.parametrize("rate", [0, 0.1, 0.4])
def test_a_long_row_has_the_errors_of_the_whole_table(rate):
    said = speech(1800)
    heard = get_normalizer("leaderboard")(" ".join(misheard(said, rate, seed=1))).split()
    assert len(list(align.short_spans(said, heard))) > 3
    whole = kaldialign.edit_distance(said, heard, merge_compounds=True)["total"]
    assert sum(count_edits_merging_compounds(said, heard)) == whole
    assert sum(kind != "equal" for kind, _, _ in align_words(" ".join(said), " ".join(heard), "leaderboard")) == whole


def test_texts_that_never_agree_are_cut_too():
    said, looped = speech(1500), ["you"] * 2500
    assert max(heard.stop - heard.start for _, heard in align.short_spans(said, looped)) < 1000
    assert count_edits_merging_compounds(said, looped) == count_edits(said, looped) == (1500, 0, 1000)


def test_a_vote_in_parts_is_the_vote_on_the_whole(monkeypatch):
    texts = [" ".join(misheard(speech(1500), 0.15, seed)) for seed in range(3)]
    in_parts = vote(texts, [1, 1, 1], get_normalizer())
    monkeypatch.setattr(align, "_MOST_CELLS", 10**9)
    assert in_parts == vote(texts, [1, 1, 1], get_normalizer())


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_a_row_of_19000_words_takes_no_more_memory_with_any_aligner(tmp_path):
    said = speech(19_000)
    for seed in range(3):
        row = {"id": "call", "text": " ".join(said), "pred_text": " ".join(misheard(said, 0.1, seed))}
        write_json_lines(tmp_path / f"{seed}.jsonl", [row])
    script = """if True:
        import pathlib, re, eartune
        from eartune.results.store import load_predictions
        from eartune.text.align import align_words

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000

        eartune.score("0.jsonl", normalizer="english")
        before, (row,) = peak(), load_predictions(pathlib.Path("0.jsonl"))
        eartune.score("0.jsonl", normalizer="leaderboard")
        align_words(row["text"], row["pred_text"], "leaderboard")
        eartune.rover(["0.jsonl", "1.jsonl", "2.jsonl"], out="voted.jsonl")
        print(peak() - before)
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) < 60
