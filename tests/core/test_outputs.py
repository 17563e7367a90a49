"""No verb writes over what it reads, removes what it did not write, or leaves a mess when it is stopped."""

import errno
import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
import tones

import eartune
from eartune import EartuneError
from eartune.core import files
from eartune.core.errors import explain
from eartune.core.files import atomic, read_json, read_json_lines, write_json, write_json_lines
from eartune.core.outputs import claim_files, claim_folder
from eartune.core.progress import progress, say
from eartune.core.records import Prediction
from eartune.evaluation import transcription
from eartune.results.store import PredictionStore


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def manifest(tmp_path):
    return tones.write_set(tmp_path, "train", 12, seed=0)


@pytest.fixture
def model(finished, tmp_path):
    return shutil.copytree(finished / "model", tmp_path / "model")


def test_eval_overwrites_no_table_clip_or_weight_that_it_reads(model, manifest, tmp_path):
    (table := tmp_path / "rows.csv").write_text("audio,text\naudio/train-0.flac,one\nclip,two\n")
    shutil.copy(tmp_path / "audio/train-1.flac", tmp_path / "clip")
    (tmp_path / "link.jsonl").symlink_to(model / "connector.safetensors")
    os.link(table, tmp_path / "twin.jsonl")
    before = everything(tmp_path)
    outs = ["rows.csv", "audio/train-0.flac", "model/connector.safetensors", "model/llm/config.json", "clip"]
    for out in [*outs, "link.jsonl", "twin.jsonl"]:
        with pytest.raises(EartuneError, match=r"one of the inputs|JSON-lines file"):
            eartune.eval(model, table, tmp_path / out, overwrite=True)
    assert everything(tmp_path) == before


@pytest.mark.parametrize(
    ("verb", "options"),
    [("convert", {}), ("shuffle", {}), ("subset", {"rows": 2}), ("perturb", {}), ("prompt", {"templates": "Say."})],
)
def test_no_data_verb_overwrites_its_source(verb, options, manifest):
    before = manifest.read_bytes()
    with pytest.raises(EartuneError, match="one of the inputs"):
        getattr(eartune, f"data_{verb}")(manifest, manifest, overwrite=True, **options)
    with pytest.raises(EartuneError, match="one of the inputs"):
        eartune.data_mix([f"{manifest}:1"], manifest, overwrite=True)
    assert manifest.read_bytes() == before


def test_the_files_of_a_folder_that_is_read_are_inputs(manifest, tmp_path):
    (kaldi := tmp_path / "kaldi").mkdir()
    (kaldi / "wav.scp").write_text(f"a {tmp_path}/audio/train-0.flac\n")
    (kaldi / "text").write_text("a one\n")
    (tmp_path / "audio/train-0.txt").write_text("one")
    for source, out in [("kaldi", "kaldi/text"), ("kaldi/wav.scp", "kaldi/text"), ("audio", "audio/train-0.txt")]:
        with pytest.raises(EartuneError, match="one of the inputs"):
            eartune.data_convert(tmp_path / source, tmp_path / out, overwrite=True)
    for _ in range(2):
        assert eartune.data_convert(kaldi, kaldi / "rows.jsonl", overwrite=True)["rows"] == 1


def test_a_split_spares_its_source_and_names_every_file_in_its_way(manifest, tmp_path):
    before = everything(tmp_path)
    with pytest.raises(EartuneError, match=r"train\.json: this is one of the inputs"):
        eartune.data_split(manifest, tmp_path, overwrite=True)
    assert everything(tmp_path) == before
    eartune.data_split(manifest, out := tmp_path / "split", dev=0.3, test=0.3)
    with pytest.raises(EartuneError, match="these 3 files exist") as refusal:
        eartune.data_split(manifest, out)
    assert all(str(out / f"{name}.json") in str(refusal.value) for name in ("train", "dev", "test"))
    with pytest.raises(EartuneError, match=r"test\.json: this is from another split"):
        eartune.data_split(manifest, out, test=0, overwrite=True)


def test_a_replaced_file_keeps_its_mode_and_a_link_stays_a_link(model, manifest, tmp_path):
    for name in ("rows.json", "p.jsonl"):
        (tmp_path / name).touch(mode=0o600)
    (tmp_path / "link.json").symlink_to("rows.json")
    eartune.data_shuffle(manifest, tmp_path / "link.json", overwrite=True)
    eartune.eval(model, manifest, tmp_path / "p.jsonl", overwrite=True)
    for name in ("rows.json", "p.jsonl"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600 and len(read_json_lines(tmp_path / name)) == 12
    assert (tmp_path / "link.json").is_symlink()


def test_transcribe_refuses_an_existing_file_before_it_decodes_audio(finished, manifest, tmp_path, monkeypatch):
    (out := tmp_path / "talk.txt").write_text("mine")
    monkeypatch.setattr(transcription, "stream_audio", decoded := Mock(return_value=[]))
    with pytest.raises(EartuneError, match=r"talk\.txt: the file exists"):
        eartune.transcribe(finished, tmp_path / "audio/train-0.flac", out=out)
    assert not decoded.called and out.read_text() == "mine"


def test_a_pipe_is_never_replaced_by_a_file(manifest, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(EartuneError, match="a device or a pipe"):
        eartune.data_shuffle(manifest, tmp_path / "pipe", overwrite=True)


def test_a_run_removes_only_its_own_files(job, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    own = {file.name for file in (run / "checkpoints").iterdir()}
    (run / "report.json").unlink()
    mine = [
        "checkpoints/notes.txt",
        "checkpoints/step-999.safetensors",
        "checkpoints/old/a",
        "model/NOTES",
        ".a.partial",
    ]
    for name in mine:
        (run / name).parent.mkdir(exist_ok=True)
        (run / name).write_text("mine")
    eartune.finetune(**job, out=run)
    assert [(run / name).read_text() for name in mine] == ["mine"] * 5
    assert {file.name for file in (run / "checkpoints").iterdir()} == own | {"notes.txt", "step-999.safetensors", "old"}


def test_a_name_that_ends_in_gz_is_compressed(model, manifest, tmp_path):
    outs = [tmp_path / f"{name}.jsonl.gz" for name in ("p", "vote")]
    first, again = (eartune.eval(model, manifest, outs[0]) for _ in range(2))
    eartune.rover([outs[0]] * 3, out=outs[1])
    assert [len(gzip.decompress(out.read_bytes()).splitlines()) for out in outs] == [12, 12]
    assert first["value"] == again["value"] == eartune.score(outs[1])["value"]


def test_predictions_that_were_replaced_do_not_pass_for_the_models(model, manifest, tmp_path):
    eartune.eval(model, manifest, out := tmp_path / "p.jsonl")
    write_json_lines(out, [row | {"pred_text": "another system's"} for row in read_json_lines(out)])
    with pytest.raises(EartuneError, match="changed since"):
        eartune.eval(model, manifest, out)


@pytest.mark.parametrize("stamp", [None, b"", b'{"format_version": 1, "fingerprint": "other"}'])
def test_an_empty_log_without_its_stamp_blocks_nothing(stamp, model, manifest, tmp_path):
    (tmp_path / "p.jsonl.partial").touch()
    if stamp is not None:
        (tmp_path / ".p.jsonl.stamp").write_bytes(stamp)
    assert eartune.eval(model, manifest, tmp_path / "p.jsonl")["rows"] == 12


def test_another_jobs_answers_are_not_thrown_away(tmp_path):
    store = PredictionStore(tmp_path / "p.jsonl", "one")
    with store.appending():
        store.append(Prediction("a", "hours of work"))
    with pytest.raises(EartuneError, match=r"p\.jsonl\.partial: the file exists"):
        PredictionStore(tmp_path / "p.jsonl", "another").finished()
    assert store.recover()["a"].text == "hours of work"


@pytest.mark.parametrize("verb", ["export", "average"])
def test_an_empty_mount_point_is_filled_where_it_is(verb, finished, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir(mode=0o750)
    (disk / "lost+found").mkdir()
    before, rename = disk.stat(), os.replace

    def rename_on_one_disk(source, target):
        if Path(source).is_relative_to(disk) != Path(target).is_relative_to(disk) or Path(target) == disk:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "replace", rename_on_one_disk)
    getattr(eartune, verb)(finished, disk, **{"format": "transformers"} if verb == "export" else {"score": False})
    assert (disk.stat().st_ino, disk.stat().st_mode) == (before.st_ino, before.st_mode)
    assert (disk / "llm/model.safetensors").is_file() and not list(disk.glob(".*"))


def test_an_export_that_stops_as_it_moves_in_can_be_repeated(finished, tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir()
    moves, move = [*range(6)], files._replace
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(files, "_replace", lambda *paths: (moves.pop(), move(*paths)))
        eartune.export(finished, out, format="transformers")
    assert 1 < len(everything(out)) < len(everything(finished / "model"))
    (out / "mine.txt").write_text("mine")
    with pytest.raises(EartuneError, match="not an empty folder"):
        claim_folder(out)
    assert [path.name for path in out.iterdir()] == ["mine.txt"]
    (out / "mine.txt").unlink()
    eartune.export(finished, out, format="transformers")
    assert len(everything(out)) == len(everything(finished / "model"))


def test_what_the_user_saved_after_a_killed_move_is_not_taken_back(tmp_path):
    program = """if True:
        import os, sys
        from eartune.core import files
        with files.atomic(sys.argv[1]) as scratch:
            scratch.mkdir()
            for name in sys.argv[2:]:
                (scratch / name).write_text("ours")
            move, last = files._replace, list(scratch.rglob("*"))[-1]
            files._replace = lambda target, source: os._exit(9) if source == last else move(target, source)"""
    (older := tmp_path / "older").write_text("mine")
    os.utime(older, (0, 0))
    (out := tmp_path / "out").mkdir()
    assert subprocess.run([sys.executable, "-c", program, out, *"abcdef"], check=False).returncode == 9
    untouched, edited, replaced, renamed, folder, unmoved = (out / name for name in read_json(out / files.MOVING_FILE))
    assert untouched.is_file() and not unmoved.exists()
    time.sleep(0.05)
    for path in (replaced, folder):
        path.unlink()
    folder.mkdir()
    for path in (mine := [edited, replaced, unmoved, folder / "notes"]):
        path.write_text("mine")
    older.replace(renamed)
    with pytest.raises(EartuneError, match="not an empty folder"):
        claim_folder(out)
    assert [path.read_text() for path in [*mine, renamed]] == ["mine"] * 5
    assert not untouched.exists()


@pytest.mark.parametrize(("form", "room"), [("transformers", 20_000), ("adapter", 20_000), ("vllm", 5_000)])
def test_an_export_that_fills_the_disk_says_so_in_one_line(form, room, finished, tmp_path, cli):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    ended = cli("export", finished, "--format", form, "--out", tmp_path / "out", preexec_fn=fill)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and line.startswith(f"Error: {tmp_path}") and "Free some disk" in line
    assert ".partial" not in line and not list(tmp_path.iterdir())


def test_a_killed_commands_scratch_is_removed_and_a_running_ones_is_not(tmp_path):
    program = "import os, sys; from eartune.core.files import atomic\nwith atomic(sys.argv[1]): os._exit(9)"
    for name in ("a.json", "b.json"):
        subprocess.run([sys.executable, "-c", program, tmp_path / name], check=False)
    with atomic(tmp_path / "a.json") as scratch:
        scratch.write_text("whole")
        assert len(list(tmp_path.iterdir())) == 3
        claim_files([tmp_path / "a.json"], overwrite=False)
        assert len(list(tmp_path.iterdir())) == 2
    assert (tmp_path / "a.json").read_text() == "whole"


def test_a_full_disk_names_the_file_and_leaves_its_content(tmp_path):
    write_json(file := tmp_path / ("n" * 250 + ".json"), "old")
    with pytest.raises(OSError) as failure, atomic(file):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(explain(failure.value)) == f"{file}: No space left on device. Free some disk, then run the same command."
    assert list(tmp_path.iterdir()) == [file] and read_json(file) == "old"


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 2}', '{"format_version": 1}'])
def test_a_damaged_run_record_is_one_sentence(content, job, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    (run / "run.json").write_text(content)
    for command in (
        lambda: eartune.finetune(**job, out=run),
        lambda: eartune.export(run, tmp_path / "out", format="adapter"),
        lambda: eartune.average(run, tmp_path / "out"),
    ):
        with pytest.raises(EartuneError, match=r"run\.json: "):
            command()


def test_names_cannot_break_a_line_or_steer_the_terminal(capsys, monkeypatch):
    assert str(EartuneError("bad.", "a\tb\n\x1b[2J\udce9.wav")) == r"a\tb\n\x1b[2J\udce9.wav: bad."
    say("one \x1b[31m\ntwo")
    assert capsys.readouterr().err == "one \\x1b[31m\ntwo\n"
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress("runs/a[/x]", 1) as advance:
        advance(1)
    assert "runs/a[/x]" in capsys.readouterr().err


def test_a_result_escapes_the_names_in_it(manifest, tmp_path, cli):
    ended = cli("data", "shuffle", manifest, tmp_path / "a\t\x1b[2J[" / "x].json")
    assert ended.stdout == f"Wrote 12 rows to {tmp_path}/a\\t\\x1b[2J[/x].json.\n"


def test_a_second_sigterm_does_not_break_into_the_cleanup():
    program = """if True:
        import signal, sys, eartune.cli.main as cli
        def verb(prog_name):
            try:
                signal.raise_signal(signal.SIGTERM)
            finally:
                signal.raise_signal(signal.SIGTERM)
                print("cleaned up")
        cli.build_app = lambda: verb
        cli.main()"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (128 + signal.SIGINT, "cleaned up\n", "")
