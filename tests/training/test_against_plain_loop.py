"""The fast way computes what the plain Transformers loop does."""

import pytest
import torch
from adapting import adapted
from plain_loop import PROMPT, PlainModel
from random_models import save_llm
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from transformers import GPT2Config, GraniteConfig, Lfm2Config, MistralConfig, Qwen3Config

from eartune.audio.decode import count_samples, load_audio
from eartune.core.records import TRANSCRIBE, Request
from eartune.data.read import read_examples
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.generation import Limits, split_request
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.layers import attention
from eartune.models.loading import load_model
from eartune.training import backward
from eartune.training.backward import accumulate
from eartune.training.batches import load_batch, make_batch
from eartune.training.examples import Sample, TrainExample


def request_of(example):
    return Request(example.id, example.audio, PROMPT, language=example.language)


def twin(model, encoder, llm, kind="stack", train_encoder=False):
    plain = PlainModel.for_training(encoder, llm, model.compute, kind, train_encoder)
    plain.llm.load_state_dict(model.llm.state_dict())
    plain.connector.load_state_dict(model.connector.state_dict())
    return plain.eval()


def packed_losses(model, recipe, examples):
    encoder = AudioEncoder(model, training=True)
    rows = [model.processor.row(request_of(e), [count_samples(e.audio[0])], e.text) for e in examples]
    batch = make_batch(model, rows, [encoder.fetch(example.audio[0]) for example in examples])
    return accumulate(model, batch, encoder, recipe, 1 / len(batch.labels))


def generations_for(model, examples):
    return [split_request(request_of(example), model.processor, Limits(0, None))[0] for example in examples]


def decoded_tokens(model, examples, rows=None):
    generations = generations_for(model, examples)
    assert len(list(TorchBackend(model, rows=rows).run(generations))) == len(examples)
    return [generation.tokens for generation in generations]


def assert_same_training(model, recipe, plain, examples):
    expected = plain.loss(plain.collate(examples, with_targets=True))
    expected.backward()
    assert packed_losses(model, recipe, examples).mean().item() == pytest.approx(expected.item(), rel=1e-4)
    theirs = trainable(plain)
    ours = {name.replace("causal_lm", "llm").replace(".whisper", ""): p for name, p in trainable(model).items()}
    assert ours.keys() == theirs.keys()
    for name, parameter in ours.items():
        assert theirs[name].grad.norm() > 0
        assert (parameter.grad - theirs[name].grad).norm() <= 2e-3 * theirs[name].grad.norm(), name


@pytest.mark.parametrize(("kind", "train_encoder"), [("stack", False), ("concat_mlp", True), ("cnn", False)])
def test_packed_loss_and_gradients_equal_the_plain_loops(
    build, examples_of, tiny_whisper, tiny_llm, monkeypatch, kind, train_encoder
):
    monkeypatch.setattr(backward, "_POSITIONS_IN_CHUNK", {"cpu": 3, "cuda": 3})
    model, recipe = build({"encoder.window": "padded", "connector.kind": kind, "encoder.train": train_encoder})
    assert model.unpackable is None
    assert_same_training(
        model, recipe, twin(model, tiny_whisper, tiny_llm, kind, train_encoder), examples_of(1, 5, 0.3, 12)
    )


def test_real_weights_and_speech_train_and_decode_as_the_plain_loop_does(build, published, shared):
    examples = read_examples(shared / "data/an4/dev.json")[5:8]
    model, recipe = build({"encoder.window": "padded"}, published["whisper"], published["llm"])
    plain = twin(model, published["whisper"], published["llm"])
    assert model.unpackable is None
    assert_same_training(model, recipe, plain, examples)
    assert decoded_tokens(model, examples) == plain.generate(plain.collate(examples, with_targets=False), 32)


LLMS = {
    "qwen3": (Qwen3Config, {"head_dim": 32}, True),
    "sliding window": (MistralConfig, {"sliding_window": 24}, True),
    "scaled logits": (GraniteConfig, {"logits_scaling": 4.0, "embedding_multiplier": 3.0}, True),
    "learnt positions": (GPT2Config, {"attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0}, True),
    "convolution layers": (Lfm2Config, {"layer_types": ["conv", "full_attention"]}, False),
}


@pytest.mark.parametrize("name", LLMS)
def test_any_llm_decodes_as_generate_does_and_a_rows_loss_is_its_own(build, examples_of, tmp_path, name):
    config, sizes, packs = LLMS[name]
    model, recipe = build(llm=save_llm(tmp_path / "llm", config, **sizes))
    assert (model.unpackable is None) == packs, model.unpackable
    examples, encoder = examples_of(0.5, 9, 3, 1, 2), AudioEncoder(model)
    alone = torch.cat([packed_losses(model, recipe, [example]) for example in examples])
    torch.testing.assert_close(packed_losses(model, recipe, examples), alone, rtol=1e-4, atol=1e-4)
    for example, tokens in zip(examples, decoded_tokens(model, examples, rows=3), strict=True):
        row = model.processor.row(request_of(example), [count_samples(example.audio[0])])
        native = model.native_generate([row], encoder.encode_clips(example.audio), 32)[0]
        assert tokens == [token for token in native if token not in model.processor.stop_ids]


def test_tokens_do_not_depend_on_batch_order_or_slots(build, examples_of, tiny_whisper, tiny_llm):
    model, _ = build({"encoder.window": "padded"})
    examples, plain = examples_of(0.5, 3, 25, 1, 2, 0.7, 4), twin(model, tiny_whisper, tiny_llm)
    expected = [plain.generate(plain.collate([example], with_targets=False), 32)[0] for example in examples]
    assert len(set(map(tuple, expected))) > 1
    assert decoded_tokens(model, examples) == expected
    assert decoded_tokens(model, examples[::-1], rows=2)[::-1] == expected


def test_rows_that_finish_early_free_their_slots_without_disturbing_the_rest(build, examples_of, monkeypatch):
    model, _ = build()
    # Memory that was never cleared may hold anything.
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda like, *shape: like.new_full(shape, torch.nan))
    examples = examples_of(*[0.5 + 0.1 * index for index in range(12)])

    def decode(rows):
        generations = generations_for(model, examples)
        for index, generation in enumerate(generations):
            # The shortest clips get the highest slots and run longest, past the cache's first size.
            generation.cap = 90 if index < 2 else 2 + index % 5
        list(TorchBackend(model, rows=rows).run(generations))
        return [generation.tokens for generation in generations]

    alone = decode(1)
    assert max(map(len, alone)) == 90
    assert decode(12) == decode(5) == alone


@torch.no_grad()
def test_the_memory_window_is_nearer_to_padding_than_cutting_is(build, published, shared):
    model, _ = build(encoder=published["whisper"])
    examples = read_examples(shared / "data/an4/dev.json")[::15]
    waves = [torch.from_numpy(load_audio(example.audio[0])).to(model.compute.device) for example in examples]
    model.encoder.remember(waves[:3])
    padded = model.encoder(waves[3:], "padded")

    def likeness(window):
        pairs = zip(model.encoder(waves[3:], window), padded, strict=True)
        return torch.cat([F.cosine_similarity(own, whole[: len(own)]) for own, whole in pairs]).mean()

    assert likeness("memory") > 0.98 > likeness("true_length")
    model.encoder.memory.stride.fill_(10)
    assert likeness("memory") > 0.98


@torch.no_grad()
@pytest.mark.parametrize("samples", [1, 33_333, 471_000, 471_680, 472_000, 480_000])
def test_the_padded_window_is_whispers_own_to_its_last_frame(build, published, samples):
    model, _ = build(encoder=published["whisper"])
    encoder, wave = model.encoder, torch.randn(samples, generator=torch.Generator().manual_seed(0)) / 10
    mel = encoder.feature_extractor(wave.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    (frames,) = encoder([wave.to(model.compute.device)], "padded")
    torch.testing.assert_close(frames, encoder.whisper(mel.to(frames)).last_hidden_state[0], atol=0.02, rtol=0)


def test_whisper_trains_through_the_memory_on_nearly_what_it_predicts_with_padding(published, shared):
    model, _ = adapted(published["whisper"], dtype="float32")
    examples = read_examples(shared / "data/librispeech/dev.json")[:3]
    waves = [torch.from_numpy(load_audio(example.audio[0])).to(model.compute.device) for example in examples]
    model.update_padding_memory(waves[:1], 0)
    asked = Request("", (), TRANSCRIBE, language="en")
    rows = [model.processor.row(asked, [len(wave)], each.text) for wave, each in zip(waves, examples, strict=True)]

    @torch.no_grad()
    def predicted(encode):
        states, head = backward.supervised_states(model, make_batch(model, rows, []), encode(waves))
        return head(states).log_softmax(-1)

    fast, exact = predicted(model.encode_for_training), predicted(model.encode)
    assert 0 < F.kl_div(fast, exact, reduction="batchmean", log_target=True) < 0.03


def test_long_rows_need_no_mask_and_give_the_same_gradients(build, examples_of, monkeypatch):
    (model, recipe), examples, results = build(), examples_of(29, 25, 1), []
    for long_keys in (attention._LONG_KEYS, 100):
        monkeypatch.setattr(attention, "_LONG_KEYS", long_keys)
        model.zero_grad()
        results.append((packed_losses(model, recipe, examples), model.connector.linear_2.weight.grad))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)


def test_a_rows_noise_does_not_depend_on_its_pack(build, examples_of):
    model, recipe = build({"connector.dropout": 0.3, "connector.jitter": 4})
    examples = [TrainExample(request_of(e), e.text, (count_samples(e.audio[0]),), "") for e in examples_of(1, 2)]

    def losses(*samples):
        encoder = AudioEncoder(model, training=True)
        batch = load_batch(model, examples, [Sample(index, 1.0, 0, epoch) for index, epoch in samples], encoder, recipe)
        return accumulate(model, batch, encoder, recipe, 1.0)

    torch.testing.assert_close(
        losses((0, 0), (1, 0)), torch.cat([losses((0, 0)), losses((1, 0))]), rtol=1e-4, atol=1e-4
    )
    assert not torch.allclose(losses((0, 0)), losses((0, 1)), rtol=1e-3)


def test_an_export_without_a_stride_attends_to_every_stored_key(build, tmp_path):
    model, recipe = build()
    model.export(tmp_path)
    assert load_model(tmp_path, recipe).encoder.memory.stride == model.encoder.memory.stride > 1
    tensors = load_file(tmp_path / "memory.safetensors")
    save_file({name: tensors[name].clone() for name in ("keys", "values", "output")}, tmp_path / "memory.safetensors")
    assert load_model(tmp_path, recipe).encoder.memory.stride == 1
