"""Writing tensors and tokenizers, where a full disk is a sentence and not a traceback."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor


def save_tensors(tensors: Mapping[str, Tensor], file: Path, **metadata: str) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with _os_errors():
        save_file(on_cpu, file, {"format": "pt", **metadata})


def save_tokenizer(tokenizer: Any, folder: Path) -> None:
    with _os_errors():
        tokenizer.save_pretrained(folder)


@contextmanager
def _os_errors() -> Iterator[None]:
    """Raise a Rust library's disk error as an `OSError`. Its path is scratch, so `atomic` names the target instead."""
    try:
        yield
    except Exception as error:
        # Tokenizers raises a bare `Exception`. Rust has two ways to print the code.
        if not (code := re.search(r"(?:\(os error|Os \{ code:) (\d+)", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
