"""Each family run as its own users run it, through Transformers alone."""

import base64
import io
import json
from types import SimpleNamespace

import soundfile
import torch
import transformers
from models.families.salm_reference import Salm

from eartune.core.records import TRANSCRIBE
from eartune.models.families.granite_features import GraniteFeatures
from eartune.models.layers.connectors import CONNECTORS
from eartune.models.processor import AUDIO
from eartune.models.strict import load_tensors

GEMMA_PROMPT = (
    "Transcribe the following speech segment in English into English text. "
    "Only output the transcription, with no newlines."
)


def load_whole(model_class, folder, allowed=(), **options):
    model, found = model_class.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **options)
    assert not found["missing_keys"]
    assert not [name for name in found["unexpected_keys"] if not name.startswith(allowed)]
    return model.eval().requires_grad_(False)


def without_vision(name, folder, **parts):
    """The image, video and Granite's audio parts need torchvision and torchaudio."""
    unchecked = type(name, (getattr(transformers, name),), {"check_argument_for_proper_class": lambda *_: None})
    if "audio_processor" not in parts:
        parts["feature_extractor"] = transformers.AutoFeatureExtractor.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return unchecked(tokenizer=tokenizer, chat_template=tokenizer.chat_template, **parts)


class Chat:
    def __init__(self, stem, folder):
        self.model, self.processor = self.load(stem, folder), self.load_processor(stem, folder)

    def load(self, stem, folder):
        return load_whole(getattr(transformers, f"{stem}ForConditionalGeneration"), folder)

    def load_processor(self, stem, folder):
        return getattr(transformers, f"{stem}Processor").from_pretrained(folder)

    def inputs(self, wave, prompt):
        return self.chat({"type": "audio", "audio": wave}, {"type": "text", "text": prompt})

    def chat(self, *content):
        turns = [{"role": "user", "content": list(content)}]
        options = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
        return self.processor.apply_chat_template(turns, add_generation_prompt=True, **options)

    def prompt(self, wave, prompt=TRANSCRIBE):
        ids = self.inputs(wave, prompt)["input_ids"][0]
        return ids.masked_fill(ids == self.model.config.audio_token_id, AUDIO).tolist()

    def logits(self, wave, target):
        inputs = {name: value for name, value in self.inputs(wave, TRANSCRIBE).items() if "token_type" not in name}
        ids = torch.cat([inputs["input_ids"], torch.tensor([target[:-1]])], 1)
        inputs |= {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return self.model(**inputs).logits[0, -len(target) :]

    def generate(self, wave, limit):
        inputs = self.inputs(wave, TRANSCRIBE)
        return self.model.generate(**inputs, max_new_tokens=limit)[0, inputs["input_ids"].shape[1] :].tolist()


class Transcriber(Chat):
    def inputs(self, wave, prompt):
        return self.processor.apply_transcription_request(wave, prompt=None if prompt == TRANSCRIBE else prompt)


class Qwen3Asr(Chat):
    def inputs(self, wave, prompt):
        context = None if prompt == TRANSCRIBE else prompt
        return self.processor.apply_transcription_request(wave, language="en", prompt=context)


class Voxtral(Chat):
    def inputs(self, wave, prompt):
        if prompt == TRANSCRIBE:
            return self.processor.apply_transcription_request([wave], "any", "en", 16000, ["wav"])
        soundfile.write(file := io.BytesIO(), wave, 16000, format="wav")
        clip = {"type": "audio", "base64": base64.b64encode(file.getvalue()).decode()}
        return self.processor.apply_chat_template(
            [{"role": "user", "content": [clip, {"type": "text", "text": prompt}]}]
        )


class Granite(Chat):
    def load_processor(self, stem, folder):
        features = GraniteFeatures(json.loads((folder / "preprocessor_config.json").read_text()))
        return without_vision("GraniteSpeechProcessor", folder, audio_processor=features)

    def inputs(self, wave, prompt):
        prompt = "can you transcribe the speech into a written format?" if prompt == TRANSCRIBE else prompt
        turns = [{"role": "user", "content": f"<|audio|>{prompt}"}]
        text = self.processor.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        return self.processor(text, wave, return_tensors="pt")


class Omni(Chat):
    def load(self, stem, folder):
        thinker = getattr(transformers, f"{stem}ThinkerForConditionalGeneration")
        return load_whole(thinker, folder, ("talker.", "token2wav.", "code2wav."))

    def load_processor(self, stem, folder):
        unused = SimpleNamespace(merge_size=1)
        return without_vision(f"{stem}Processor", folder, image_processor=unused, video_processor=unused)


class Gemma4(Chat):
    def load_processor(self, stem, folder):
        return without_vision(f"{stem}Processor", folder, image_processor=None, video_processor=None)

    def inputs(self, wave, prompt):
        return super().inputs(wave, GEMMA_PROMPT if prompt == TRANSCRIBE else prompt)


class Gemma3n(Gemma4):
    def load(self, stem, folder):
        from eartune.models.families.gemma3n import config_without_vision

        config = config_without_vision(json.loads((folder / "config.json").read_text()))
        return load_whole(transformers.Gemma3nForConditionalGeneration, folder, "model.vision_tower.", config=config)

    def load_processor(self, stem, folder):
        return without_vision(f"{stem}Processor", folder, image_processor=None)


def whisper_mel(folder, wave):
    features = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    return features(wave, sampling_rate=16000, return_tensors="pt").input_features


class Whisper:
    def __init__(self, stem, folder):
        self.model, self.folder = load_whole(transformers.WhisperForConditionalGeneration, folder), folder

    def prompt(self, wave, prompt=TRANSCRIBE):
        opening = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
        return transformers.AutoTokenizer.from_pretrained(self.folder).encode(opening, add_special_tokens=False)

    def logits(self, wave, target):
        ids = torch.tensor([self.prompt(wave) + target[:-1]])
        return self.model(whisper_mel(self.folder, wave), decoder_input_ids=ids).logits[0, -len(target) :]

    def generate(self, wave, limit):
        return self.model.generate(whisper_mel(self.folder, wave), language="en", max_new_tokens=limit)[0].tolist()


class Composed:
    """Its encoder and its LLM are plain Transformers models. Only the connector is eartune's."""

    def __init__(self, stem, folder):
        self.folder, self.tokenizer = folder, transformers.AutoTokenizer.from_pretrained(folder / "llm")
        self.encoder = load_whole(transformers.models.whisper.modeling_whisper.WhisperEncoder, folder / "encoder")
        self.model = load_whole(transformers.AutoModelForCausalLM, folder / "llm")
        self.connector = CONNECTORS["stack"](self.encoder.config.d_model, self.model.config.hidden_size, 8)
        load_tensors(self.connector.eval().requires_grad_(False), folder / "connector.safetensors")

    def prompt(self, wave, prompt=TRANSCRIBE):
        turns = [{"role": "user", "content": f"{prompt}\n@"}]
        text = self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        before, after = map(self.tokenizer.encode, text.split("@"))
        return before + [AUDIO] * -(-len(wave) // (8 * 320)) + after

    def embeddings(self, wave, answer):
        ids = torch.tensor(self.prompt(wave) + answer)
        frames = self.encoder(whisper_mel(self.folder / "encoder", wave)).last_hidden_state[0]
        embeddings = self.model.get_input_embeddings()(ids.clamp(min=0))
        embeddings[ids == AUDIO] = self.connector([frames[: 8 * int((ids == AUDIO).sum())]])
        return embeddings[None]

    def logits(self, wave, target):
        return self.model(inputs_embeds=self.embeddings(wave, target[:-1])).logits[0, -len(target) :]

    def generate(self, wave, limit):
        return self.model.generate(inputs_embeds=self.embeddings(wave, []), max_new_tokens=limit)[0].tolist()


_REFERENCES = {
    "composed": (Composed, ""),
    "whisper": (Whisper, ""),
    "salm": (Salm, ""),
    "nemotron": (Transcriber, "Nemotron3_5Transcribe"),
    "qwen3_asr": (Qwen3Asr, "Qwen3ASR"),
    "voxtral": (Voxtral, "Voxtral"),
    "granite_speech": (Granite, "GraniteSpeech"),
    "qwen2_audio": (Chat, "Qwen2Audio"),
    "glm_asr": (Transcriber, "GlmAsr"),
    "audio_flamingo": (Transcriber, "AudioFlamingo3"),
    "gemma3n": (Gemma3n, "Gemma3n"),
    "gemma4": (Gemma4, "Gemma4"),
    "qwen2_5_omni": (Omni, "Qwen2_5Omni"),
    "qwen3_omni": (Omni, "Qwen3OmniMoe"),
}


def open_reference(family, folder):
    """Fails if Transformers finds a tensor missing or unused."""
    kind, stem = _REFERENCES[family]
    return kind(stem, folder)
