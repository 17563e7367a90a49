import itertools
import json
import re
from collections import Counter
from pathlib import Path

import pytest

import eartune
from eartune import EartuneError
from eartune.results.store import load_predictions


@pytest.fixture
def write(tmp_path):
    folders = itertools.count()

    def run(**options):
        summary = eartune.synth(**{"out": tmp_path / f"out-{next(folders)}", "text_only": True, **options})
        return summary, load_predictions(Path(summary["texts"]))

    return run


def texts(lines):
    return [line["text"] for line in lines]


def test_duplicates_and_lines_that_overlap_held_out_data_are_left_out(write, file):
    long = "one two three four five six seven eight"
    held_out = ["take fifteen milligrams", "Dose 20 mg", f"count {long} slowly"]
    test = file("test.json", *(json.dumps({"audio_filepath": "gone.wav", "text": text}) for text in held_out))
    given = ["Stay, please.", "stay please", "", "---", "Take 15 mg.", "dose twenty milligrams", f"Say {long}.", "B12."]
    summary, lines = write(texts=file("t.txt", *given), exclude=test)
    assert lines == [{"text": "Stay, please.", "spoken": "Stay, please."}, {"text": "B12.", "spoken": "B twelve."}]
    assert summary["left_out"] == {"no_words": 1, "duplicate": 1, "held_out": 3}


def test_every_term_is_covered_and_the_users_own_sentences_count(write, file):
    terms = file("drug.txt", "metformin", "Metformin", "vitamin B12", "Xeljanz")
    templates = file("templates.txt", "Take {1..9} {drug} {daily|nightly}.", "Swap {term} for {drug2}.")
    options = {
        "texts": file("t.txt", "I take METFORMIN, daily."),
        "terms": terms,
        "templates": templates,
        "per_term": 4,
    }
    summary, lines = write(**options, pronunciations=file("say.txt", "Xeljanz = zel jans"))
    assert summary["terms"] == {"entries": 4, "unique": 3, "per_term": 4, "short": {}}
    assert lines[0]["entities"] == [{"text": "metformin", "type": "drug"}]
    for term in ("metformin", "vitamin b12", "xeljanz"):
        assert sum(term in text.lower() for text in texts(lines)) >= 4
    assert all(("Xeljanz" in line["text"]) == ("zel jans" in line["spoken"]) for line in lines)
    assert all(len(line["entities"]) == 2 for line in lines if line["text"].startswith("Swap"))
    assert texts(write(**options)[1]) == texts(lines) != texts(write(**options, seed=1)[1])


@pytest.mark.parametrize(
    "row",
    [
        {"audios": ["a.wav"], "messages": [{"role": "assistant", "content": "Stay."}]},
        {"audio_filepath": "a.wav", "reference": "Stay."},
    ],
)
def test_held_out_data_may_be_a_data_set_in_any_format(write, file, row):
    _, lines = write(texts=file("t.txt", "Stay.", "Go."), exclude=file("test.jsonl", json.dumps(row)))
    assert texts(lines) == ["Go."]


def test_a_template_that_hides_its_term_does_not_make_lines_without_end(write, file):
    summary, lines = write(terms=file("t.txt", "Zorvex"), templates=file("s.txt", "Buy {1..999} {term}s."), per_term=2)
    assert summary["terms"]["short"] == {"Zorvex": 0} and len(lines) <= 16


def test_lines_that_make_up_the_count_give_no_row_anothers_cell(write, file):
    catalogue = file("c.csv", "term,dose", "Zorvex,5 mg", "Tavrio,")
    _, lines = write(terms=catalogue, templates=file("t.txt", "{term}, {dose}, {1..99} times."), per_term=1, count=20)
    assert len(lines) == 20 and all(text.startswith("Zorvex, 5 mg") for text in texts(lines))


def test_a_language_code_may_be_in_capitals(write, file):
    options = {"terms": file("t.txt", "B12")}
    assert write(**options, language="EN-us")[1] == write(**options, language="en")[1]


def test_a_catalogues_columns_stay_together(write, file):
    catalogue = file("c.csv", "Brand Name;Dose;Type", "Zorvex;5 mg;pill", "Okiva;10 ml;syrup", "Tavrio;;pill")
    templates = file("t.txt", "{dose} of {Brand Name}, please.", "Drink the {syrup}.", "Find {term}.")
    summary, lines = write(terms=catalogue, templates=templates, columns={"term": "brand name"}, per_term=3)
    assert set(texts(lines)) == {
        *("5 mg of Zorvex, please.", "10 ml of Okiva, please.", "Drink the Okiva."),
        *("Find Zorvex.", "Find Okiva.", "Find Tavrio."),
    }
    assert summary["terms"]["short"] == {"Zorvex": 2, "Tavrio": 1}
    assert "2 terms came fewer than 3 times" in summary["warnings"][0]


@pytest.mark.parametrize(
    "lines",
    [
        ["\ufeff# Products\r", "Zorvex \r", "\r", "Okiva\u00a0XR\r"],
        ["1. Zorvex", "2. Okiva XR"],
        ["Term\tPrice", "Zorvex\t3", "Okiva XR\t4"],
    ],
)
def test_a_list_as_people_type_and_save_it(write, file, lines):
    _, written = write(terms=file("t.txt", *lines), templates=file("s.txt", "Find {term}."), per_term=1)
    assert texts(written) == ["Find Zorvex.", "Find Okiva XR."]


def test_missed_terms_need_no_templates(write, file):
    _, lines = write(terms=file("missed.jsonl", '{"term": "Zorvex", "class": "product", "missed": 3, "seen": false}'))
    assert [line["entities"] for line in lines] == [[{"text": "Zorvex", "type": "product"}]] * 8


def test_templates_alone_make_a_count_of_lines_or_say_that_they_cannot(write, file):
    templates = file("t.txt", "Gate {01..12}.")
    assert len(write(templates=templates, count=5)[1]) == 5
    summary, lines = write(templates=templates, count=50)
    assert sorted(texts(lines)) == [f"Gate {number:02}." for number in range(1, 13)]
    assert "only 12 different lines of 50" in summary["warnings"][0]


def test_a_manifest_gives_its_text_and_label_but_nothing_about_its_recording(write, file):
    row = {"audio_filepath": "a.wav", "offset": 3, "speaker": "ann", "text": "Go.", "label": "go", "spoken": "Goh."}
    assert write(texts=file("manifest", json.dumps(row)))[1] == [{"text": "Go.", "spoken": "Goh.", "label": "go"}]


@pytest.mark.parametrize(
    ("option", "name", "lines", "message"),
    [
        ("texts", "t.txt", ["Fine.", "word " * 80], "line 2: said aloud"),
        ("texts", "t.txt", ["Fine.", "我明天去北京"], "line 2: an English voice cannot say"),
        ("texts", "t.txt", ["Take <b>one</b>."], "line 1: '<b>' is not speech"),
        ("texts", "t.txt", ["", " "], "there is no text"),
        ("texts", "t.txt", ["..."], "no line is left"),
        ("texts", "t.csv", ["a,b", "1,2"], "no column gives text"),
        ("texts", "t.docx", ["PK"], "Save it as UTF-8 text"),
        ("terms", "t.csv", ["term,class", ",drug", "Okiva,drug"], "line 2: this row has no term"),
        ("terms", "t.txt", ["Zorvex, Okiva, Tavrio"], "line 1: this is not one term"),
        ("terms", "t.txt", ["Zorvex\tzor vex"], "line 1: a tab makes this a table"),
        ("templates", "t.txt", ["Fine.", "Take {trem}."], "line 2: nothing fills {trem}. Did you mean 'term'"),
        ("pronunciations", "t.txt", ["a = b", "c"], "line 2: write"),
        ("pronunciations", "t.txt", ["a = b", "a = c"], "line 2: a has another"),
    ],
)
def test_bad_files_are_named_with_their_line(write, file, option, name, lines, message):
    others = {} if option == "texts" else {"terms": file("terms.txt", "Zorvex")}
    with pytest.raises(EartuneError, match=re.escape(message)):
        write(**others | {option: file(name, *lines)})


@pytest.mark.parametrize(
    "options",
    [
        {"noise": 30},
        {"speed": (1.2, 0.9)},
        {"takes": 0},
        {"takes": 10**6},
        {"topic": "cars"},
        {"count": 5},
        {"llm": "m"},
    ],
)
def test_wrong_options_are_refused_before_any_work(write, file, tmp_path, options):
    with pytest.raises(eartune.core.errors.UsageError):
        write(texts=file("t.txt", "One.", "Two."), **options)
    assert not (tmp_path / "out-0").exists()


def test_an_llm_follows_the_examples_and_its_replies_are_cleaned_and_never_asked_for_twice(
    write, file, server, tmp_path
):
    def reply(prompt):
        term = re.search(r'contain "(\w+)"', prompt)[1]
        remarks = f"<think>{term}?</think>Sure, with {term}:\nEach sentence has {term}.\n"
        return remarks + f'1. "Pt on **{term}**."\n- Hold {term}.\nNo term.\nGive Okiva.'

    server.write = reply
    options = {"terms": file("drug.txt", "Zorvex", "Okiva"), "examples": file("e.txt", "Give Okiva."), "per_term": 3}
    options |= {"llm": "m", "llm_url": server.url, "out": tmp_path / "llm"}
    summary, lines = write(**options)
    assert texts(lines)[:4] == ["Pt on Zorvex.", "Hold Zorvex.", "Pt on Okiva.", "Hold Okiva."]
    assert "Give Okiva." not in texts(lines)
    assert Counter(line["entities"][0]["text"] for line in lines) == {"Zorvex": 3, "Okiva": 3}
    assert all("Give Okiva." in body["messages"][0]["content"] for body in server.bodies("completions"))
    asked = len(server.requests)
    assert write(**options) == (summary, lines)
    assert len(server.requests) == asked


def test_an_llm_that_says_nothing_is_an_error_and_leaves_the_folder_free(write, server, tmp_path):
    options = {"llm_url": server.url, "topic": "cars", "count": 1, "out": tmp_path / "llm"}
    server.write = lambda prompt: ""
    with pytest.raises(EartuneError, match="wrote no usable sentence"):
        write(llm="mute", **options)
    server.write = lambda prompt: "Check the oil."
    assert texts(write(llm="another", **options)[1]) == ["Check the oil."]


def test_a_local_llm_gives_the_same_reply_in_a_batch_as_alone(published):
    from eartune.synthesis.writer import Writer

    writer, prompt = Writer(str(published["llm"]), device="cpu"), "What is the capital of France?"
    replies = writer.write(
        [prompt, "Count from one to one hundred, all on a single line, please."], 0, 12, temperature=0
    )
    assert replies[0] == writer.write([prompt], 0, 12, temperature=0)[0]
    assert "Paris" in replies[0]
