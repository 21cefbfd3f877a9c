"""The mean of the word vectors of a text's white-space tokens, with case kept and unknown ones dropped."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from harness.engines.checkpoint import checksums
from harness.errors import InputError, blame
from harness.metrics.base import Metric
from harness.metrics.cosine import Vectors, best_cosine
from harness.store.cache import Cache

HUB = "hub"
GLOVE_REPOSITORY, GLOVE_ARCHIVE = "stanfordnlp/glove", "glove.twitter.27B.zip"
GLOVE_MEMBER = "glove.twitter.27B.200d.txt"


def word_vectors(source: str | None, cache: Cache) -> Metric:
    """`source` is "hub", GloVe Twitter's archive, or a text file of vectors."""
    if source is None:
        return Metric(f"not computed: pass --word-vectors FILE, or `{HUB}` for a 1.4 GB download", None)
    if source == HUB:
        from huggingface_hub import hf_hub_download

        with blame("cannot download the word vectors"):
            source = hf_hub_download(GLOVE_REPOSITORY, GLOVE_ARCHIVE)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"the word vectors {path} do not exist")
    return best_cosine(f"mean word vector, sha256:{checksums([path], cache)[0][:12]}", partial(_embed, path))


def _embed(path: Path, texts: list[str]) -> Vectors:
    wanted = {token for text in texts for token in text.split()}
    table: dict[str, Vectors] = {}
    with blame(f"cannot read the word vectors {path}"), _lines(path) as lines:
        for line in lines:  # only the wanted lines of the 2 GB are parsed
            word, _, numbers = line.partition(" ")
            if word in wanted:
                table.setdefault(word, np.array(numbers.split(), dtype=np.float64))
        zero = np.zeros_like(next(iter(table.values()), [0.0]))
        # The sum has the direction of the mean, which is all that a cosine sees.
        return np.stack([sum((table.get(token, zero) for token in text.split()), zero) for text in texts])


@contextmanager
def _lines(path: Path) -> Iterator[TextIO]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield io.TextIOWrapper(archive.open(GLOVE_MEMBER), encoding="utf-8")
    else:
        with path.open(encoding="utf-8-sig") as file:
            yield file
