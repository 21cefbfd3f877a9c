"""Sentence embeddings. The model is small, so those that a choice rests on are float64 throughout."""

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


class Embedder:
    def __init__(self, cache: Cache, name: str = MINILM, exact: bool = True) -> None:
        """Unless `exact`, texts whose embeddings are not all cached get float32's."""
        self.name = name
        self.cache = cache
        self._exact = exact

    def __call__(self, texts: list[str]) -> Vectors:
        """One unit vector a text."""
        model = self.checkpoint.digest
        keys = [digest("embedding", model, text) for text in texts]
        if not (self._exact or self.cache.holds(keys)):
            keys = [digest("float32", key) for key in keys]
        return np.stack(
            [np.frombuffer(row) for row in self.cache.fill("embedding", keys, texts, self._embed, minor=True)]
        )

    def pieces(self, text: str) -> list[str]:
        """The tokenizer's words, for scripts that don't mark theirs."""
        return [piece.lstrip("▁") for piece in self._tokenizer.tokenize(text)]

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
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        path = self.checkpoint.path
        with blame(f"cannot load the embedder {self.name}"):
            length = int(read_json(path / "sentence_bert_config.json")["max_seq_length"])
            return AutoTokenizer.from_pretrained(path, model_max_length=length, trust_remote_code=False)

    @cached_property
    def _model(self) -> Any:
        """With mean pooling, all of a sentence-transformers model, without the seconds of importing that."""
        import transformers

        from harness.engines import linear
        from harness.engines.weights import device

        transformers.logging.disable_progress_bar()
        safely = {"use_safetensors": True, "trust_remote_code": False}
        with blame(f"cannot load the embedder {self.name}"):
            model = transformers.AutoModel.from_pretrained(
                self.checkpoint.path, dtype="float64" if self._exact else "float32", **safely
            ).to(device())
        linear.speed_up(model)
        return model

    def _embed(self, texts: list[str]) -> Iterator[dict[int, bytes]]:
        import torch

        from harness.engines.batch import in_parts, padded

        found = self._tokenizer(texts, truncation=True)
        if too_long := sum(bool(each.overflowing) for each in found.encodings):
            limit = self._tokenizer.model_max_length
            note(f"{too_long} texts are over the embedder's {limit} tokens; only their start is compared")
        rows = sorted(enumerate(found["input_ids"]), key=lambda row: len(row[1]))
        positions = (position for position, _ in rows)
        for part in in_parts([row for _, row in rows]):
            tokens, mask = padded(part, self._model.device)
            with torch.inference_mode():
                states = self._model(input_ids=tokens, attention_mask=mask).last_hidden_state
            vectors = torch.nn.functional.normalize((states * mask[..., None]).sum(1).double())
            yield {next(positions): row.tobytes() for row in vectors.cpu().numpy()}
