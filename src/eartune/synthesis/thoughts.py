"""What a reasoning model writes before its answer, in the marks that the published models use."""

import re

_NAME = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning)\|?[>\]▷]"
_OPENING = re.compile(
    rf"(?i)[<\[◁]\|?(?:begin_of_|start_)?{_NAME}|<\|channel\|?>(?:analysis|thought)|Here is my thought process:"
)
# A server that drops gpt-oss's special tokens leaves "assistantfinal".
_CLOSING = re.compile(
    rf"(?i)[<\[◁]\|?(?:/|end_of_|end_){_NAME}|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal"
    "|Here is my response:"
)
_AROUND_ANSWER = re.compile(r"</?(?:answer|response)>")


def without_thoughts(reply: str) -> str:
    """Either mark may be missing: a chat template writes the first, and a length cap cuts off the second."""
    return _AROUND_ANSWER.sub("", _OPENING.split(_CLOSING.split(reply)[-1])[0])


def unclosed_mark(prompt: str) -> str:
    """The mark with which a prompt ends, if it has the model begin by thinking."""
    marks = _OPENING.findall(prompt)
    return marks[-1] if marks and prompt.rstrip().endswith(marks[-1]) else ""
