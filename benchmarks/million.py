"""Time and memory for many rows whose completions are already cached."""

import random
import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

from measuring import SMOL, TWEETS, command, timed, tweets, write_csv

import retort
from harness.engines.base import Completion
from harness.engines.embedded import EmbeddedEngine

OPTIONS = TWEETS | {
    "data": "many.csv",
    "model": SMOL,
    "engine": "transformers",
    "score_with": ["accuracy", "f1"],
}
TEMPLATE = "many.jinja"


def fill_cache():
    """The model is left out: a prompt's own last words stand in for a completion."""

    def echo(engine, requests, decoding):
        yield {place: Completion(request.prompt[-25:-5], True) for place, request in enumerate(requests)}

    EmbeddedEngine._generate = echo
    print(retort.run(TEMPLATE, **OPTIONS)[0].path)


def measure(data, counts=(100_000, 1_000_000)):
    known = [text.split() for text, _ in tweets(data)]
    Path(TEMPLATE).write_text("Rebut: {{ tweet }}")
    for count in sorted(counts, reverse=True):  # the smaller file is the start of the larger
        draw = random.Random(0)
        spliced = (
            " ".join([*a[: len(a) // 2], str(n), *draw.choice(known)[-10:]])
            for n, a in enumerate(cycle(known))
        )
        write_csv(
            OPTIONS["data"], ["tweet", "reply"], ((text, text[-60:]) for text in islice(spliced, count))
        )
        if count == max(counts):
            timed(sys.executable, __file__)
        shutil.rmtree("runs", ignore_errors=True)
        print(
            f"| {count:,} cached rows | | {command('run', TEMPLATE, **OPTIONS, out='many.jsonl')} | | |",
            flush=True,
        )


if __name__ == "__main__":
    fill_cache()
