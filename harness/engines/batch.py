"""Rows in mid-decoding. All that differs between causal and seq2seq models is here."""

import inspect
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from harness.engines import memory
from harness.engines.base import Request
from harness.engines.codec import Tokens
from harness.engines.prefix import is_plain

TOKENS_AT_A_TIME = 768


def padded(
    rows: Sequence[Sequence[int]], device: Any, side: Literal["left", "right"] = "right"
) -> tuple[Tensor, Tensor]:
    """Token ids, and the mask of those that are not padding."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    tokens = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side=side).to(device)
    return tokens.clamp_min(0), (tokens >= 0).long()


def _advance(model: Any, state: Any, **inputs: Any) -> tuple[Tensor, Any]:
    """One forward pass: the logits, and the keys and values so far."""
    name = _state_name(model.forward.__func__)
    output = model(**inputs, **{name: state}, use_cache=True)
    return output.logits, output[name]


@cache
def _state_name(forward: Any) -> str:
    """transformers renamed it between the versions that we support."""
    return "cache" if "cache" in inspect.signature(forward).parameters else "past_key_values"


class Prefix:
    """Tokens that start every row of a causal batch, and their keys and values."""

    def __init__(self, model: Any, tokens: Tokens) -> None:
        self.length = len(tokens)
        self.arguments = {}
        if tokens:
            row = torch.tensor([tokens], device=model.device)
            _, self.arguments["shared_prefix"] = _advance(model, None, input_ids=row, logits_to_keep=1)


def in_parts(rows: Sequence[Tokens]) -> Iterator[Sequence[Tokens]]:
    """Texts are read a few at a time: neighbours are about equally long, so little goes to padding."""
    start = 0
    for end in range(1, len(rows) + 1):
        if end == len(rows) or (end + 1 - start) * len(rows[end]) > TOKENS_AT_A_TIME:
            yield rows[start:end]
            start = end


class CausalBatch:
    def __init__(self, model: Any, requests: Sequence[Request], prefix: Prefix) -> None:
        self._model, self._prefix = model, prefix
        suffixes = [(request.prompt + request.opening)[prefix.length :] for request in requests]
        parts = []
        for rows in in_parts(suffixes) if is_plain(model.config) else [suffixes]:
            tokens, self._mask = padded(rows, model.device, "left")
            self._state: Any = None
            parts.append((self._forward(tokens, 1)[:, 0], self._mask, self._state))
        logits, masks, states = zip(*parts, strict=True)
        self.first_logits, self._mask = torch.cat(logits), memory.stacked(masks, 1, left=True)
        self._state = memory.merged(states)
        memory.let_grow(self._state)

    def feed(self, tokens: Tensor) -> Tensor:
        """Append tokens to the rows, and return the logits after each."""
        self._mask = torch.cat([self._mask, torch.ones_like(tokens)], 1)
        return self._forward(tokens, tokens.shape[1])

    def keep(self, rows: Tensor) -> None:
        """Drop or repeat rows. It is quickest if most stay in their place."""
        self._mask = self._mask[rows]
        self._state.reorder_cache(rows)

    def _forward(self, tokens: Tensor, last: int) -> Tensor:
        positions = (self._mask.cumsum(1) - 1).clamp_min(0) + self._prefix.length
        logits, self._state = _advance(
            self._model,
            self._state,
            input_ids=tokens,
            attention_mask=self._mask,
            position_ids=positions[:, -tokens.shape[1] :],
            logits_to_keep=last,
            **self._prefix.arguments,
        )
        return logits[:, -last:]


class Seq2SeqBatch:
    """The requests' openings must be equally long."""

    def __init__(self, model: Any, requests: Sequence[Request]) -> None:
        self._model = model
        self._state: Any = None
        prompts = list(dict.fromkeys(request.prompt for request in requests))
        inputs = [padded(rows, model.device) for rows in in_parts(prompts)]
        encoded = [model.get_encoder()(tokens, mask).last_hidden_state for tokens, mask in inputs]
        rows = [prompts.index(request.prompt) for request in requests]
        self._encoded = memory.stacked(encoded, 1)[rows]
        self._mask = memory.stacked([mask for _, mask in inputs], 1)[rows]
        openings = torch.tensor([request.opening for request in requests], device=model.device)
        self.first_logits = self.feed(openings)[:, -1]
        memory.let_grow(self._state)

    def feed(self, tokens: Tensor) -> Tensor:
        logits, self._state = _advance(
            self._model,
            self._state,
            encoder_outputs=BaseModelOutput(last_hidden_state=self._encoded),
            attention_mask=self._mask,
            decoder_input_ids=tokens,
        )
        return logits

    def keep(self, rows: Tensor) -> None:
        self._encoded, self._mask = memory.kept(self._encoded, rows), self._mask[rows]
        self._state.reorder_cache(rows)


Batch = CausalBatch | Seq2SeqBatch


class Group:
    """Starts batches of requests that share a prefix. Pass `exact` when calling under `Float64`."""

    def __init__(self, model: Any, prefix: Tokens) -> None:
        self.model, self._tokens = model, prefix
        self._prefixes: dict[bool, Prefix] = {}

    def start(self, requests: Sequence[Request], exact: bool = False) -> Batch:
        if self.model.config.is_encoder_decoder:
            return Seq2SeqBatch(self.model, requests)
        return CausalBatch(self.model, requests, self.prefix(exact))

    def prefix(self, exact: bool) -> Prefix:
        if exact not in self._prefixes:
            self._prefixes[exact] = Prefix(self.model, self._tokens)
        return self._prefixes[exact]
