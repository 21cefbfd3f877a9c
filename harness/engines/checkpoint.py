"""From a model's name to its files on disk and their digests."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError, blame
from harness.files import digest, file_digest, stamp
from harness.store.cache import Cache

# No code and no pickles are ever fetched or loaded.
MODEL_FILES = ("*.json", "*.safetensors", "*.txt", "*.model", "*.jinja")
OTHER_RUNTIMES = ("onnx/*", "openvino/*", "original/*", "consolidated*")
INNER_FILES = ("*_Pooling/*.json", "*/*.safetensors")
# These act on a result only through the prompt's tokens, which are hashed anyway.
PROMPT_FILES = ("tokenizer_config.json", "chat_template.jinja", "special_tokens_map.json")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """A folder, or `repository@commit`: what finds these files again."""
    path: Path
    files: dict[str, str]

    @property
    def digest(self) -> str:
        return digest({name: value for name, value in self.files.items() if name not in PROMPT_FILES})


def resolve(model: str, cache: Cache, weights: bool = True) -> Checkpoint:
    """Find a folder, or download `repository[@revision]` from the Hugging Face hub."""
    path = Path(model).expanduser().absolute()
    name = str(path)
    if not path.is_dir():
        repository, _, revision = model.partition("@")
        with blame(f"the model {model} is not a folder, and cannot be downloaded"):
            path = _download(repository, revision or None, weights)
        name = f"{repository}@{path.name}"
    if weights and not any(path.glob("*.safetensors")):
        raise InputError(f"the model {model} has no .safetensors weights; pickled weights are not loaded")
    files = sorted(file for pattern in (*MODEL_FILES, *INNER_FILES) for file in path.glob(pattern))
    names = (file.relative_to(path).as_posix() for file in files)
    return Checkpoint(name, path, dict(zip(names, checksums(files, cache), strict=True)))


def checksums(files: list[Path], cache: Cache) -> list[str]:
    """A large file is hashed again only when it has changed."""
    stamps = [stamp(file) for file in files]
    return [value.decode() for value in cache.fill("checksums", stamps, files, _hash_each, minor=True)]


def _download(repository: str, revision: str | None, weights: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class OnlyIfSlow(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs, delay=2)  # type: ignore[no-untyped-call]

    wanted, unwanted = list(MODEL_FILES), [*OTHER_RUNTIMES, *["*.safetensors"] * (not weights)]
    return Path(
        snapshot_download(
            repository,
            revision=revision,
            allow_patterns=wanted,
            ignore_patterns=unwanted,
            tqdm_class=OnlyIfSlow,
        )
    )


def _hash_each(files: list[Path]) -> Iterator[dict[int, bytes]]:
    yield {position: _hashed(file, stamp(file)) for position, file in enumerate(files)}


@functools.cache
def _hashed(file: Path, _stamp: str) -> bytes:
    """Once in a process, also without a cache."""
    return file_digest(file).encode()
