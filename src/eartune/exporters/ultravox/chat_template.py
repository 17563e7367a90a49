"""A chat template that makes a server build the prompt that was trained, from any client's messages.

It rewrites the messages as `ChatProcessor` would, and then the LLM's own template runs unchanged.
"""

from eartune.checkpoint.info import ModelInfo
from eartune.models.chat import CLIP_MARK

AUDIO_TOKEN = "<|audio|>"

# vLLM hands over a list of parts. llama.cpp hands over a string, where each clip is a marker with a random middle.
_REWRITE_MESSAGES = """\
{%- set chat = namespace(turns=[], text="", clips=[]) -%}
{%- if trained_system and messages[0]["role"] != "system" -%}
    {%- set chat.turns = [{"role": "system", "content": trained_system}] -%}
{%- endif -%}
{%- for message in messages -%}
    {%- set chat.text = "" -%}
    {%- set chat.clips = [] -%}
    {%- if message["content"] is string -%}
        {%- for piece in message["content"].split("<__media_") -%}
            {%- if loop.first -%}
                {%- set chat.text = piece -%}
            {%- else -%}
                {%- set marker = piece.split(">")[0] + ">" -%}
                {%- set chat.clips = chat.clips + ["<__media_" + marker] -%}
                {%- set chat.text = chat.text + piece.split(">")[1:] | join(">") -%}
            {%- endif -%}
        {%- endfor -%}
    {%- elif message["content"] -%}
        {%- for part in message["content"] -%}
            {%- if part["type"] == "text" -%}
                {%- set chat.text = chat.text + part["text"] -%}
            {%- else -%}
                {%- set chat.clips = chat.clips + [audio_placeholder] -%}
            {%- endif -%}
        {%- endfor -%}
    {%- endif -%}
    {%- if chat.clips -%}
        {%- set asked = chat.text if chat.text else trained_prompt -%}
        {%- set pieces = asked.split(clip_mark) -%}
        {%- if (pieces | length) == (chat.clips | length) + 1 -%}
            {%- set chat.text = pieces[0] -%}
            {%- for clip in chat.clips -%}
                {%- set chat.text = chat.text + clip + pieces[loop.index] -%}
            {%- endfor -%}
        {%- else -%}
            {%- set chat.text = (asked + "\\n" if asked else "") + (chat.clips | join("\\n")) -%}
        {%- endif -%}
    {%- endif -%}
    {%- set chat.turns = chat.turns + [{"role": message["role"], "content": chat.text}] -%}
{%- endfor -%}
{%- set messages = chat.turns -%}
{%- set enable_thinking = false -%}
"""
_FOR_A_BASE_LLM = """\
{{- bos_token if bos_token else "" -}}
{%- for message in messages -%}{{ message["content"] + "\\n" }}{%- endfor -%}"""
# The escapes that llama.cpp's Jinja knows too.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def serving_template(own_template: str | None, info: ModelInfo) -> str:
    """A request that has audio alone gets the prompts that the model was trained with."""
    constants = {
        "trained_prompt": info.prompt or "",
        "trained_system": info.system_prompt or "",
        "clip_mark": CLIP_MARK,
        "audio_placeholder": AUDIO_TOKEN,
    }
    opening = "".join(f'{{%- set {name} = "{text.translate(_ESCAPES)}" -%}}\n' for name, text in constants.items())
    # The empty expression ends the stripping of white space, which would take the template's own opening with it.
    return opening + _REWRITE_MESSAGES + '{{- "" }}' + (own_template or _FOR_A_BASE_LLM)
