"""A batch's keys and values, kept so that neither a step nor a finished row copies them all."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

SPARE_STEPS = 24
PARTS = ("keys", "values")


class GrowingLayer(DynamicLayer):  # type: ignore[misc]
    """Its tensors are views of larger ones, in `rooms`."""

    keys: Tensor
    values: Tensor
    rooms: dict[str, Tensor]

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        for name, new in zip(PARTS, (keys, values), strict=True):
            held = getattr(self, name)
            rows, length = len(held), held.shape[2] + new.shape[2]
            if name not in self.rooms or self.rooms[name].shape[2] < length:
                self.rooms[name] = new.new_empty(rows, new.shape[1], length + SPARE_STEPS, new.shape[3])
                self.rooms[name][:, :, : held.shape[2]] = held
            self.rooms[name][:rows, :, held.shape[2] : length] = new
            setattr(self, name, self.rooms[name][:rows, :, :length])
        return self.keys, self.values

    def reorder_cache(self, rows: Tensor) -> None:
        if len(rows) > len(self.keys):
            self.rooms = {}
        self.keys, self.values = kept(self.keys, rows), kept(self.values, rows)


def kept(tensor: Tensor, rows: Tensor) -> Tensor:
    """Where there are no more rows than before, only those that move are copied."""
    if len(rows) > len(tensor):
        return tensor[rows]
    moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
    tensor[moved] = tensor[rows[moved]]
    return tensor[: len(rows)]


def _layers(state: Any) -> list[Any]:
    sides = ("self_attention_cache", "cross_attention_cache")
    return [layer for side in sides for layer in getattr(state, side, state).layers]


def let_grow(state: Any) -> None:
    """Sliding windows and other kinds of layer stay as they are."""
    for layer in _layers(state):
        if type(layer) is DynamicLayer:
            layer.__class__, layer.rooms = GrowingLayer, {}


def merged(states: Sequence[Any]) -> Any:
    """Of a causal model's batches, which are padded on the left."""
    for layers in zip(*(state.layers for state in states), strict=True) if len(states) > 1 else ():
        for name in PARTS:
            setattr(layers[0], name, stacked([getattr(layer, name) for layer in layers], 2, left=True))
            for layer in layers[1:]:
                setattr(layer, name, None)
    return states[0]


def stacked(tensors: Sequence[Tensor], axis: int, left: bool = False) -> Tensor:
    """One above the other, padded with zeros along `axis`."""
    shape = list(tensors[0].shape)
    shape[0], shape[axis] = sum(map(len, tensors)), max(each.shape[axis] for each in tensors)
    whole = tensors[0].new_zeros(shape)
    for rows, each in zip(whole.split(list(map(len, tensors))), tensors, strict=True):
        rows.narrow(axis, (shape[axis] - each.shape[axis]) * left, each.shape[axis]).copy_(each)
    return whole
