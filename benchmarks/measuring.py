"""What the speed benchmarks share: timing a process, and their inputs."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import retort
from harness.engines import vllm
from harness.engines.checkpoint import resolve
from harness.store.cache import Cache
from harness.text import plain

HERE = Path(__file__).parent.absolute()
VLLM_PYTHON = HERE.parent / ".venv-vllm/bin/python"
VLLM_VARIABLES = vllm.ENVIRONMENT | {
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": str(os.cpu_count()),
}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
TWEETS = {"task": "table", "input": ["tweet"], "reference": ["reply"]}
FEW_SHOT = """---
shots: {count: 5}
max_tokens: 48
---
{% for shot in shots %}
{% user %}Rebut: {{ shot.tweet }}{% assistant %}{{ shot.output }}
{% endfor %}
{% user %}Rebut: {{ tweet }}
"""


class Timed(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of its largest process."""
    output: str

    @property
    def result(self):
        return json.loads(self.output.splitlines()[-1])

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def timed(*line, **variables):
    """Its messages go to bench.log. Retort exits with 1 where a weak model's output fails a guard."""
    began = time.perf_counter()
    with Path("bench.log").open("a") as log:
        # A process inherits its parent's peak, so a small one in between starts it and reads its own.
        process = subprocess.run(
            [sys.executable, "-S", "-c", WRAPPER, *map(str, line)],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
    output, _, last = process.stdout.rstrip("\n").rpartition("\n")
    code, kilobytes = map(int, last.split())
    if code not in (0, 1, 100) or not output:  # 100 is promptfoo's for a failed assertion
        sys.exit(f"{line} failed with {code}: see {Path('bench.log').absolute()}")
    return Timed(time.perf_counter() - began, kilobytes / 1e6, output)


WRAPPER = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(f"\\n{code} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}")"""


def command(*arguments, **options):
    flags = [
        f"--{'no-' * (not each)}{key.replace('_', '-')}"
        if isinstance(each, bool)
        else f"--{key.replace('_', '-')}={each}"
        for key, value in options.items()
        for each in (value if isinstance(value, list) else [value])
    ]
    return timed(sys.executable, "-m", "retort", *arguments, *flags)


def folder_of(model):
    return str(resolve(str(model), Cache(None)).path)


def tweets(data, split="train"):
    """English ones, with their replies."""
    rows = retort.data(data / "contrahate", task="contrahate", language="en", split=split)
    return [(plain(row.input["text"]), row.answers) for row in rows if row.answers]


def write_csv(path, header, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(header)
        csv.writer(file).writerows(rows)
    return path


def write_json(path, value):
    Path(path).write_text(json.dumps(value), encoding="utf-8")
    return path


def report(stage, peer, ours, *remarks):
    """`peer` and `ours` are seconds, or `Timed`."""
    seconds = [getattr(each, "seconds", each) for each in (peer, ours)]
    cells = [str(each) if isinstance(each, Timed) else f"{each:.2f} s" for each in (peer, ours)]
    print(
        "|",
        " | ".join([stage, *cells, f"{seconds[0] / seconds[1]:.2f}x", "; ".join(remarks)]),
        "|",
        flush=True,
    )
