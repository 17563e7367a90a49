"""Writing tensors and tokenizers, where a full disk is a sentence and not a traceback."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from eartune.core.errors import EartuneError


def save_tensors(tensors: Mapping[str, Tensor], file: Path, **metadata: str) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        save_file(on_cpu, file, {"format": "pt", **metadata})
    except SafetensorError as error:
        raise EartuneError(f"cannot save ({error}). Free some disk, then run the same command.", file.parent) from None


def save_tokenizer(tokenizer: Any, folder: Path) -> None:
    try:
        tokenizer.save_pretrained(folder)
    except Exception as error:
        # The Rust library raises a bare `Exception`.
        if not (code := re.search(r"\(os error (\d+)\)", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
