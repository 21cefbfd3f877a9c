"""Kill `retort ship` at random moments. Does the same command then end with the bytes of an unbroken one?

python benchmarks/kills.py [OPTIONS OF SHIP]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

import polars as pl

KILLS = 20
SECONDS = (4, 20)


def ship(home, seconds=None):
    """The stage in which it was killed, or None if it ended by itself."""
    home.mkdir(exist_ok=True)
    line = [sys.executable, "-m", "retort", "ship", *sys.argv[1:], "--runs", home / "runs"]
    with (home / "log").open("w") as log:
        process = subprocess.Popen(line, env=os.environ | {"RETORT_CACHE": str(home)}, stdout=log, stderr=log)
        try:
            if process.wait(seconds):
                sys.exit((home / "log").read_text())
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            stages = [each for each in (home / "log").read_text().splitlines() if each.endswith("…")]
            return stages[-1].removesuffix(" …") if stages else "Starting"


def result(home):
    runs = home / "runs"
    files = [*runs.glob("submission/Tarea*"), *runs.glob("bundle/**/*.*")]
    rows = sorted(repr(pl.read_parquet(file).rows()) for file in runs.glob("[!.]*/rows.parquet"))
    return {file.relative_to(runs): file.read_bytes() for file in files} | {"rows": rows}


def main():
    moments, kills = random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        ship(unbroken := Path(scratch, "unbroken"))
        print(f"unbroken: {time.perf_counter() - began:.0f} s", flush=True)
        for attempt in count():
            home = Path(scratch, str(attempt))
            while stage := ship(home, moments.uniform(*SECONDS) if kills.total() < KILLS else None):
                kills[stage] += 1
            ours, theirs = result(home), result(unbroken)
            other = sorted(str(name) for name in ours | theirs if ours.get(name) != theirs.get(name))
            print(f"after {dict(kills)}, these differ: {', '.join(other) or 'none'}", flush=True)
            if other or kills.total() >= KILLS:
                sys.exit(bool(other))


if __name__ == "__main__":
    main()
