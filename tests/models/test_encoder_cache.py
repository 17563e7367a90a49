import errno
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from running import distance
from safetensors.torch import load_file, save

import eartune
from eartune.audio.decode import count_samples, load_audio
from eartune.core.files import read_json
from eartune.core.fingerprint import fingerprint
from eartune.core.records import Request
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache, encoder_fingerprint
from eartune.runs.run import Run
from eartune.training.examples import TrainExample, TrainSet
from eartune.training.loop import Trainer

ENCODER = fingerprint("an encoder")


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


def test_no_changed_byte_and_no_other_entry_passes_for_an_entry(cache_folder):
    cache, key, frames = EncoderCache(ENCODER, 1e9), fingerprint(1), torch.arange(6.0).reshape(2, 3)
    cache.put(key, frames)
    (entry,) = cache_folder.rglob("*.safetensors")
    whole = entry.read_bytes()
    changed = [whole[:at] + bytes([byte ^ bit]) + whole[at + 1 :] for at, byte in enumerate(whole) for bit in (1, 128)]
    cache.put(other := fingerprint(2), -frames)
    (others,) = cache_folder.rglob(f"{other}.*")
    for content in [*changed, b"", whole.replace(b"F32", b"I32"), whole.replace(b"2,3", b"3,2"), others.read_bytes()]:
        entry.write_bytes(content)
        assert cache.get(key) is None
    cache.put(key, frames)
    assert torch.equal(cache.get(key), frames)


def test_an_entry_from_before_audio_was_checked_is_not_used(cache_folder):
    cache, key = EncoderCache(ENCODER, 1e9), fingerprint(1)
    cache.put(key, torch.ones(3))
    (entry,) = cache_folder.rglob("*.safetensors")
    entry.write_bytes(save({"frames": torch.ones(3)}, {"format": "pt"}))
    assert cache.get(key) is None


def test_writers_share_one_budget(cache_folder):
    ranks = [EncoderCache(ENCODER, 45_000) for _ in range(4)]
    for index in range(40):
        ranks[index % 4].put(fingerprint(index), torch.zeros(1000))
    entries = list(cache_folder.rglob("*.safetensors"))
    assert len(entries) == 10
    entries[0].unlink()
    EncoderCache(ENCODER, 45_000).put(fingerprint(40), torch.zeros(1000))
    assert len(list(cache_folder.rglob("*.safetensors"))) == 10


def zero_half_of(entries):
    for entry in entries:
        content = entry.read_bytes()
        entry.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


@pytest.fixture(scope="module")
def cache_of_finished(finished):
    return os.environ["EARTUNE_CACHE"]


def test_a_run_on_damaged_entries_is_the_run_on_none(job, finished, cache_of_finished, cache_folder, tmp_path):
    shutil.copytree(cache_of_finished, cache_folder)
    entries = sorted(cache_folder.rglob("*.safetensors"))
    assert len(entries) > 96
    zero_half_of(entries[::2])
    eartune.finetune(**job, out=tmp_path / "run")
    assert read_json(tmp_path / "run/report.json")["dev"] == read_json(finished / "report.json")["dev"]
    for file in finished.glob("model/**/*.safetensors"):
        ours = load_file(tmp_path / "run" / file.relative_to(finished))
        torch.testing.assert_close(ours, load_file(file), rtol=0, atol=0)


def test_training_goes_on_without_the_cache_and_refills_it_to_the_same_bits(
    build, examples_of, tmp_path, monkeypatch, capsys
):
    clips, runs = [example.audio[0] for example in examples_of(0.4, 2, 1, 0.7, 1.5, 0.2)], count()

    def trained(root, budget=1e9):
        torch.manual_seed(0)
        model, recipe = build({"train.epochs": 2, "encoder.train": "frozen", "augment.speed": False})
        requests = [Request(str(index), (clip,), "Say it.") for index, clip in enumerate(clips)]
        examples = [TrainExample(each, "one", (count_samples(each.audio[0]),), each.id) for each in requests]
        encoder = AudioEncoder(model, EncoderCache(ENCODER, budget, tmp_path / root), training=True)
        trainer = Trainer(model, TrainSet(model, examples, [6], [None], vary_speed=False), encoder, recipe)
        trainer.train(Run(tmp_path / f"run-{next(runs)}"), lambda step: {})
        return torch.cat([weight.flatten() for weight in trainable(model).values()])

    expected = trained("whole")
    assert distance(trained("small", budget=30_000), expected) < 1e-4
    assert 0 < len(list((tmp_path / "small").rglob("*.safetensors"))) < 6
    (tmp_path / "a file").touch()
    assert distance(trained("a file"), expected) < 1e-4
    assert capsys.readouterr().err.count(f"{tmp_path / 'a file/encoder'}: the cache cannot be written") == 1

    writes = count()

    def fill_the_disk(path, content, real=Path.write_bytes):
        if "filling" in path.parts and next(writes) >= 2:
            real(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        assert distance(trained("filling"), expected) < 1e-4
    assert torch.equal(trained("filling"), expected)
    assert not list((tmp_path / "filling").rglob("*.partial"))

    for clip in clips:
        samples = 32_768 * load_audio(clip)
        soundfile.write(clip.path, np.stack([samples, -samples], 1), 16_000, "FLOAT")
    assert torch.equal(trained("whole"), expected), "cancelling channels and unscaled floats train as plain audio"
