"""What is particular to one family, and the checks that guard the adapter. All weights are random."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from adapting import adapted
from models.families.references import open_reference
from running import answer_logits, distance, load, row_for, tone
from tiny_families import edit_json, edit_tensors
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

from eartune.checkpoint.source import read_header
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, Request
from eartune.models.adapt.parts import trainable
from eartune.models.families.granite_features import GraniteFeatures
from eartune.models.families.qwen2_audio import Qwen2Audio, Qwen2AudioProcessor

WAVE = tone(16_000)


@pytest.fixture
def copy_of(checkpoint, tmp_path):
    return lambda family: shutil.copytree(checkpoint(family), tmp_path / family)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("nemotron", "perception.encoder.asr_encoder.layers.0.attn.w_qkv.weight"),
        ("nemotron", "llm.model.layers.1.mixer.experts.gate_and_up_projs"),
        ("voxtral", "language_model.model.layers.0.mlp.up_proj.weight"),
        ("granite_speech", "encoder.layers.0.attn.to_q.weight"),
        ("qwen2_5_omni", "thinker.model.layers.0.mlp.up_proj.weight"),
        ("qwen3_omni", "thinker.model.layers.0.mlp.experts.3.up_proj.weight"),
        ("gemma4", "model.audio_tower.output_proj.weight"),
    ],
)
def test_the_tiny_checkpoints_have_the_published_names(checkpoint, name, stored):
    assert stored in read_header(checkpoint(name) / "model.safetensors")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_wrong_encoder_is_refused_on_loading(checkpoint, monkeypatch, dtype):
    right = Qwen2Audio.run_encoder
    monkeypatch.setattr(Qwen2Audio, "run_encoder", lambda *arguments: right(*arguments).roll(1, 0))
    with pytest.raises(EartuneError, match=r"does not run this model as Transformers .* logits differ"):
        adapted(checkpoint("qwen2_audio"), dtype=dtype)


def test_a_wrong_prompt_is_refused_on_loading(checkpoint, monkeypatch):
    monkeypatch.setattr(Qwen2AudioProcessor, "place_clips", lambda self, prompt, clips: prompt + "\ufdd1")
    with pytest.raises(EartuneError, match="its prompt differs from token"):
        load(checkpoint("qwen2_audio"))


def test_a_template_without_the_audio_token_is_refused(copy_of):
    folder = copy_of("glm_asr")
    edit_json(folder / "config.json", lambda config: config | {"audio_token_id": 5})
    with pytest.raises(EartuneError, match="does not write the config's audio token"):
        load(folder)


def test_a_family_that_transformers_lacks_asks_for_an_upgrade(checkpoint, monkeypatch):
    monkeypatch.setattr(Qwen2Audio, "upstream_name", "NotYetWritten")
    with pytest.raises(EartuneError, match=f"NotYetWritten, which Transformers {transformers.__version__} does not"):
        load(checkpoint("qwen2_audio"))


def test_a_nemotron_of_another_size_is_refused_before_30b_are_built(copy_of):
    folder = copy_of("nemotron")
    edit_json(folder / "config.json", lambda _: {"model_type": "nemo_speechlm", "pe_encoder_config": {"any": 1}})
    with pytest.raises(EartuneError, match=r"another shape than the config says \(llm.model.embed_tokens.weight\)"):
        load(folder)


def test_nemotron_has_thinking_off_and_lora_only_where_it_counts(checkpoint):
    model, _ = adapted(checkpoint("nemotron"), connector_train=False)
    assert model.processor.tokenizer.decode(row_for(model, WAVE).prompt[-2:]) == "<think></think>"
    layers = {name.partition(".mixer.")[2].partition(".lora_")[0] for name in trainable(model)}
    shared = {"shared_experts.up_proj", "shared_experts.down_proj"}
    assert layers == {"in_proj", "q_proj", "k_proj", "v_proj", "o_proj", *shared}


@pytest.mark.parametrize(
    ("language", "prefilled", "taught"),
    [
        ("cs-CZ", "language Czech<asr_text>", ""),
        ("Klingon", "language Klingon<asr_text>", ""),
        (None, "assistant\n", "language None<asr_text>"),
    ],
)
def test_qwen3_asr_is_taught_its_language_tag_and_does_not_show_it(checkpoint, language, prefilled, taught):
    model = load(checkpoint("qwen3_asr"))
    row, decode = row_for(model, WAVE, "ano", language=language), model.processor.tokenizer.decode
    assert decode([token for token in row.prompt if token >= 0]).endswith(prefilled)
    assert decode(row.target) == f"{taught}ano<|im_end|>"
    assert model.processor.text(row.target) == "ano"


def test_the_qwen_asr_packages_layout_is_named(copy_of):
    folder = copy_of("qwen3_asr")
    edit_json(folder / "config.json", lambda config: {"model_type": "qwen3_asr", "thinker_config": config})
    with pytest.raises(EartuneError, match="ends in -hf"):
        load(folder)


def test_audio_flamingos_quotation_is_taught_for_transcripts_alone_and_removed(checkpoint):
    model = load(checkpoint("audio_flamingo"))
    processor = model.processor
    assert processor.tokenizer.decode(row_for(model, WAVE, "no").target).startswith("The spoken content")
    assert processor.tokenizer.decode(row_for(model, WAVE, "no", prompt="Is it a dog?").target) == "no<|im_end|>"
    for written, meant in {
        'The spoken content of the audio is "He said "go".".': 'He said "go".',
        "The transcription of the audio is 'cut off at the": "cut off at the",
        'The spoken content of the audio is "".': "",
        "A dog barks.": "A dog barks.",
    }.items():
        assert processor.text(processor.tokenize(written)) == meant


def test_a_clip_that_upstream_would_cut_short_is_refused(checkpoint):
    processor = load(checkpoint("audio_flamingo")).processor
    row = processor.row(Request("long", (), TRANSCRIBE), [601 * SAMPLE_RATE])
    assert "more than the 600 s" in processor.why_unfit(row)


def test_voxtral_names_what_it_refuses_or_lacks(checkpoint, monkeypatch):
    processor, request = load(checkpoint("voxtral")).processor, Request("row", (), TRANSCRIBE)
    assert processor.row(replace(request, language="en-GB"), [1]) == processor.row(replace(request, language="en"), [1])
    for wrong, cause in [({"language": "Klingon"}, "has no language"), ({"system_prompt": "Be brief."}, "refuses")]:
        with pytest.raises(EartuneError, match=f"Voxtral {cause}"):
            processor.row(replace(request, **wrong), [1])
    monkeypatch.setitem(sys.modules, "mistral_common", None)
    with pytest.raises(EartuneError, match="mistral-common"):
        load(checkpoint("voxtral"))


def test_granites_spectrogram_equals_one_made_with_numpy():
    bank = mel_filter_bank(257, 80, 0, 8000, SAMPLE_RATE, norm=None, mel_scale="htk")
    window = window_function(400, "hann", frame_length=512)
    expected = spectrogram(WAVE, window, 512, 160, power=2.0, mel_filters=bank, log_mel="log10").T
    expected = np.maximum(expected, expected.max() - 8) / 4 + 1
    assert np.allclose(GraniteFeatures({})([WAVE]).input_features, expected[:100].reshape(1, 50, 160), atol=1e-3)


def test_granites_bundled_lora_is_applied_and_cannot_go_missing(copy_of):
    folder = copy_of("granite_speech")
    (with_lora,) = answer_logits(load(folder), [WAVE], ["yes"])
    lora = folder / "adapter_model.safetensors"
    edit_tensors(lora, lambda tensors: {name: t for name, t in tensors.items() if "1.self_attn.v_proj" not in name})
    with pytest.raises(EartuneError, match=r"1 missing \(layers.1.self_attn.v_proj.weight\)"):
        load(folder)
    lora.unlink()
    with pytest.raises(EartuneError, match="says has_lora_adapter"):
        load(folder)
    edit_json(folder / "config.json", lambda config: config | {"has_lora_adapter": False})
    assert distance(answer_logits(load(folder), [WAVE], ["yes"])[0], with_lora) > 1e-2


def test_a_gemma_that_has_no_audio_encoder_is_refused(copy_of):
    folder = copy_of("gemma4")
    edit_json(folder / "config.json", lambda config: config | {"audio_config": None})
    with pytest.raises(EartuneError, match="has no audio encoder"):
        load(folder)


@pytest.mark.parametrize("name", ["voxtral", "glm_asr", "audio_flamingo", "qwen3_asr", "qwen3_omni"])
def test_a_clip_of_two_windows_gives_upstreams_logits(checkpoint, name):
    model, wave = load(checkpoint(name)), tone(31 * SAMPLE_RATE + 77)
    with torch.no_grad():
        expected = open_reference(name, checkpoint(name)).logits(wave, row_for(model, wave, "yes").target)
    assert distance(answer_logits(model, [wave], ["yes"])[0], expected) < 1e-4
