import json
import shutil

import numpy as np
import pytest
from audio_leaks import DISGUISES, count_found, encode, flagged_pairs

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.records import AudioRef, Example
from eartune.data.leaks import find_audio_leaks, find_leaks
from eartune.data.read import read_examples


def examples_of(*clips):
    return [Example(str(line), (clip,), {}, "set", line) for line, clip in enumerate(clips, 1)]


def pairs(leaks):
    return [(leak.test_line, leak.train_line) for leak in leaks]


@pytest.mark.parametrize("disguise", [name for name in DISGUISES if "noise" not in name])
def test_disguised_copies_are_found(an4, tmp_path, disguise):
    assert count_found(an4[::70], disguise, tmp_path) == (13, 0)


def test_takes_of_one_word_by_one_speaker_are_not_leaks(shared):
    takes = [example for example in read_examples(shared / "data/fsdd/train.json") if example.text in ("two", "seven")]
    assert len(takes) == 200
    assert flagged_pairs(takes) == []


def test_slices_leak_only_if_they_overlap(tmp_path, an4):
    samples = np.concatenate([load_audio(example.audio[0]) for example in an4[:12]])
    path = str(encode(tmp_path / "long.wav", samples))
    excerpt = AudioRef(str(encode(tmp_path / "excerpt.mp3", samples[170_011:200_000], 44_100, 64_000)))
    train = examples_of(AudioRef(path, 0, 4.01), AudioRef(path, 5.8, 3), AudioRef(path, 9), AudioRef(path, 6, 3))
    leaks = find_audio_leaks(
        train, {"dev": examples_of(AudioRef(path, 4, 2)), "test": examples_of(excerpt), "guard": []}
    )
    assert {name: pairs(found) for name, found in leaks.items()} == {"dev": [(1, 2)], "test": [(1, 3)], "guard": []}
    assert leaks["test"][0].train_index == 2


def test_many_copies_give_a_linear_report_that_names_every_row(tmp_path, clips):
    copies = [AudioRef(str(shutil.copy(clips[0], tmp_path / f"{number}.flac"))) for number in range(40)]
    leaks = find_leaks(examples_of(*copies[:20] * 2), examples_of(*copies[20:] * 2))
    assert {leak.train_index for leak in leaks} == {leak.test_index for leak in leaks} == set(range(40))
    assert len(leaks) < 80


def test_unreadable_audio_is_not_taken_for_clean(clips):
    with pytest.raises(EartuneError, match=r"set, line 2.*no such audio file"):
        find_leaks(examples_of(AudioRef(str(clips[0])), AudioRef("/none.wav")), examples_of(AudioRef(str(clips[1]))))


def test_only_shared_audio_fails_the_command(clips, manifest, cli):
    texts = ["Go!", "one two three four five six seven eight nine", "", "我们明天一起去北京看长城"]
    others = ["go", "zero one two three four five six seven eight", "", "他说我们明天一起去北京"]
    train = manifest([{"audio": str(clips[0]), "text": text, "speaker": "al"} for text in texts], "train.json")
    test = manifest(
        [{"audio": str(clips[1]), "text": text, "speaker": text[:2] or "al"} for text in others], "test.json"
    )
    result = cli("data", "leaks", "--train", train, "--test", test, "--json")
    found = [(leak["kind"], leak["test_line"], leak["train_line"]) for leak in json.loads(result.stdout)["leaks"]]
    assert (result.returncode, found) == (0, [("text", 1, 1), ("text", 2, 2), ("text", 4, 4), ("speaker", 3, 1)])
    result = cli("data", "leaks", "--train", train, "--test", train)
    assert result.returncode == 1
    assert "audio: 4 of 4 test rows" in result.stdout
