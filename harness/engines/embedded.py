"""The transformers engine: causal and seq2seq models in this process, on a CPU or a GPU."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import torch

from harness.engines import linear, prefix
from harness.engines.base import Completion, Decoding, Engine, EngineSettings, Request
from harness.engines.batch import Group
from harness.engines.checkpoint import Checkpoint
from harness.engines.codec import Codec, Tokens
from harness.engines.decoding import Decoder
from harness.engines.scoring import score
from harness.engines.weights import load_model, use_threads
from harness.store.cache import Cache

BATCH_SIZE = 192
# Long prompts and large models go in smaller batches, to bound the memory of their keys and values.
BATCH_NUMBERS = 1 << 28
# A token that is scored takes a logit for each one of the vocabulary.
SCORED_TOKENS = 640
KEPT_PREFIX_TOKENS = 16384


class EmbeddedEngine(Engine):
    name = "transformers"

    def __init__(self, checkpoint: Checkpoint, codec: Codec, settings: EngineSettings, cache: Cache) -> None:
        super().__init__(checkpoint, codec, settings, cache)
        self.precision = settings.precision or "float32"
        self.exact = self.precision == "float32"
        self.promise = "any machine" if self.exact else "none"
        self._model: Any = None
        self._shares_prefixes = False
        self._recent: dict[Tokens, Group] = {}

    def _generate(self, requests: list[Request], decoding: Decoding) -> Iterator[dict[int, Completion]]:
        automaton = self.automaton(decoding.pattern) if decoding.pattern else None
        decoder = Decoder(self.codec, decoding, automaton, self.exact)
        for group, batch in self._batches(requests, decoding.max_tokens):
            yield dict(zip(batch, decoder.decode(group, list(batch.values())), strict=True))

    def _score(self, requests: list[Request]) -> Iterator[dict[int, list[float]]]:
        for group, batch in self._batches(requests):
            yield dict(zip(batch, score(group, list(batch.values()), self.exact), strict=True))

    def close(self) -> None:
        self._model, self._recent = None, {}
        torch.cuda.empty_cache()

    def _load(self) -> None:
        self._model = load_model(self.checkpoint.path, self.precision)
        linear.speed_up(self._model)
        self._shares_prefixes = prefix.enable_sharing(self._model)

    def _batches(self, requests: list[Request], new: int = 0) -> Iterator[tuple[Group, dict[int, Request]]]:
        """Requests by position, in batches of like length. Each may write `new` tokens."""
        use_threads(self.settings.threads)
        torch.set_float32_matmul_precision("highest")  # TF32's noise is above the near-tie bound
        if self._model is None:
            self._load()
        numbers_kept = self.codec.numbers_kept
        for shared, positions in self._groups(requests):
            group = self._group(shared)
            batch: dict[int, Request] = {}
            rows = scored = 0
            for position in sorted(positions, key=lambda position: len(requests[position].prompt)):
                request = requests[position]
                width, length = len(request.continuations) or 1, sum(map(len, request.continuations))
                rows, scored = rows + width, scored + length
                numbers = rows * (len(request.prompt) - len(shared) + new) * numbers_kept
                is_large = numbers > BATCH_NUMBERS or scored > SCORED_TOKENS
                if batch and (is_large or rows > (self.settings.batch_size or BATCH_SIZE)):
                    yield group, batch
                    batch, rows, scored = {}, width, length
                batch[position] = request
            yield group, batch

    def _group(self, shared: Tokens) -> Group:
        """Recent prefixes are kept, as a race comes back to each of its templates."""
        group = self._recent.pop(shared, Group(self._model, shared))
        self._recent[shared] = group
        while sum(map(len, self._recent)) > KEPT_PREFIX_TOKENS:
            del self._recent[next(iter(self._recent))]
        return group

    def _groups(self, requests: list[Request]) -> list[tuple[Tokens, list[int]]]:
        if self._shares_prefixes:
            return list(prefix.groups([request.prompt for request in requests]))

        def decoder_length(position: int) -> int:
            return len(requests[position].opening) if self.codec.seq2seq else 0

        ordered = sorted(range(len(requests)), key=decoder_length)
        return [((), list(positions)) for _, positions in groupby(ordered, decoder_length)]
