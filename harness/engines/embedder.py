"""Sentence embeddings. Choices rest on them and the model is small, so they are float64 throughout."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from harness.engines.checkpoint import Checkpoint, resolve
from harness.errors import blame
from harness.files import digest
from harness.metrics.cosine import Vectors
from harness.progress import note
from harness.store.cache import Cache

MINILM = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
BATCH_SIZE = 64


class Embedder:
    def __init__(self, cache: Cache, name: str = MINILM) -> None:
        self.name = name
        self.cache = cache

    def __call__(self, texts: list[str]) -> Vectors:
        """One unit vector a text."""
        model = self.checkpoint.digest
        keys = [digest("embedding", model, text) for text in texts]
        return np.stack(
            [np.frombuffer(row) for row in self.cache.fill("embedding", keys, texts, self._embed, minor=True)]
        )

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return resolve(self.name, self.cache)

    @cached_property
    def _model(self) -> Any:
        import transformers
        from sentence_transformers import SentenceTransformer

        transformers.logging.disable_progress_bar()
        with blame(f"cannot load the embedder {self.name}"):
            return SentenceTransformer(str(self.checkpoint.path)).double()

    def _embed(self, texts: list[str]) -> Iterator[dict[int, bytes]]:
        lengths = [len(tokens) for tokens in self._model.tokenizer(texts)["input_ids"]]
        limit = self._model.max_seq_length
        if too_long := sum(length > limit for length in lengths):
            note(f"{too_long} texts are over the embedder's {limit} tokens; only their start is compared")
        order = sorted(range(len(texts)), key=lengths.__getitem__)
        for start in range(0, len(order), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            vectors = self._model.encode(
                [texts[position] for position in batch],
                batch_size=BATCH_SIZE,
                convert_to_tensor=True,
                normalize_embeddings=True,
            )
            yield dict(zip(batch, (row.tobytes() for row in vectors.cpu().numpy()), strict=True))
