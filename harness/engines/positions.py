"""Positions that are the same on any processor, where a model would round them in its own way."""

from typing import Any

import torch
from torch import Tensor

from harness.engines.exact import Float64


def make_exact(module: Any) -> None:
    if hasattr(module, "inv_freq") and hasattr(module, "config"):
        with Float64():
            frequencies = type(module)(module.config).inv_freq
        module.inv_freq = frequencies.float()
    elif hasattr(module, "relative_attention_max_distance"):
        module._relative_position_bucket = Buckets(module)


class Buckets:
    """T5 rounds a logarithm down, which at a distance of 64 gives another bucket on a GPU."""

    def __init__(self, attention: Any) -> None:
        self._farthest = farthest = attention.relative_attention_max_distance
        count = attention.relative_attention_num_buckets // (1 if attention.is_decoder else 2)
        behind = [_bucket(distance, count, farthest) for distance in range(farthest + 1)]
        ahead = [0 if attention.is_decoder else count + bucket for bucket in behind[1:]]
        self._table = torch.tensor(behind[::-1] + ahead)

    def __call__(self, offsets: Tensor, **_: Any) -> Tensor:
        self._table = self._table.to(offsets.device)
        return self._table[offsets.clamp(-self._farthest, self._farthest) + self._farthest]


def _bucket(distance: int, count: int, farthest: int) -> int:
    """Half of the buckets hold one distance each. The rest grow by a constant factor."""
    single, growing = count // 2, count - count // 2
    passed = (
        distance**growing * single**step >= farthest**step * single**growing for step in range(1, growing)
    )
    return min(distance, single) + sum(passed)
