import shutil

import pytest
import torch

from eartune.audio.decode import count_samples
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache, encoder_fingerprint


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def filled(model, clips, budget=1e9):
    audio_encoder = AudioEncoder(model, EncoderCache(encoder_fingerprint(model), budget))
    audio_encoder.fill(clips, [count_samples(clip) for clip in clips])
    return audio_encoder


def test_entries_follow_the_audios_content_and_not_its_name(build, examples_of, tmp_path):
    model, (first, second) = build()[0], [example.audio[0] for example in examples_of(1, 2)]
    audio_encoder, fresh = filled(model, [first]), AudioEncoder(model)
    copy = first._replace(path=shutil.copy(first.path, tmp_path / "copy.wav"))
    assert audio_encoder.fetch(copy).encoded
    torch.testing.assert_close(audio_encoder.fetch(copy).tensor, fresh.encode([fresh.fetch(first)])[0])
    assert not audio_encoder.fetch(first._replace(offset=0.2)).encoded
    shutil.copy(second.path, first.path)
    assert not audio_encoder.fetch(first).encoded


def test_other_weights_or_settings_never_share_entries(build):
    model = build()[0]
    keys = [encoder_fingerprint(each) for each in (model, build({"encoder.window": "padded"})[0])]
    assert encoder_fingerprint(build()[0]) == keys[0]
    model.encoder.whisper.conv1.bias.data[0] += 1e-3
    assert len({*keys, encoder_fingerprint(model)}) == 3


def test_the_budget_holds_and_older_encoders_make_room(build, examples_of, cache_folder):
    clips = [example.audio[0] for example in examples_of(1, 1, 1, 1, 1, 1)]
    for model in (build({"encoder.window": "padded"})[0], build()[0]):
        audio_encoder = filled(model, clips, budget=35_000)
        assert sum(audio_encoder.fetch(clip).encoded for clip in clips) == 3
        assert sum(file.stat().st_size for file in cache_folder.rglob("*.safetensors")) <= 35_000
        assert len(audio_encoder.encode([audio_encoder.fetch(clip) for clip in clips])) == 6


def test_a_torn_entry_is_computed_again(build, examples_of, cache_folder):
    clip = examples_of(1)[0].audio[0]
    audio_encoder = filled(build()[0], [clip])
    whole = audio_encoder.fetch(clip).tensor.clone()
    (entry,) = cache_folder.rglob("*.safetensors")
    entry.write_bytes(entry.read_bytes()[:500])
    torch.testing.assert_close(audio_encoder.encode([audio_encoder.fetch(clip)])[0], whole)
