from pathlib import Path

import numpy as np
import pytest
from support import DEMO, SMOL, command, write

import retort
from harness.engines import embedded
from harness.metrics.significance import holm, interval, p_value, paired, with_verdicts
from harness.prompting.templates import Template
from harness.selection.race import race
from harness.selection.tuning import Tuner


def saying(reply):
    """A template that makes any model give this reply."""
    return f"---\nchoice: ['{reply}']\n---\n{{{{ text }}}}"


GOOD, POOR = saying("What evidence do you have for that? It is unfair."), saying("Bananas ripen.")


@pytest.fixture
def options(options):
    return options | {"max_tokens": 99}


def test_statistics_against_known_values():
    assert p_value([1, 2, 3, 4, 5]) == pytest.approx(2 / 32)
    assert p_value([0, 0, 0]) == 1
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    scores = np.random.default_rng(0).normal(0.5, 0.2, 400)
    assert interval(scores.tolist()) == pytest.approx(
        scores.mean() + np.array([-1.96, 1.96]) * scores.std() / 20, abs=2e-3
    )


def test_a_verdict_allows_for_the_number_of_comparisons():
    test = {"a": "x", "b": "y", **paired([1] * 6 + [0, 0], [0] * 8)}
    assert (test["wins"], test["ties"], test["losses"]) == (6, 2, 0)
    assert with_verdicts([test])[0]["verdict"] == "x is better"
    assert with_verdicts([test, test])[0]["verdict"] == "no clear difference"


def test_runs_lists_baselines_once_and_compare_judges(options):
    good, poor = retort.run(
        write("a/good.jinja", GOOD), write("a/poor.jinja", POOR), **options | {"split": "train", "limit": 8}
    )
    board = retort.runs()
    assert set(board["system"]) == {
        good.path.name,
        poor.path.name,
        "echo",
        "best constant",
        "nearest training answer",
    }
    assert board.height == 5
    uncached = retort.run("a/good.jinja", cache=False, runs="other", split="train", limit=8, **options)
    assert retort.Runs([poor, *uncached]).table["system"].is_unique().all()
    assert board["score"].to_list() == sorted(board["score"], reverse=True)
    assert ((board["low"] < board["score"]) & (board["score"] < board["high"])).all()
    [row] = retort.compare("a/poor", "a/good").to_dicts()
    assert (row["wins"], row["losses"], row["verdict"]) == (1, 7, f"{good.path.name} is better")
    assert row["difference"] == pytest.approx(
        poor.scores["en"].metrics["sbert"] - good.scores["en"].metrics["sbert"]
    )
    assert retort.compare(good)["b"].to_list() == ["echo", "best constant", "nearest training answer"]
    assert "is better" in command("compare", poor.path, good.path).stdout
    assert "signature 1: cosine" in command("runs").stdout
    assert "<table" in good._repr_html_()


def test_unlike_scores_are_not_compared(options, data):
    def run(vectors):
        return retort.run(
            write("good.jinja", GOOD), word_vectors=str(write("vectors.txt", vectors)), **options
        )[0]

    first, second = run("you 1 0\n"), run("you 0 1\n")
    with pytest.raises(retort.InputError, match="not scored alike"):
        retort.compare(first, second, metric="word_vectors")
    file = data / "english/dev/hate_tweet_21.ann"
    write(file, file.read_text().replace("A fair bill", "The bill"))
    with pytest.raises(retort.InputError, match="same references"):
        retort.compare(first, run("you 1 0\n"))


def test_watch_survives_errors_and_keeps_the_model(options, monkeypatch):
    loads, load = [], embedded.load_model
    monkeypatch.setattr(embedded, "load_model", lambda *args: loads.append(1) or load(*args))
    changes = retort.watch(
        write("mine.jinja", POOR), cache=False, limit=2, shots=DEMO / "spanish/train", **options
    )
    assert next(changes).comparison is None
    for source, message in (("{% if %}", "line 1"), ("{{ tweet }}", "'tweet' is undefined")):
        write("mine.jinja", source)
        assert message in next(changes).error
    write("mine.jinja", GOOD)
    change = next(changes)
    assert change.comparison["wins"].item() == 2
    assert change.moved["before"].to_list() == ["Bananas ripen."] * 2
    assert loads == [1]


@pytest.mark.parametrize("seed", range(3))
def test_a_race_drops_losers_early(seed):
    random = np.random.default_rng(seed)
    examples = [retort.Example("en", str(number), {}) for number in range(100)]
    tables = {f"arm {n}": random.normal(0.5 if n == 3 else 0.3, 0.1, 100) for n in range(8)}
    arms = {name: lambda rows, t=table: [t[int(row.id)] for row in rows] for name, table in tables.items()}
    results = race(arms, examples, seed)
    assert next(iter(results)) == "arm 3"
    assert len(results["arm 3"]) == 100
    assert sum(map(len, results.values())) < 300


def test_sweep_scores_an_unfit_output_as_0(options):
    agreeing = write(
        "agrees.jinja", saying("You are right. What evidence do you have for that? It is unfair.")
    )
    table = retort.sweep(agreeing, write("good.jinja", GOOD), counts=[0, 2], **options)
    assert [arm.split("/")[-1] for arm in table["arm"]] == [
        "good count=0",
        "good count=2",
        "agrees count=0",
        "agrees count=2",
    ]
    assert (table["score"] > 0).to_list() == [True, True, False, False]


def test_tune_writes_a_template_and_reports_on_unseen_rows(options, monkeypatch):
    """The second change to be tried scores best on the search's rows."""
    tried, search_rows = [], set()

    def trial(self, template):
        tried.append(template)
        search_rows.update(row.id for row in self.rows)
        return [("", [0.2, 0.1, 0.3, 0.25][len(tried) - 1])] * len(self.rows)

    monkeypatch.setattr(Tuner, "_trial", trial)
    source = GOOD.replace("---\n", "---\nshots: {count: 2}\n", 1)
    result = retort.tune(write("evidence/mine.jinja", source), budget=3, rows=5, **options)
    assert result.path == Path("prompts/contrahate/evidence/mine-tuned.jinja")
    shots = retort.render("evidence/mine-tuned", **options)[0].shots
    assert tuple(shots) == tried[2].settings.shots.ids
    assert len(search_rows) == 5
    assert search_rows.isdisjoint([*shots, "21", "22", "23", "24"])
    assert result.gain.select("n", "difference", "verdict").row(0) == (4, 0, "no clear difference")
    assert "--force" in command("tune", "evidence/mine.jinja", **options).stderr


def test_the_teacher_rewrites_the_instruction(monkeypatch):
    tried, changed = [], Template.changed
    monkeypatch.setattr(
        Template, "changed", lambda self, **changes: tried.append(changes) or changed(self, **changes)
    )
    source = "---\ninstruction: Say hello.\nmax_tokens: 8\n---\n{{ text }} {{ instruction }}"
    options = {"task": "contrahate", "data": DEMO, "language": "en", "model": SMOL, "engine": "transformers"}
    result = retort.tune(write("mine.jinja", source), budget=1, rows=3, limit=2, **options)
    [changes] = tried
    assert len(changes["instruction"].split()) > 1
    assert result.gain["n"].item() == 2
