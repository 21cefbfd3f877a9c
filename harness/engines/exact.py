"""The rule behind "same bytes on any machine".

A choice is defined as the one that float64 arithmetic makes, with ties going to the first option.
float32 makes the same choice unless two options come closer than its own noise, so only those
near-ties are computed again.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.engines.ranking import in_steps, ranked

# Well above the float32 error in a gap between logits: see docs/reproduce.md.
NEAR_TIE = 1e-3


def settle(scores: Tensor, in_float64: Callable[[int], Tensor]) -> Tensor:
    """Each row's best column. Where the two best are nearly tied, `in_float64(row)` gives the scores."""
    values, columns = scores.topk(2)
    best = columns[:, 0]
    for row in nearly_tied(values).nonzero().flatten().tolist():
        best[row] = ranked(in_float64(row).cpu().numpy())[0]
    return best


def nearly_tied(descending: Tensor) -> Tensor:
    """For each row, whether float32 could have two of its scores in the wrong order."""
    return (-descending.diff() < NEAR_TIE).any(-1)


def between_steps(scores: Tensor) -> bool:
    """Whether one or two log-probabilities are so placed that their `log_odds` could round either way."""
    value, steps = in_steps(scores.tolist())
    return len(scores) <= 2 and abs(value * steps % 1 - 0.5) < NEAR_TIE * steps / 2


class Float64(TorchFunctionMode):
    """Runs a float32 model in float64, without a second copy of it.

    Weights are raised one operation at a time. The casts to float32 that transformers makes in norms,
    softmax and rotary embeddings are overruled, which `model.double()` would not do.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.float:
            func = Tensor.double
        # Neither a look-up nor an attribute does arithmetic, so their tables need no raising.
        if func.__name__ not in ("embedding", "__get__"):
            args = tuple(map(_raised, args))
            kwargs = {name: _raised(value) for name, value in kwargs.items()}
        return _raised(func(*args, **kwargs))


def _raised(value: Any) -> Any:
    if value is torch.float32:
        return torch.float64
    return value.double() if isinstance(value, Tensor) and value.dtype is torch.float32 else value
