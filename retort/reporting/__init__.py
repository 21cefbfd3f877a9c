"""Reports: an offline HTML page, the results table for a paper, and a draft of the system description."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from harness.store.bundles import Bundle
from harness.store.results import leaderboard
from harness.store.runs import Run
from retort.reporting.page import curve, run_data

Format = Literal["html", "markdown", "latex", "description"]
FILES = {"html": "report.html", "markdown": "results.md", "latex": "results.tex", "description": "system.md"}
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}"} | {
    character: f"\\{character}" for character in "&%$#_{}"
}


def write_report(format: Format, runs: Sequence[Run], bundles: Sequence[Bundle], metric: str | None) -> str:
    environment = Environment(
        loader=PackageLoader("retort.reporting"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "latex": lambda text: str(text).translate(str.maketrans(LATEX)),
        "markdown": lambda text: re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", " ".join(str(text).split())),
        "score": "{:.3f}".format,
        "curve": curve,
        "run_data": run_data,
    }
    groups = leaderboard(runs, metric).partition_by("dataset", "rows", "signature")
    text = environment.get_template(f"{FILES[format]}.jinja").render(
        groups=[group.to_dicts() for group in groups], runs=runs, bundles=bundles
    )
    seal = f"retort report {_checksum(text.encode())}"
    return text + (f"% {seal}\n" if format == "latex" else f"<!-- {seal} -->\n")


def is_report(path: Path) -> bool:
    """Whether it is still as it was written, so that replacing it loses nobody's edits."""
    text, end, seal = path.read_bytes().rstrip(b"\n").rpartition(b"\n")
    return _checksum(text + end).encode() in seal


def _checksum(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:12]
