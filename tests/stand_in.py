"""A local server with vLLM's API, where Transformers runs real tiny models. It shares no decoding code with eartune."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from email.parser import BytesParser
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import soundfile
import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional as F
from transformers.models.whisper.modeling_whisper import WhisperEncoder

# What `start_vllm` runs. It passes each request on with the folder to serve, and so need not import torch.
VLLM_MAIN = """
import http.client, http.server, json, os, subprocess, sys
def option(name): return sys.argv[sys.argv.index(name) + 1]
worker = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
with open(os.environ["STAND_IN_LOG"], "a") as log:
    print(json.dumps({"pids": [os.getpid(), worker.pid], "arguments": sys.argv[1:]}), file=log)
if "--fail" in sys.argv:
    __import__("time").sleep(2.5)
    sys.exit("ValueError: no room for the cache")
class Forward(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        peer = http.client.HTTPConnection("127.0.0.1", int(os.environ["STAND_IN_PORT"]))
        told = {"Folder": option("--model"), "Name": option("--served-model-name")}
        peer.request(self.command, self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)), told)
        answer = peer.getresponse()
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.headers["Content-Type"])
        self.end_headers()
        self.wfile.write(answer.read())
    do_POST = do_GET
http.server.ThreadingHTTPServer((option("--host"), int(option("--port"))), Forward).serve_forever()
"""


class Ultravox:
    """Built from the export's files alone, in the way that vLLM builds it."""

    def __init__(self, folder):
        self.config = json.loads((folder / "config.json").read_text())
        self.processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=True)
        self.tensors = {name: t for file in folder.glob("*.safetensors") for name, t in load_file(file).items()}
        self.llm = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**self.config["text_config"])
        ).eval()
        self.llm.load_state_dict(self.part("language_model."))
        self.encoder = WhisperEncoder(transformers.WhisperConfig(**self.config["audio_config"])).eval()
        self.encoder.load_state_dict(self.part("audio_tower."))

    def part(self, prefix):
        return {name.removeprefix(prefix): t for name, t in self.tensors.items() if name.startswith(prefix)}

    def read(self, messages, waves):
        text = self.processor.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        inputs, weights = self.processor(text=text, audios=waves), self.part("multi_modal_projector.")
        frames, stack = self.encoder(inputs["audio_values"]).last_hidden_state, self.config["stack_factor"]
        stacked = F.pad(frames, (0, 0, 0, -frames.shape[1] % stack)).unflatten(1, (-1, stack)).flatten(2)
        hidden = F.rms_norm(stacked, stacked.shape[-1:], weights["ln_pre.weight"], 1e-6) @ weights["linear_1.weight"].T
        value, gate = hidden.chunk(2, -1)
        mixed = F.rms_norm(value * F.silu(gate), value.shape[-1:], weights["ln_mid.weight"], 1e-6)
        audio = mixed @ weights["linear_2.weight"].T
        ids = inputs["input_ids"][0]
        is_audio = ids == self.config["audio_token_index"]
        embeddings = self.llm.get_input_embeddings()(ids.masked_fill(is_audio, 0))
        embeddings[is_audio] = torch.cat([a[:n] for a, n in zip(audio, inputs["audio_token_len"], strict=True)])
        return ids.tolist(), embeddings


@cache
def load(folder):
    kind = json.loads((folder / "config.json").read_text())["model_type"]
    if kind == "ultravox":
        return Ultravox(folder)
    loader = transformers.WhisperForConditionalGeneration if kind == "whisper" else transformers.AutoModelForCausalLM
    return loader.from_pretrained(folder)


def greedy(llm, embeddings, cap, stops):
    tokens, likeliest = [], []
    while len(tokens) < cap and not set(tokens) & set(stops):
        written = llm.get_input_embeddings()(torch.tensor(tokens, dtype=torch.long))
        top = llm(inputs_embeds=torch.cat([embeddings, written])[None]).logits[0, -1].log_softmax(-1).topk(5)
        tokens.append(top.indices[0].item())
        likeliest.append({f"token_id:{t}": v for t, v in zip(top.indices.tolist(), top.values.tolist(), strict=True)})
    return tokens, likeliest


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        names = [self.headers["Name"]] if self.headers["Name"] else self.server.names
        models = {"data": [{"id": name, "owned_by": self.server.owner} for name in names]}
        pages = {"/v1/models": models, "/version": {"version": self.server.version}, "/metrics": self.server.metrics}
        self.reply(200 if pages.get(self.path) else 404, pages.get(self.path) or {})

    def do_POST(self):
        body, folder = self.rfile.read(int(self.headers["Content-Length"])), self.headers["Folder"]
        with self.server.lock, torch.no_grad():
            self.server.asked.append(self.path)
            if status := self.server.fault(len(self.server.asked)):
                return self.reply(status, {"error": {"message": "planted"}})
            folder = Path(folder or self.server.folder)
            answer = getattr(self, self.path.split("/")[2])(load(folder), body, folder)
        self.reply(200 if answer else 400, answer or {"error": {"message": "this model does not take that input"}})

    def completions(self, llm, body, folder):
        if isinstance(llm, Ultravox):
            return None
        asked = json.loads(body)
        embeddings = torch.load(io.BytesIO(base64.b64decode(asked["prompt_embeds"])), weights_only=True)
        tokens, likeliest = greedy(llm, embeddings, asked["max_tokens"], asked["stop_token_ids"])
        return {"choices": [{"token_ids": tokens, "logprobs": {"top_logprobs": likeliest}}]}

    def chat(self, model, body, folder):
        if not isinstance(model, Ultravox):
            return None
        asked, tokenizer = json.loads(body), model.processor.tokenizer
        parts = asked["messages"][-1]["content"]
        waves = [wave_of(base64.b64decode(part["input_audio"]["data"])) for part in parts if "input_audio" in part]
        prompt, embeddings = model.read(asked["messages"], waves)
        stops = json.loads((folder / "generation_config.json").read_text())["eos_token_id"]
        tokens, likeliest = greedy(model.llm, embeddings, asked["max_tokens"], stops)
        steps = [{"top_logprobs": [{"token": t, "logprob": v} for t, v in step.items()]} for step in likeliest]
        choice = {
            "message": {"content": tokenizer.decode(tokens, skip_special_tokens=True)},
            "finish_reason": "stop" if tokens[-1] in stops else "length",
            "token_ids": tokens,
            "logprobs": {"content": steps},
        }
        return {"choices": [choice], "prompt_token_ids": prompt, "usage": {"prompt_tokens": len(prompt)}}

    def audio(self, whisper, body, folder):
        form = BytesParser().parsebytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
        fields = {p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in form.walk()}
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
        features = extractor(wave_of(fields["file"]), sampling_rate=16000, return_tensors="pt").input_features
        cap, language = int(fields["max_completion_tokens"]), fields["language"].decode()
        tokens = whisper.generate(features, language=language, task="transcribe", max_new_tokens=cap)[0]
        return {"text": transformers.AutoTokenizer.from_pretrained(folder).decode(tokens, skip_special_tokens=True)}

    def reply(self, status, content):
        is_text = isinstance(content, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write((content if is_text else json.dumps(content)).encode())


def wave_of(wav):
    return soundfile.read(io.BytesIO(wav), dtype="float32")[0]


def metrics(prefix_cache=False, mamba="none", speculative=0):
    """The lines as vLLM 0.28 writes them."""
    cache = f'enable_prefix_caching="{prefix_cache}",engine="0",mamba_cache_mode="{mamba}"'
    drafts = 'vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="0",model_name="m",position="%d"} 0.0\n'
    return f'vllm:cache_config_info{{block_size="16",{cache}}} 1.0\n' + "".join(drafts % n for n in range(speculative))


@contextmanager
def running():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.lock = f"http://127.0.0.1:{server.server_port}/v1", threading.Lock()
        server.names, server.owner, server.version, server.metrics = ["tuned"], "vllm", "0.28.0", metrics()
        server.folder, server.asked, server.fault = None, [], lambda count: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
