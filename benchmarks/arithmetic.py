"""The least time that this machine needs for a model's products."""

import time
from functools import cache
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path

import torch
from measuring import folder_of

from harness.engines.weights import load_model

CROSS = ("EncDecAttention.k", "EncDecAttention.v")


@cache
def best_rate():
    matrix, seconds = torch.randn(2048, 2048), []
    for product in (
        torch.matmul,
        lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], ""),
    ) * 4:
        began = time.perf_counter()
        product(matrix, matrix)
        seconds.append(time.perf_counter() - began)
    return 2 * 2048**3 / min(seconds)


def limit(name, rows, passes=1):
    """A causal model reads a shared prefix once."""
    model = load_model(Path(folder_of(name)))
    sizes = {
        name: each.weight.numel() for name, each in model.named_modules() if isinstance(each, torch.nn.Linear)
    }
    prompts = sorted({tuple(row["prompt"]) for row in rows})
    read, written = sum(map(len, prompts)), sum(len(row["tokens"]) + 1 for row in rows)
    if model.config.is_encoder_decoder:
        reading = sum(n for name, n in sizes.items() if name.startswith("encoder") or name.endswith(CROSS))
        writing = sum(sizes.values()) - reading
    else:
        read -= sum(len(commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071
        reading, writing = sum(sizes.values()) - sizes["lm_head"], sum(sizes.values())
    return f"limit {2 * passes * (read * reading + written * writing) / best_rate():.1f} s"
