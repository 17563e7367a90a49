import json
import shutil
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from laid_out import write_files

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.records import AudioRef
from eartune.data.read import read_examples, read_source
from eartune.data.write import write_manifest


def same_samples(example, path):
    return np.array_equal(load_audio(example.audio[0]), load_audio(AudioRef(str(path))))


def test_a_manifest_from_windows(tmp_path, clips):
    rows = [json.dumps({"audio_filepath": path, "text": "a"}) for path in ("clips\\0.flac", "./clips/../clips//0.flac")]
    examples = read_examples(write_files(tmp_path, {"m.txt": "\ufeff" + "\r\n\r\n".join(rows)}) / "m.txt")
    assert [(example.line, example.row["audio_filepath"]) for example in examples] == [
        (1, str(clips[0])),
        (3, str(clips[0])),
    ]


def test_labels_stay_as_written(tmp_path, manifest):
    labels = ["null", "None", "nan", "007", "1.50"]
    write_files(tmp_path, {"a.csv": "audio,text,label\n" + "".join(f"a.wav,{label},{label}\n" for label in labels)})
    examples = read_examples(tmp_path / "a.csv")
    assert [example.text for example in examples] == [example.row["label"] for example in examples] == labels
    assert len({example.id for example in examples}) == 5
    [example] = read_examples(manifest([{"audio": "a.wav", "text": 0, "label": 0}]))
    assert example.text == example.row["label"] == "0"


def test_usual_columns_in_any_case_and_chosen_ones(tmp_path, clips):
    write_files(tmp_path, {"a.tsv": "Client ID\tPATH\tSentence\tText\tAge\nx\t1.flac\tHi.\thi\t30\n"})
    [example] = read_examples(tmp_path / "a.tsv")
    assert example.row == {
        "speaker": "x",
        "audio_filepath": str(clips[1]),
        "Sentence": "Hi.",
        "text": "hi",
        "Age": "30",
    }
    assert read_examples(tmp_path / "a.tsv", {"text": "sentence"})[0].text == "Hi."
    with pytest.raises(EartuneError, match="Did you mean 'Sentence'"):
        read_examples(tmp_path / "a.tsv", {"text": "Sentense"})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("clip,words\na.wav,a\nb.wav,b\n", "The columns are: clip, words. Name one with --column audio="),
        ("audio,sentence,transcript\na.wav,a,b\n", "could each be the text"),
        ('audio,offset,duration\na.wav,"1,234",2\n', "decimals or thousands"),
        ("audio,duration\na.wav,-1\n", "not a time"),
        ("audio,start,end\na.wav,2,1\n", "ends before"),
        ("audio,start,end\na.wav,,1\n", "an end but no start"),
        ("audio,text\n,a\n", "must be a file's path"),
        ("audio,text\ns3://bucket/a.wav,a\n", "never fetched"),
        ("audio,text\n", "no rows"),
    ],
)
def test_unclear_tables_name_the_cause(tmp_path, table, message):
    with pytest.raises(EartuneError, match=message):
        read_examples(write_files(tmp_path, {"a.csv": table}) / "a.csv")


def test_times_as_spreadsheets_write_them(tmp_path):
    write_files(tmp_path, {"a.csv": "file;start;end\na.wav;1,5;2.75E+00\na.wav;0:01:02.5;01:04\n"})
    assert [example.audio[0][1:3] for example in read_examples(tmp_path / "a.csv")] == [(1.5, 1.25), (62.5, 1.5)]


def test_a_start_that_is_only_metadata_cuts_nothing(tmp_path, manifest):
    [nemo] = read_examples(manifest([{"audio_filepath": "a.wav", "duration": 3, "start_time": 0.4}]))
    write_manifest(tmp_path / "b.json", read_examples(manifest([{"audio": "a.wav", "start": 0.4}]), {"offset": ""}))
    [refused] = read_examples(tmp_path / "b.json")
    assert nemo.audio == refused.audio == (AudioRef(str(tmp_path / "a.wav")),)


def test_invisible_spaces_change_nothing(manifest):
    [example] = read_examples(manifest([{"audio": "a.wav", "text": "good\xa0day", "speaker": " al "}]))
    assert (example.text, example.speaker) == ("good day", "al")


def test_a_rounded_duration_cuts_nothing_off_and_skipme_is_respected(manifest, clips):
    rows = [
        {"audio_filepath": "clips/0.flac", "duration": 2.8, "_skipme": flag} for flag in (False, "", 1, "low score")
    ]
    reading = read_source(manifest(rows))
    assert [len(load_audio(example.audio[0])) for example in reading.examples] == [48_000, 48_000]
    assert reading.skipme_rows == 2


@pytest.mark.parametrize(
    "row",
    [
        {
            "messages": [{"role": "user", "content": "<audio>Who?"}, {"role": "assistant", "content": "Al"}],
            "audios": ["a.wav"],
        },
        {
            "conversations": [{"from": "human", "value": "<audio>Who?"}, {"from": "gpt", "value": "Al"}],
            "audios": ["a.wav"],
        },
        {"instruction": "<audio>Who?", "input": "", "output": "Al", "audios": ["a.wav"]},
        {"key": "a", "source": "a.wav", "prompt": "<audio>Who?", "target": "Al"},
        {
            "messages": [
                {"role": "user", "content": [{"type": "audio", "audio": "a.wav"}, {"type": "text", "text": "Who?"}]},
                {"role": "assistant", "content": "Al"},
            ]
        },
    ],
)
def test_the_rows_of_other_tools(manifest, tmp_path, row):
    [example] = read_examples(manifest([row]))
    assert (example.row["audio_filepath"], example.prompt, example.text) == (
        str(tmp_path / "a.wav"),
        "<audio>Who?",
        "Al",
    )


def test_several_clips_survive_writing_and_several_turns_are_refused(manifest, tmp_path):
    turns = [{"role": "user", "content": "<audio> or <audio>?"}, {"role": "assistant", "content": "first"}]
    reading = read_source(manifest([{"messages": turns * count, "audios": ["a.wav", "b.wav"]} for count in (1, 2)]))
    assert [(line, "several turns" in message) for line, message in reading.problems] == [(2, True)]
    write_manifest(tmp_path / "out/a.json.gz", reading.examples)
    [example] = read_examples(tmp_path / "out/a.json.gz")
    assert example.row == reading.examples[0].row
    assert len(example.audio) == 2


def test_a_kaldi_folder_whose_pipe_is_never_run(tmp_path, clips):
    files = {
        "wav.scp": f"r1 clips/0.flac\nr2 touch {tmp_path}/ran |\n",
        "segments": "u1 r1 0.5 1.5\nu2 r1 2 -1\nu3 r2 0 1\n",
        "text": "u1 good  day\nu2\nu3 no\nu4 lost\n",
        "utt2spk": "u1 al\n",
    }
    reading = read_source(write_files(tmp_path / "data/train", files))
    assert [(example.id, example.text, example.speaker, example.audio) for example in reading.examples] == [
        ("u1", "good  day", "al", (AudioRef(str(clips[0]), 0.5, 1.0),)),
        ("u2", "", None, (AudioRef(str(clips[0]), 2.0),)),
    ]
    assert "pipe command" in reading.problems[0][1]
    assert "u4 has no audio" in reading.problems[1][1]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "texts"),
    [
        ({"a.WAV": "", "a.txt": "\ufeffgood\r\nday\r\n", "b.mp3": "", "._a.wav": ""}, ["good day", None]),
        ({"no/1.wav": "", "yes/1.wav": "", "README.txt": "about"}, [None, None]),
        ({"1/2/1-2-0.flac": "", "1/2/1-2.trans.txt": "1-2-0 GOOD DAY\n"}, ["GOOD DAY"]),
        ({"a.wav": "", "b.wav": "", "metadata.csv": "file_name,transcription\nb.wav,bee\n"}, ["bee"]),
    ],
)
def test_folders_of_audio(tmp_path, files, texts):
    assert [example.text for example in read_examples(write_files(tmp_path, files))] == texts


def test_a_folder_of_several_splits_is_not_read_as_one(tmp_path, shared):
    with pytest.raises(EartuneError, match="holds the splits train, dev, test"):
        read_examples(shared / "data/an4")
    with pytest.raises(EartuneError, match="holds the splits train, test"):
        read_examples(write_files(tmp_path, {"train-0.parquet": "", "test-0.parquet": ""}))


def test_parquet_with_embedded_audio_outlives_the_cache(tmp_path, clips, monkeypatch):
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "cache"))
    rows = [
        {"audio": {"bytes": clip.read_bytes(), "path": "../../same.flac"}, "label": number, "start": 90, "image": b"x"}
        for number, clip in enumerate(clips[:2])
    ]
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["no", "yes"]}}}}
    table = pyarrow.Table.from_pylist(rows).replace_schema_metadata({"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    write_manifest(tmp_path / "out/a.json", read_examples(tmp_path / "a.parquet"))
    shutil.rmtree(tmp_path / "cache")
    examples = read_examples((tmp_path / "out").rename(tmp_path / "moved") / "a.json")
    assert [example.row["label"] for example in examples] == ["no", "yes"]
    assert all(map(same_samples, examples, clips))
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    with pytest.raises(EartuneError, match="parquet file cannot be read"):
        read_examples(tmp_path / "a.parquet")


def test_tarred_shards_write_nothing_outside_the_cache(tmp_path, clips, manifest):
    with tarfile.open(tmp_path / "audio_0.tar", "w") as archive:
        archive.add(clips[0], "a.flac")
        archive.add(clips[1], "../escaped.flac")
        (tmp_path / "link.flac").symlink_to(clips[2])
        archive.add(tmp_path / "link.flac", "link.flac")
    names = ["a.flac", "a-sub1.flac", "../escaped.flac", "link.flac"]
    manifest([{"audio_filepath": name, "shard_id": 0} for name in names], "tarred_audio_manifest.json")
    reading = read_source(tmp_path)
    assert [same_samples(*pair) for pair in zip(reading.examples, [clips[0], *clips[:2]], strict=True)] == [True] * 3
    assert "does not hold link.flac" in reading.problems[0][1]
    assert not (tmp_path.parent / "escaped.flac").exists()


def test_cuts_written_by_lhotse_load_with_the_same_samples(tmp_path, clips):
    from lhotse import CutSet, Recording, SupervisionSegment

    soundfile.write(tmp_path / "two.wav", np.stack([soundfile.read(clip)[0] for clip in clips[:2]], axis=1), 16_000)
    whole, stereo = (Recording.from_file(path).to_cut() for path in (clips[0], tmp_path / "two.wav"))
    whole.supervisions = [
        SupervisionSegment(f"s{start}", whole.recording_id, start, 0.9, text=text, speaker="al", custom={"site": "x"})
        for start, text in ((1.7, "day"), (0.3, "good"))
    ]
    cuts = [whole, *whole.trim_to_supervisions(), stereo.to_mono()[1].truncate(duration=2.7)]
    CutSet.from_cuts([*cuts, whole.perturb_speed(1.1), whole.pad(4)]).to_file(tmp_path / "cuts.jsonl.gz")
    reading = read_source(tmp_path / "cuts.jsonl.gz")
    for example, cut in zip(reading.examples, cuts, strict=True):
        assert np.array_equal(load_audio(example.audio[0]), cut.load_audio()[0])
    assert {"text": "good day", "speaker": "al", "site": "x"}.items() <= reading.examples[0].row.items()
    assert [(line, "save_audios" in message) for line, message in reading.problems] == [(5, True), (6, True)]


def test_a_field_is_chosen_by_any_of_its_names(manifest):
    file = manifest([{"clip": "a.wav", "words": "yes", "from": 1, "ask": "Say it."}])
    (example,) = read_examples(file, {"audio": "clip", "Text": "words", "start": "from", "prompt": "ask"})
    assert (example.text, example.prompt, example.audio[0].offset) == ("yes", "Say it.", 1)
