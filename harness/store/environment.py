"""The hardware and versions that a result was made with."""

import platform
from functools import cache
from importlib import metadata, util

from harness import __version__

LIBRARIES = ("torch", "transformers", "tokenizers", "outlines-core", "jinja2", "numpy")


@cache
def vllm_build() -> str | None:
    """The installed vLLM's name and version, found without the seconds that importing it takes."""
    names = metadata.packages_distributions().get("vllm") if util.find_spec("vllm") else None
    return f"{names[0]} {metadata.version(names[0])}" if names else None


@cache
def versions() -> dict[str, str]:
    found = {"retort": __version__, "python": platform.python_version(), "vllm": vllm_build()}
    return {name: each for name, each in found.items() if each} | {
        name: metadata.version(name) for name in LIBRARIES
    }


def environment() -> dict[str, str]:
    import torch

    gpu = {"gpu": torch.cuda.get_device_name()} if torch.cuda.is_available() else {}
    system = f"{platform.system()} {platform.machine()}"
    return {"system": system, "cpu": torch.backends.cpu.get_cpu_capability(), **gpu, **versions()}
