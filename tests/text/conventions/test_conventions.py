import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import eartune
from eartune.core.errors import EartuneError
from eartune.core.files import write_json_lines
from eartune.results.store import load_predictions
from eartune.text.conventions.convention import ASPECTS, Line, render

WRITTEN = [
    "Take 500mg of Piopar-MF, from Acme Ltd today.",
    "Zenith Inc sold 20,000 packs of 5ml for follow-up.",
    "Give 2.5mg, says Nova Corp, to 30,000 non-smokers.",
    "Orbit Ltd made 40,000 of the 10ml pre-fill.",
]
AS_WRITTEN = dict(zip(ASPECTS, ["digits", "joined", "commas", "short", "kept", "kept", "cased"], strict=True))


def manifest(file, texts, **fields):
    write_json_lines(file, [{"audio_filepath": f"{n}.wav", "text": text, **fields} for n, text in enumerate(texts)])
    return file


@pytest.mark.parametrize(
    ("styles", "text", "expected"),
    [
        ("numbers=digits", "one five two oh seven", "15207"),
        ("numbers=digits", "Nine thousand six hundred and five, twenty-five", "9605, 25"),
        ("numbers=digits", "the twenty second of May nineteen sixty two", "the 22nd of May 1962"),
        ("numbers=digits", "no one waits a second for a hundred people", "no one waits a second for 100 people"),
        ("numbers=digits", "two five milligram tablets", "2 5 milligram tablets"),
        ("numbers=digits", "One point five Million dollars", "1.5 Million dollars"),
        ("units=spelled", "5 mM at 2 Mb, 5 MM at 2 mb", "5 mM at 2 Mb, 5 millimeters at 2 megabytes"),
        ("numbers=digits units=joined", "one milligram or two point five ml", "1mg or 2.5ml"),
        ("numbers=words units=spelled", "21kg and 1 mg of B12", "twenty one kilograms and one milligram of B12"),
        ("numbers=words", "the 21st of 3,000.", "the twenty first of three thousand."),
        ("units=spaced", "5 millilitres, 2GHz, 3mg/kg", "5 ml, 2 GHz, 3mg/kg"),
        ("separators=commas", "20000 in 15217", "20,000 in 15217"),
        ("separators=none", "1,00,000 and 1,2", "100000 and 1,2"),
        (
            "suffixes=long",
            "Acme Pvt. Ltd. sells. So does Nova Inc.",
            "Acme Private Limited sells. So does Nova Incorporated.",
        ),
        ("suffixes=short case=lower", "Acme Limited has limited stock", "acme ltd has limited stock"),
        ("hyphens=spaces", "Piopar-MF, COVID-19, 5-10, -3", "Piopar MF, COVID 19, 5-10, -3"),
        ("punctuation=none", '"Yes," it\'s 2.5 at 10:30!', "Yes it's 2.5 at 10:30"),
    ],
)
def test_a_label_is_rewritten(styles, text, expected):
    convention = dict(pair.split("=") for pair in styles.split())
    assert render(Line(text), convention) == (expected, convention)


@pytest.mark.parametrize("text", ["in 1990", "250 or 2", "$5", "at 10:30", "007", "2.50", "2.5th", "9" * 5000])
def test_digits_with_several_readings_stay_and_the_prompt_says_digits(text):
    assert render(Line(text), {"numbers": "words"}) == (text, {"numbers": "digits"})


@pytest.mark.parametrize("text", ["half a million", "a quarter of a billion", "the one hundred and twentieth day"])
def test_words_that_digits_would_garble_stay_and_the_prompt_says_words(text):
    assert render(Line(text), {"numbers": "digits"}) == (text, {"numbers": "words"})


def test_english_words_never_enter_another_language():
    assert render(Line("Nimm 5 mg", english=False), {"numbers": "words", "case": "lower"}) == (
        "nimm 5 mg",
        {"case": "lower"},
    )


@given(
    st.lists(
        st.sampled_from(f"{' '.join(WRITTEN)} one oh twenty and point a hundred 1990 ſix İ fifth".split()), max_size=9
    ),
    st.fixed_dictionaries({name: st.sampled_from(list(aspect.styles)) for name, aspect in ASPECTS.items()}),
)
def test_a_stated_style_is_never_contradicted_by_its_label(words, convention):
    text, stated = render(Line(" ".join(words)), convention)
    assert all(ASPECTS[name].shown_by(text) <= {style} for name, style in stated.items())


def test_a_source_is_compared_with_the_target(tmp_path):
    target = manifest(tmp_path / "dev.json", WRITTEN)
    (source := tmp_path / "catalogue.txt").write_text("Acme Limited sells 5 mg\n" * 3)
    assert eartune.conventions_infer(target)["convention"] == AS_WRITTEN
    assert eartune.conventions_compare(target, target)["conflicts"] == []
    conflicts = eartune.conventions_compare(source, target)["conflicts"]
    assert {each["aspect"]: (each["source"], each["fixable"]) for each in conflicts} == {
        "units": ("spaced", True),
        "suffixes": ("long", True),
        "punctuation": ("none", False),
    }
    mixed = manifest(tmp_path / "mixed.json", ["5 cats", "five cats"] * 3)
    assert "numbers" not in eartune.conventions_infer(mixed)["convention"]


@pytest.mark.parametrize("name", ["lines.txt", "table.csv", "manifest.txt"])
def test_text_is_read_as_users_save_it(tmp_path, name):
    lines = {
        "lines.txt": [line.replace(" ", "\xa0") for line in WRITTEN],
        "table.csv": ["Id;Sentence", *(f"{n};{line}" for n, line in enumerate(WRITTEN))],
        "manifest.txt": [json.dumps({"text": line}) for line in WRITTEN],
    }[name]
    (tmp_path / name).write_text("\r\n".join([*lines, "", ""]), encoding="utf-8-sig", newline="")
    found = eartune.conventions_infer(tmp_path / name)
    assert (found["rows"], found["convention"]) == (4, AS_WRITTEN)


def test_rendered_rows_state_their_convention_and_outputs_are_checked_against_it(tmp_path):
    source = manifest(tmp_path / "train.json", ["enter five", "enter forty two", "stop"], lang="en", context="Listen.")
    like = manifest(tmp_path / "dev.json", ["Enter 1", "Enter 2", "Enter 3"])
    result = eartune.conventions_render(source, tmp_path / "out.json", like=like, only=["numbers", "case"])
    assert result["prompt"] == "Transcribe the audio. Style: numbers in digits; capitals."
    assert "No row can teach case=cased" in result["warnings"][0]
    rows = load_predictions(tmp_path / "out.json")
    assert [row["text"] for row in rows] == ["enter 5", "enter five", "enter 42", "enter forty two", "stop"]
    assert [row["context"] for row in rows[:2]] == [
        f"Listen. Style: numbers in {style}; lower case." for style in ("digits", "words")
    ]

    outputs = ["enter 9", "enter five", "enter forty 2", "enter", "stop"]
    write_json_lines(
        tmp_path / "pred.json", [row | {"pred_text": text} for row, text in zip(rows, outputs, strict=True)]
    )
    checked = eartune.conventions_check(tmp_path / "pred.json")
    assert (checked["followed"], checked["rows"], checked["styles"]["numbers=digits"]["percent"]) == (3, 5, 50)


def test_rendering_refuses_what_would_spoil_labels(tmp_path):
    source, out = manifest(tmp_path / "train.json", WRITTEN), tmp_path / "out.json"
    eartune.conventions_render(source, done := tmp_path / "done.json", language="en")
    for arguments, options, message in [
        ((source, out), {}, "line 1: .*no `lang`"),
        ((done, out), {"language": "en", "styles": {"case": "lower"}}, "rendered already"),
        ((source, source), {"overwrite": True}, "one of the inputs"),
        ((source, out), {"styles": {"numbers": "digit"}}, "Did you mean 'digits'"),
        ((source, out), {"only": ["number"]}, "Did you mean 'numbers'"),
        ((source, out), {"copies": 1000}, "from 1 to 16"),
    ]:
        with pytest.raises(EartuneError, match=message):
            eartune.conventions_render(*arguments, **options)
    assert not out.exists()


def test_the_command_prints_a_prompt_without_torch(tmp_path):
    arguments = ["conventions", "infer", manifest(tmp_path / "dev.json", WRITTEN), "--only", "units", "--prompt-only"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "eartune", *arguments], capture_output=True, text=True
    )
    assert done.stdout == "Transcribe the audio. Style: units joined, as in 5mg.\n" and " torch" not in done.stderr
