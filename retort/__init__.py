"""Retort prompts a local LLM with few-shot templates, and distils it into a small, reproducible model."""

from importlib import import_module
from typing import TYPE_CHECKING

import harness  # noqa: F401  (it turns telemetry off before any library loads)

if TYPE_CHECKING:
    from retort.api import *  # noqa: F403
else:  # loaded at first use, so that `retort --help` need not wait for it

    def __getattr__(name: str) -> object:
        return getattr(import_module("retort.api"), name)

    def __dir__() -> list[str]:
        return import_module("retort.api").__all__
