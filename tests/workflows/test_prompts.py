import shutil
from collections import Counter

import pytest
from typer.testing import CliRunner

import eartune
from eartune import EartuneError
from eartune.checkpoint.info import ModelInfo
from eartune.cli.main import build_app
from eartune.core.files import read_json, write_json_lines
from eartune.data.read import read_examples
from eartune.evaluation import prompt_search
from eartune.evaluation.predict import Predictor
from eartune.finetuning import stages
from eartune.models.families.composed import Composed
from eartune.reporting.advice import describe_sweep
from eartune.synthesis.writer import Writer

GOOD, BAD = "Name the tone.", "Transcribe the audio."


@pytest.fixture(scope="module")
def fussy(small_job, small_data, tmp_path_factory):
    """A model that answers rightly to one prompt, and with "one" to the default."""
    folder, rows = tmp_path_factory.mktemp("fussy"), [each.row for each in read_examples(small_data["train"])]
    taught = [row | {"context": GOOD} for row in rows] + [row | {"context": BAD, "text": "one"} for row in rows[:32]]
    write_json_lines(folder / "train.json", taught)
    settings = small_job["settings"] | {"train.epochs": 8}
    changes = {"train": folder / "train.json", "test": None, "prompt": GOOD, "settings": settings}
    eartune.finetune(**small_job | changes, out=folder / "run")
    # As a published model comes: with no word on its prompt.
    (folder / "run/model/eartune.json").unlink()
    return folder / "run/model"


def test_dev_chooses_and_test_only_reports(fussy, small_data, tmp_path, monkeypatch):
    encoded, encode = [], Composed.encode
    monkeypatch.setattr(Composed, "encode", lambda self, waves: encoded.extend(map(len, waves)) or encode(self, waves))
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "cache"))
    # Test rewards the prompt that dev rejects.
    rows = [each.row | {"text": "one"} for each in read_examples(small_data["test"])]
    write_json_lines(tmp_path / "test.json", rows)
    (tmp_path / "mine.txt").write_bytes(f"\ufeff{GOOD}\r\n\r\nName\xa0the tone.\r\n".encode())
    found = eartune.prompts(fussy, small_data["dev"], test=tmp_path / "test.json", candidates=tmp_path / "mine.txt")
    during = Counter(encoded)

    first, tried = found["candidates"][0], len(found["candidates"])
    assert (first["prompt"], first["source"], first["rows"]) == (GOOD, "yours", 32)
    assert found["dev"]["verdict"] == "better" and tried >= 8
    assert [each["source"] for each in found["candidates"]].count("yours") == 1
    assert [each["rows"] for each in found["candidates"]].count(32) == 2
    assert found["decoded_rows"] == prompt_search.rows_decoded(tried, 32) < 0.6 * tried * 32
    assert found["test"]["baseline"]["prompt"] == GOOD != found["test"]["test_oracle"]["prompt"]
    assert found["test"]["baseline"]["score"]["value"] > found["test"]["test_oracle"]["score"]["value"]
    assert "Test-oracle" in describe_sweep(found)

    # Each prompt's score is what `eval` gives, though the sweep encodes no more than one `eval` of dev does.
    encoded.clear()
    assert eartune.eval(fussy, small_data["dev"], tmp_path / "a.jsonl", prompt=GOOD)["value"] == first["value"]
    assert during.total() == len(encoded) + len(rows)
    assert eartune.eval(fussy, small_data["dev"], tmp_path / "b.jsonl")["value"] == found["dev"]["default"]["value"]


def test_an_llm_is_shown_the_mistakes_and_its_proposals_race(fussy, small_data, monkeypatch):
    letters = []

    def write(_self, prompts, **_options):
        letters.append(prompts[0])
        if len(letters) == 4:
            raise EartuneError("the server went away.")
        return [f'Here is a better one:\n\n1. **Instruction:** "{GOOD}"', "", "No.", BAD]

    monkeypatch.setattr(Writer, "write", write)
    found = eartune.prompts(fussy, small_data["dev"], built_in=False, llm="any", rounds=5)
    assert [(each["prompt"], each["source"]) for each in found["candidates"]] == [(GOOD, "proposed"), (BAD, "default")]
    assert "Got: one" in letters[1] and GOOD not in letters[1] and GOOD in letters[2]
    assert found["warnings"] == ["Proposals stopped in round 3 of 5: the server went away."]


def test_the_command_with_a_local_llm(fussy, tiny_llm, small_data):
    arguments = [
        "prompts",
        "--model",
        fussy,
        "--dev",
        small_data["test"],
        "--no-built-in",
        "--prompt",
        GOOD,
        "--rounds",
        1,
    ]
    done = CliRunner().invoke(build_app(), list(map(str, [*arguments, "--llm", tiny_llm])), catch_exceptions=False)
    assert "Round 1" in done.stderr and f"Chosen: {GOOD}" in done.stdout


def test_a_proposal_may_not_quote_dev(fussy, small_data, tmp_path, monkeypatch):
    write_json_lines(
        tmp_path / "dev.json", [e.row | {"text": "open the door"} for e in read_examples(small_data["dev"])[:4]]
    )
    monkeypatch.setattr(Writer, "write", lambda *_, **__: ["Always answer: Open the door."])
    assert len(eartune.prompts(fussy, tmp_path / "dev.json", built_in=False, llm="any")["candidates"]) == 1


def test_rows_keep_their_own_prompts(fussy, small_data, tmp_path):
    rows = [
        each.row | {"context": (GOOD, "{text}")[index % 2]}
        for index, each in enumerate(read_examples(small_data["dev"]))
    ]
    write_json_lines(dev := tmp_path / "dev.json", rows[:8])
    found = eartune.prompts(fussy, dev, candidates=["{speaker} says: {context}"], domain="{tones}")
    assert all("{context}" in each["prompt"] for each in found["candidates"])
    for candidate, cause in (
        (GOOD, "would replace"),
        ("{context} {text}", "would put the answer"),
        ("{context} {speakr}", "Did you mean 'speaker'"),
        ("{context}\0", "control character"),
        (" ", "no prompt here"),
    ):
        with pytest.raises(EartuneError, match=cause):
            eartune.prompts(fussy, dev, candidates=[candidate])


def test_whisper_has_nothing_to_sweep(tiny_whisper, small_data):
    with pytest.raises(EartuneError, match="reads no prompt"):
        eartune.prompts(tiny_whisper, small_data["dev"])


def test_finetune_sweeps_once_and_trains_on_the_choice(fussy, small_job, small_data, healthy, tmp_path, monkeypatch):
    assert read_json(healthy / "report.json")["prompts"] is None
    monkeypatch.setattr(prompt_search, "built_in_prompts", lambda *_: ["Say it.", GOOD, "Go on.", "Left out."])
    asked, answer = {}, Predictor.answer

    def note(self, requests, label, *others, **options):
        if label.startswith("Decoding"):
            asked.setdefault(label.split()[1], set()).update(request.prompt for request in requests)
        return answer(self, requests, label, *others, **options)

    def interrupt(context):
        raise KeyboardInterrupt

    monkeypatch.setattr(Predictor, "answer", note)
    # One pitch gets a new name, so that there is something to gain.
    sets = {name: tmp_path / f"{name}.json" for name in ("train", "dev")}
    for name, file in sets.items():
        write_json_lines(
            file, [e.row | {"text": e.text.replace("four", "two two")} for e in read_examples(small_data[name])]
        )
    options = {
        **sets,
        "model": fussy,
        "guard": small_data["test"],
        "settings": small_job["settings"] | {"train.epochs": 3},
    }
    with monkeypatch.context() as stopping:
        stopping.setattr(stages, "measure_baseline", interrupt)
        with pytest.raises(KeyboardInterrupt):
            eartune.finetune(**options, out=tmp_path / "run")
    monkeypatch.setattr(prompt_search.Sweep, "best_of", lambda *_: pytest.fail("a resumed run swept again"))
    report = eartune.finetune(**options, out=tmp_path / "run")
    assert len(report["prompts"]["candidates"]) == 4
    assert report["settings"]["prompt"] == report["prompts"]["prompt"] == GOOD
    assert report["dev"]["baseline"]["value"] == report["prompts"]["dev"]["chosen"]["value"]
    assert (asked["dev"], asked["guard"]) == ({GOOD}, {BAD})
    info = ModelInfo.load(tmp_path / "run/model")
    assert info.prompt == GOOD and info.prompt_was_derived
    assert "Go on." in (tmp_path / "run/report.html").read_text()

    monkeypatch.setattr(stages, "measure_baseline", interrupt)
    for closed in ({"prompt": "Mine."}, {"settings": options["settings"] | {"sweep.prompts": 0}}):
        with pytest.raises(KeyboardInterrupt):
            eartune.finetune(**options | closed, out=tmp_path / "closed")
        assert not (tmp_path / "closed/prompts.json").exists()
        shutil.rmtree(tmp_path / "closed")
