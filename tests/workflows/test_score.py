import json
import os

import pytest
from scored_outputs import saved

import eartune
from eartune.core.errors import EartuneError

ROWS = [{"text": "open the door", "pred_text": "Open the door."}, {"text": "", "pred_text": "thank you"}]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=2),
        "text,pred_text\nopen the door,Open the door.\n,thank you\n",
        "\ufeffResults for May\r\n\r\nText;Pred Text\r\nopen the door;Open the door.\r\n;\r\n;thank you\r\n",
        "REFERENCE\tHYPOTHESIS\nopen the door\tOpen the door.\n\tthank you\n",
    ],
)
def test_a_file_as_users_save_it_scores_as_a_clean_one(content, tmp_path):
    (tmp_path / "saved").write_bytes(content.encode())
    assert eartune.score(tmp_path / "saved") == eartune.score(saved(tmp_path / "clean.jsonl", ROWS))


def test_columns_can_be_named_and_text_stands_in_for_a_tasks_field(tmp_path):
    file = saved(tmp_path / "p.jsonl", [{"Gold": "cat", "out": "dog", "text": "dog", "Speaker ID": "s1"}])
    options = {"task": "classification", "columns": {"pred_text": "out"}}
    named = eartune.score(file, target_field="gold", by=["Speaker ID"], **options)
    assert named["breakdowns"] == {"speaker": [{"group": "s1", "rows": 1, "value": 0}]}
    fallback = eartune.score(file, **options)
    assert fallback["value"] == 100
    assert "its 'text' is taken as the reference" in fallback["warnings"][0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "bad: The file has no rows"),
        ('{"text": "a"}', "bad: This is not a predictions file.*--column pred_text="),
        ('{"metric": "wer", "value": 3}', "bad: This is not a predictions file"),
        ('{"text": "", "pred_text": ""}\n\n{"text": "", "pred_text": null}', "bad, line 3: The row has no 'pred_text'"),
        ('{"text": "", "pred_text": ""}\n{"pred_text": "a"}', "bad, line 2: The row has no 'text'"),
    ],
)
def test_a_bad_file_is_named_with_its_line(content, message, tmp_path):
    (tmp_path / "bad").write_text(content)
    with pytest.raises(EartuneError, match=message):
        eartune.score(tmp_path / "bad")


def test_compare_names_the_file_and_line_of_a_fault_after_pairing(tmp_path):
    rows = [row | {"id": index} for index, row in enumerate(ROWS)]
    tuned, baseline = (
        saved(tmp_path / "tuned", rows),
        saved(tmp_path / "baseline", [rows[1] | {"text": "other"}, rows[0]]),
    )
    with pytest.raises(EartuneError, match=r"baseline, line 1: The reference is 'other' here and '' in .*tuned"):
        eartune.compare(baseline, tuned)


def test_score_prints_the_contracts_json_without_importing_torch(cli, tmp_path):
    done = cli("score", saved(tmp_path / "p.jsonl", ROWS), "--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    score = json.loads(done.stdout)
    assert (score["metric"], round(score["value"], 1), score["rows"], len(score["interval"])) == ("wer", 66.7, 2, 2)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "rapidfuzz" in imported
    assert imported.isdisjoint({"torch", "transformers", "scipy", "sklearn", "rich.table", "jinja2"})


def test_text_output_shows_the_result_and_disarms_escape_sequences(cli, tmp_path):
    hostile = "\x1b[2J[bold]\nred"
    baseline = saved(tmp_path / "a", [{"text": "red", "pred_text": hostile, "label": hostile}] * 8)
    tuned = saved(tmp_path / "b", [{"text": "red", "pred_text": "red"}] * 8)
    change = cli("compare", baseline, tuned).stdout
    labels = cli("score", baseline, "--task", "classification", "--by", "label").stdout
    assert change.startswith("Better\n") and labels.startswith("accuracy 100.0")
    assert all("\x1b" not in text and r"\x1b[2J[bold]\nred" in text for text in (change, labels))
    assert "WER 0.0" in cli("rover", baseline, tuned, tuned, "--out", tmp_path / "vote").stdout.splitlines()[4]


def test_mistakes_get_a_sentence_and_the_right_status(cli, tmp_path):
    missing, usage = (
        cli("score", tmp_path / "absent"),
        cli("score", saved(tmp_path / "p", ROWS), "--synonym", "furious"),
    )
    assert (missing.returncode, usage.returncode) == (1, 2)
    assert missing.stderr.startswith("Error: ") and "furious=anger" in usage.stderr


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_output_is_utf8_whatever_the_locale(flags, cli, tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    file = saved(tmp_path / "p", [{"label": "нет", "pred_text": "нет"}])
    assert "нет" in cli("score", file, "--task", "classification", *flags, env=ascii_only).stdout


@pytest.mark.parametrize("totals", ["Total,,,3", "Average:,2.5,2.5,", "TOTAL,,,\n,,,\n"])
def test_a_row_of_totals_is_not_scored(totals, tmp_path):
    (tmp_path / "p.csv").write_text(f"id,text,pred_text,duration\na,2,2,1\nb,3,3,2\n{totals}\n")
    with pytest.raises(EartuneError, match=r"line 4: .* row of totals"):
        eartune.score(tmp_path / "p.csv")


def test_the_word_total_can_be_a_transcript(tmp_path):
    (tmp_path / "p.csv").write_text("text,pred_text\ntotal,\ntotal,total\n")
    assert eartune.score(tmp_path / "p.csv")["value"] == 50


@pytest.mark.parametrize(
    ("header", "columns"), [("ref,hyp", None), ("Gold,Heard", {"Text": "gold", "pred_text": "heard"})]
)
def test_the_header_is_found_below_a_wider_title(header, columns, tmp_path):
    (tmp_path / "p.csv").write_text(f"Model,whisper,small\n{header}\na b,a c\n")
    assert eartune.score(tmp_path / "p.csv", columns=columns)["value"] == 50
