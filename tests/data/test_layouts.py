"""Nothing but a transcript becomes one, and nothing is left out uncounted."""

import csv
import json
import shutil

import pytest
from laid_out import write_files

import eartune
from eartune.core.errors import EartuneError
from eartune.core.records import AudioRef
from eartune.data.check import load_checked
from eartune.data.formats.listing import visible_files
from eartune.data.read import read_each, read_examples, read_source
from eartune.data.sources import source_files
from eartune.data.texts import read_texts
from eartune.recipe.schema import Recipe
from eartune.reporting.data import describe_check
from eartune.runs.splits import load_labelled
from eartune.tasks.registry import get_task


def write_table(file, *rows):
    with file.open("w", newline="") as out:
        csv.writer(out).writerows(rows)
    return file


def test_label_folders_teach_a_classifier_but_no_transcriber(tmp_path, clips):
    for label, clip in zip(("dog", "rain", "train"), clips, strict=False):
        (tmp_path / "sounds" / label).mkdir(parents=True)
        shutil.copy(clip, tmp_path / "sounds" / label)
    rows = load_labelled(tmp_path / "sounds", Recipe(), get_task("classification")).examples
    assert [example.row["label"] for example in rows] == ["dog", "rain", "train"]
    # A stored run's fingerprint is of these very fields.
    assert rows[0].row == {"audio_filepath": str(tmp_path / "sounds/dog/0.flac"), "label": "dog", "text": "dog"}
    for task in ("asr", "translation"):
        with pytest.raises(EartuneError, match=r"a folder's name is not one.*--task classification"):
            load_labelled(tmp_path / "sounds", Recipe(), get_task(task, target_field="text"))
    eartune.data_convert(tmp_path / "sounds", tmp_path / "sounds.json")
    with pytest.raises(EartuneError, match="no column gives text"):
        load_checked(tmp_path / "sounds.json")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("public/audacity", "Audacity labels"),
        ("public/audacity/take.txt", "Audacity labels"),
        ("layouts/timit", "TIMIT"),
        ("layouts/timit/SA1.TXT", "TIMIT"),
        *[
            (f"public/{form}{file}", name)
            for form, name in [("srt", "SRT"), ("vtt", "WebVTT"), ("stm", "STM")]
            for file in ("", f"/sample.{form}")
        ],
        ("public/textgrid", "TextGrid"),
        ("public/textgrid/bobby.TextGrid", "TextGrid"),
        ("public/eaf", "ELAN"),
        ("public/eaf/sample.eaf.gz", "ELAN"),
        ("public/ctm", "CTM"),
        ("public/ctm/supervision.ctm", "CTM"),
    ],
)
def test_timed_formats_are_refused_by_name(shared, source, name):
    for read in (read_examples, read_texts):
        with pytest.raises(EartuneError, match=f"looks like .*{name}.*timed text is not read"):
            read(shared / "inputs" / source)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("0,50\t1,25\tgut\n", "Audacity"),
        ("3050 5723 she\n5723 6642 had\n", "TIMIT"),
        ("0 2500000 sil\n", "HTK"),
        ("1\r\n00:00:00,500 --> 00:00:07,000\r\nHello\r\n", "SRT"),
        ("a 1 Al 0.5 1.25 Hello\n", "STM"),
        ("[00:00.000 --> 00:04.000] Hello\n", "text with times"),
        ("0:00\nHello\n0:04\nthere\n", "text with times"),
        ("0.00 1.25 Hello\n", "text with times"),
    ],
)
def test_times_in_a_clips_text_file_make_a_bad_row(tmp_path, text, name):
    reading = read_source(write_files(tmp_path, {"a.wav": "", "a.txt": text, "b.wav": "", "b.txt": "Hi"}))
    assert [example.text for example in reading.examples] == ["Hi"]
    assert [name in message and "a.txt" in message for _, message in reading.problems] == [True]


@pytest.mark.parametrize("text", ["1914 1918 was the war", "0 7700 900123", "20 30 people came", "10:30 suits me"])
def test_a_transcript_may_start_with_numbers(tmp_path, text):
    assert read_examples(write_files(tmp_path, {"a.wav": "", "a.txt": text}))[0].text == text


def test_spontaneous_speech_loads_with_no_prompt(shared, tmp_path):
    table = shared / "inputs/layouts/spontaneous/ss-corpus-en.tsv"
    eartune.data_convert(table, tmp_path / "a.json")
    for source in (table, table.parent, tmp_path / "a.json"):
        [example] = load_checked(source).examples
        assert (example.text, example.prompt) == ("rubout t g j w b seventy nine fifty nine", None)
        assert example.audio[0].path == str(table.parent / "audios/ss-1.mp3")


def test_an_untranscribed_answer_is_not_silence(tmp_path):
    header = "client_id\taudio_file\tprompt_id\tprompt\ttranscription\n"
    [example] = read_examples(write_files(tmp_path, {"a.tsv": f"{header}a\ta.mp3\t1\tWhy?\t\n"}) / "a.tsv")
    assert (example.text, example.prompt) == (None, None)


def test_ljspeech_has_no_header(shared):
    folder = shared / "inputs/public/ljspeech_style"
    assert [example.text for example in load_checked(folder).examples][1:] == ["Elisabeth Klett.", "Chapter 1."]
    assert read_examples(folder, {"text": "normalized_text"})[2].text == "Chapter one."


def test_ljspeech_keeps_a_books_quotes_and_drops_a_spreadsheets(tmp_path):
    write_files(tmp_path, {"wavs/a.wav": "", "metadata.csv": 'a|"Go."\n||\nb|"Say ""go""."||\nc|"Go, he said\n'})
    assert [example.text for example in read_examples(tmp_path)] == ['"Go."', 'Say "go".', '"Go, he said']


def test_qwens_prefix_gives_the_text_and_the_language(shared, manifest):
    [example] = read_examples(shared / "inputs/layouts/qwen3_asr.jsonl")
    assert (example.text, example.language) == ("no", "English")
    turns = [{"role": "user", "content": "<audio>"}, {"role": "assistant", "content": "language None<asr_text>ja"}]
    [example] = read_examples(manifest([{"messages": turns, "audios": ["a.wav"]}]))
    assert (example.text, example.language) == ("ja", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#NAME?", "formula that failed"),
        ("#WERT!", "formula that failed"),
        ('["no", "yes"]', "not a transcript"),
        ("['no']", "not a transcript"),
        ('{"text": "no"}', "not a transcript"),
        ("<|en|><|transcribe|>no", "control token"),
        ("<asr_text>no", "control token"),
    ],
)
def test_what_a_program_wrote_is_a_bad_row(tmp_path, clips, text, cause):
    texts = [text, "[noise] no", "#winning!", '["no"] he said']
    table = write_table(tmp_path / "a.csv", ["audio", "text", "hyp"], *([clips[0], each, "no"] for each in texts))
    summary = eartune.data_check(table)
    assert [(problem["line"], cause in problem["message"]) for problem in summary["problems"]] == [(2, True)]
    assert summary["rows"] == 3
    with pytest.raises(EartuneError, match=f"line 2: .*{cause}"):
        eartune.score(table)


def test_a_failed_formula_is_no_label_and_no_translation(tmp_path, clips):
    rows = [[clips[0], "#N/A", "ja", "#REF!"], [clips[1], "yes", "#VALUE!", ""], [clips[2], "no", "nein", "#REF!"]]
    table = write_table(tmp_path / "a.csv", ["audio", "label", "translation", "remark"], *rows)
    assert [problem["line"] for problem in eartune.data_check(table, target_field="translation")["problems"]] == [2, 3]


def test_label_studio_gives_a_row_for_each_region(shared):
    examples = load_checked(shared / "inputs/layouts/label_studio.csv").examples
    assert [(each.id, each.text, *each.audio[0][1:]) for each in examples] == [
        ("1-1", "", 0, 0.5, None),
        ("1-2", "no", 0.5, 0.5, None),
    ]


def test_label_studio_json_with_one_region_channels_and_a_text_missing(tmp_path):
    def task(texts, *channels):
        regions = [{"start": 1, "end": 3, "channel": channel, "labels": ["Al"]} for channel in channels]
        return {"Audio": "a.wav", "Annotation ID": 1, "turns": regions, "transcription": texts}

    (tmp_path / "a.json").write_text(json.dumps([task("one", 0), task(["two", "three"], 0, 1), task("four", 0, 0)]))
    reading = read_source(tmp_path / "a.json")
    assert [(each.text, each.row["label"], *each.audio[0][1:]) for each in reading.examples] == [
        ("one", "Al", 1, 2, None),
        ("two", "Al", 1, 2, 0),
        ("three", "Al", 1, 2, 1),
    ]
    assert [(line, "2 regions and 1 text" in message) for line, message in reading.problems] == [(3, True)]


def test_the_sides_of_a_call_are_channels(tmp_path):
    written = ["A", "B", "left", "R", "1.0", "phone", ""]
    table = write_table(tmp_path / "a.csv", ["audio", "channel"], *(["a.wav", channel] for channel in written))
    assert [example.audio[0].channel for example in read_examples(table)] == [0, 1, 0, 1, 1, None, None]
    assert read_examples(table, {"channel": ""})[1].audio[0].channel is None
    [example] = read_examples(write_files(tmp_path / "kaldi", {"wav.scp": "r /a.wav\n", "segments": "u r 1 2 B\n"}))
    assert example.audio == (AudioRef("/a.wav", 1, 1, 1),)


def test_linked_folders_are_listed_once(tmp_path):
    write_files(tmp_path, {"data/z/a.wav": "", "data/.cache/b.wav": "", "far/c.wav": "", "neighbour/d.wav": ""})
    for link, target in {"data/a": "data/z", "data/far": "far", "far/back": "data", "data/z/up": "."}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert [file.as_posix() for file in visible_files(tmp_path / "data")] == ["far/c.wav", "z/a.wav"]


@pytest.mark.parametrize(
    ("files", "unread", "warning"),
    [
        ({"a.txt": "no", "b.txt": "lost", "c.txt": "lost", "a.pdf": ""}, 3, "b.txt and 1 more .txt, a.pdf."),
        ({"a.txt": "no", "eval.jsonl": "{}"}, 1, "eval.jsonl."),
        ({"a.txt": "no", "a.srt": ""}, 1, "Did not read 1 file in the folder: a.srt."),
        ({"metadata.csv": "file_name,text\na.wav,no\n", "new/b.wav": ""}, 1, "new/b.wav."),
        ({"1.trans.txt": "a no\nb lost\n"}, 0, "There is no audio for 1 transcript, such as b."),
        ({"wav.scp": "a a.wav\nb b.wav\n", "segments": "u a 0 1\n", "text": "u no\n"}, 0, "1 recording of wav.scp"),
    ],
)
def test_what_a_folder_holds_besides_its_rows_is_counted(tmp_path, files, unread, warning):
    reading = read_source(write_files(tmp_path, {"a.wav": "", "README.md": "", **files}))
    assert ([example.text for example in reading.examples], reading.unread_files) == (["no"], unread)
    assert [warning in each for each in reading.warnings] == [True]


def test_a_table_that_was_not_read_is_named_when_text_is_missing(tmp_path):
    with pytest.raises(EartuneError, match=r"audio here, but no text.*Did not read 1 file in the folder: words\.csv"):
        load_checked(write_files(tmp_path, {"a.wav": "", "words.csv": "audio,text\na.wav,no\n"}))


def test_the_files_of_a_source_are_those_that_are_read(tmp_path):
    write_files(tmp_path, {"train/wav.scp": "", "train/text": "", "test/metadata.csv": "", "pred.jsonl": ""})
    found = [file.relative_to(tmp_path).as_posix() for file in source_files(f"{tmp_path}#test")]
    assert found == ["test/metadata.csv", "train/text", "train/wav.scp"]
    assert set(source_files(tmp_path / "train/wav.scp")) == {tmp_path / "train/wav.scp", tmp_path / "train/text"}


def test_a_chosen_column_applies_where_it_is(tmp_path):
    ours = write_table(tmp_path / "a.csv", ["audio", "words", "text"], ["a.wav", "chosen", "other"])
    theirs = write_table(tmp_path / "b.csv", ["audio", "sentence"], ["b.wav", "usual"])
    assert [rows[0].text for rows in read_each([ours, theirs], {"text": "words"})] == ["chosen", "usual"]
    with pytest.raises(EartuneError, match=r"names no column. Did you mean 'words'"):
        eartune.data_mix([ours, theirs], tmp_path / "c.json", columns={"text": "word"})


def test_check_shows_the_first_rows_as_they_were_understood(tmp_path, clips):
    rows = [
        [clips[0], "language Czech<asr_text>ano\x1b", "Say it.", 1, 2, "A"],
        *[[clips[1], "no", "", "", "", ""]] * 3,
    ]
    summary = eartune.data_check(
        write_table(tmp_path / "a.csv", ["file", "sentence", "prompt", "start", "end", "channel"], *rows)
    )
    place = {"line": 2, "audio": str(clips[0]), "offset": 1, "duration": 1, "channel": 0}
    assert summary["first_rows"][0] == place | {"text": "ano\x1b", "prompt": "Say it.", "language": "Czech"}
    assert len(summary["first_rows"]) == 3
    shown = "0.flac' from 1 s for 1 s, channel 0\n    text 'ano\\x1b', prompt 'Say it.', language 'Czech'\n"
    assert shown in describe_check(summary)
