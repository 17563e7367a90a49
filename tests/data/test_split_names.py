"""Splits are pooled only when asked, whether they are folders, files, shards or a column."""

import re

import pyarrow
import pyarrow.parquet
import pytest
from laid_out import write_files

import eartune
from eartune.core.errors import EartuneError
from eartune.data.blend import parse_weighted
from eartune.data.formats import hub
from eartune.data.read import read_examples, read_source
from eartune.data.texts import read_texts
from eartune.reporting.data import describe_check


def texts(source, columns=None):
    return [example.text for example in read_examples(source, columns)]


def offered(source):
    """Each name in the refusal, with the texts that it gives. The refusal's examples must work too."""
    with pytest.raises(EartuneError, match="holds") as refusal:
        read_examples(source)
    names, base, first, pools = re.search(
        r"holds (?:the splits )?(.*)\. Name one, as in (.*)#(.*), or pool them with (.*)\.", refusal.value.message
    ).groups()
    found = {name: texts(f"{base}#{name}") for name in names.split(", ")}
    assert all(len(texts(base + pool)) > len(found[first]) for pool in pools.split(" or "))
    return found


def write_shards(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"audio": "a.wav", "text": name}]), folder / name)
    return folder


def table(*rows):
    return "\n".join(["file_name,text,Split", *rows])


def test_each_split_folder_is_read_from_its_own_table(shared):
    folder = shared / "inputs/layouts/audiofolder"
    assert offered(folder) == {"train": ["c z d z w eight"], "test": ["enter six two four"]}
    summary = eartune.data_check(folder)
    assert {name: size["rows"] for name, size in summary["splits"].items()} == {"train": 1, "test": 1}
    assert (summary["problems"], summary["warnings"]) == ([], [])
    assert "train, line 2:" in describe_check(summary)


@pytest.mark.parametrize(
    "files",
    [
        {"TRAIN/dr1/a.wav": "", "TRAIN/dr1/a.txt": "one", "TEST/b.wav": "", "TEST/b.lab": "two"},
        {
            "data/train/wav.scp": "a a.wav",
            "data/train/text": "a one",
            "data/test/wav.scp": "b b",
            "data/test/text": "b two",
        },
        {"train.csv": "audio,text\na.wav,one", "test.tsv": "audio\ttext\nb.wav\ttwo", "test.words.json": "{}"},
        {"metadata.csv": "file_name,text\ntrain/a.wav,one\ntest/b.wav,two", "train/a.wav": "", "test/b.wav": ""},
        {"metadata.csv": table("a.wav,one, Train", "b.wav,two,test")},
        {"manifest.json": '{"audio": "a", "text": "one", "set": "train"}\n{"wav":"b","txt":"two","set":"test"}'},
    ],
)
def test_splits_in_any_form_need_a_choice(tmp_path, files):
    assert offered(write_files(tmp_path, files)) == {"train": ["one"], "test": ["two"]}
    assert read_texts(f"{tmp_path}#test") == [("two", None)]
    assert read_source(f"{tmp_path}#test").warnings == []
    with pytest.raises(EartuneError, match=r"no split 'dev'. This holds train, test"):
        read_examples(f"{tmp_path}#train,dev")


def test_labels_within_split_folders(tmp_path):
    write_files(tmp_path, dict.fromkeys(["train/no/a.wav", "train/yes/a.wav", "test/no/a.wav"], ""))
    assert [example.row["label"] for example in read_examples(f"{tmp_path}#train")] == ["no", "yes"]
    flat = write_files(tmp_path / "flat", {"train/a.wav": "", "test/a.wav": ""})
    assert read_examples(f"{flat}#test")[0].row == {"audio_filepath": str(flat / "test/a.wav")}


def test_shards_of_two_test_sets_are_two_splits(tmp_path, monkeypatch):
    clean = ["data/test.clean-00000-of-00002.parquet", "data/test.clean-00001-of-00002.parquet"]
    other = ["data/test.other-00000-of-00001-ab12.parquet"]
    assert offered(write_shards(tmp_path, *clean, *other)) == {"test.clean": clean, "test.other": other}
    monkeypatch.setattr(hub, "list_files", lambda _: [*clean, *other])
    monkeypatch.setattr("eartune.data.sources.download", lambda _, name: tmp_path / name)
    for source in ("hf://owner/name", "hf://owner/name/test", "hf://owner/name/data"):
        assert offered(source) == {"test.clean": clean, "test.other": other}
    assert texts("hf://owner/name/test.clean") == clean


def test_shards_in_folders_and_with_numbers_in_their_names(tmp_path):
    shards = {
        "en/train-clean-100": ["en/train-clean-100.parquet"],
        "en/train-clean-360": ["en/train-clean-360.parquet"],
        "en/other": ["en/other-00000-of-00001.parquet"],
        "cs/test": ["cs/test/0000.parquet", "cs/test/0001.parquet"],
        "cs/dev": ["cs/dev_1.parquet", "cs/dev_part2.parquet"],
    }
    assert offered(write_shards(tmp_path, *(name for names in shards.values() for name in names))) == shards


def test_every_offered_name_works_however_it_was_written(tmp_path):
    rows = ["a.wav,1,all", 'b.wav,2,"fold:1, #a"', "c.wav,3,", ",4,broken"]
    file = write_files(tmp_path, {"a#b.csv": table(*rows[:3])}) / "a#b.csv"
    assert offered(file) == {"all_": ["1"], "fold_1_a": ["2"], "unassigned": ["3"]}
    assert parse_weighted(f"{file}#fold_1_a:0.5") == (f"{file}#fold_1_a", 0.5)
    assert texts(file, {"split": ""}) == ["1", "2", "3"]
    file.write_text(table(*rows))
    assert texts(f"{file}#unassigned") == ["3"]


def test_the_rows_of_other_splits_are_counted(tmp_path):
    write_files(tmp_path, {"a.csv": table("a,1,train", "b,2,Train.", "c,3,trian", "d,4,test", "e,5,test")})
    reading = read_source(f"{tmp_path}/a.csv#train")
    assert (len(reading.examples), reading.notes) == (2, ["Left out the other splits: trian (1 row), test (2 rows)."])


def test_a_real_path_wins_over_a_choice(tmp_path):
    write_files(tmp_path, {"a": table("a.wav,one,test"), "a#test": table("b.wav,two,")})
    assert texts(tmp_path / "a#test") == ["two"]


def test_a_column_of_splits_within_a_folder(tmp_path):
    write_files(
        tmp_path, {f"{lang}/metadata.csv": table(f"a,{lang} 1,train", f"b,{lang} 2,test") for lang in ("cs", "en")}
    )
    assert offered(f"{tmp_path}#en") == {"en/train": ["en 1"], "en/test": ["en 2"]}
    assert texts(f"{tmp_path}#cs/test,en/test") == ["cs 2", "en 2"]


def test_a_column_of_splits_within_the_only_split(tmp_path):
    write_files(tmp_path, {"train.csv": table("a,1,train", "b,2,test")})
    assert offered(f"{tmp_path}#train") == offered(tmp_path) == {"train/train": ["1"], "train/test": ["2"]}


def test_convert_keeps_splits_marked_and_other_verbs_write_one_set(tmp_path, clips):
    rows = [f"{clip},{number},{'test' if number == 3 else 'train'}" for number, clip in enumerate(clips)]
    source = write_files(tmp_path, {"a.csv": table(*rows)}) / "a.csv"
    eartune.data_convert(source, tmp_path / "marked.json")
    assert offered(tmp_path / "marked.json") == {"train": ["0", "1", "2"], "test": ["3"]}
    eartune.data_convert(f"{source}#all", tmp_path / "pooled.json")
    eartune.data_mix([f"{source}#train:0.75", f"{source}#test:0.25"], tmp_path / "mixed.json")
    eartune.data_split(f"{source}#train,test", tmp_path / "parts", dev=0.5, test=0)
    for written in ([tmp_path / "pooled.json"], [tmp_path / "mixed.json"], (tmp_path / "parts").glob("*.json")):
        assert sorted(text for file in written for text in texts(file)) == ["0", "1", "2", "3"]


def test_check_names_the_table_of_each_bad_row(tmp_path, clips):
    write_files(
        tmp_path / "set", {"train.csv": f"audio,text\n{clips[0]},a", "test.csv": f"audio,text\n{clips[0]},a\nb.wav,b"}
    )
    summary = eartune.data_check(tmp_path / "set")
    assert [(each["line"], "test.csv" in each["message"]) for each in summary["problems"]] == [(3, True)]
    assert f"earlier row: {tmp_path}/set/train.csv, line 2." in summary["warnings"][0]
