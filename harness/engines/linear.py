"""Linear layers for decoding on an x86 CPU."""

from typing import Any

import torch
from torch import Tensor

USUAL_ROWS = 64


class PackedLinear(torch.nn.Linear):
    """oneDNN, on weights in its own layout, is up to twice as fast as MKL with a batch's few rows."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype is not torch.float32:  # a near-tie is being settled
            with torch._C.DisableTorchFunction():
                weight = self.weight.to_dense()
            return torch.nn.functional.linear(input, weight, self.bias)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")  # type: ignore[no-any-return]


def speed_up(model: Any) -> None:
    """The packed weights take the place of the plain ones."""
    is_x86 = (
        torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    )
    if is_x86 and model.device.type == "cpu" and model.dtype is torch.float32:
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                packed = torch.ops.mkldnn._reorder_linear_weight(module.weight.detach(), USUAL_ROWS)
                del module.weight
                module.weight, module.__class__ = packed, PackedLinear
