"""Loads all of a checkpoint, or nothing."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from eartune.core.errors import EartuneError
from eartune.core.stored import LATER_TENSORS

_NAMES_SHOWN = 5

# Gives the name that the files have for a tensor of a module, for error messages.
Spelling = Callable[[str], str]


def load_pretrained(
    model_class: Any,
    folder: Path,
    dtype: torch.dtype,
    unloaded: str | None = None,
    spell: Spelling = str,
    **options: Any,
) -> Any:
    """`from_pretrained`, except that warnings about weights are errors. `unloaded` matches those left out by design."""
    with explained(folder):
        model, found = model_class.from_pretrained(
            None if "state_dict" in options else folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    misshapen = [name for name, *_ in found["mismatched_keys"]]
    unused = [name for name in found["unexpected_keys"] if not (unloaded and re.search(unloaded, name))]
    refuse_mismatch(folder, found["missing_keys"], unused, misshapen, spell)
    return model


def load_companion(loader: Any, folder: Path) -> Any:
    """A tokenizer, processor, feature extractor or config."""
    with explained(folder):
        return loader.from_pretrained(folder, trust_remote_code=False)


def read_tensors(*files: Path) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for file in files:
        with explained(file):
            tensors |= load_file(file)
    return tensors


def load_tensors(module: nn.Module, file: Path) -> None:
    initial = {name: module.state_dict()[name] for name in LATER_TENSORS.get(file.name, ())}
    load_state(module, initial | read_tensors(file), file)


def load_state(module: nn.Module, tensors: Mapping[str, Tensor], source: Path, spell: Spelling = str) -> None:
    wanted = module.state_dict()
    misshapen = [name for name in wanted.keys() & tensors.keys() if wanted[name].shape != tensors[name].shape]
    refuse_mismatch(source, wanted.keys() - tensors.keys(), tensors.keys() - wanted.keys(), misshapen, spell)
    module.load_state_dict(tensors)


def refuse_mismatch(
    source: Path, missing: Collection[str], unused: Collection[str], misshapen: Collection[str], spell: Spelling = str
) -> None:
    kinds = {"missing": missing, "unused": unused, "of another shape than the config says": misshapen}
    problems = []
    for kind, names in kinds.items():
        if shown := ", ".join(sorted(map(spell, names))[:_NAMES_SHOWN]):
            problems.append(f"{len(names)} {kind} ({shown}{', ...' if len(names) > _NAMES_SHOWN else ''})")
    if problems:
        raise EartuneError(
            f"the tensors do not match the architecture: {'; '.join(problems)}. Loading would leave part of the model "
            "random or unused. Restore the config and weights that were saved together.",
            source,
        )


@contextmanager
def explained(source: Path) -> Iterator[None]:
    """Turn Transformers' failures to read a file into a sentence."""
    try:
        with quiet_transformers():
            yield
    except (OSError, ValueError, SafetensorError, StrictDataclassError) as error:
        cause = str(error).strip().splitlines()[0]
        raise EartuneError(f"cannot load this checkpoint: {cause}", source) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Keep its bars and advice off the terminal."""
    verbosity, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()
