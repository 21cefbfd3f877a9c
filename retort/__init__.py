"""Retort prompts a local LLM with few-shot templates, and distils it into a small, reproducible model."""

from harness import __version__
from harness.errors import CheckFailed, InputError
from harness.example import Example
from harness.metrics.scores import Scores
from harness.store.bundles import Bundle
from harness.store.runs import Run
from harness.store.verify import Verdict
from retort.api.project import data, init
from retort.api.prompting import Rendering, Runs, render, run, score
from retort.api.proving import freeze, verify
from retort.api.results import compare, report, runs
from retort.api.searching import Tuning, sweep, tune
from retort.api.shipping import Export, Submission, distill, export, predict, ship, submit
from retort.api.watching import Change, watch

__all__ = [
    "Bundle",
    "Change",
    "CheckFailed",
    "Example",
    "Export",
    "InputError",
    "Rendering",
    "Run",
    "Runs",
    "Scores",
    "Submission",
    "Tuning",
    "Verdict",
    "__version__",
    "compare",
    "data",
    "distill",
    "export",
    "freeze",
    "init",
    "predict",
    "render",
    "report",
    "run",
    "runs",
    "score",
    "ship",
    "submit",
    "sweep",
    "tune",
    "verify",
    "watch",
]
