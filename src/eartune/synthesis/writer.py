"""An LLM that writes text: a Transformers model on this machine, or a model behind an endpoint."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from eartune.checkpoint.source import locate
from eartune.core.endpoint import Endpoint
from eartune.core.errors import EartuneError
from eartune.core.parallel import prefetch
from eartune.synthesis.thoughts import unclosed_mark, without_thoughts

_REQUESTS_AT_ONCE = 4
_TOKENS_TO_THINK = 4096


class Writer:
    """`model` is a folder or a Hub name, or with an `endpoint`, the name that the server knows it by."""

    def __init__(self, model: str, endpoint: Endpoint | None = None, device: str = "auto") -> None:
        self.model, self._endpoint, self._device = model, endpoint, device

    def write(
        self, prompts: Sequence[str], seed: int = 0, max_tokens: int = 256, temperature: float = 0.9
    ) -> list[str]:
        """One reply to each prompt. Equal prompts get different replies unless `temperature` is 0.

        A reply holds none of the model's thoughts and no unfinished line, so it may be empty.
        """
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]

        def ask(endpoint: Endpoint, number: int) -> str:
            options = {"model": self.model, "messages": chats[number], "temperature": temperature}
            options["seed"] = (seed * len(chats) + number) % (1 << 31)
            reply = endpoint.call(partial(_whole_reply, **options, max_completion_tokens=max_tokens))
            if reply is None:
                # A server with a short context refuses this many.
                with suppress(EartuneError):
                    roomy = max_tokens + _TOKENS_TO_THINK
                    reply = endpoint.call(partial(_whole_reply, **options, max_completion_tokens=roomy))
            return endpoint.hide_key(without_thoughts(reply or ""))

        if self._endpoint:
            replies = prefetch(partial(ask, self._endpoint), range(len(chats)), _REQUESTS_AT_ONCE)
        else:
            replies = self._generate(chats, seed, max_tokens, temperature)
        return [text.strip() for text in replies]

    def _generate(self, chats: list[Any], seed: int, max_tokens: int, temperature: float) -> Iterator[str]:
        import torch

        tokenizer, llm = self._local
        declared = llm.generation_config.eos_token_id
        stops = list({tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])} - {None})
        sampling = {"temperature": temperature, "top_p": 0.95} if temperature else {}
        torch.manual_seed(seed)
        inputs = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, enable_thinking=False, padding=True, return_tensors="pt"
        ).to(llm.device)
        written = llm.generate(
            **inputs,
            max_new_tokens=max_tokens,
            do_sample=bool(temperature),
            eos_token_id=stops,
            pad_token_id=tokenizer.pad_token_id,
            **sampling,
        )
        start = inputs["input_ids"].shape[1]
        for ids in written.tolist():
            # The marks around thoughts may be special tokens, and the template may have written the first.
            text = without_thoughts(unclosed_mark(tokenizer.decode(ids[:start])) + tokenizer.decode(ids[start:]))
            text = tokenizer.decode(tokenizer.encode(text, add_special_tokens=False), skip_special_tokens=True)
            yield text.rpartition("\n")[0] if set(stops).isdisjoint(ids[start:]) else text

    @cached_property
    def _local(self) -> tuple[Any, Any]:
        folder = locate(self.model)

        from transformers import AutoModelForCausalLM, AutoTokenizer

        from eartune.models.device import pick_compute
        from eartune.models.strict import load_companion, load_pretrained

        tokenizer = load_companion(AutoTokenizer, folder)
        if not tokenizer.chat_template:
            raise EartuneError("this model has no chat template. Choose an instruction-tuned LLM.", self.model)
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        compute = pick_compute(self._device)
        return tokenizer, load_pretrained(AutoModelForCausalLM, folder, compute.dtype).to(compute.device).eval()


def _whole_reply(client: Any, **options: Any) -> str | None:
    """None if it was cut off: where the server's template opens the thoughts, no tag tells them from an answer."""
    choice = client.chat.completions.create(**options).choices[0]
    content = choice.message.content or ""
    # Mistral's API gives thoughts and text as a list of parts.
    parts = [content] if isinstance(content, str) else [part["text"] for part in content if part["type"] == "text"]
    return None if choice.finish_reason == "length" else "".join(parts)
