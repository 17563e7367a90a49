"""Linear layers and LoRA in the fewest operations, and in the operand order that the machine is fastest at.

MKL's float32 product is faster as `weight @ rows.T` than as `rows @ weight.T`: by a sixth for a few hundred rows, and
twice for a few. Its result lies in memory a column at a time. No weight is copied, so none can go stale.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn import functional as F

# A product is fastest when its rows fill the kernel's vectors.
ROW_MULTIPLE = 8
# With more rows than this, turning the result back into rows costs what the product gained.
_FEW_ROWS = 192
# These feed only elementwise work and another product, so their results stay in columns.
_STAYS_IN_COLUMNS = re.compile(r"gate_proj|up_proj|lm_head|proj_out")


class Projection(nn.Linear):
    """Takes over a layer's parameters, under the same names."""

    def __init__(self, layer: nn.Linear, stays_in_columns: bool) -> None:
        with torch.device("meta"):
            # Not the layer's sizes: initializing takes time even here.
            super().__init__(1, 1, bias=False)
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self.weight, self.bias = layer.weight, layer.bias
        self.stays_in_columns, self.plain = stays_in_columns, False

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        pays = self.stays_in_columns or len(rows) <= _FEW_ROWS or rows.stride(1) != 1
        if self.plain or not pays:
            return F.linear(input, self.weight, self.bias)
        # One row alone would go to a routine that uses a single thread.
        columns = rows.expand(2, -1).contiguous().T if len(rows) == 1 else rows.T
        weight, bias = self.weight, self.bias
        output = (weight @ columns if bias is None else torch.addmm(bias[:, None], weight, columns)).T
        output = output[:1] if len(rows) == 1 else output
        return (output if self.stays_in_columns else output.contiguous()).view(*input.shape[:-1], self.out_features)


class LoRALinear(lora.Linear):
    """PEFT's layer, with its update scaled and added by the product itself. PEFT casts the input to float32 too."""

    plain = False

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.plain or self.disable_adapters:
            return super().forward(x, *args, **kwargs)
        rows = x.reshape(-1, x.shape[-1])
        output, down, up = self.base_layer(rows), self.lora_A["default"].weight, self.lora_B["default"].weight
        rows = self.lora_dropout["default"](rows)
        if not torch.is_autocast_enabled(x.device.type):
            down, up = down.to(output.dtype), up.to(output.dtype)
        low, scale = F.linear(rows, down), self.scaling["default"]
        if output.stride(1) == 1:
            output = torch.addmm(output, low, up.T, alpha=scale)
        else:
            output = torch.addmm(output.T, up, low.T, alpha=scale).T
        return output.view(*x.shape[:-1], output.shape[-1])


def prefers_columns(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and dtype == torch.float32 and torch.backends.mkl.is_available()


def use_projections(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, Projection(layer, bool(_STAYS_IN_COLUMNS.fullmatch(name))).train(layer.training))


def fast_layers(model: nn.Module) -> list[Projection | LoRALinear]:
    return [layer for layer in model.modules() if isinstance(layer, Projection | LoRALinear) and not layer.plain]


@contextmanager
def plain_layers(model: nn.Module) -> Iterator[None]:
    """Compute as PyTorch's and PEFT's own layers do."""
    layers = fast_layers(model)
    try:
        for layer in layers:
            layer.plain = True
        yield
    finally:
        for layer in layers:
            layer.plain = False
