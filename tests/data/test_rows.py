import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eartune.core.errors import EartuneError
from eartune.data.rows import read_rows

ROWS = [{"audio": "a.wav", "text": 'Zoë said "no", twice'}, {"audio": "b.wav", "text": "007"}]
FIRST, SECOND = map(json.dumps, ROWS)
QUOTED = '"Zoë said ""no"", twice"'


def rows_of(folder, content, name="file"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_rows(folder / name))


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (f"\ufeff{FIRST}\r\n\r\n{SECOND}", [1, 3]),
        (json.dumps(ROWS), [1, 2]),
        (json.dumps(ROWS, indent=1), [2, 6]),
        ("\n".join(json.dumps(row, indent=1) for row in ROWS), [1, 5]),
        (f"audio,text\na.wav,{QUOTED}\nb.wav,007\n", [2, 3]),
        (f"Calls, spring 2026;;\r\n;;\r\naudio;text;\r\na.wav;{QUOTED};\r\n;;\r\nb.wav;007;\r\n", [4, 6]),
        (f"sep=,\naudio, text\na.wav, {QUOTED}\naudio, text\nb.wav, 007\n", [3, 5]),
        (f"Audio, text and more\naudio\ttext\na.wav\t{QUOTED}\nb.wav\t007\n", [3, 4]),
        ('audio\ttext\na.wav\tZoë said "no", twice\nb.wav\t007\n', [2, 3]),
        ('audio|text\ra.wav|Zoë said "no", twice\rb.wav|007\r', [2, 3]),
    ],
)
def test_files_as_people_save_them(tmp_path, content, lines):
    assert rows_of(tmp_path, content) == list(zip(lines, ROWS, strict=True))
    assert rows_of(tmp_path, gzip.compress(content.encode()), "file.gz") == list(zip(lines, ROWS, strict=True))


@pytest.mark.parametrize("extra", ["", "client_id\t"])
def test_a_tsv_quote_that_closes_two_rows_later(tmp_path, extra):
    sentences = ['"It was late', "and cold", 'so we left"']
    body = "".join(f"{extra}{number}.mp3\t{sentence}\n" for number, sentence in enumerate(sentences))
    assert [row["sentence"] for _, row in rows_of(tmp_path, f"{extra}path\tsentence\n{body}")] == sentences


def test_common_voice_keeps_the_quotes_of_a_whole_sentence(tmp_path):
    assert rows_of(tmp_path, 'client_id\tpath\tsentence\nx\ta.mp3\t"Go."\n')[0][1]["sentence"] == '"Go."'


@given(st.lists(st.text('ab ",;\t\n|é', max_size=8).map(str.strip), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, texts, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([["audio", "text"], *(["a.wav", text] for text in texts)])
    assert [row["text"] for _, row in rows_of(tmp_path_factory.getbasetemp(), out.getvalue())] == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'{FIRST}\n{{"audio": "b.wav", "te', "line 2: this is not valid JSON"),
        (f"oops\n{FIRST}\n", "line 1: this is not valid JSON"),
        (f"{FIRST}\n[1]\n", "line 2: a row must be a JSON object"),
        ('{"text": "\\ud83d"}', "line 1: this is not valid JSON"),
        (f"[{FIRST},\n{SECOND}", "cut short"),
        ("audio,text\na.wav,yes, please\n", "line 2: the row has 3 cells"),
        ('audio,text\na.wav,"late\nb.wav,cold\nc.wav,left"\n', "line 2: a quote that opens here swallows"),
        ('audio,text\na.wav,"late\n', "line 2: a quote is misplaced"),
        ("audio,text,Text\na.wav,a,b\n", "2 columns are named text"),
        ("a.wav,yes\nb.wav,no\n", "no header"),
        ("audio,text\na.wav,Zoë\n".encode("cp1252"), "not UTF-8"),
        ("audio,text\na.wav,yes\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(EartuneError, match=message):
        rows_of(tmp_path, content)


def test_a_gzip_file_that_is_cut_short(tmp_path):
    with pytest.raises(EartuneError, match="gzip file is damaged"):
        rows_of(tmp_path, gzip.compress(FIRST.encode())[:-9], "a.json.gz")
