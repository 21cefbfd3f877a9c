"""What `import retort` offers. Each function takes the options of its command as keywords."""

from harness import __version__
from harness.errors import CheckFailed, InputError
from harness.example import Example, Reference
from harness.metrics.base import Metric, best_of
from harness.metrics.scores import Scores
from harness.store.bundles import Bundle
from harness.store.runs import Run
from harness.store.verify import Verdict
from harness.tasks.base import Task
from harness.tasks.shapes import Shape
from retort.api.chatting import chat
from retort.api.languages import Translation, check, translate
from retort.api.project import data, fetch, init
from retort.api.prompting import Breakdown, Rendering, Runs, render, run, score
from retort.api.proving import freeze, verify
from retort.api.results import compare, report, runs
from retort.api.searching import Tuning, sweep, tune
from retort.api.shipping import Export, Submission, distill, export, predict, ship, submit
from retort.api.watching import Change, watch

__all__ = [
    "Breakdown",
    "Bundle",
    "Change",
    "CheckFailed",
    "Example",
    "Export",
    "InputError",
    "Metric",
    "Reference",
    "Rendering",
    "Run",
    "Runs",
    "Scores",
    "Shape",
    "Submission",
    "Task",
    "Translation",
    "Tuning",
    "Verdict",
    "__version__",
    "best_of",
    "chat",
    "check",
    "compare",
    "data",
    "distill",
    "export",
    "fetch",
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
    "translate",
    "tune",
    "verify",
    "watch",
]
