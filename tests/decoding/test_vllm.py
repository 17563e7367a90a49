import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import stand_in
import tones
import torch
from adapting import adapted, disturb
from random_models import save_llm
from running import decoder_for, load
from tiny_families import BUILDERS, edit_tensors
from transformers import AutoModelForCausalLM, BambaConfig

import eartune
from eartune.core.errors import EartuneError, UsageError
from eartune.core.records import TRANSCRIBE, AudioRef, Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.evaluation.serving import on_vllm
from eartune.exporters.ultravox.vllm_files import write_llm_alone
from eartune.models.loading import compose_model
from eartune.models.processor import AUDIO
from eartune.recipe.schema import Recipe
from eartune.results.store import load_predictions

pytest_plugins = ["deployment"]


@pytest.fixture
def evaluate(tuned, tone_sets, tmp_path):
    def run(settings, model=tuned, rows=None, **options):
        data = tones.write_set(tmp_path, "few", rows, 1) if rows else tone_sets["dev"]
        score = eartune.eval(model, data, tmp_path / "out.jsonl", engine="vllm", settings=settings, **options)
        return score, [row["pred_text"] for row in load_predictions(tmp_path / "out.jsonl")]

    return run


def builtin_texts(run):
    return [row["pred_text"] for row in load_predictions(run / "predictions/dev.tuned.jsonl")]


def assert_stopped(starts):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def leftovers():
        alive = [pid for start in starts for pid in start["pids"] if is_alive(pid)]
        return alive + list(Path(os.environ["EARTUNE_CACHE"]).glob("serving-*"))

    for _ in range(600):
        if leftovers():
            time.sleep(0.1)
    assert starts
    assert not leftovers()


@pytest.mark.parametrize("route", ["embeddings", "audio"])
def test_each_route_writes_the_built_in_back_ends_hypotheses(evaluate, server, tuned, ultravox, route):
    server.folder = ultravox if route == "audio" else server.folder
    server.metrics = stand_in.metrics(prefix_cache=True, speculative=3)
    score, texts = evaluate({"vllm.url": server.url})
    assert texts == builtin_texts(tuned)
    described = {"route": route, "version": "0.28.0", "speculative_tokens": 3, "prefix_cache": True}
    assert score["decoder"].items() >= described.items()


def test_other_weights_are_refused_even_when_they_write_the_same_text(evaluate, server, tuned, tiny_llm, tmp_path):
    sharper = shutil.copytree(tuned / "model/llm", tmp_path / "sharper")
    edit_tensors(sharper / "model.safetensors", lambda t: t | {"lm_head.weight": 1.5 * t["lm_head.weight"]})
    for folder in (tiny_llm, sharper):
        server.folder = folder
        with pytest.raises(EartuneError, match="does not compute this model"):
            evaluate({"vllm.url": server.url}, rows=2)
    assert not (tmp_path / "out.jsonl").exists()
    assert not (tmp_path / "out.jsonl.partial").read_bytes()


def test_whisper_is_sent_uploads_and_its_weights_are_checked_by_its_text(evaluate, server, tiny_whisper, tmp_path):
    table = "model.decoder.embed_tokens.weight"
    own, other = (shutil.copytree(tiny_whisper, tmp_path / name) for name in ("own", "other"))
    for seed, folder in enumerate((own, other)):
        # Large, so that it is sure of each token, and of plain words only.
        rows = torch.randn(2000, 48, generator=torch.Generator().manual_seed(seed))
        rows[:256] = 0
        edit_tensors(folder / "model.safetensors", lambda t, rows=rows: t | {table: rows[: len(t[table])]})
    settings, server.folder = {"vllm.url": server.url, "decode.tokens_per_second": 1}, other
    with pytest.raises(EartuneError, match="clearly prefers"):
        evaluate(settings, own, rows=2)
    server.folder = own
    assert all(evaluate(settings, own, rows=2)[1])
    assert set(server.asked) == {"/v1/audio/transcriptions"}


def test_a_server_that_builds_another_prompt_is_refused(evaluate, server, ultravox, tmp_path):
    server.folder = shutil.copytree(ultravox, tmp_path / "edited")
    template = server.folder / "chat_template.jinja"
    template.write_text(template.read_text().replace("a helpful", "a"))
    with pytest.raises(EartuneError, match="the server built the prompt"):
        evaluate({"vllm.url": server.url})


def test_failures_are_retried_a_few_times_and_the_rest_resumes(evaluate, server, tuned, tmp_path):
    # The test for audio input, 8 probes and 5 rows get through, one of them at the second try.
    server.fault = lambda count: 503 if count == 11 or count > 15 else None
    with pytest.raises(EartuneError, match="answered 503"):
        evaluate({"vllm.url": server.url, "vllm.concurrency": 1})
    assert len(load_predictions(tmp_path / "out.jsonl.partial")) == 5
    server.fault = lambda count: None
    assert evaluate({"vllm.url": server.url})[1] == builtin_texts(tuned)
    for version, metrics in [("0.29.0", stand_in.metrics()), ("0.28.0", stand_in.metrics(speculative=2))]:
        server.version, server.metrics = version, metrics
        with pytest.raises(EartuneError, match="made with another model"):
            evaluate({"vllm.url": server.url})


def test_mamba_layers_are_refused_the_settings_that_change_answers(server, tiny_whisper, tmp_path):
    sizes = {"mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 8, "attn_layer_indices": [1]}
    model = compose_model(tiny_whisper, save_llm(tmp_path, BambaConfig, **sizes), Recipe(dtype="float32"))

    def open_with(metrics):
        server.metrics = metrics
        recipe = Recipe.from_flat({"vllm.url": server.url, "vllm.route": "embeddings"})
        with on_vllm(TorchBackend(model), recipe) as backend:
            return backend.settings["mamba_cache_mode"]

    assert open_with(stand_in.metrics(True, "all", 2)) == "all"
    assert open_with(stand_in.metrics(True, "align", 1)) == "align"
    for metrics, fix in [(stand_in.metrics(True, "align", 2), "--mamba-cache-mode all"), (None, "serve /metrics")]:
        with pytest.raises(EartuneError, match=fix):
            open_with(metrics)


def test_settings_that_cannot_work_are_refused_before_a_model_loads(evaluate, server, tuned, tone_sets, tmp_path):
    server.names = ["base", "tuned"]
    for settings, message in [
        ({"vllm.url": server.url}, "vllm.served_name"),
        ({"vllm.url": server.url, "vllm.args": "--seed 1"}, "Give one kind"),
        ({"vllm.python": sys.executable}, "not a Python that has vLLM"),
        ({"vllm.python": str(tmp_path / "nothing")}, "not a Python that has vLLM"),
    ]:
        with pytest.raises(EartuneError, match=message):
            evaluate(settings)
    with pytest.raises(UsageError, match="Add --engine vllm"):
        eartune.eval(tuned, tone_sets["dev"], tmp_path / "out.jsonl", settings={"vllm.url": server.url})
    with pytest.raises(UsageError, match="cannot follow weights"):
        eartune.finetune(
            **tone_sets, model=tuned, out=tmp_path / "run", engine="vllm", settings={"vllm.url": server.url}
        )


def test_labels_are_scored_here(evaluate, server, tmp_path):
    score, _ = evaluate({"vllm.url": server.url}, rows=2, task="classification", target_field="text")
    assert load_predictions(tmp_path / "out.jsonl")[0]["scores"].keys() == {"one", "two"}
    assert "decoder" not in score
    assert not server.asked


def test_a_run_starts_a_server_on_the_weights_of_each_evaluation(installed_vllm, tone_sets, tuned, tmp_path):
    shifted = dict(zip(tones.PITCHES, ["two", "three", "four", "one"], strict=True))
    data = {
        name: tones.write_set(tmp_path, name, count, count, lambda text, rng: shifted[text])
        for name, count in {"train": 16, "dev": 4}.items()
    }
    settings = tones.QUICK | installed_vllm.settings | {"train.evaluations": 1, "lora.rank": 8}
    report = eartune.finetune(**data, model=tuned, out=tmp_path / "run", engine="vllm", settings=settings)
    assert report["dev"]["baseline"]["value"] == 100 > report["dev"]["tuned"]["value"]
    assert report["settings"]["decoder"].items() >= {"engine": "vllm", "route": "embeddings"}.items()
    starts = installed_vllm.starts()
    assert len(starts) >= 2
    assert {"127.0.0.1", "--no-enable-prefix-caching"} <= set(starts[0]["arguments"])
    assert "--trust-remote-code" not in starts[0]["arguments"]
    assert_stopped(starts)


def test_a_server_that_fails_shows_its_log_and_leaves_no_worker(evaluate, installed_vllm):
    with pytest.raises(EartuneError, match=r"(?s)vLLM stopped.*no room for the cache"):
        evaluate(installed_vllm.settings | {"vllm.args": "--fail"})
    assert_stopped(installed_vllm.starts())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_server_outlives_eartune(installed_vllm, tmp_path, ending):
    script = """
import pathlib, signal, sys, time
from eartune.decoding.backends import server, vllm
from eartune.recipe.schema import Recipe
recipe = Recipe.from_flat({"vllm.python": sys.executable})
signal.signal(signal.SIGINT, signal.default_int_handler)
with server.scratch_folder() as scratch, vllm.start_vllm(pathlib.Path(), [], recipe, scratch):
    print(flush=True)
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=tmp_path) as eartune_process:
        assert eartune_process.stdout.readline()
        # Python can lose a Ctrl-C that comes just before a sleep.
        deadline = time.monotonic() + 10
        while psutil.Process(eartune_process.pid).status() != psutil.STATUS_SLEEPING and time.monotonic() < deadline:
            time.sleep(0.01)
        eartune_process.send_signal(ending)
    assert_stopped(installed_vllm.starts())


@pytest.mark.parametrize("family", ["qwen3_asr", "glm_asr"])
def test_a_familys_own_template_makes_the_trained_prompt_of_the_chat(family, tone_sets, tmp_path):
    BUILDERS[family](tmp_path)
    decoder = decoder_for(load(tmp_path))
    clips, processor = (AudioRef(str(tone_sets["dev"].parent / "audio/dev-0.flac")),), decoder.processor
    for request in (Request("", clips, TRANSCRIBE, language="en"), Request("", clips, "Names: Ada.", "Be exact.")):
        (generation,) = decoder.split(request)
        turns = processor.chat_turns(request, [{"type": "audio"}])
        for turn in turns:
            if isinstance(turn["content"], str):
                turn["content"] = processor.content(turn["content"])
        goes_on = turns[-1]["role"] == "assistant"
        options = {"continue_final_message": goes_on, "add_generation_prompt": not goes_on, "tokenize": False}
        built = processor.tokenize(
            processor.tokenizer.apply_chat_template(turns, chat_template=processor.template, **options)
        )
        assert [t for t in built if t != processor.audio_id] == [t for t in generation.row.prompt if t != AUDIO]


def test_a_nemo_models_llm_is_written_alone_with_its_lora_merged(tmp_path):
    BUILDERS["nemotron"](tmp_path / "base")
    model, _ = adapted(tmp_path / "base")
    ids = torch.arange(12)[None]
    before = model.llm(input_ids=ids).logits
    write_llm_alone(disturb(model), tmp_path / "alone")
    alone = AutoModelForCausalLM.from_pretrained(tmp_path / "alone")(ids).logits
    torch.testing.assert_close(alone, model.llm(input_ids=ids).logits, atol=1e-4, rtol=0)
    assert (alone - before).abs().max() > 0.01
