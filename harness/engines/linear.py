"""Linear layers for decoding on a CPU."""

from typing import Any

import torch
from torch import Tensor

FEW_ROWS = 256


class DecodingLinear(torch.nn.Linear):
    """With few rows, MKL is up to twice as fast when the weight is the left factor."""

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        if len(rows) > FEW_ROWS:
            return super().forward(input)
        output = (self.weight @ rows.T).T.contiguous().view(*input.shape[:-1], -1)
        return output if self.bias is None else output + self.bias


def speed_up(model: Any) -> None:
    if model.device.type == "cpu" and model.dtype is torch.float32:
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = DecodingLinear
