"""A small Whisper learns some tones, with the built-in speech as general audio."""

from itertools import islice

import pytest
import torch
from adapting import adapted, backward

from eartune.core.errors import EartuneError
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.synthesis.general_speech import built_in
from eartune.training.distributed.ranks import Ranks
from eartune.training.null_space import main_directions
from eartune.training.update import Updater

KEPT = {"keep_enabled": True, "encoder_train": "full", "llm_train": "frozen", "encoder_window": "memory"}


def test_a_held_encoder_learns_and_moves_other_speech_far_less(tiny_whisper):
    *general, unseen = (EncoderInput(torch.from_numpy(clip.wave)) for clip in islice(built_in().anchor, 9))

    def tuned(holds):
        model, recipe = adapted(tiny_whisper, **KEPT)
        model.update_padding_memory([general[0].tensor], 0)
        held, encoder = main_directions(model, general, recipe.keep.null_space), AudioEncoder(model, training=True)
        assert held.keys() == trainable(model.parts()["encoder"]).keys()
        updater, (before,) = Updater(model, recipe, Ranks(), {}, held if holds else {}), encoder.encode([unseen])
        losses = []
        for _ in range(2):
            losses.append(backward(model, recipe))
            updater.apply(1.0, True)
        weights = trainable(model.parts()["encoder"])
        strayed = max(
            float((weights[name].data @ own.directions - own.outputs).abs().max()) for name, own in held.items()
        )
        assert losses[1] < losses[0] and (strayed < 1e-5) == holds
        return (encoder.encode([unseen])[0] - before).norm()

    assert tuned(holds=True) < tuned(holds=False) / 2


@pytest.mark.parametrize("change", [{"keep_specialize": True}, {"keep_weight": 0}, {"encoder_train": "frozen"}])
def test_nothing_is_held_without_an_anchor_or_a_training_encoder(tiny_whisper, change):
    settings = KEPT | {"llm_train": "lora"} | change
    assert adapted(tiny_whisper, **settings)[1].keep.null_space == 0
    with pytest.raises(EartuneError, match="null_space is for an anchored run"):
        adapted(tiny_whisper, **settings, keep_null_space=0.2)
