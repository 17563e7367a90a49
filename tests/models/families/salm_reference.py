"""The NeMo SALM for the common suite. NeMo is too heavy to test with, so its reference is Transformers and PEFT.

test_salm.py compares with NeMo's own recorded outputs.
"""

import json
import re

import numpy as np
import peft
import torch
import transformers
from random_salm import CHANNELS, HEADS, LAYERS, MELS, WIDTH
from safetensors.torch import load_file
from transformers.audio_utils import spectrogram

from eartune.core.records import TRANSCRIBE
from eartune.models.processor import AUDIO

RENAMES = [
    (r"pre_encode\.conv", "subsampling.layers"),
    (r"pre_encode\.out", "subsampling.linear"),
    ("batch_norm", "norm"),
    ("linear_pos", "relative_k_proj"),
    (r"linear_([qkvo])(ut)?", r"\1_proj"),
    ("pos_bias", "bias"),
]


class Salm:
    def __init__(self, stem, folder):
        self.tensors = load_file(folder / "model.safetensors")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        llm = transformers.Qwen3ForCausalLM(transformers.AutoConfig.from_pretrained(folder / "llm_backbone"))
        lora = peft.LoraConfig(**json.loads((folder / "config.json").read_text())["lora"])
        self.model = peft.get_peft_model(llm, lora).eval().requires_grad_(False)
        tied = [f"base_model.model.{name}.weight" for name in ("model.embed_tokens", "lm_head")]
        self.model.load_state_dict(self.under("llm.") | dict.fromkeys(tied, self.tensors["embed_tokens.weight"]))
        sizes = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS}
        sizes |= {"intermediate_size": 4 * WIDTH, "num_mel_bins": MELS, "subsampling_conv_channels": CHANNELS}
        self.encoder = transformers.ParakeetEncoder(transformers.ParakeetEncoderConfig(**sizes))
        state = self.under("perception.encoder.")
        for pattern, replacement in RENAMES:
            state = {re.sub(pattern, replacement, name): tensor for name, tensor in state.items()}
        self.encoder.eval().requires_grad_(False).load_state_dict(state)

    def under(self, prefix):
        return {name.removeprefix(prefix): t for name, t in self.tensors.items() if name.startswith(prefix)}

    def encode(self, wave):
        stored, emphasised = self.under("perception.preprocessor.featurizer."), wave - 0.97 * np.pad(wave[:-1], (1, 0))
        power = spectrogram(emphasised, np.pad(stored["window"], 96), 512, 160, power=2.0, pad_mode="constant")
        mel = (stored["fb"] @ torch.from_numpy(power).float()[:, : len(wave) // 160] + 2**-24).log().transpose(1, 2)
        frames = self.encoder((mel - mel.mean(1)) / (mel.std(1) + 1e-5)).last_hidden_state[0]
        return torch.nn.functional.linear(frames, **self.under("perception.proj."))

    def prompt(self, wave, prompt=TRANSCRIBE):
        prompt = "Transcribe the following:" if prompt == TRANSCRIBE else prompt
        around = f"<|im_start|>user\n{prompt} ", "<|im_end|>\n<|im_start|>assistant\n"
        before, after = map(self.tokenizer.encode, around)
        return before + [AUDIO] * len(self.encode(wave)) + after

    def embeddings(self, wave, answer):
        ids = torch.tensor(self.prompt(wave) + answer)
        return self.tensors["embed_tokens.weight"][ids].index_put((ids == AUDIO,), self.encode(wave))[None]

    def logits(self, wave, target):
        return self.model(inputs_embeds=self.embeddings(wave, target[:-1])).logits[0, -len(target) :]

    def generate(self, wave, limit):
        return self.model.generate(inputs_embeds=self.embeddings(wave, []), max_new_tokens=limit)[0].tolist()
