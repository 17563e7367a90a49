"""A byte-level BPE tokenizer in GGUF's terms."""

import gguf
import orjson

from eartune.core.errors import EartuneError
from eartune.exporters.ultravox.source import ComposedFiles

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp does not read a tokenizer's rules for splitting text. It has its own copies, by name.
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_WORDS.replace("DIGITS", r"\p{N}{1,3}"), "ByteLevel"): "llama-bpe",
    (_WORDS.replace("DIGITS", r"\p{N}"), "ByteLevel"): "qwen2",
}


def add_vocabulary(writer: gguf.GGUFWriter, model: ComposedFiles) -> None:
    tokenizer = model.tokenizer
    described = orjson.loads(tokenizer.backend_tokenizer.to_str())
    splitting = described["pre_tokenizer"] or {"type": None}
    steps = splitting.get("pretokenizers", [splitting])
    splitter = _SPLITTERS.get(tuple(step.get("pattern", {}).get("Regex", step["type"]) for step in steps))
    if described["model"]["type"] != "BPE" or not splitter or any(step.get("add_prefix_space") for step in steps):
        raise EartuneError(
            "eartune cannot write this LLM's tokenizer for llama.cpp. Train again with an --llm that has the "
            "tokenizer of SmolLM2, Llama 3, Qwen or GPT-2.",
            model.folder,
        )
    tokens = {index: (token, gguf.TokenType.NORMAL) for token, index in tokenizer.get_vocab().items()}
    for index, added in tokenizer.added_tokens_decoder.items():
        tokens[index] = added.content, gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
    # The embedding table may have more rows than the tokenizer has tokens.
    listed = [tokens.get(row, (f"[PAD{row}]", gguf.TokenType.UNUSED)) for row in range(model.llm_config.vocab_size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list([token for token, _ in listed])
    writer.add_token_types([kind for _, kind in listed])
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
    writer.add_bos_token_id(model.terminator if tokenizer.bos_token_id is None else tokenizer.bos_token_id)
    writer.add_eos_token_id(model.terminator)
    # The template writes every token that the trained prompt has.
    writer.add_add_bos_token(False)
    writer.add_chat_template(model.chat_template)
