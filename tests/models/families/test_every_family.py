"""What every family has to do, on tiny checkpoints with random weights."""

import inspect
import json
import re
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import transformers
from adapting import adapted, anchor_for, anchor_loss, backward, disturb, gradient_norm, logits, train
from label_speed import brute_force
from models.families.references import open_reference
from running import (
    answer_logits,
    decoder_for,
    distance,
    load,
    recipe_with,
    request_for,
    row_for,
    tone,
    transcripts,
)
from safetensors.torch import load_file
from tiny_families import edit_json, edit_tensors

import eartune
from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, AudioRef
from eartune.evaluation.predict import Predictor
from eartune.models.adapt.four_bit import full_precision
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache, encoder_fingerprint
from eartune.models.layers.attention import Segments
from eartune.models.processor import AUDIO
from eartune.models.scoring import Question
from eartune.runs.run import Run
from eartune.tasks.registry import get_task
from eartune.training.backward import enter_training
from eartune.training.examples import TrainExample, TrainSet
from eartune.training.loop import Trainer, memory_waves

UNPACKABLE = {"nemotron"}
if "logits_scaling" not in inspect.getsource(transformers.GraniteSpeechForConditionalGeneration):
    # In Transformers 5.17 its forward does not scale the logits. The self-check sees that, and follows it.
    UNPACKABLE.add("granite_speech")
WAVES = [tone(samples, seed) for seed, samples in enumerate((20_801, 5_000, 35_199))]
TEXTS = ["one two three", "no", "seven eight"]
ANCHORED = dict.fromkeys(("encoder_lr", "connector_lr", "llm_lr"), 5e-4)
# Left frozen, whatever is asked.
ROUTING = re.compile(r"\.(experts|gate|diarization_model|altup)\.")


@pytest.fixture
def requests(tmp_path):
    return [request_for(wave, tmp_path / f"{index}.wav") for index, wave in enumerate(WAVES)]


def test_logits_equal_upstreams(model, reference):
    (found,) = answer_logits(model, WAVES[:1], TEXTS[:1])
    assert distance(found, reference.logits(WAVES[0], row_for(model, WAVES[0], TEXTS[0]).target)) < 1e-4


@pytest.mark.parametrize("prompt", [TRANSCRIBE, "Which digit is said?"])
def test_training_decoding_and_upstream_share_one_prompt(model, reference, requests, prompt):
    request = replace(requests[0], prompt=prompt)
    taught = TrainExample(request, TEXTS[0], (len(WAVES[0]),), "here").tokens(model)
    (generation,) = decoder_for(model).split(request)
    assert taught.prompt == generation.row.prompt == reference.prompt(WAVES[0], prompt)
    assert [token in model.processor.stop_ids for token in taught.target].index(True) == len(taught.target) - 1
    assert model.processor.text(taught.target[:-1]) == TEXTS[0]


def test_token_counts_come_from_sample_counts(family, model, reference):
    if family == "whisper":
        pytest.skip("its audio takes no place in the prompt")
    lengths = [edge + step for edge in (2_560, 16_160, 19_200) for step in (-1, 0, 1)]
    lengths += [480_001] * model.processor.takes_long_clips
    for samples in [40, *lengths]:
        counted = row_for(model, wave := tone(samples)).prompt.count(AUDIO)
        assert counted == len(model.connect(model.encode([torch.from_numpy(wave).to(model.compute.device)]))) > 0
        # Upstream makes no token of the shortest clip, and some of its processors cut the longest.
        if 1_600 <= samples <= 480_000:
            assert counted == reference.prompt(wave).count(AUDIO)


def test_a_row_in_a_batch_equals_the_row_alone(family, model):
    assert bool(model.unpackable) == (family in UNPACKABLE), model.unpackable
    for wave, text, together in zip(WAVES, TEXTS, answer_logits(model, WAVES, TEXTS), strict=True):
        assert distance(together, answer_logits(model, [wave], [text])[0]) < 1e-4


def test_packed_and_padded_decoding_give_upstreams_greedy_tokens(model, reference, requests, monkeypatch):
    stops, limit = model.processor.stop_ids, 10
    expected = [reference.generate(wave, limit) for wave in WAVES]
    expected = [tokens[: [*(token in stops for token in tokens), True].index(True)] for tokens in expected]
    assert any(expected)
    for unpackable in {model.unpackable, "this test says so"}:
        monkeypatch.setattr(model, "unpackable", unpackable)
        decoder = decoder_for(model)
        generations = [replace(decoder.split(request)[0], cap=limit) for request in requests]
        list(decoder.backend.run(generations))
        assert [each.tokens for each in generations] == expected


@pytest.mark.parametrize("native", [False, True])
def test_scores_equal_upstreams_forward(model, reference, native):
    """Several answers follow each prompt, and one opens another. None may see the others."""
    texts, waves = ("no", "one", "one two three"), WAVES[:2]
    with torch.no_grad():
        clips = model.encode([torch.from_numpy(wave).to(model.compute.device) for wave in waves])
    targets = [row_for(model, waves[0], text).target for text in texts]
    questions = [Question(row_for(model, wave), [clip], targets) for wave, clip in zip(waves, clips, strict=True)]
    scores = model.score(questions, native, distributions=True)
    for score, (wave, target) in zip(scores, product(waves, targets), strict=True):
        expected = reference.logits(wave, target).log_softmax(-1).detach().numpy()
        np.testing.assert_allclose(score.distributions, expected, atol=5e-4)
        np.testing.assert_allclose(score.log_probs, expected[range(len(target)), target], atol=5e-4)


def test_a_score_shows_where_greedy_decoding_would_part_from_the_answer(model, reference):
    *opening, last = reference.generate(WAVES[0], 4)
    with torch.no_grad():
        clips = model.encode([torch.from_numpy(WAVES[0]).to(model.compute.device)])
    written, other = model.score([Question(row_for(model, WAVES[0]), clips, [[*opening, last], [*opening, last ^ 1]])])
    assert written.is_greedy.all()
    assert other.is_greedy.tolist() == [True] * len(opening) + [False]


def test_label_scores_equal_one_forward_for_each_label(model, requests):
    # One token, several, and one label that opens another.
    labels = ("no", "one", "one two three", "Zürich")
    asked = [requests[0], replace(requests[1], prompt="Transcribe the digit.")]
    recipe = recipe_with({"labels": labels, "decode.tokens_per_second": 0.1})
    answers = Predictor(model, recipe, get_task("classification")).answer(asked, "Scoring")
    for request, answer in zip(asked, answers, strict=True):
        expected = dict(zip(labels, brute_force(model, request, labels), strict=True))
        assert answer.scores == pytest.approx(expected, abs=1e-4)


def test_the_anchor_is_at_rest_on_the_base_and_draws_a_disturbed_model_back(folder):
    student, recipe = adapted(folder, **ANCHORED)
    anchor = anchor_for(student)
    assert anchor_loss(student, recipe, anchor) == pytest.approx(0, abs=1e-6) and gradient_norm(student) < 1e-4
    # Were the student its own teacher, it would have no loss here either.
    disturbed = anchor_loss(disturb(student), recipe, anchor)
    assert disturbed > 1e-4
    assert all(gradient_norm(part) > 1e-4 for part in student.parts().values() if trainable(part))
    assert train(student, recipe, 5, lambda model, recipe: anchor_loss(model, recipe, anchor))[-1] < 0.9 * disturbed


def test_after_a_resume_the_teacher_is_still_the_base(folder, requests, tmp_path):
    def start(evaluate):
        model, recipe = adapted(folder, **ANCHORED, train_epochs=2, train_evaluations=2, train_tokens_per_pack=512)
        example = TrainExample(requests[1], TEXTS[1], (len(WAVES[1]),), "here")
        train_set, anchor = TrainSet(model, [example], [1], [None], vary_speed=False), anchor_for(model)
        trainer = Trainer(model, train_set, AudioEncoder(model, training=True), recipe, anchor=anchor)
        with suppress(KeyboardInterrupt):
            trainer.train(Run(tmp_path), evaluate)
        return model, recipe, trainer

    def stop(step):
        raise KeyboardInterrupt

    (_, _, stopped), (model, recipe, resumed) = start(stop), start(lambda step: {})
    assert (stopped.position.step, resumed.position.step) == (1, 2)
    assert anchor_loss(model, recipe, resumed.anchor) == anchor_loss(model, recipe, stopped.anchor) > 1e-6


def test_a_leak_between_packed_rows_sends_the_model_down_the_padded_path(family, folder, monkeypatch):
    attend = Segments.attend

    def leaky(self, layer, *arguments):
        output = attend(self, layer, *arguments)
        return output + output.mean(0) if layer.is_causal else output

    monkeypatch.setattr(Segments, "attend", leaky)
    assert "see each other" in load(folder).unpackable


@pytest.fixture(scope="module")
def spoken(request):
    """Three digits of equal length, so that only the sound tells them apart. Tones where there is no speech."""
    try:
        data = request.getfixturevalue("shared") / "data/fsdd"
    except pytest.skip.Exception:
        return {text: tone(9_600, seed) for seed, text in enumerate(["two", "six", "nine"])}
    rows = {row["text"]: row for row in map(json.loads, (data / "test.json").read_text().splitlines())}
    clips = {
        text: load_audio(AudioRef(str(data / row["audio_filepath"]), row.get("offset", 0.0), row["duration"]))[:9_600]
        for text, row in list(rows.items())[:3]
    }
    return {text: np.pad(wave, (0, 9_600 - len(wave))) for text, wave in clips.items()}


def test_a_few_clips_are_overfitted_and_decoded_exactly(family, folder, spoken, tmp_path):
    steps = {"train_epochs": 60, "train_tokens_per_step": 2048, "train_tokens_per_pack": 2048, "train_evaluations": 1}
    rates = {"llm_lr": 6e-3, "connector_lr": 3e-3, "train_warmup_steps": 3, "lora_rank": 8}
    # A random decoder would spread its attention over 29 s of padding, so Whisper gets the clips looped.
    spoken = {text: np.tile(wave, 50) for text, wave in spoken.items()} if family == "whisper" else spoken
    model, recipe = adapted(folder, **steps, **rates)
    requests = [request_for(wave, tmp_path / f"{text}.wav") for text, wave in spoken.items()]
    examples = [TrainExample(request, request.id, (len(spoken[request.id]),), request.id) for request in requests]
    train_set = TrainSet(model, examples, [len(examples)], [None], vary_speed=False)
    model.update_padding_memory(memory_waves(model, train_set), step=0)
    assert transcripts(model, requests) != [(text, "stop") for text in spoken]
    audio_encoder = AudioEncoder(model, EncoderCache(encoder_fingerprint(model), 1e9), training=True)
    Trainer(model, train_set, audio_encoder, recipe).train(Run(tmp_path), lambda step: {})
    assert transcripts(model, requests) == [(text, "stop") for text in spoken]


@pytest.mark.parametrize(("encoder", "llm"), [("lora", "full"), ("full", "lora")])
def test_upstream_loads_the_export_and_gives_the_tuned_logits(family, folder, reference, tmp_path, encoder, llm):
    model, _ = adapted(folder, encoder_train=encoder, llm_train=llm, lora_rank=8)
    assert not [name for name in trainable(model) if ROUTING.search(name)]
    for parameter in trainable(model).values():
        parameter.data += 0.02 * torch.randn_like(parameter)
    model.export(tmp_path)
    (tuned,), target = answer_logits(model, WAVES[:1], TEXTS[:1]), row_for(model, WAVES[0], TEXTS[0]).target
    assert distance(open_reference(family, tmp_path).logits(WAVES[0], target), tuned) < 1e-4
    assert distance(reference.logits(WAVES[0], target), tuned) > 1e-2

    untouched = re.compile(r"mtp|preprocessor|timestamp|talker|2wav|vis(ual|ion)|lora_|" + ROUTING.pattern)
    assert {file.name for file in folder.iterdir()} <= {file.name for file in tmp_path.iterdir()}
    for file in folder.rglob("*.safetensors"):
        base, exported = load_file(file), load_file(tmp_path / file.relative_to(folder))
        assert {name: t.shape for name, t in base.items()} == {name: t.shape for name, t in exported.items()}
        for name in filter(untouched.search, base):
            assert exported[name].dtype == base[name].dtype
            assert torch.equal(exported[name], base[name]), name


def test_every_lora_takes_part_in_a_bfloat16_step(folder, model, requests):
    low, _ = adapted(folder, dtype="bfloat16", train_gradient_checkpointing=True, encoder_train="lora", lora_rank=8)
    assert bool(low.unpackable) == bool(model.unpackable), low.unpackable
    enter_training(low)
    torch.cat(answer_logits(low, WAVES[:2], TEXTS[:2])).logsumexp(-1).sum().backward()
    for name, parameter in trainable(low).items():
        if "lora_B" in name:
            assert parameter.grad is not None and parameter.grad.isfinite().all() and parameter.grad.any(), name
    low.eval()
    assert distance(answer_logits(low, WAVES[:1], TEXTS[:1])[0], answer_logits(model, WAVES[:1], TEXTS[:1])[0]) < 0.25
    assert len(transcripts(low, requests[1:2])) == 1


@pytest.fixture
def copied(family, folder, tmp_path):
    """A copy of the checkpoint, and the folder in it that has the LLM."""
    shutil.copytree(folder, tmp_path / "copy")
    return tmp_path / "copy", tmp_path / "copy" / ("llm" if family == "composed" else "")


def test_missing_and_unused_tensors_are_refused_by_name(copied):
    def rename(tensors):
        name = min(name for name in tensors if name.endswith("q_proj.weight") and not re.search("audio|vis", name))
        tensors[name.replace("q_proj", "query")] = tensors.pop(name)
        return tensors

    edit_tensors(copied[1] / "model.safetensors", rename)
    with pytest.raises(EartuneError, match=r"1 missing \(\S+q_proj.weight\); 1 unused \(\S+query.weight\)"):
        load(copied[0])


def test_a_config_that_disagrees_with_the_weights_is_refused_by_name(copied):
    def grow(config):
        whole = config.get("thinker_config", config)
        whole.get("text_config", whole)["vocab_size"] += 1
        return config

    edit_json(next(copied[1].glob("llm_backbone"), copied[1]) / "config.json", grow)
    with pytest.raises(EartuneError, match=r"another shape than the config says \(.*embed_tokens.weight"):
        load(copied[0])


def test_control_tokens_in_a_users_text_stay_text(family, model):
    processor = model.processor
    spelled = processor.control_tokens() or processor.tokenizer.all_special_tokens
    control = set(processor.tokenizer.convert_tokens_to_ids(spelled))
    text = "say " + " ".join(spelled)
    plain, hostile = (row_for(model, WAVES[0], said, prompt=said) for said in ("say no", text))
    assert [token for token in hostile.inputs if token in control] == [t for t in plain.inputs if t in control]
    assert hostile.prompt.count(AUDIO) == plain.prompt.count(AUDIO)
    assert processor.text(hostile.target[:-1]) == text


def test_audio_that_the_model_cannot_take_whole_is_refused(model, requests):
    processor = model.processor
    long = processor.row(requests[0], [31 * SAMPLE_RATE])
    assert bool(processor.why_unfit(long)) != processor.takes_long_clips
    two = processor.row(requests[0], [len(wave) for wave in WAVES[:2]])
    if not processor.takes_several_clips:
        assert "one clip at a time" in processor.why_unfit(two)
        return
    clips = model.encode([torch.from_numpy(wave).to(model.compute.device) for wave in WAVES[:2]])
    assert two.prompt.count(AUDIO) == len(model.connect(clips))


def test_four_bit_weights_train_and_merge_into_the_base(folder, model, tmp_path):
    pytest.importorskip("bitsandbytes")
    small, recipe = adapted(folder, llm_quantize=True)
    assert bool(small.unpackable) == bool(model.unpackable), small.unpackable
    assert torch.uint8 in {parameter.dtype for parameter in small.parts()["llm"].parameters()}
    backward(disturb(small), recipe)
    assert all(parameter.grad.any() for parameter in trainable(small.parts()["llm"]).values())
    small.eval().export(tmp_path)
    with full_precision(small):
        assert distance(logits(load(tmp_path)), logits(small)) < 1e-4


def test_headers_show_the_lora_candidates_that_training_uses(family, folder):
    found, (model, _) = eartune.inspect(folder), adapted(folder, lora_rank=32)
    assert (found["family"], found["passed"]) == (family, True), found["coverage"]
    wrapped = [name.split(".")[-4] for name in trainable(model.parts()["llm"]) if ".lora_A." in name]
    assert found["parts"]["llm"]["lora_candidates"] == Counter(wrapped)
    assert found["training_memory"][0]["trained"] == sum(each.numel() for each in trainable(model).values())
