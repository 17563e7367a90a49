"""From a labelled row to what an engine may see of it."""

from eartune.core.records import Example, Request


def make_request(
    example: Example, default_prompt: str, default_language: str | None = None, default_system_prompt: str | None = None
) -> Request:
    """Defaults only fill gaps. A row's own empty prompt is kept too: it trains a model to work without one."""
    prompt = default_prompt if example.prompt is None else example.prompt
    system_prompt = default_system_prompt if example.system_prompt is None else example.system_prompt
    return Request(example.id, example.audio, prompt, system_prompt, example.language or default_language)
