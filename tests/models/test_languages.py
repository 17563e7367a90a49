"""A language may be written in any standard way, and one that a model lacks runs as the language that was given."""

import pytest
import tones
from running import load, record_pieces, row_for, tone

import eartune
from eartune.core.errors import EartuneError
from eartune.core.files import read_json, write_json_lines
from eartune.core.records import TRANSCRIBE, Request
from eartune.data.read import read_examples
from eartune.models.families.languages import LANGUAGES, find_language, no_such_language
from eartune.results.store import load_predictions

WAVE = tone(8000)


@pytest.mark.parametrize(
    ("written", "whispers"),
    [
        *[("cmn", "zh"), ("nb", "no"), ("fil", "tl"), ("jv", "jw")],
        *[("cmn_Hans_CN", "zh"), ("nob", "no"), ("nno", "nn"), ("ger", "de"), ("iw", "he"), ("swh", "sw")],
        *[(" Javanese", "jw"), ("Filipino", "tl"), ("pt-BR", "pt"), ("yue", "yue")],
    ],
)
def test_any_code_or_name_of_a_language_finds_whispers(written, whispers):
    assert find_language(written, LANGUAGES) == whispers


def test_each_of_whispers_codes_and_names_finds_itself():
    assert all(
        find_language(code, LANGUAGES) == find_language(name, LANGUAGES) == code for code, name in LANGUAGES.items()
    )


@pytest.mark.parametrize(
    ("language", "advice"),
    [
        ("arz", "Set --language to ar (Arabic)."),
        ("Swiss German", "Set --language to de (German)."),
        ("yue", "Set --language to zh (Chinese)."),
        # Neither Hausa, which looks alike, nor English, which its speakers also know.
        ("hsb", "(Upper Sorbian). Set --language to the nearest language that it has."),
        ("ga", "(Irish). Set --language to the nearest language that it has."),
        ("cz", "which is no language's code or name. Write one such as en."),
    ],
)
def test_only_a_related_language_is_suggested(language, advice):
    known = LANGUAGES.keys() - {"yue"}
    assert not find_language(language, known)
    assert no_such_language("Whisper", language, known).endswith(advice)


@pytest.mark.parametrize(
    ("family", "spellings"),
    [
        ("qwen3_asr", {"cmn": "language Chinese", "tgl": "language Filipino", "zul": "language Zulu"}),
        ("gemma4", {"nb": "in Norwegian", "hsb": "in Upper Sorbian"}),
        ("voxtral", {"cmn": "lang:zh", "jw": "lang:jv", "fil": "lang:tl"}),
    ],
)
def test_the_other_families_name_a_language_in_their_own_way(checkpoint, family, spellings):
    model = load(checkpoint(family))
    for language, said in spellings.items():
        prompt = row_for(model, WAVE, language=language).prompt
        assert said in model.processor.tokenizer.decode([token for token in prompt if token >= 0])
    request = model.processor.with_stand_in(Request("", (), TRANSCRIBE, language="hsb"), "cs")
    assert request.language == ("cs" if family == "voxtral" else "hsb")


def in_language(manifest, language):
    write_json_lines(manifest, [each.row | {"lang": language} for each in read_examples(manifest)])
    return manifest


def test_a_language_that_whisper_lacks_runs_as_the_one_given(short_whisper, tmp_path):
    sets = tones.write_sets(tmp_path, train=48, dev=8, guard=4)
    sets = {name: in_language(manifest, "hsb") for name, manifest in sets.items()}
    settings = {"encoder.train": "full", "llm.train": "full", "encoder.lr": 3e-3, "encoder.window": "padded"}
    job = {"model": short_whisper, **sets, "settings": tones.QUICK | settings | {"train.evaluations": 1}}
    with pytest.raises(EartuneError, match=r"line 1: Whisper has no language 'hsb' \(Upper Sorbian\)"):
        eartune.finetune(**job, out=tmp_path / "refused")
    report = eartune.finetune(**job, language="cs", out=(run := tmp_path / "run"))
    assert report["settings"]["stand_in_languages"] == {"hsb": "cs"}
    assert [check["status"] for check in report["checks"] if check["code"] == "language"] == ["warning"]
    assert "no language `hsb`, so those rows ran as `cs`" in (run / "model/README.md").read_text()
    assert read_json(run / "model/generation_config.json")["language"] == "cs"

    assert eartune.eval(run, sets["dev"], tmp_path / "dev.jsonl")["value"] == report["dev"]["tuned"]["value"]
    row = load_predictions(tmp_path / "dev.jsonl")[0]
    assert row["lang"] == "hsb"
    assert eartune.transcribe(run, row["audio_filepath"])["transcripts"][0]["text"] == row["pred_text"]


def test_eval_replaces_only_the_languages_that_whisper_lacks(short_whisper, tmp_path, monkeypatch, capsys):
    def evaluate(name, *languages):
        rows = [each.row | {"lang": own} for each, own in zip(examples, languages, strict=True)]
        write_json_lines(data := tmp_path / f"{name}.json", rows)
        options = {"language": "cs", "verify": True, "settings": {"decode.tokens_per_second": 1}}
        eartune.eval(short_whisper, data, tmp_path / f"{name}.jsonl", **options)

    examples, pieces = read_examples(tones.write_set(tmp_path, "rows", 2, 0)), record_pieces(monkeypatch)
    evaluate("mixed", "zul", "eng")
    assert [piece.request.language for piece in pieces[-2:]] == ["cs", "eng"]
    assert capsys.readouterr().err.count("no language 'zul', so those rows run as 'cs'") == 1
    with pytest.raises(EartuneError, match="no language's code"):
        evaluate("mistyped", "cz", "en")
