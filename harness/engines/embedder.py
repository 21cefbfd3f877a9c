"""Sentence embeddings. Choices rest on them and the model is small, so they are float64 throughout."""

import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from harness.engines.checkpoint import Checkpoint, resolve
from harness.errors import blame
from harness.files import digest, read_json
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

    def pieces(self, text: str) -> list[str]:
        """The tokenizer's words, for scripts that don't mark theirs."""
        return [piece.lstrip("▁") for piece in self._model.tokenizer.tokenize(text)]

    def save_half(self, path: Path) -> None:
        """A copy with float16 weights, which is half as large."""
        from safetensors.numpy import load_file, save_file

        for name in self.checkpoint.files:
            source, target = self.checkpoint.path / name, path / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".safetensors":
                tensors = {
                    k: v.astype(np.float16) if v.dtype.kind == "f" else v
                    for k, v in load_file(source).items()
                }
                save_file(tensors, target, {"format": "pt"})
            else:
                shutil.copyfile(source, target)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return resolve(self.name, self.cache)

    @cached_property
    def _model(self) -> Any:
        """Built here, with mean pooling: a folder's own list of modules could name files outside it."""
        import transformers
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

        transformers.logging.disable_progress_bar()
        path = self.checkpoint.path
        with blame(f"cannot load the embedder {self.name}"):
            length = int(read_json(path / "sentence_bert_config.json")["max_seq_length"])
            encoder = Transformer(str(path), max_seq_length=length, model_kwargs={"use_safetensors": True})
            return SentenceTransformer(modules=[encoder, Pooling(encoder.get_embedding_dimension())]).double()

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
