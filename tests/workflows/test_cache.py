import json
import os
import resource
import stat
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import tones
import torch
from recordings import record

import eartune
from eartune.audio import caches, files
from eartune.audio.decode import load_audio, write_audio
from eartune.core.cache import CacheError
from eartune.core.files import write_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.core.records import AudioRef
from eartune.data.check import load_checked
from eartune.data.read import read_examples
from eartune.models.encoder_cache import EncoderCache

DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "same size": lambda content: content[:-3000] + bytes(2000) + content[-1000:],
}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(files, "_MOST_SECONDS_IN_MEMORY", 1)
    monkeypatch.setattr(caches, "_IN_MEMORY", {})
    return tmp_path / "cache"


@pytest.fixture
def sources(tmp_path):
    """For each cache of audio, a data set that needs it. The manifest's second row does not."""
    samples = tones.speak(["one", "two"], np.random.default_rng(0), 1)
    write_audio(plain := tmp_path / "plain.wav", samples)
    rows = [{"audio_filepath": path, "text": "one two"} for path in (record(tmp_path / "long.mp3", samples), plain)]
    write_json_lines(tmp_path / "rows.json", rows)
    table = pyarrow.Table.from_pylist([{"audio": {"bytes": plain.read_bytes(), "path": "a.wav"}, "text": "one two"}])
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet")
    return {"decoded": tmp_path / "rows.json", "unpacked": tmp_path / "rows.parquet"}


def first_clip(source):
    return load_audio(load_checked(source, skip_bad=True).examples[0].audio[0])


def fill_all(sources):
    for source in sources.values():
        first_clip(source)
    EncoderCache(fingerprint(0), 1e9).put(fingerprint(1), torch.zeros(100))


def files_in(folder):
    return {file for file in folder.rglob("*") if file.is_file()}


def damage(entry, change):
    before, content = entry.stat().st_ctime_ns, change(entry.read_bytes())
    # Until the file system's clock has ticked.
    while entry.stat().st_ctime_ns == before:
        entry.write_bytes(content)


@contextmanager
def files_limited_to(size):
    """Writes really fail part way, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("change", DAMAGE)
@pytest.mark.parametrize("name", ["decoded", "unpacked"])
def test_a_damaged_entry_is_rebuilt(root, sources, name, change):
    expected = first_clip(sources[name])
    entry = max(files_in(root / name), key=lambda file: file.stat().st_size)
    whole = entry.read_bytes()
    damage(entry, DAMAGE[change])
    assert np.array_equal(first_clip(sources[name]), expected)
    assert entry.read_bytes() == whole


def test_a_clip_that_is_damaged_after_it_was_unpacked_is_not_read(root, sources):
    [example] = read_examples(sources["unpacked"])
    [entry] = files_in(root)
    damage(entry, DAMAGE["same size"])
    with pytest.raises(CacheError, match=f"{root}/unpacked: a clip in the cache was damaged"):
        load_audio(example.audio[0])


@pytest.mark.parametrize("missing_bytes", [1, 500, 20_000])
def test_decoding_goes_on_without_a_full_cache(root, sources, capsys, missing_bytes):
    expected = first_clip(sources["decoded"])
    size = next(root.glob("decoded/*.flac")).stat().st_size
    eartune.cache(clear=True)
    with files_limited_to(size - missing_bytes):
        assert np.array_equal(first_clip(sources["decoded"]), expected)
    assert not files_in(root)
    assert capsys.readouterr().err.count(f"{root}/decoded: the cache cannot be written") == 1


def test_slices_decode_their_file_once_even_without_a_cache(root, sources, tmp_path, monkeypatch):
    root.touch()
    whole = load_audio(AudioRef(path := str(tmp_path / "long.mp3")))
    monkeypatch.delattr(files, "_decode")
    assert np.array_equal(load_audio(AudioRef(path, 1, 0.5)), whole[16_000:24_000])


@pytest.mark.parametrize("name", ["decoded", "unpacked"])
def test_a_cache_that_cannot_be_done_without_is_named_and_no_row_is_dropped(root, sources, monkeypatch, name):
    monkeypatch.setattr(caches, "_MOST_BYTES_IN_MEMORY", 0)
    message = f"{root}/{name}: the cache cannot be written .* set EARTUNE_CACHE"
    with files_limited_to(1000), pytest.raises(CacheError, match=message):
        load_checked(sources[name], skip_bad=True)
    assert not files_in(root)
    root.rename(root.with_name("other"))
    root.touch()
    with pytest.raises(CacheError, match=message):
        load_checked(sources[name], skip_bad=True)


def test_the_next_write_removes_the_scratch_of_a_killed_process(root, sources):
    killed = """
import os
from eartune.core.cache import Cache
cache = Cache("unpacked")
with cache.writing(cache.folder / "entry") as scratch:
    scratch.touch()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", killed], check=True)
    [scratch] = files_in(root)
    at_work, long_dead = (scratch.with_name(f".eartune-{host}-1.99999999.partial") for host in ("a", "b"))
    at_work.touch()
    long_dead.touch()
    os.utime(long_dead, (0, 0))
    first_clip(sources["unpacked"])
    assert list(root.rglob("*.partial")) == [at_work]


def modes(*folders):
    return {stat.S_IMODE(folder.stat().st_mode) for folder in folders}


def test_new_folders_are_private(root, sources):
    fill_all(sources)
    assert modes(root, *(path for path in root.rglob("*") if path.is_dir())) == {0o700}


@pytest.mark.parametrize("named", [True, False])
def test_older_folders_become_private_but_not_one_that_the_user_chose(tmp_path, sources, monkeypatch, named):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "eartune") if named else "")
    fill_all(sources)
    root, *own = (tmp_path / "eartune" / name for name in ("", "encoder", "decoded", "unpacked"))
    for folder in (root, *own):
        folder.chmod(0o755)
    fill_all(sources)
    assert (modes(root), modes(*own)) == ({0o755 if named else 0o700}, {0o700})


def test_the_verb_shows_and_clears_only_what_eartune_wrote(root, sources, cli):
    assert eartune.cache(clear=True)["bytes"] == 0 and not root.exists()
    fill_all(sources)
    digest = fingerprint(2)
    for name in (f"decoded/.{digest}.flac.7.partial", f"encoder/{digest}/ab/{digest}.7"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("the scratch of an earlier release")
    size = sum(file.stat().st_size for file in files_in(root))
    names = ("notes.txt", "bases/a", "decoded/talk.flac", "encoder/mine/ab/model.safetensors", "unpacked/ab/talk.wav")
    for file in (foreign := {root / name for name in names}):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    (root / "unpacked/cd").symlink_to(linked := root.with_name("linked"))
    linked.mkdir()
    (linked / f"{digest}.wav").touch()
    shown = eartune.cache()
    assert shown["bytes"] == size and all(each["bytes"] for each in shown["caches"].values())
    assert f"in {root}. `eartune cache --clear`" in cli("cache").stdout
    assert json.loads(cli("cache", "--clear", "--json").stdout) == shown | {"cleared": True}
    assert files_in(root) == foreign and files_in(linked)


def test_making_room_removes_only_what_eartune_wrote(root, sources, monkeypatch):
    monkeypatch.setattr(caches, "_DECODED_SHARE_OF_DISK", 0)
    for file in (foreign := {root / "decoded/talk.flac", root / "encoder/mine/ab/model.safetensors"}):
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    first_clip(sources["decoded"])
    EncoderCache(fingerprint(0), 1).put(fingerprint(1), torch.zeros(100))
    assert foreign < files_in(root)
