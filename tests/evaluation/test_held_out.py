"""Both sides of a comparison are asked the same, and each has room for its answer."""

from dataclasses import replace

import pytest
import random_models
import tones
from running import record_pieces

import eartune
from eartune.core.files import write_json, write_json_lines
from eartune.data.read import read_examples
from eartune.evaluation.held_out import for_guard
from eartune.evaluation.predict import Predictor
from eartune.recipe.asking import request_for
from eartune.recipe.schema import Recipe
from eartune.results.store import load_predictions
from eartune.tasks.registry import get_task

# Each of its letters takes the tiny tokenizer two tokens.
LONG = "žluťoučký kůň " * 4


def test_the_guard_has_room_for_its_references_whatever_the_run_needs(finished, tmp_path):
    guard = read_examples(tones.write_set(tmp_path, "guard", 4, 9, relabel=lambda text, rng: LONG))
    recipe = Recipe.from_flat({"decode.tokens_per_second": 10, "prompt": "Which?", "labels": "a,b"})
    run = Predictor.load(finished / "model", recipe, get_task("classification"))
    asked, needed = for_guard(run, guard, swept=False), len(run.model.processor.tokenize(LONG))
    for row in guard:
        (tight,), (roomy,) = (each.decoder.split(request_for(row, each.recipe)) for each in (run, asked))
        assert tight.cap < needed < roomy.cap


def test_a_guard_in_another_script_has_room_in_each_models_own_tokens(short_whisper, tmp_path, monkeypatch):
    guard = read_examples(tones.write_set(tmp_path, "guard", 1, 9, relabel=lambda text, rng: "語" * 30))
    monkeypatch.setattr(random_models, "WORDS", guard[0].text)
    recipe, rates = Recipe.from_flat({"decode.tokens_per_second": 10}), []
    for folder in (random_models.save_whisper(tmp_path / "knows-it"), short_whisper):
        asked = for_guard(Predictor.load(folder, recipe, get_task("asr")), guard, swept=False)
        rates.append(asked.decoder.limits.tokens_per_second)
    assert rates[0] < 30 < len(guard[0].text.encode()) < rates[1]


def test_a_rival_has_a_cap_in_its_own_tokens(job, tmp_path, monkeypatch):
    """One word is a token for the tuned model and dozens for the rival."""
    word = "žščřď" * 8
    sizes = {"train": 8, "dev": 2}
    sets = {name: tones.write_set(tmp_path, name, size, size, lambda *_: word) for name, size in sizes.items()}
    rival = random_models.save_whisper(tmp_path / "rival", init_std=0.02, eos_token_id=0)
    monkeypatch.setattr(random_models, "WORDS", word)
    llm = random_models.save_llm(tmp_path / "llm")
    pieces = record_pieces(monkeypatch)
    settings = tones.QUICK | {"train.epochs": 1, "train.evaluations": 1}
    report = eartune.finetune(
        **sets, encoder=job["encoder"], llm=llm, rival=rival, out=tmp_path / "run", settings=settings
    )
    assert report["settings"]["recipe"]["decode"]["tokens_per_second"] == 10
    assert report["rival"] and pieces[0].cap < len(word.encode()) < min(piece.cap for piece in pieces[-2:])


def test_average_asks_the_guard_as_a_run_with_a_chosen_prompt_did(job, tmp_path, monkeypatch):
    guard, run = tones.write_set(tmp_path, "guard", 4, 9), tmp_path / "run"
    pieces, settings = record_pieces(monkeypatch), job["settings"] | {"system_prompt": "Be brief."}
    eartune.finetune(**job | {"test": None, "settings": settings}, guard=guard, prompt="Say it in Czech.", out=run)

    def asked_of_guard():
        asked = {(piece.request, piece.cap) for piece in pieces if "guard" in piece.request.id}
        pieces.clear()
        return asked

    in_run = asked_of_guard()
    assert eartune.average(run, tmp_path / "given")["guard"] and asked_of_guard() == in_run
    assert [request.prompt for request, _ in in_run] == ["Say it in Czech."] * 4
    write_json(run / "prompts.json", {"prompt": "Say it in Czech."})
    assert eartune.average(run, tmp_path / "chosen")["guard"]
    assert asked_of_guard() == {(replace(request, prompt="Transcribe the audio."), cap) for request, cap in in_run}
    assert not list((tmp_path / "chosen").rglob("*.jsonl"))


@pytest.mark.parametrize("language", ["cs", None])
def test_whisper_that_translates_transcribes_a_guard_with_its_own_prompts(short_whisper, tmp_path, language):
    (row,) = guard = read_examples(tones.write_set(tmp_path, "guard", 1, 9))
    row.row.update(context="Write down what is said.", lang=language)
    translator = Predictor.load(short_whisper, Recipe(task="translation"), get_task("translation"))
    for task, asked in {"translate": translator, "transcribe": for_guard(translator, guard, swept=False)}.items():
        (piece,) = asked.decoder.split(asked.request(row))
        assert translator.model.processor.tasks[task] in [*piece.row.prompt, *piece.row.forced.values()]


def test_whisper_that_translates_transcribes_a_guard_with_no_language(published, shared, tmp_path):
    spanish = [each for each in read_examples(shared / "data/asterisk/dev.json") if each.language == "es"]
    rows = [each.row | {"lang": None} for each in sorted(spanish, key=lambda each: -each.row["duration"])[3:5]]
    write_json_lines(tmp_path / "guard.json", rows)
    eartune.eval(published["whisper"], tmp_path / "guard.json", tmp_path / "plain.jsonl")
    guard, recipe = read_examples(tmp_path / "guard.json"), Recipe(task="translation", prompt="Translate the audio.")
    translator = Predictor.load(published["whisper"], recipe, get_task("translation"))
    translated, guarded, plain = (
        [row["pred_text"] for row in rows]
        for rows in (
            translator.predict(guard, ""),
            for_guard(translator, guard, swept=False).predict(guard, ""),
            load_predictions(tmp_path / "plain.jsonl"),
        )
    )
    assert guarded == plain and all(one != other for one, other in zip(translated, plain, strict=True))
