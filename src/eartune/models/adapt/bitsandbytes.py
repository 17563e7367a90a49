"""Imports bitsandbytes without the code that it would fetch."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec


def import_bitsandbytes() -> None:
    """If it is installed. Call this before PEFT adds a LoRA, which imports it too.

    On some CPUs its import downloads a compiled kernel from the Hub through `kernels`, and loads it. Nobody asked for
    remote code, and eartune does not use that kernel.
    """
    if "bitsandbytes" not in sys.modules and find_spec("bitsandbytes"):
        logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
        kernels = sys.modules.get("kernels")
        sys.modules["kernels"] = None  # type: ignore[assignment]
        try:
            import_module("bitsandbytes")
        finally:
            del sys.modules["kernels"]
            sys.modules.update({"kernels": kernels} if kernels else {})
