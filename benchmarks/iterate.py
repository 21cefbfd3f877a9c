"""How fast and how honest is iterating on templates?

python benchmarks/iterate.py DATA [watch] [race] [verdicts] [report]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import retort
from harness.metrics.significance import paired, with_verdicts
from harness.selection import race as racing

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent.absolute()
DATA = Path(sys.argv[1]).absolute()
OPTIONS = {"task": "contrahate", "data": DATA, "language": "en", "model": MODEL, "engine": "transformers"}
TEMPLATE = """---
shots: {count: 5, strategy: evidence}
max_tokens: 48
---
{% for shot in shots %}
{% user %}{{ shot.text | plain }}\nINSTRUCTION{% assistant %}{{ shot.output }}
{% endfor %}
{% user %}{{ text | plain }}\nINSTRUCTION
"""


@contextmanager
def timed(label):
    began = time.perf_counter()
    yield
    print(f"{label}: {time.perf_counter() - began:.2f} s", flush=True)


def watch():
    template = Path("mine.jinja")
    template.write_text(TEMPLATE.replace("INSTRUCTION", "Rebut this."))
    with closing(retort.watch(template, limit=32, **OPTIONS)) as changes:
        next(changes)
        with timed("from saving a template to its score, 32 rows"):
            template.write_text(TEMPLATE.replace("INSTRUCTION", "Ask for evidence of this claim."))
            run = next(changes).run
    print(run.scores["en"].metrics["sbert"])
    Path("rows.json").write_text(
        json.dumps(run.prompts.join(run.frame, on="id").select("prompt", "references").to_dicts())
    )
    with timed("a plain script on the same prompts"):
        subprocess.run([sys.executable, HERE / "plain_script.py", "rows.json", MODEL], check=True)
    line = [
        sys.executable,
        "-m",
        "retort",
        "run",
        template,
        "--limit=32",
        *(f"--{k}={v}" for k, v in OPTIONS.items()),
    ]
    with timed("the unchanged run, as a command"):
        subprocess.run(line, check=True, capture_output=True)


def race():
    """24 templates: six strategies, each with 0, 1, 2 and 4 shots."""
    strategies = ["deny-conclusion", "deny-stereotype", "evidence", "facts", "consequences", "empathy"]

    def sweep(**options):
        return retort.sweep(*strategies, counts=[0, 1, 2, 4], **OPTIONS, **options)

    with timed("the race"):
        print(f"{sweep(cache=False)['n'].sum()} rows")
    usual, racing.FIRST_ROUND = racing.FIRST_ROUND, sys.maxsize
    with timed("every template on every row"):
        everything = sweep()
    racing.FIRST_ROUND = usual
    scores = dict(everything.select("arm", "score").iter_rows())
    print(f"{everything['n'].sum()} rows", scores)
    strategy, count = everything["arm"][0].split(" count=")
    source = (HERE.parent / f"prompts/contrahate/{strategy}.jinja").read_text(encoding="utf-8")
    best = Path(f"{strategy}.jinja")
    best.parent.mkdir()
    best.write_text(source.replace("count: 4", f"count: {count}"), encoding="utf-8")
    rows = retort.run(best, **OPTIONS)[0].frame.drop_nulls("sbert")
    error = (rows["sbert"] * rows["problem"].is_null()).std() / rows.height**0.5
    races = [sweep(seed=seed) for seed in range(10)]
    close = sum(scores[table["arm"][0]] >= max(scores.values()) - error for table in races)
    print(
        f"within a standard error ({error:.3f}) on {close} of 10 seeds;",
        [table["n"].sum() for table in races],
        "rows",
    )


def verdicts():
    """Two real systems are made equally good by swapping their scores on a random half of the rows."""
    table = retort.run("evidence/en", **OPTIONS)[0].row_scores
    a, b = (table.filter(baseline=name)["sbert"].to_numpy() for name in ("echo", "nearest training answer"))
    random = np.random.default_rng(0)
    for rows in (17, len(a)):
        claims = 0
        for _ in range(1000):
            picked, swap = random.choice(len(a), rows), random.random(rows) < 0.5
            test = paired(np.where(swap, a[picked], b[picked]), np.where(swap, b[picked], a[picked]))
            claims += with_verdicts([{"a": "a", "b": "b", **test}])[0]["verdict"] != "no clear difference"
        print(f"a difference is claimed for {claims} of 1000 equal pairs of {rows} rows", flush=True)


def report():
    """Real tweets and references, repeated to 10,000 rows under a prompt of a few-shot template's length."""
    Path("many").mkdir()
    real = [row for row in retort.data(DATA, task="contrahate", language="en") if row.references]
    for number, row in enumerate(islice(cycle(real), 10_000)):
        notes = (
            f"T{n}\tCounterNarrativeA 0 1\tx\n#{n}\tAnnotatorNotes T{n}\t{text}\n"
            for n, text in enumerate(row.answers)
        )
        Path(f"many/hate_tweet_{number}.txt").write_text(row.input["text"], encoding="utf-8")
        Path(f"many/hate_tweet_{number}.ann").write_text("".join(notes), encoding="utf-8")
    Path("long.jinja").write_text("---\nmax_tokens: 24\n---\n" + "Rebut this tweet. " * 80 + "{{ text }}")
    [run] = retort.run("long.jinja", **OPTIONS | {"data": "many"})
    with timed("writing the report"):
        file = retort.report(run).absolute()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with timed(f"opening its {file.stat().st_size / 1e6:.1f} MB"):
            page.goto(file.as_uri())
        with timed("sorting"):
            page.select_option("[name=order]", "worst")
            page.inner_text("#count")
        with timed("searching"):
            page.fill("[name=search]", "wall")
            print(page.inner_text("#count"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["RETORT_CACHE"] = scratch
        for part in (watch, race, verdicts, report):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part()
