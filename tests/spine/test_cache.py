import shutil

import pytest
import torch

from eartune.audio.decode import count_samples
from eartune.models.encoder_cache import EncoderCache, encoder_fingerprint
from eartune.models.hearing import Hearing


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def filled(model, clips, budget=1e9):
    hearing = Hearing(model, EncoderCache(encoder_fingerprint(model), budget))
    hearing.fill(clips, [count_samples(clip) for clip in clips])
    return hearing


def test_entries_follow_the_audios_content_and_not_its_name(build, examples_of, tmp_path):
    model, (first, second) = build()[0], [example.audio[0] for example in examples_of(1, 2)]
    hearing, fresh = filled(model, [first]), Hearing(model)
    copy = first._replace(path=shutil.copy(first.path, tmp_path / "copy.wav"))
    assert hearing.fetch(copy).encoded
    torch.testing.assert_close(hearing.fetch(copy).tensor, fresh.hear([fresh.fetch(first)])[0])
    assert not hearing.fetch(first._replace(offset=0.2)).encoded
    shutil.copy(second.path, first.path)
    assert not hearing.fetch(first).encoded


def test_other_weights_or_settings_never_share_entries(build):
    model = build()[0]
    keys = [encoder_fingerprint(each) for each in (model, build({"encoder.window": "padded"})[0])]
    assert encoder_fingerprint(build()[0]) == keys[0]
    model.encoder.whisper.conv1.bias.data[0] += 1e-3
    assert len({*keys, encoder_fingerprint(model)}) == 3


def test_the_budget_holds_and_older_encoders_make_room(build, examples_of, cache_folder):
    clips = [example.audio[0] for example in examples_of(1, 1, 1, 1, 1, 1)]
    for model in (build({"encoder.window": "padded"})[0], build()[0]):
        hearing = filled(model, clips, budget=35_000)
        assert sum(hearing.fetch(clip).encoded for clip in clips) == 3
        assert sum(file.stat().st_size for file in cache_folder.rglob("*.safetensors")) <= 35_000
        assert len(hearing.hear([hearing.fetch(clip) for clip in clips])) == 6


def test_a_torn_entry_is_computed_again(build, examples_of, cache_folder):
    clip = examples_of(1)[0].audio[0]
    hearing = filled(build()[0], [clip])
    whole = hearing.fetch(clip).tensor.clone()
    (entry,) = cache_folder.rglob("*.safetensors")
    entry.write_bytes(entry.read_bytes()[:500])
    torch.testing.assert_close(hearing.hear([hearing.fetch(clip)])[0], whole)
