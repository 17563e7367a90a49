import sys
from itertools import islice

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from eartune.core.cache import Cache
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE
from eartune.synthesis import general_speech
from eartune.synthesis.general_speech import LANGUAGES, built_in
from eartune.text.normalizers import get_normalizer


@pytest.fixture(autouse=True)
def plain_install(monkeypatch, tmp_path):
    """With no Piper and an empty cache. No line is spoken ahead of its use."""
    monkeypatch.setitem(sys.modules, "piper", None)
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(general_speech, "prefetch", map)


def go_offline(patch):
    def unreachable(*names):
        raise LocalEntryNotFoundError("There is no connection.")

    patch.setattr(huggingface_hub, "hf_hub_download", unreachable)


def first_waves():
    return [clip.wave for clip in islice(built_in().held_out, 2)]


def same(waves, others):
    return all(np.array_equal(*pair) for pair in zip(waves, others, strict=True))


def test_lines_are_spoken_without_piper_cached_for_use_offline_and_mended(published, monkeypatch):
    spoken = first_waves()
    assert all(wave.dtype == np.float32 and len(wave) > SAMPLE_RATE and wave.std() > 1e-3 for wave in spoken)
    files = {file: file.read_bytes() for file in Cache("general").files()}
    assert len(files) == 2
    with monkeypatch.context() as patch:
        go_offline(patch)
        assert same(first_waves(), spoken)
    cut, emptied = files
    cut.write_bytes(files[cut][: len(files[cut]) // 2])
    emptied.write_bytes(b"")
    assert same(first_waves(), spoken) and all(file.read_bytes() == whole for file, whole in files.items())


def test_with_no_voices_and_no_cache_the_error_names_the_ways_out(monkeypatch):
    go_offline(monkeypatch)
    with pytest.raises(EartuneError, match=r"once with a connection.*--keep.*keep\.enabled=false"):
        first_waves()


def test_no_held_out_sentence_anchors_and_any_opening_has_every_language(monkeypatch):
    monkeypatch.setattr(general_speech._Speaker, "_clip", lambda speaker, line: line)
    audio, normalize = built_in(), get_normalizer()
    anchor, held_out = list(audio.anchor), list(audio.held_out)
    assert len({normalize(line.text) for line in anchor + held_out}) == len(anchor) + len(held_out)
    assert audio.synthetic and all(line.phonemes for line in anchor + held_out)
    for lines in (held_out, anchor[: len(anchor) // 5]):
        assert {line.language for line in lines} == set(LANGUAGES)
