"""The check of optimizations, in bfloat16, on a model whose routing to experts magnifies rounding."""

from running import decoder_for, recipe_with, request_for, tone

from eartune.decoding.parity import is_rounding
from eartune.models.loading import load_model


def test_other_experts_for_a_few_tokens_are_rounding_and_wrong_tokens_are_not(checkpoint, tmp_path):
    model = load_model(checkpoint("nemotron"), recipe_with({"dtype": "bfloat16"}))
    decoder, waves = decoder_for(model), [tone(5000 + 3000 * seed, seed) for seed in range(4)]
    pieces = [decoder.split(request_for(wave, tmp_path / f"{len(wave)}.wav"))[0] for wave in waves]
    for written in list(decoder.backend.run(pieces)):
        assert is_rounding(model, written)
        written.tokens[::2] = [token + 1 for token in written.tokens[::2]]
        assert not is_rounding(model, written)
