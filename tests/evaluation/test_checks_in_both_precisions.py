"""Each check that allows for rounding passes a sound model and catches a planted fault, in bfloat16 too."""

import pytest
import torch
from running import decoder_for, requests_of
from safetensors.torch import load_file

from eartune.audio.decode import count_samples
from eartune.core.errors import EartuneError
from eartune.data.read import read_examples
from eartune.decoding.backends.routes import Reply
from eartune.decoding.backends.same_weights import why_other_weights
from eartune.evaluation.checks import check_export, check_listening, check_shortcut, measure_losses
from eartune.models.adapt.four_bit import FourBit
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.device import pick_compute
from eartune.models.device_check import check_arithmetic
from eartune.models.layers.attention import Segments
from eartune.models.layers.kv_cache import Step
from eartune.models.loading import compose_model, load_model
from eartune.models.scoring import Question
from eartune.models.self_check import why_unpackable
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.training.examples import TrainExample


@pytest.fixture(params=["float32", "bfloat16"])
def dtype(request):
    return request.param


@pytest.fixture
def open_tuned(finished, dtype):
    return lambda settings=None: load_model(finished, Recipe(dtype=dtype).replace(settings or {}))


@pytest.fixture(scope="module")
def examples(data):
    rows = read_examples(data["dev"])[:8]
    return [
        TrainExample(request, row.text, tuple(map(count_samples, row.audio)), "")
        for row, request in zip(rows, requests_of(rows), strict=True)
    ]


def status(check, *arguments):
    check(*arguments, checks := Checks())
    return checks[0]["status"]


def leak(self, layer, *given, real=Segments.attend):
    output = real(self, layer, *given)
    return output + output.mean(0) if layer.is_causal else output


def halve(self, layer, *given, real=Segments.attend):
    return real(self, layer, *given) * (0.5 if layer.is_causal else 1)


def swap_rows(*given, real=Step.attend_stored):
    return real(*given).roll(1, 0)


def test_the_fast_path_is_left_when_it_is_wrong(open_tuned, monkeypatch):
    model = open_tuned()
    assert model.unpackable is None
    for cause, fault in {
        "see each other": (Segments, "attend", leak),
        "packed logits differ": (Segments, "attend", halve),
        "key-value cache differ": (Step, "attend_stored", swap_rows),
    }.items():
        with monkeypatch.context() as patch:
            patch.setattr(*fault)
            assert cause in why_unpackable(model)


def test_a_model_that_does_not_listen_fails(open_tuned, examples):
    model = open_tuned()
    assert status(check_listening, measure_losses(model, examples, shuffle=True)) == "passed"
    model.parts()["connector"].register_forward_hook(lambda module, clips, output: torch.ones_like(output))
    assert status(check_listening, measure_losses(model, examples, shuffle=True)) == "failed"


def test_a_model_that_relies_on_its_training_window_is_reported(open_tuned, examples):
    model = open_tuned()

    def compare():
        as_trained = measure_losses(model, examples, AudioEncoder(model, training=True))
        return status(check_shortcut, "training_window", as_trained, measure_losses(model, examples), "")

    assert compare() == "passed"
    model.encode_for_training = encode = model.encode
    model.encode = lambda waves: [frames.flip(-1) for frames in encode(waves)]
    assert compare() == "warning"


def test_a_model_that_relies_on_four_bits_is_reported(open_tuned, examples):
    pytest.importorskip("bitsandbytes")
    model = open_tuned({"llm.quantize": True})

    def compare():
        as_trained = measure_losses(model, examples, four_bit=True)
        return status(check_shortcut, "4_bit_training", as_trained, measure_losses(model, examples), "")

    assert compare() == "passed"
    for layer in model.modules():
        if isinstance(layer, FourBit):
            layer.original = layer.original.flip(0)
    assert compare() == "warning"


@pytest.mark.parametrize("lost", [1, 0.5])
def test_an_export_that_lost_much_of_its_tuning_is_discarded(open_tuned, examples, tiny_whisper, tiny_llm, dtype, lost):
    untrained, export = compose_model(tiny_whisper, tiny_llm, Recipe(dtype=dtype)), open_tuned()
    base, selected = (measure_losses(model, examples).own_audio for model in (untrained, open_tuned()))

    def compare():
        exported, texts = measure_losses(export, examples).own_audio, [("one", "one")]
        return status(check_export, base, selected, exported, texts, dtype == "float32")

    assert compare() == "passed"
    for name, weight in export.llm.named_parameters():
        weight.lerp_(untrained.llm.get_parameter(name), lost)
    with pytest.raises(EartuneError, match="not the model that was trained"):
        compare()


@pytest.mark.parametrize("with_log_probs", [True, False])
def test_a_server_with_other_weights_is_refused(open_tuned, finished, examples, tiny_llm, with_log_probs):
    """The server computes in float32, whatever the precision here."""
    local, served = decoder_for(open_tuned()), decoder_for(load_model(finished, Recipe(dtype="float32")))

    def why_refused():
        replies, model = {}, served.backend.model
        for each in list(served.backend.run([served.split(example.request)[0] for example in examples[:4]])):
            tokens = [*each.tokens, model.processor.terminator]
            clips = AudioEncoder(model).encode_clips(each.request.audio)
            (score,) = model.score([Question(each.row, clips, [tokens])], distributions=True)
            likeliest = [{int(token): step[token] for token in step.argsort()[-5:]} for step in score.distributions]
            replies[local.split(each.request)[0]] = Reply(tokens, likeliest if with_log_probs else [])
        return why_other_weights(local.backend, replies)

    assert why_refused() is None
    served.backend.model.llm.load_state_dict(load_file(tiny_llm / "model.safetensors"))
    assert ("log-probabilities are off" if with_log_probs else "clearly prefers") in why_refused()


def test_a_device_that_drops_a_term_of_its_sums_fails(dtype, monkeypatch):
    compute, multiply = pick_compute("cpu", dtype), torch.matmul
    assert [right for right, _ in check_arithmetic(compute)] == [True, True]
    monkeypatch.setattr(torch, "matmul", lambda left, right: multiply(left[:, 1:], right[1:]))
    assert [right for right, _ in check_arithmetic(compute)] == [True, False]
