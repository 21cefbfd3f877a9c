"""One copy of a few-shot prefix's keys and values, attended to by every row of a batch."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask

from harness.engines.codec import Tokens

ATTENTION = "retort_shared_prefix"
# Families whose every layer is plain softmax attention, unless a sliding window is set.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "olmo2", "granite", "smollm3")
SMALLEST_GROUP = 8


def is_plain(config: Any) -> bool:
    return config.model_type in FAMILIES and not getattr(config, "sliding_window", None)


def enable_sharing(model: Any) -> bool:
    """Switch the model to the attention below, if that gives the same result."""
    if plain := is_plain(model.config):
        model.set_attn_implementation(ATTENTION)
    return plain


def groups(prompts: Sequence[Tokens]) -> Iterator[tuple[Tokens, list[int]]]:
    """Split prompts into groups of (prefix, positions). Each prompt keeps a token of its own.

    The prefix that saves the most tokens is taken first, so that a few rows with other shots don't
    shorten it for all.
    """

    def shared(*positions: int) -> Tokens:
        return tuple(commonprefix([prompts[position][:-1] for position in positions]))  # noqa: RUF071

    left = sorted(range(len(prompts)), key=prompts.__getitem__)
    while left:
        overlap = {position: len(shared(position, left[len(left) // 2])) for position in left}
        nearest = sorted(left, key=overlap.__getitem__, reverse=True)
        sizes = range(min(SMALLEST_GROUP, len(left)), len(left) + 1)
        size = max(sizes, key=lambda size: (overlap[nearest[size - 1]] * size, size))
        yield shared(*nearest[:size]), nearest[:size]
        left = sorted(nearest[size:], key=prompts.__getitem__)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    *,
    scaling: float,
    shared_prefix: Any = None,
    **kwargs: Any,
) -> Any:
    """Attend to the one prefix and to each row's own tokens, under a joint softmax."""
    if shared_prefix is None:
        return sdpa_attention_forward(module, query, key, value, mask, scaling=scaling, **kwargs)
    prefix = shared_prefix.layers[module.layer_idx]
    rows, heads, steps, width = query.shape
    key_heads = key.shape[1]
    # Query heads that share a key head are folded into the steps, so that no key is repeated.
    query = query.reshape(rows, key_heads, -1, width)
    attend = _fused if query.is_cpu else _plain
    mask = None if mask is None else mask.repeat(1, 1, heads // key_heads, 1)
    own, own_mass = attend(query, key, value, attn_mask=mask, scale=scaling)
    together = query.transpose(0, 1).reshape(1, key_heads, -1, width)
    common, mass = attend(together, prefix.keys, prefix.values, attn_mask=None, scale=scaling)
    share = (mass.reshape(key_heads, rows, -1).transpose(0, 1) - own_mass).sigmoid().to(own.dtype)
    output = own.lerp(common.reshape(key_heads, rows, -1, width).transpose(0, 1), share[..., None])
    return output.reshape(rows, heads, steps, width).transpose(1, 2), None


def _plain(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, scale: float) -> Any:
    """Attention, and the logarithm of its softmax's denominator. For that, torch has no public function."""
    scores = query @ key.mT * scale + (0 if attn_mask is None else attn_mask)
    return scores.softmax(-1) @ value, scores.float().logsumexp(-1)


_fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
AttentionInterface.register(ATTENTION, _attend)
AttentionMaskInterface.register(ATTENTION, eager_mask)
