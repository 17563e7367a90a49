import os
from collections import Counter

import pytest

from eartune.core.errors import EartuneError, UsageError
from eartune.data.check import load_checked
from eartune.data.read import read_examples
from eartune.data.templates import fill
from eartune.workflows.data import (
    data_check,
    data_convert,
    data_mix,
    data_perturb,
    data_prompt,
    data_shuffle,
    data_subset,
)


@pytest.fixture
def fsdd(shared):
    return shared / "data/fsdd/train.json"


def values(path, field):
    return [example.row.get(field) for example in read_examples(path)]


def test_convert_adds_durations_and_skips_only_when_asked(tmp_path, clips):
    (table := tmp_path / "a.csv").write_text("File,Words,Site\nclips/0.flac,yes,lab\nclips/9.flac,no,car\n")
    with pytest.raises(EartuneError, match="line 3"):
        data_convert(table, out := tmp_path / "a.json")
    assert not out.exists()
    assert data_convert(table, out, columns={"text": "words"}, skip_bad=True)["skipped_rows"] == 1
    assert out.read_text() == '{"audio_filepath":"clips/0.flac","text":"yes","Site":"lab","duration":3.0}\n'


def test_shuffle_is_seeded_and_replaces_nothing_unasked(tmp_path, fsdd):
    data_shuffle(fsdd, first := tmp_path / "a.json")
    data_shuffle(fsdd, second := tmp_path / "b.json")
    with pytest.raises(EartuneError, match="--overwrite"):
        data_shuffle(fsdd, first, seed=1)
    assert first.read_bytes() == second.read_bytes()
    data_shuffle(fsdd, first, seed=1, overwrite=True)
    assert values(first, "audio_filepath") != values(second, "audio_filepath") != values(fsdd, "audio_filepath")
    assert sorted(values(first, "audio_filepath")) == sorted(values(fsdd, "audio_filepath"))
    with pytest.raises(UsageError, match="JSON-lines"):
        data_shuffle(fsdd, tmp_path / "a.csv")


def test_split_keeps_speakers_apart_and_never_imports_torch(tmp_path, shared, cli):
    result = cli(
        "data",
        "split",
        shared / "data/an4/train.json",
        "--out",
        tmp_path,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert "numpy" in result.stderr and "torch" not in result.stderr
    speakers = [values(tmp_path / f"{split}.json", "speaker") for split in ("train", "dev", "test")]
    assert list(map(len, speakers)) == pytest.approx([675, 84, 84], abs=14)
    assert sum(len(set(names)) for names in speakers) == len(set().union(*speakers))


def test_subsets(tmp_path, fsdd, cli):
    options = ("--rows", 3, "--per", "label", "--where", "label=one", "--where", "label=two")
    out = tmp_path / "a.json"
    assert cli("data", "subset", fsdd, out, *options).stdout == f"Wrote 6 rows to {out}.\n"
    assert Counter(values(out, "label")) == {"one": 3, "two": 3}
    assert "never occur in train: eight, five" in data_check(fsdd, target_field="label", train=out)["warnings"][0]
    data_subset(fsdd, out, hours=0.01, overwrite=True)
    assert 34 < sum(values(out, "duration")) <= 36
    assert len(set(values(out, "label"))) == 10
    with pytest.raises(EartuneError, match="Did you mean 'seven'"):
        data_subset(fsdd, tmp_path / "b.json", where={"label": "sevn"})


def test_mix_repeats_a_small_set_under_new_ids(tmp_path, fsdd, manifest):
    small = manifest([{"id": "a", "audio": "a.wav", "lang": "cs"}])
    data_mix([f"{fsdd}:3", f"{small}:1"], out := tmp_path / "mix.json", rows=40)
    assert Counter(values(out, "lang")) == {"en": 30, "cs": 10}
    assert len(set(values(out, "id")) - {None}) == 10


def test_prompts(tmp_path, manifest):
    source = manifest(
        [{"audio": "a.wav", "text": "yes", "site": "{text}"}, {"audio": "b.wav", "text": "no", "site": 7}]
    )
    data_prompt(source, out := tmp_path / "a.json", 'At {site}, say {labels} as {"a": 1} or {{b}}')
    assert values(out, "context") == [f'At {site}, say no, yes as {{"a": 1}} or {{b}}' for site in ("{text}", 7)]
    assert "can read its target" in data_prompt(source, tmp_path / "b.json", "{text}")["warnings"][0]
    with pytest.raises(EartuneError, match=r"line 1.*Did you mean 'site'"):
        data_prompt(source, tmp_path / "c.json", "{sight}")
    with pytest.raises(EartuneError, match="no value"):
        fill("{text.__class__}", {"text": "a"})


def test_perturbed_copies_are_valid_data(tmp_path, clips, manifest):
    source = manifest([{"audio": "clips/0.flac", "offset": 1, "duration": 1.8, "text": "yes", "speaker": "al"}])
    data_perturb(source, out := tmp_path / "fast/a.json")
    checked = load_checked(out)
    assert checked.samples == [(32_000,), (28_800,), (26_182,)]
    assert {(example.text, example.speaker) for example in checked.examples} == {("yes", "al")}
    with pytest.raises(UsageError, match=r"0\.5 to 2"):
        data_perturb(source, tmp_path / "b.json", speeds=[90])


def test_null_and_blank_targets_are_named_by_line(clips, manifest):
    null, blank = (data_check(manifest([{"audio_filepath": "clips/0.flac", "text": text}])) for text in (None, " "))
    assert null["problems"][0]["message"].startswith("the label is missing")
    assert blank["warnings"] == ["1 row with an empty target: line 1."]


def test_mix_takes_a_list(tmp_path):
    with pytest.raises(EartuneError, match="list of sources"):
        data_mix("a.json", tmp_path / "out.json")
