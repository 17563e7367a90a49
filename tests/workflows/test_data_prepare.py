import hashlib
import json
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote, urlsplit

import pyarrow
import pyarrow.parquet
import pytest

from eartune.core.errors import EartuneError, UsageError
from eartune.data.catalog.declaration import load_catalog
from eartune.data.check import load_checked
from eartune.data.read import read_examples
from eartune.tasks.registry import TASKS
from eartune.workflows.data_prepare import data_prepare

CATALOG = load_catalog()
VOTES = dict.fromkeys(["Block", "Interjection", "SoundRep", "Music", "NoSpeech", "PoorAudioQuality", "Unsure"], 1)
# For each benchmark: the published columns of row number n, and the target that must come of them.
PUBLISHED = {
    "ami_ihm": (lambda n: {"text": "T. V.", "speaker_id": "a", "meeting_id": f"m{n}"}, "T V"),
    "ascend": (lambda n: {"transcription": "好 ok", "original_speaker_id": n, "language": "mixed"}, "好 ok"),
    "asvspoof": (lambda n: {"key": 1, "speaker_id": "a", "system_id": "A01"}, "spoof"),
    "commonlanguage": (lambda n: {"language": "Ukranian", "client_id": "a", "sentence": None}, "Ukrainian"),
    "covost2": (lambda n: {"translation": "Ja.", "sentence": "Yes.", "client_id": "a"}, "Ja."),
    "cremad": (lambda n: {"emotion": "fear", "file": f"/a_b/100{n}_DFA_FEA_XX.wav"}, "fear"),
    "cv_indian": (
        lambda n: {"sentence": "no" if n == 1 else "Yes.", "client_id": str(n), "down_votes": int(n == 1)},
        "Yes.",
    ),
    "edacc": (
        lambda n: {
            "text": "A <LAUGH> B" if n else "IGNORE_TIME_SEGMENT_IN_SCORING",
            "speaker": f"C{n}-A",
            "accent": "",
        },
        "A B",
    ),
    "eka": (lambda n: {"text": "dose ", "speaker": "a", "medical_entities": "[]"}, "dose"),
    "esc50": (lambda n: {"category": "sea_waves", "fold": n + 1}, "sea waves"),
    "gtzan": (lambda n: {"genre": "jazz"}, "jazz"),
    "heysquad": (lambda n: {"context": f"p{n}", "question": "q", "answers": [{"text": "Al"}] * 2}, "Al"),
    "iemocap": (
        lambda n: {
            "major_emotion": "excited",
            "happy": 0.3,
            "excited": 0.4,
            "file": f"Ses0{n + 1}F_a.wav",
            "gender": "F",
        },
        "happy",
    ),
    "librispeech": (lambda n: {"id": str(n), "text": "YES", "speaker_id": n}, "YES"),
    "multimed_en": (lambda n: {"text": "dose" if n else None}, "dose"),
    "nsynth": (lambda n: {"instrument": "synth_lead"}, "synth lead"),
    "sep28k": (lambda n: VOTES | {"speaker": str(n), "Prolongation": 2, "WordRep": 3}, "prolongation, word repetition"),
    "slurp": (lambda n: {"id": n, "intent": "query", "transcript": "is it cold"}, "weather_query"),
    "speechcommands": (lambda n: {"label": "up" if n else "_silence_", "speaker_id": "a"}, "up"),
    "speechocean": (
        lambda n: {"text": "HI", "speaker": str(n), "total": 8, "accuracy": 7, "fluency": 9, "prosodic": 9},
        "8",
    ),
    "vocalsound": (lambda n: {"answer": "Cough", "spk_id": str(n)}, "Cough"),
}


def write_shard(path, rows, clip):
    path.parent.mkdir(parents=True, exist_ok=True)
    audio = {"bytes": clip.read_bytes(), "path": clip.name}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"audio": audio} | row for row in rows]), path)


@pytest.mark.parametrize("name", sorted(CATALOG.keys() - {"fleurs"}))
def test_each_declaration_on_its_layout(tmp_path, clips, manifest, name):
    benchmark, (columns, target) = CATALOG[name], PUBLISHED[name]
    for prefix in (prefix for prefixes in benchmark.files.values() for prefix in prefixes):
        write_shard(
            tmp_path / "hub" / f"{prefix.replace('{language}', 'de')}0.parquet", map(columns, range(5)), clips[0]
        )
    manifest([{"slurp_id": number, "scenario": "weather", "action": "query"} for number in range(5)], "train.jsonl")
    options = {"covost2": {"language": "de"}, "slurp": {"annotations": tmp_path}}.get(name, {})
    summary = data_prepare(name, tmp_path / "out", copy=tmp_path / "hub", **options)
    splits = {split: load_checked(file["file"]).examples for split, file in summary["splits"].items()}
    assert splits.keys() == {*benchmark.files, *benchmark.hold_out, *benchmark.assign.values()}
    task = TASKS[benchmark.task]
    assert benchmark.metric in task.metric_names
    for example in (example for examples in splits.values() for example in examples):
        assert example.text == target
        assert task.usual_fields[0] in example.row
    for split in (*benchmark.hold_out, *benchmark.assign.values()):
        trained = {example.row[benchmark.group] for example in splits["train"]}
        assert trained.isdisjoint(example.row[benchmark.group] for example in splits[split])


def test_fleurs(tmp_path, clips):
    (folder := tmp_path / "hub/data/sw_ke/audio").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        (folder.parent / f"{split}.tsv").write_text('7\t1.flac\t"Ndiyo.\tndiyo\tn d i y o |\t48000\tMALE\n')
        with tarfile.open(folder / f"{split}.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "clips", split)
    with pytest.raises(UsageError, match="needs a --language"):
        data_prepare("fleurs", tmp_path / "out", copy=tmp_path / "hub")
    data_prepare("fleurs", tmp_path / "out", language="sw_ke", copy=tmp_path / "hub")
    [example] = read_examples(tmp_path / "out/test.json")
    assert (example.text, example.language) == ('"Ndiyo.', "sw")
    assert (tmp_path / example.audio[0].path).read_bytes() == clips[1].read_bytes()


def test_a_changed_layout_or_a_used_folder_writes_nothing(tmp_path, clips):
    write_shard(tmp_path / "hub/data/train-0.parquet", [{"class": "dog"}], clips[0])
    with pytest.raises(EartuneError, match="no longer has the columns"):
        data_prepare("esc50", tmp_path / "out", copy=tmp_path / "hub")
    assert not (tmp_path / "out").exists()
    with pytest.raises(EartuneError, match="not an empty folder"):
        data_prepare("esc50", tmp_path / "clips", copy=tmp_path / "hub")


@pytest.fixture
def hub(tmp_path, clips):
    """The environment for a loopback Hub that serves Speech Commands' layout, with one label in each shard."""
    root, prefix = tmp_path / "hub", "/datasets/" + CATALOG["speechcommands"].repository
    for split in ("train", "validation", "test"):
        for label in ("down", "go", "up"):
            write_shard(root / f"data/{split}/{label}.parquet", [{"label": label, "speaker_id": "a"}] * 20, clips[0])
    files = {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*.parquet")}
    pages = {f"{prefix}/resolve/main/{name}": content for name, content in files.items()}
    tree = [{"type": "file", "path": name, "size": len(content), "oid": "0"} for name, content in files.items()]
    pages[f"/api{prefix}/tree/main"] = json.dumps(tree).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = pages.get(unquote(urlsplit(self.path).path), b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        private = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        yield private | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "home"), "no_proxy": "127.0.0.1"}
        server.shutdown()


def test_a_sample_from_the_hub_covers_all_shards(tmp_path, hub, cli):
    result = cli("data", "prepare", "speechcommands", "--out", tmp_path / "out", "--rows", 15, env=hub)
    assert result.returncode == 0, result.stderr
    examples = read_examples(tmp_path / "out/train.json")
    assert (len(examples), {example.text for example in examples}) == (15, {"down", "go", "up"})
    assert examples[0].prompt.endswith("down, go, up.")


def test_a_hub_data_set_by_name(hub, cli):
    # As it is set behind some mirrors.
    hub["HF_HUB_ETAG_TIMEOUT"] = "1500000000"
    name = "hf://" + CATALOG["speechcommands"].repository
    assert (
        json.loads(cli("data", "check", f"{name}/test", "--target-field", "label", "--json", env=hub).stdout)["rows"]
        == 60
    )
    assert f"train, test, validation. Name one, as in {name}#train" in cli("data", "check", name, env=hub).stderr
    result = cli("data", "check", "hf://no/such/train", env=hub)
    assert result.returncode == 1
    assert "cannot be fetched" in result.stderr and "Traceback" not in result.stderr
