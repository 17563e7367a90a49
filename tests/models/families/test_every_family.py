"""What every family has to do, on tiny checkpoints with random weights."""

import inspect
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tiny_families import edit_json, edit_tensors
from models.families.references import open_reference
from running import (
    LIMITS,
    answer_logits,
    distance,
    load,
    recipe_with,
    request_for,
    row_for,
    tone,
    transcripts,
)
from safetensors.torch import load_file

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, AudioRef
from eartune.decoding.backends.builtin import BuiltinEngine
from eartune.decoding.generation import make_jobs
from eartune.models.adapt.parts import adapt, trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache, encoder_fingerprint
from eartune.models.layers.attention import Segments
from eartune.models.loading import load_model
from eartune.models.processor import AUDIO
from eartune.training.backward import enter_training
from eartune.training.defaults import choose_parts
from eartune.training.examples import TrainExample, TrainSet
from eartune.training.loop import Trainer, memory_waves

UNPACKABLE = {"nemotron"}
if "logits_scaling" not in inspect.getsource(transformers.GraniteSpeechForConditionalGeneration):
    # In Transformers 5.17 its forward does not scale the logits. The self-check sees that, and follows it.
    UNPACKABLE.add("granite_speech")
WAVES = [tone(samples, seed) for seed, samples in enumerate((20_801, 5_000, 35_199))]
TEXTS = ["one two three", "no", "seven eight"]
# Left frozen, whatever is asked.
ROUTING = re.compile(r"\.(experts|gate|diarization_model|altup)\.")


@pytest.fixture
def requests(tmp_path):
    return [request_for(wave, tmp_path / f"{index}.wav") for index, wave in enumerate(WAVES)]


def adapted(folder, settings):
    model = load_model(folder, recipe := recipe_with({"lora.rank": 8} | settings))
    recipe = choose_parts(model, recipe, acoustic=False, transcribes=True)
    torch.manual_seed(0)
    adapt(model, recipe)
    return model, recipe


def test_logits_equal_upstreams(model, reference):
    (found,) = answer_logits(model, WAVES[:1], TEXTS[:1])
    assert distance(found, reference.logits(WAVES[0], row_for(model, WAVES[0], TEXTS[0]).target)) < 1e-4


@pytest.mark.parametrize("prompt", [TRANSCRIBE, "Which digit is said?"])
def test_training_decoding_and_upstream_share_one_prompt(model, reference, requests, prompt):
    request = replace(requests[0], prompt=prompt)
    taught = TrainExample(request, TEXTS[0], (len(WAVES[0]),), "here").tokens(model)
    (job,) = make_jobs(request, model.processor, LIMITS)
    assert taught.prompt == job.row.prompt == reference.prompt(WAVES[0], prompt)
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


def test_both_engine_paths_give_upstreams_greedy_tokens(model, reference, requests, monkeypatch):
    stops, limit = model.processor.stop_ids, 10
    expected = [reference.generate(wave, limit) for wave in WAVES]
    expected = [tokens[: [*(token in stops for token in tokens), True].index(True)] for tokens in expected]
    assert any(expected)
    for unpackable in {model.unpackable, "this test says so"}:
        monkeypatch.setattr(model, "unpackable", unpackable)
        jobs = [replace(make_jobs(request, model.processor, LIMITS)[0], cap=limit) for request in requests]
        list(BuiltinEngine(model, LIMITS).run(jobs))
        assert [job.tokens for job in jobs] == expected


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
    steps = {"train.epochs": 60, "train.tokens_per_step": 2048, "train.tokens_per_pack": 2048, "train.evaluations": 1}
    rates = {"llm.lr": 6e-3, "connector.lr": 3e-3, "train.warmup_steps": 3, "lora.targets": "all"}
    # A random decoder would spread its attention over 29 s of padding, so Whisper hears the clips looped.
    spoken = {text: np.tile(wave, 50) for text, wave in spoken.items()} if family == "whisper" else spoken
    model, recipe = adapted(folder, steps | rates)
    requests = [request_for(wave, tmp_path / f"{text}.wav") for text, wave in spoken.items()]
    lessons = [TrainExample(request, request.id, (len(spoken[request.id]),), request.id) for request in requests]
    corpus = TrainSet(model, lessons, [len(lessons)], [None], vary_speed=False)
    model.update_padding_memory(memory_waves(model, corpus), step=0)
    assert transcripts(model, requests) != [(text, "stop") for text in spoken]
    audio_encoder = AudioEncoder(model, EncoderCache(encoder_fingerprint(model), 1e9), training=True)
    Trainer(model, corpus, audio_encoder, recipe).train(tmp_path, lambda step: {})
    assert transcripts(model, requests) == [(text, "stop") for text in spoken]


@pytest.mark.parametrize(("encoder", "llm"), [("lora", "full"), ("full", "lora")])
def test_upstream_loads_the_export_and_gives_the_tuned_logits(family, folder, reference, tmp_path, encoder, llm):
    model, _ = adapted(folder, {"encoder.train": encoder, "llm.train": llm, "lora.targets": "all"})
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
    saving_memory = {"dtype": "bfloat16", "train.gradient_checkpointing": True}
    low, _ = adapted(folder, saving_memory | {"encoder.train": "lora", "lora.targets": "all"})
    assert bool(low.unpackable) == bool(model.unpackable), low.unpackable
    enter_training(low)
    logits = answer_logits(low, WAVES[:2], TEXTS[:2])
    torch.cat(logits).logsumexp(-1).sum().backward()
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


def test_audio_that_the_model_cannot_hear_whole_is_refused(model, requests):
    processor = model.processor
    long = processor.row(requests[0], [31 * SAMPLE_RATE])
    assert bool(processor.why_unfit(long)) != processor.takes_long_clips
    two = processor.row(requests[0], [len(wave) for wave in WAVES[:2]])
    if not processor.takes_several_clips:
        assert "one clip at a time" in processor.why_unfit(two)
        return
    clips = model.encode([torch.from_numpy(wave).to(model.compute.device) for wave in WAVES[:2]])
    assert two.prompt.count(AUDIO) == len(model.connect(clips))
