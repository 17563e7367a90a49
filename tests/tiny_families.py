"""A tiny checkpoint of each family, with random weights, in the tensor names and files that it is published in.

The templates are short stand-ins that write what the published ones write for one turn.
"""

import base64
import json
import re

import pytest
import torch
import transformers
from random_models import TINY_LLM, make_tokenizer, save_llm, save_whisper
from random_salm import save_salm
from safetensors.torch import load_file, save_file

from eartune.core.errors import EartuneError
from eartune.models.families.upstream_processor import upstream_class
from eartune.models.loading import compose_model
from eartune.recipe.schema import Recipe

CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
WHISPER_LIKE = {"d_model": 32, "encoder_layers": 1, "encoder_attention_heads": 1, "encoder_ffn_dim": 64}
PLAIN = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 128}
WIDE = {"initializer_range": 0.1}
WIDTH = TINY_LLM["hidden_size"]


def upstream(name):
    try:
        return upstream_class(name)
    except EartuneError as absent:
        pytest.skip(str(absent))


def template(audio, opening="<|im_start|>ROLE\n", closing="<|im_end|>\n", first="", last="", assistant="assistant"):
    """`audio` is what stands for a clip. `last` follows the opening of the answer."""

    def literal(text):
        return "{{ " + json.dumps(text) + " }}"

    role = "{{ '" + assistant + "' if m.role == 'assistant' else m.role }}"
    return (
        f"{literal(first)}{{% for m in messages %}}{role.join(map(literal, opening.split('ROLE')))}"
        "{% if m.content is string %}{{ m.content }}{% else %}{% for item in m.content %}"
        f"{{% if item.type == 'audio' %}}{literal(audio)}{{% else %}}{{{{ item.text }}}}{{% endif %}}"
        f"{{% endfor %}}{{% endif %}}{literal(closing)}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{literal(opening.replace('ROLE', assistant))}{last}{{% endif %}}"
    )


def text_config(tokenizer, model_type, **more):
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), tokenizer.eos_token_id)
    return {"model_type": model_type, "vocab_size": len(tokenizer), **ids, "pad_token_id": None, **TINY_LLM, **more}


def edit_tensors(file, edit):
    save_file(edit(load_file(file)), file, {"format": "pt"})


def edit_json(file, edit):
    file.write_text(json.dumps(edit(json.loads(file.read_text()))))


def save_model(folder, name, config, renames=(), unloaded=()):
    """`unloaded` names tensors that the published files hold and that nothing here loads."""
    model_class = upstream(name)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**config) if isinstance(config, dict) else config)
    with torch.no_grad():
        # Zeros and ones would hide a bias or a scale that is skipped.
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)

    def published(name):
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        return name

    extra = {name: torch.randn(3, 5).bfloat16() for name in unloaded}
    edit_tensors(folder / "model.safetensors", lambda old: {published(name): old[name] for name in old} | extra)


def save_parts(folder, tokenizer, features, chat_template):
    tokenizer.save_pretrained(folder)
    features.save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(chat_template)


def mel(**options):
    return transformers.WhisperFeatureExtractor(feature_size=32, **options)


MELS = {"num_mel_bins": 32, **WIDE}
# Before Transformers 5 the LLM was a whole causal LM beside the encoder, and the published files still say so.
BESIDE = [
    (r"^model\.", ""),
    (r"^language_model\.(model\.)*(?!lm_head|model)", "language_model.model."),
    (r"^lm_head", "language_model.lm_head"),
]


def qwen2_audio(folder):
    tokenizer = make_tokenizer([*CHATML, "<|audio_bos|>", "<|AUDIO|>", "<|audio_eos|>"], "<|im_end|>")
    config = {
        "audio_config": {"model_type": "qwen2_audio_encoder", **WHISPER_LIKE, **MELS},
        "text_config": text_config(tokenizer, "qwen2"),
        "audio_token_index": tokenizer.vocab["<|AUDIO|>"],
    }
    save_model(folder, "Qwen2AudioForConditionalGeneration", config, BESIDE)
    transformers.Qwen2AudioProcessor(mel(), tokenizer).save_pretrained(folder)


def audio_flamingo(folder):
    tokenizer = make_tokenizer([*CHATML, "<sound>"], "<|im_end|>")
    config = {
        "audio_config": {"model_type": "audioflamingo3_encoder", **PLAIN, **MELS},
        "text_config": text_config(tokenizer, "qwen2"),
        "audio_token_id": tokenizer.vocab["<sound>"],
    }
    save_model(folder, "AudioFlamingo3ForConditionalGeneration", config, BESIDE)
    # It puts one mark before the text, wherever and however many the clips are.
    chat = template("").replace("{% else %}{% for item", "{% else %}{{ '<sound>' if m.role == 'user' }}{% for item")
    transformers.AudioFlamingo3Processor(mel(), tokenizer, chat).save_pretrained(folder)


def glm_asr(folder):
    marks = ["<|begin_of_audio|>", "<|pad|>", "<|end_of_audio|>", "<|user|>"]
    tokenizer = make_tokenizer(["<|endoftext|>", "<|system|>", "<|assistant|>", *marks], "<|endoftext|>")
    stops = [tokenizer.eos_token_id, tokenizer.vocab["<|user|>"]]
    config = {
        "audio_config": {"model_type": "glmasr_encoder", **PLAIN, **MELS},
        "text_config": text_config(tokenizer, "llama", eos_token_id=stops),
        "audio_token_id": tokenizer.vocab["<|pad|>"],
        "tie_word_embeddings": False,
    }
    save_model(folder, "GlmAsrForConditionalGeneration", config, BESIDE)
    chat = template("".join(marks) + "\n", "<|ROLE|>\n", "")
    transformers.GlmAsrProcessor(mel(), tokenizer, chat).save_pretrained(folder)


def qwen_tokenizer():
    marks = {"audio_token": "<|audio_pad|>", "audio_bos_token": "<|audio_start|>", "audio_eos_token": "<|audio_end|>"}
    marks |= {f"{name}_token": f"<|{name}|>" for name in ("image", "video", "vision_bos", "vision_eos")}
    tokenizer = make_tokenizer([*CHATML, *marks.values()], "<|im_end|>", extra_special_tokens=marks)
    tokenizer.add_tokens(["<asr_text>"])
    return tokenizer, template("<|audio_start|><|audio_pad|><|audio_end|>")


CHUNKED = {**WHISPER_LIKE, **MELS, "downsample_hidden_size": 8, "output_dim": WIDTH, "initializer_range": 0.25}


def qwen3_asr(folder):
    tokenizer, chat = qwen_tokenizer()
    config = {
        "audio_config": {"model_type": "qwen3_asr_encoder", **CHUNKED},
        "text_config": text_config(tokenizer, "qwen3", head_dim=16, tie_word_embeddings=True),
        "audio_token_id": tokenizer.audio_token_id,
        **dict.fromkeys(("pad_token_id", "eos_token_id"), tokenizer.eos_token_id),
        **WIDE,
    }
    save_model(folder, "Qwen3ASRForConditionalGeneration", config)
    features = transformers.Qwen3ASRFeatureExtractor(feature_size=32)
    transformers.Qwen3ASRProcessor(features, tokenizer, chat).save_pretrained(folder)


def _omni(folder, name, model_type, audio, text, vision, unloaded):
    tokenizer, chat = qwen_tokenizer()
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [4, 2, 2]}
    config = {
        "audio_config": audio,
        "text_config": text_config(tokenizer, f"{model_type}_text", rope_parameters=rope, **text),
        "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, **vision},
        **{f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("audio", "image", "video")},
        "audio_start_token_id": tokenizer.audio_bos_token_id,
        "vision_start_token_id": tokenizer.vision_bos_token_id,
        **WIDE,
    }
    renames = [
        (r"^thinker\.", ""),
        (r"^model\.(?=audio_tower|visual)", ""),
        (r"language_model\.", ""),
        ("^", "thinker."),
    ]
    save_model(folder, name, config, renames, unloaded)
    edit_json(folder / "config.json", lambda thinker: {"model_type": model_type, "thinker_config": thinker})
    save_parts(folder, tokenizer, mel(), chat)


def qwen2_5_omni(folder):
    audio, vision = {**WHISPER_LIKE, **MELS, "output_dim": WIDTH}, {"out_hidden_size": WIDTH}
    name, unloaded = "Qwen2_5OmniThinkerForConditionalGeneration", ["talker.codec_head.weight", "token2wav.scale"]
    _omni(folder, name, "qwen2_5_omni", audio, {"tie_word_embeddings": False}, vision, unloaded)
    (folder / "spk_dict.pt").write_bytes(b"not read by anything here")


def qwen3_omni(folder):
    text = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "head_dim": 16}
    vision = {"out_hidden_size": WIDTH, "deepstack_visual_indexes": [0], "num_position_embeddings": 4}
    name, unloaded = "Qwen3OmniMoeThinkerForConditionalGeneration", ["talker.codec_head.weight", "code2wav.scale"]
    _omni(folder, name, "qwen3_omni_moe", CHUNKED, text, vision, unloaded)


def voxtral(folder):
    tekkenizer = pytest.importorskip("mistral_common.tokens.tokenizers.tekken").Tekkenizer
    named = {token["rank"]: token["token_str"] for token in tekkenizer.DEPRECATED_SPECIAL_TOKENS}
    named |= {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
    special, spectrogram = 40, {"num_mel_bins": 32, "hop_length": 160, "window_size": 400}
    tekken = {
        "config": {
            "pattern": r"\s?\S+|\s+",
            "default_vocab_size": 256 + special,
            "default_num_special_tokens": special,
            "version": "v7",
        },
        "vocab": [
            {"rank": byte, "token_bytes": base64.b64encode(bytes([byte])).decode(), "token_str": None}
            for byte in range(256)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": named.get(rank, f"<SPECIAL_{rank}>"), "is_control": True}
            for rank in range(special)
        ],
        "audio": {
            "sampling_rate": 16000,
            "frame_rate": 12.5,
            "chunk_length_s": 30.0,
            "audio_encoding_config": spectrogram,
        },
    }
    config = {
        "audio_config": {"model_type": "voxtral_encoder", **PLAIN, **MELS},
        "text_config": {"model_type": "llama", "vocab_size": 256 + special, "head_dim": 16, **TINY_LLM},
        "audio_token_id": 24,
    }
    save_model(folder, "VoxtralForConditionalGeneration", config, BESIDE)
    (folder / "tekken.json").write_text(json.dumps(tekken))
    mel().save_pretrained(folder)


def granite_speech(folder):
    marks = ["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>", "<|audio|>"]
    chat = template("", "<|start_of_role|>ROLE<|end_of_role|>", "<|end_of_text|>\n")
    tokenizer = make_tokenizer(marks, "<|end_of_text|>", chat_template=chat)
    scales = {"embedding_multiplier": 3.0, "logits_scaling": 0.5, "residual_multiplier": 0.5}
    config = {
        "encoder_config": {"input_dim": 64, "num_layers": 2, "hidden_dim": 32, "context_size": 20, **WIDE},
        "projector_config": {
            "model_type": "blip_2_qformer",
            **PLAIN,
            "encoder_hidden_size": 32,
            "initializer_range": 0.2,
        },
        "text_config": text_config(tokenizer, "granite", attention_multiplier=0.2, tie_word_embeddings=True, **scales),
        "audio_token_index": tokenizer.vocab["<|audio|>"],
        **WIDE,
    }
    save_model(folder, "GraniteSpeechForConditionalGeneration", config, BESIDE)
    tokenizer.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"melspec_kwargs": {"n_mels": 32}}))
    lora = {}
    for layer in range(TINY_LLM["num_hidden_layers"]):
        for target, outputs in (("q_proj", WIDTH), ("v_proj", WIDTH // 2)):
            name = f"base_model.model.language_model.model.layers.{layer}.self_attn.{target}"
            lora[f"{name}.lora_A.weight"] = 0.2 * torch.randn(4, WIDTH)
            lora[f"{name}.lora_B.weight"] = 0.2 * torch.randn(outputs, 4)
    save_file(lora, folder / "adapter_model.safetensors", {"format": "pt"})
    settings = {"peft_type": "LORA", "r": 4, "lora_alpha": 2, "target_modules": ["q_proj", "v_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(settings))


def nemotron(folder):
    tokenizer = make_tokenizer([*CHATML, "<think>", "</think>", "<|audio|>"], "<|im_end|>")
    encoder = {**PLAIN, **MELS}
    diarization = {
        "model_type": "nemotron3_diarization",
        "audio_config": encoder,
        "head_config": {"hidden_size": 16, "audio_hidden_size": 32},
    }
    hybrid = {"hybrid_override_pattern": "ME*", "num_hidden_layers": 3, "head_dim": 16, "chunk_size": 16}
    hybrid |= {"mamba_num_heads": 4, "mamba_head_dim": 16, "ssm_state_size": 8, "n_groups": 2}
    hybrid |= {"n_routed_experts": 4, "moe_intermediate_size": 32, "moe_shared_expert_intermediate_size": 64}
    config = {
        "audio_config": {"asr_config": encoder, "diarization_config": diarization},
        # The placeholder has no embedding.
        "text_config": text_config(tokenizer, "nemotron_h", vocab_size=len(tokenizer) - 1, **hybrid),
        "word_timestamp_config": {**PLAIN, "vocab_size": 8, "blank_token_id": 7},
        "audio_token_id": tokenizer.vocab["<|audio|>"],
    }
    unloaded = ["llm.mtp.layers.0.eh_proj.weight", "perception.preprocessor.featurizer.fb"]
    save_model(folder, "Nemotron3_5TranscribeForConditionalGeneration", config, unloaded=unloaded)

    def group_experts(tensors):
        for own, nemos in (("up_proj", "gate_and_up_projs"), ("down_proj", "down_projs")):
            experts = [tensors.pop(f"llm.model.layers.1.mixer.experts.{index}.{own}.weight").T for index in range(4)]
            tensors[f"llm.model.layers.1.mixer.experts.{nemos}"] = torch.stack(experts)
        return tensors

    edit_tensors(folder / "model.safetensors", group_experts)
    chat = template("<|audio|>", last="{{ '<think></think>' if enable_thinking is false else '<think>\\n' }}")
    features = transformers.NemotronAsrStreamingFeatureExtractor(feature_size=32)
    transformers.Nemotron3_5TranscribeProcessor(features, tokenizer, tokenizer, chat).save_pretrained(folder)


def gemma_parts(turn_marks):
    """In Gemma 3n's order: the end of an image and its placeholder, then the same for audio, come last."""
    marks = {f"{name}_token": f"<|{name}|>" for name in ("boi", "boa", "eoi", "image", "eoa", "audio")}
    special = ["<bos>", "<eos>", *turn_marks, "<|video|>", *marks.values()]
    tokenizer = make_tokenizer(special, "<eos>", bos_token="<bos>", extra_special_tokens=marks)
    chat = template("<|audio|>", f"{turn_marks[0]}ROLE\n", f"{turn_marks[1]}\n", first="<bos>", assistant="model")
    text = {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "sliding_window": 24,
        "head_dim": 16,
        "hidden_size_per_layer_input": 8,
        "final_logit_softcapping": 30.0,
        "pad_token_id": 0,
    }
    return tokenizer, chat, text, {f"{name}_id": tokenizer.vocab[mark] for name, mark in marks.items()}


def gemma3n(folder):
    from eartune.models.families.gemma3n import config_without_vision

    tokenizer, chat, text, ids = gemma_parts(["<start_of_turn>", "<end_of_turn>"])
    text |= {"vocab_size": len(tokenizer) + 2, "vocab_size_per_layer_input": ids["eoi_token_id"]}
    audio = {"input_feat_size": 32, "hidden_size": 32, "conf_num_hidden_layers": 1, "conf_num_attention_heads": 2}
    audio |= {"sscp_conv_channel_size": [8, 4], "vocab_offset": ids["eoa_token_id"], "vocab_size": 4}
    vision = {"hidden_size": 16, "vocab_offset": ids["eoi_token_id"], "vocab_size": 2}
    config = {
        "text_config": text_config(tokenizer, "gemma3n_text", laurel_rank=4, altup_num_inputs=2, **text),
        "audio_config": audio | WIDE,
        "vision_config": vision,
        **ids,
        **WIDE,
    }
    unloaded = ["model.vision_tower.timm_model.conv_stem.conv.weight"]
    save_model(folder, "Gemma3nForConditionalGeneration", config_without_vision(config), unloaded=unloaded)
    vision |= {"model_type": "gemma3n_vision", "label_names": ["LABEL_0", "LABEL_1"]}
    edit_json(folder / "config.json", lambda saved: saved | {"vision_config": vision})
    save_parts(folder, tokenizer, transformers.Gemma3nAudioFeatureExtractor(feature_size=32), chat)


def gemma4(folder):
    upstream("Gemma4Processor")
    tokenizer, chat, text, ids = gemma_parts(["<|turn>", "<turn|>"])
    text |= {"vocab_size_per_layer_input": len(tokenizer), "global_head_dim": 32}
    audio = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "output_proj_dims": 32}
    config = {
        "text_config": text_config(tokenizer, "gemma4_text", **text),
        "audio_config": {**audio, **WIDE, "subsampling_conv_channels": [32, 4]},
        "vision_config": {**PLAIN, "num_key_value_heads": 1, "head_dim": 32, "position_embedding_size": 4},
        "video_token_id": tokenizer.vocab["<|video|>"],
        **ids,
        **WIDE,
    }
    save_model(folder, "Gemma4ForConditionalGeneration", config)
    save_parts(folder, tokenizer, transformers.Gemma4AudioFeatureExtractor(feature_size=32), chat)


def whisper(folder):
    # The padding's embedding starts as zeros, and an end of text that shared it could not be learned.
    save_whisper(folder, {"d_model": 48, "layers": 1, "attention_heads": 1, "ffn_dim": 96}, pad_token_id=0)


def composed(folder):
    whisper(folder.parent / "ears")
    recipe = Recipe.from_flat({"device": "cpu", "dtype": "float32", "encoder.window": "padded"})
    compose_model(folder.parent / "ears", save_llm(folder.parent / "llm"), recipe).export(folder)


def salm(folder):
    save_salm(folder)


BUILDERS = {
    build.__name__: build
    for build in (
        *(composed, whisper, nemotron, qwen3_asr, voxtral, granite_speech, qwen2_audio, glm_asr, audio_flamingo),
        *(gemma3n, gemma4, qwen2_5_omni, qwen3_omni, salm),
    )
}
