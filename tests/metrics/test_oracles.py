"""Every figure against an independent implementation."""

import re
import subprocess

import jiwer
import kaldialign
import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scored_outputs import needs_sctk, noisy_systems, scored
from sklearn import metrics

from eartune.metrics.correlation import regression_metrics
from eartune.metrics.detection import detection_metrics
from eartune.metrics.metric import percentage
from eartune.metrics.resampling import Resampler
from eartune.results.score import grade, score_rows
from eartune.tasks.registry import get_task

KINDS = ("substitutions", "deletions", "insertions")
sentences = st.lists(st.sampled_from(["a", "b", "the", "cat", "cats", "é", "007"]), max_size=10).map(" ".join)


def values(score):
    return {name: figure["value"] for name, figure in score["metrics"].items()}


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=6).filter(lambda pairs: pairs[0][0]))
def test_error_counts_equal_jiwers(pairs):
    said, heard = map(list, zip(*pairs, strict=True))
    rows = [{"text": text, "pred_text": output} for text, output in pairs]
    words, characters = jiwer.process_words(said, heard), jiwer.process_characters(said, heard)
    for metric, oracle in (("wer", words), ("cer", characters)):
        measurement = grade(get_task(metric=metric), rows).measurement
        assert [measurement.details[kind] for kind in KINDS] == [getattr(oracle, kind) for kind in KINDS]
        rates = {each.name: each.value() for each in measurement.metrics}
        assert rates == pytest.approx({"wer": 100 * words.wer, "cer": 100 * characters.cer})


@needs_sctk
def test_errors_agree_with_sclite(tmp_path):
    references, (outputs,) = noisy_systems(300, 1)
    for name, texts in (("ref", references), ("hyp", outputs)):
        (tmp_path / name).write_text("".join(f"{text} (s-{row})\n" for row, text in enumerate(texts)))
    command = ["sctk", "sclite", "-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm", "-o", "rsum", "stdout"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    _, length, _, *kinds, errors, _ = map(int, re.findall(r"\d+", re.search(r"\| Sum .*", report)[0]))
    score = scored(references, outputs)
    assert (score["reference_length"], sum(score[kind] for kind in KINDS)) == (length, errors)
    # Among alignments with equally many errors, sclite prefers a deletion and an insertion to two substitutions.
    assert score["deletions"] - score["insertions"] == kinds[1] - kinds[2]


def test_leaderboard_protocol_merges_compounds_as_kaldialign_does():
    said, heard = ["the white paper is good", "football game"], ["the whitepaper is food", "foot ball game"]
    oracle = kaldialign.batch_error_rate(map(str.split, said), map(str.split, heard), merge_compounds=True)
    assert scored(said, heard, normalizer="leaderboard")["value"] == pytest.approx(100 * oracle["err_rate"])
    assert scored(said, heard, normalizer="english")["value"] > 100 * oracle["err_rate"]


def test_bleu_and_chrf_equal_sacrebleus_with_uneven_references():
    first, (second, outputs) = noisy_systems(1100, 2)
    second = [text if row % 2 and text else None for row, text in enumerate(second)]
    score = scored([list(filter(None, pair)) for pair in zip(first, second, strict=True)], outputs, "translation")
    bleu, chrf = sacrebleu.corpus_bleu(outputs, [first, second]), sacrebleu.corpus_chrf(outputs, [first, second])
    assert values(score) == pytest.approx({"bleu": bleu.score, "chrf": chrf.score})


@pytest.mark.parametrize(
    ("said", "heard", "tokenizer"),
    [
        ("Hello, big wide World.", "hello, big wide World.", "13a"),
        ("我明天去北京看 NBA 比赛。", "我今天去北京看 NBA 比赛。", "zh"),
        ("明日は東京に行きます", "今日は東京に行きます", "char"),
        ("ฉันกินข้าวแล้ว", "ฉันกินข่าวแล้ว", "char"),
    ],
)
def test_bleu_uses_the_tokenizer_that_the_script_needs(said, heard, tokenizer):
    score = scored([said], [heard], "translation")
    assert f"tokenizer:{tokenizer}|" in score["signature"]
    assert 0 < score["value"] == pytest.approx(sacrebleu.corpus_bleu([heard], [[said]], tokenize=tokenizer).score)


@pytest.mark.parametrize("seed", range(3))
def test_classification_equals_scikit_learns(seed):
    random, labels = np.random.default_rng(seed), ["cat", "dog", "owl"]
    expected = random.choice(labels, 80, p=[0.6, 0.3, 0.1]).tolist()
    given = random.choice([*labels, "hm"], 80).tolist()
    score = scored(expected, given, "classification")
    assert values(score) == pytest.approx(
        {
            "accuracy": 100 * metrics.accuracy_score(expected, given),
            "unweighted_accuracy": 100 * metrics.recall_score(expected, given, labels=labels, average="macro"),
            "macro_f1": 100 * metrics.f1_score(expected, given, labels=labels, average="macro"),
        }
    )
    matrix = [[score["confusion"][row].get(column, 0) for column in [*labels, "(unparsed)"]] for row in labels]
    assert matrix == metrics.confusion_matrix(expected, given, labels=[*labels, "hm"])[:3].tolist()
    precisions = metrics.precision_score(expected, given, labels=labels, average=None)
    assert [score["classes"][label]["precision"] for label in labels] == pytest.approx(100 * precisions)
    assert score["unparsed_rate"] == 100 * given.count("hm") / 80


def test_multilabel_equals_scikit_learns():
    labels = np.array(["block", "dog_bark", "Speech, male"])
    expected, given = np.random.default_rng(0).random((2, 60, 3)) < 0.4
    outputs = [", ".join(labels[row]).replace("_", " ") or "None." for row in given]
    assert values(scored([labels[row].tolist() for row in expected], outputs, "multilabel")) == pytest.approx(
        {
            "micro_f1": 100 * metrics.f1_score(expected, given, average="micro"),
            "macro_f1": 100 * metrics.f1_score(expected, given, average="macro"),
            "exact_match": 100 * metrics.accuracy_score(expected, given),
        }
    )


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_rank_metrics_equal_the_oracles_with_ties_and_weights(decimals):
    random = np.random.default_rng(decimals)
    truth = random.normal(size=70).round(decimals)
    guess = (truth + random.normal(size=70)).round(decimals)
    ours = [*detection_metrics(truth > 0.3, guess), *regression_metrics(truth, guess)]
    for repeats in (np.ones(70, dtype=int), random.integers(0, 4, 70)):
        x, y = np.repeat(truth, repeats), np.repeat(guess, repeats)
        alarms, hits, _ = metrics.roc_curve(x > 0.3, y)
        eer = optimize.brentq(lambda rate, alarms=alarms, hits=hits: 1 - rate - np.interp(rate, alarms, hits), 0, 1)
        assert {each.name: each.weighted(np.arange(70), repeats[None] * 1.0)[0] for each in ours} == pytest.approx(
            {
                "eer": 100 * eer,
                "auc": 100 * metrics.roc_auc_score(x > 0.3, y),
                "pearson": stats.pearsonr(x, y).statistic,
                "spearman": stats.spearmanr(x, y).statistic,
                "mae": metrics.mean_absolute_error(x, y),
            }
        )


@pytest.mark.parametrize("rows", [300, 3000])
def test_the_interval_is_scipys_bootstrap_even_when_rows_are_pooled(rows):
    misses = np.random.default_rng(0).exponential(size=rows)
    pairs = [{"score": index, "pred_text": str(index + miss)} for index, miss in enumerate(misses)]
    low, high = score_rows(get_task("regression", metric="mae"), pairs)["interval"]
    oracle = stats.bootstrap([misses], np.mean, n_resamples=2000, method="percentile", rng=0).confidence_interval
    assert (low, high) == pytest.approx(oracle, abs=0.06 * (high - low))


@pytest.mark.parametrize(("wins", "losses", "ties", "tolerance"), [(7, 1, 2, 1e-9), (20, 10, 300, 0.02)])
def test_the_paired_test_on_right_and_wrong_is_mcnemars(wins, losses, ties, tolerance):
    before, after = np.repeat([[0, 1, 1], [1, 0, 1]], [wins, losses, ties], axis=1)
    p_value = Resampler("row", np.arange(len(before))).p_value(percentage("a", before), percentage("a", after))
    assert p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, abs=tolerance)
