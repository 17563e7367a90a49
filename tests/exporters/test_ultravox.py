import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest
import stand_in
import tones
import torch
from adapting import adapted, train
from random_models import CHATML, save_llm
from tiny_families import edit_json
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, Qwen2Config, Qwen3Config

import eartune
from eartune.checkpoint.base_ref import BaseRef
from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.core.records import AudioRef, Request
from eartune.decoding.backends.routes import audio_part
from eartune.exporters.gguf import GGUF_AUDIO, GGUF_LLM, GgufExporter
from eartune.exporters.ultravox.chat_template import AUDIO_TOKEN, serving_template
from eartune.exporters.ultravox.gguf_files import write_gguf
from eartune.models.chat import ChatProcessor
from eartune.models.llama_cpp_window import count_windows
from eartune.models.loading import compose_model, load_model
from eartune.models.processor import AUDIO, CLIP
from eartune.recipe.schema import Recipe

pytest_plugins = ["deployment"]

needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
THINKING = "\n" + CHATML + "{% if enable_thinking is false %}<think></think>{% endif %}"
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "original_max_position_embeddings": 32}


@pytest.fixture(scope="module")
def padded(tune):
    """These runtimes compute the real padding, and llama.cpp needs a connector whose stack divides its window."""
    return tune({"encoder.window": "padded", "connector.frames_per_token": 15})


@pytest.fixture(scope="module")
def for_llama_cpp(padded, tmp_path_factory):
    """The files of a run that went on from `padded` under llama.cpp's window."""
    run = shutil.copytree(padded, tmp_path_factory.mktemp("on") / "run")
    edit_json(run / "model/config.json", lambda config: config | {"window": "llama_cpp"})
    edit_json(run / "run.json", lambda stored: stored | {"bases": [asdict(BaseRef.of(padded / "model"))]})
    (run / "recipe.yaml").write_text((run / "recipe.yaml").read_text().replace("window: padded", "window: llama_cpp"))
    return run


@pytest.mark.parametrize("template", [CHATML, THINKING, None])
@pytest.mark.parametrize(("prompt", "clips"), [('a "b" {{ c }} \\\n%}', 1), ("", 2), ("<audio> or <audio>?", 2)])
def test_a_server_builds_the_trained_prompt_from_any_clients_messages(tiny_llm, template, prompt, clips):
    tokenizer = AutoTokenizer.from_pretrained(tiny_llm)
    tokenizer.chat_template = template
    processor = ChatProcessor(tokenizer, stand_in.load(tiny_llm), lambda samples: 1)
    ids = processor.prompt_ids(Request("", (), prompt, "Be exact."), [1] * clips)
    trained = tokenizer.decode([tokenizer.encode("§")[0] if token == AUDIO else token for token in ids])
    trained = trained.replace("\ufffd", CLIP)
    text, audio, marker = [{"type": "text", "text": prompt}], [{"type": "audio"}] * clips, "<__media_x1__>"
    options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": True}
    options["chat_template"] = serving_template(template, ModelInfo(prompt=prompt, system_prompt="Be exact."))
    for content in (text + audio, audio + text, audio, prompt + marker * clips, marker * clips + prompt):
        built = tokenizer.apply_chat_template([{"role": "user", "content": content}], **options)
        assert built.replace(marker, CLIP).replace(AUDIO_TOKEN, CLIP) == trained


def test_the_vllm_export_computes_the_models_embeddings(padded, tmp_path):
    eartune.export(padded, ultravox := tmp_path / "export", format="vllm")
    model, wave = load_model(padded, Recipe(dtype="float32")), tones.speak(["one", "four"], np.random.default_rng(0))
    ids = torch.tensor(model.processor.prompt_ids(Request("", (AudioRef(""),), model.info.prompt), [len(wave)]))
    own = model.embed(ids, (ids == AUDIO).nonzero()[:, 0], model.encode([torch.from_numpy(wave)]))
    _, served = stand_in.load(ultravox).read([{"role": "user", "content": [{"type": "audio"}]}], [wave])
    torch.testing.assert_close(served, own, atol=1e-3, rtol=0)


def test_a_model_that_a_format_cannot_express_is_refused_with_the_setting(padded, tiny_whisper, tmp_path):
    run = shutil.copytree(padded, tmp_path / "run")
    original = json.loads((run / "model/config.json").read_text())
    for form, changed, fix in [
        ("gguf", {}, "--model RUN --set encoder.window=llama_cpp"),
        ("gguf", {"frames_per_token": 8}, "connector.frames_per_token=10"),
        ("gguf", {"connector": "cnn"}, "connector.kind=stack"),
        ("vllm", {"connector": "cnn"}, "connector.kind=stack"),
        ("vllm", {"model_type": "whisper"}, "--format transformers"),
    ]:
        edit_json(run / "model/config.json", lambda _, changed=changed: original | changed)
        with pytest.raises(EartuneError, match=fix):
            eartune.export(run, tmp_path / "out", format=form)
    assert list(tmp_path.iterdir()) == [run]
    with pytest.raises(EartuneError, match="--encoder and --llm"):
        load_model(tiny_whisper, Recipe.from_flat({"encoder.window": "llama_cpp"}))


def test_the_llama_cpp_window_teaches_both_builds_and_survives_an_adapter(padded, for_llama_cpp, tmp_path):
    first, *_, last = train(*adapted(padded, encoder_window="llama_cpp", llm_lr=5e-3), steps=4)
    assert last < first
    assert 400 < sum(count_windows(tenths * 160) == 2 for tenths in range(1, 1001)) < 600
    assert count_windows(16_000 * 61) == 3
    eartune.export(for_llama_cpp, tmp_path, format="adapter")
    assert load_model(tmp_path, Recipe()).architecture.window == "llama_cpp"


def test_every_model_has_a_card_and_no_private_path_or_transcript(padded, for_llama_cpp, tmp_path):
    run = shutil.copytree(for_llama_cpp, tmp_path / "run")
    (base := shutil.copytree(padded / "model", tmp_path / "private-base") / "README.md").write_text(
        "---\nlicense: cc-by-4.0\n---\nSECRET notes"
    )

    def plant(report):
        report["dev"]["rows"]["worst"] = [{"id": "private-row", "reference": "SECRET words", "tuned": "SECRET"}]
        report["data"]["train"]["file"] = report["model"]["base"] = str(base)
        return report

    edit_json(run / "report.json", plant)
    edit_json(run / "run.json", lambda stored: stored | {"bases": [stored["bases"][0] | {"name": str(base.parent)}]})
    prompt = ModelInfo.load(run / "model").prompt
    for form in ("transformers", "vllm", "gguf", "adapter"):
        eartune.export(run, tmp_path / form, format=form)
        card = (tmp_path / form / "README.md").read_text()
        assert all(
            part in card for part in ("license: cc-by-4.0", f"````text\n{prompt}\n````", "| train | 32 |", "WER")
        )
        files = [f for f in (tmp_path / form).rglob("*") if f.is_file()]
        assert not [f for f in files for secret in (b"SECRET", b"private-", b"pytest-") if secret in f.read_bytes()]
    assert "a local model" in (padded / "model/README.md").read_text()


@needs_llama_cpp
def test_llama_cpp_answers_a_quiet_clip_as_the_model_does(for_llama_cpp, tone_sets, tmp_path, monkeypatch):
    eartune.export(for_llama_cpp, tmp_path / "gguf", format="gguf")
    model = load_model(for_llama_cpp, Recipe(dtype="float32"))
    wave = 0.1 * tones.speak(["two"], np.random.default_rng(0))
    with GgufExporter().serve(tmp_path / "gguf", Recipe(), tmp_path / "scratch") as server:
        result = eartune.verify(for_llama_cpp, server.endpoint.url, tone_sets["dev"], rows=1)
        asked = {"messages": [{"role": "user", "content": [audio_part(wave)]}], "max_tokens": 1, "temperature": 0}
        asked |= {"model": server.name, "logprobs": True, "top_logprobs": 5}
        answer = server.endpoint.call(lambda client: client.chat.completions.create(**asked))
    assert (result["warnings"], result["decoder"]["engine"]) == ([], "llamacpp")
    # As many windows as this build of llama.cpp makes. Each is 100 tokens.
    monkeypatch.setattr("eartune.models.llama_cpp_window.count_windows", lambda _: answer.usage.prompt_tokens // 100)
    row = model.processor.row(Request("", (), model.info.prompt), [len(wave)])
    own = model.native_logits([row], model.encode([torch.from_numpy(wave)]))[0, -1].log_softmax(-1)
    assert answer.usage.prompt_tokens == len(row.prompt)
    for served in answer.choices[0].logprobs.content[0].top_logprobs:
        assert served.logprob == pytest.approx(own[served.id].item(), abs=0.05)


@needs_llama_cpp
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        (LlamaConfig, {"rope_parameters": LLAMA3_ROPE | {"low_freq_factor": 1.0, "high_freq_factor": 4.0}}),
        (Qwen2Config, {"tie_word_embeddings": True}),
        (Qwen3Config, {"head_dim": 32, "vocab_size": 512}),
    ],
)
def test_llama_cpp_computes_each_kind_of_llm(tiny_whisper, tmp_path, kind, sizes):
    recipe = Recipe.from_flat({"encoder.window": "llama_cpp", "dtype": "float32"})
    model = compose_model(tiny_whisper, save_llm(tmp_path / "llm", kind, **sizes), recipe)
    model.export(tmp_path / "merged")
    write_gguf(tmp_path / "merged", tmp_path / "gguf" / GGUF_LLM, tmp_path / "gguf" / GGUF_AUDIO)
    text = "<|im_start|>Transcribe  the audio: 12345, né\n" * 3
    ids = torch.tensor([model.processor.tokenize(text)])
    own = AutoModelForCausalLM.from_pretrained(tmp_path / "llm")(ids).logits[0, -1].log_softmax(-1)
    with GgufExporter().serve(tmp_path / "gguf", Recipe(), tmp_path / "scratch") as server:
        url, asked = server.endpoint.url.replace("/v1", "/completion"), {"prompt": text, "n_predict": 1, "n_probs": 5}
        answer = server.endpoint.call(lambda client: client.post(url, body=asked | {"temperature": 0}, cast_to=object))
    assert answer["tokens_evaluated"] == ids.shape[1]
    for served in answer["completion_probabilities"][0]["top_logprobs"]:
        assert served["logprob"] == pytest.approx(own[served["id"]].item(), abs=0.02)
