"""Retort prompts a local LLM with few-shot templates, and distils it into a small, reproducible model."""

from harness import __version__
from harness.errors import CheckFailed, InputError
from harness.example import Example
from harness.metrics.scores import Scores
from harness.store.bundles import Bundle
from harness.store.runs import Run
from harness.store.verify import Verdict
from retort.api.project import data, init
from retort.api.prompting import Rendering, render, run, score
from retort.api.proving import freeze, verify
from retort.api.shipping import Export, Submission, distill, export, predict, ship, submit

__all__ = [
    "Bundle",
    "CheckFailed",
    "Example",
    "Export",
    "InputError",
    "Rendering",
    "Run",
    "Scores",
    "Submission",
    "Verdict",
    "__version__",
    "data",
    "distill",
    "export",
    "freeze",
    "init",
    "predict",
    "render",
    "run",
    "score",
    "ship",
    "submit",
    "verify",
]
