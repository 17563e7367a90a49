"""Which device and precision to compute in, and how much memory there is."""

import ctypes
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from eartune.core.errors import EartuneError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Compute:
    """A device, and the precision of frozen weights and of matrix products on it."""

    device: torch.device
    dtype: torch.dtype

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return "Apple MPS" if self.device.type == "mps" else f"CPU, {torch.get_num_threads()} threads"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def autocast(self, enabled: bool = True) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled and self.dtype == torch.bfloat16)

    def free_bytes(self) -> int:
        if self.device.type == "cuda":
            unused = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
            return torch.cuda.mem_get_info(self.device)[0] + unused
        if self.device.type == "mps":
            return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
        # In a container, the host's free memory is not ours to use.
        limit = Path("/sys/fs/cgroup/memory.max")
        if limit.is_file() and (ceiling := limit.read_text().strip()).isdigit():
            return min(psutil.virtual_memory().available, int(ceiling) - psutil.Process().memory_info().rss)
        return psutil.virtual_memory().available

    def peak_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        if platform.system() == "Windows":
            return psutil.Process().memory_info().peak_wset
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if platform.system() == "Darwin" else 1024)


def pick_compute(device: str = "auto", dtype: str = "auto") -> Compute:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        chosen = torch.empty(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise EartuneError(f"device {device!r} cannot be used ({cause}). Set device=auto or device=cpu.") from None
    if chosen.type == "cpu":
        _keep_freed_memory()
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
        # cuDNN's attention compiles a plan for each new shape, and nearly every pack is one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    if dtype == "auto":
        dtype = "bfloat16" if _fast_at_bfloat16(chosen) else "float32"
    return Compute(chosen, getattr(torch, dtype))


def _fast_at_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def _keep_freed_memory() -> None:
    """glibc hands activations back to the kernel after each step, and then pays a page fault for every 4 KB."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
