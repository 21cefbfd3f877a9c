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


def environment() -> dict[str, str]:
    import torch

    facts = {
        "retort": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": torch.backends.cpu.get_cpu_capability(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "vllm": vllm_build(),
        **{library: metadata.version(library) for library in LIBRARIES},
    }
    return {name: fact for name, fact in facts.items() if fact}
