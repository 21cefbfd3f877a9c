"""Each task from its files to a submission and a verified bundle, on real rows.

    python benchmarks/tasks.py DATA WORK [TASK ...]

DATA holds the files that are named below. They are divided anew, as most have no training split. What is
done is kept in WORK, so the same command resumes.
"""

import argparse
import csv
import json
import random
from pathlib import Path

import retort
from harness.prompting.job import Job
from harness.store.bundles import student_engine
from harness.store.runs import chosen
from harness.tasks.corgi.arrays import read_pickled
from harness.tasks.corgi.sentences import BIASED
from retort.context import Context

FLAN = "google/flan-t5-base"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROLES = ("train", "dev", "test")


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def shuffled(rows, seed=0):
    return random.Random(seed).sample(rows := list(rows), len(rows))


def divided(rows, *sizes):
    rest = iter(shuffled(rows))
    return {role: [next(rest) for _ in range(size)] for role, size in zip(ROLES, sizes, strict=True)}


def as_files(parts):
    return {f"{role}.json": json.dumps(rows) for role, rows in parts.items()}


def squad(name, sizes):
    def question(paragraph):
        """Version 2 has its impossible questions last, so there each paragraph needs a seed of its own."""
        return shuffled(paragraph["qas"], paragraph["context"] if "v2" in name else 0)[:1]

    def files(data):
        """By article, with one question of each paragraph that is drawn."""
        articles = load(data / "squad" / name)["data"]
        shares = (len(articles) * eighths // 8 for eighths in (5, 1, 2))
        parts = {}
        for (role, own), size in zip(divided(articles, *shares).items(), sizes, strict=True):
            paragraphs = shuffled(paragraph for article in own for paragraph in article["paragraphs"])[:size]
            parts[role] = {"data": [{"paragraphs": [each | {"qas": question(each)} for each in paragraphs]}]}
        return as_files(parts)

    return files


def hotpotqa(data):
    return as_files(divided(load(data / "hotpotqa/hotpot_dev_distractor_v1_103.json"), 60, 8, 20))


def answering(data):
    return as_files(divided(load(data / "msmarco/qna_v1.1_train_200.hf.json"), 100, 20, 50))


def query_types(data):
    parts = divided(load(data / "msmarco/qna_v1.1_train_200.hf.json"), 110, 30, 60)
    return as_files(
        {
            role: [{key: row[key] for key in ("query", "query_type")} for row in rows]
            for role, rows in parts.items()
        }
    )


def reranking(data):
    tables = {
        name: list(
            csv.reader(
                (data / f"msmarco/{name}.tsv").read_text("utf-8").split("\n")[:-1],
                delimiter="\t",
                quoting=csv.QUOTE_NONE,
            )
        )
        for name in ("top20", "qrels")
    }
    return {
        f"{name}.{role}.tsv": "".join("\t".join(row) + "\n" for row in rows if row[0] in queries)
        for role, queries in divided(sorted({row[0] for row in tables["qrels"]}), 40, 12, 30).items()
        for name, rows in tables.items()
    }


def corgi(sizes, with_unbiased=False):
    def files(data):
        parts = {}
        arrays = read_pickled(data / "corgi-pm" / BIASED)
        # There is no unbiased training split, so the validation one is divided.
        valid, test = (
            shuffled(load(data / f"corgi-pm/{name}/non-biased.json")) for name in ("valid", "test")
        )
        unbiased = (valid[sizes[1] :], valid, test)
        for role, columns, others, size in zip(
            ROLES, map(arrays.get, ("train", "valid", "test")), unbiased, sizes, strict=True
        ):
            rows = shuffled(
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            )
            parts[role] = shuffled(rows[:size] + others[:size] * with_unbiased)
        return as_files(parts)

    return files


def beer(data):
    return {file.name: file.read_text(encoding="utf-8") for file in (data / "stackexchange/beer").iterdir()}


TYPES = ["description", "numeric", "entity", "location", "person"]
TABLE = {
    "input": ["query"],
    "reference": ["query_type"],
    "labels": TYPES,
    "ask": "What kind of answer does it seek?",
}
TASKS = {
    "table": (query_types, {"model": FLAN, "epochs": 3, **TABLE}),
    "table:reasons": (query_types, {"model": FLAN, "epochs": 3, "teachers": ["reasoned"], **TABLE}),
    "squad": (squad("dev-v1.1.json", (400, 80, 200)), {"model": FLAN, "epochs": 1}),
    "squad:2.0": (squad("dev-v2.0.cs224n-half.json", (200, 40, 100)), {"model": FLAN, "epochs": 1}),
    "squad:xquad.es": (squad("xquad.es.json", (100, 20, 50)), {"model": FLAN, "epochs": 1}),
    "hotpotqa": (hotpotqa, {"model": FLAN, "epochs": 1, "teacher_weight": 0}),
    "msmarco-qa": (answering, {"model": FLAN, "epochs": 1}),
    "msmarco-rerank": (reranking, {"model": FLAN, "epochs": 1}),
    "msmarco-rerank:no-scores": (reranking, {"model": FLAN, "epochs": 1, "teacher_weight": 0}),
    "corgi-detect": (corgi((300, 25, 60), with_unbiased=True), {"model": SMOL, "epochs": 2}),
    "corgi-classify": (corgi((200, 20, 50)), {"model": SMOL, "epochs": 1}),
    "corgi-rewrite": (corgi((250, 8, 12)), {"model": SMOL, "epochs": 1, "teachers": ["few-shot"]}),
    "clarify": (beer, {"model": FLAN, "epochs": 2, "teachers": ["evpi", "utility"]}),
}


def untrained(options, bundle):
    """The student as it is downloaded, under the bundle's program, with its own thresholds."""
    context = Context(options)
    engine = student_engine(context.settings.student, context.settings, context.cache)
    rows = context.examples("test")
    job = context.calibrated(Job(context.task, bundle.program, rows, [], engine, context.bench.embedder))
    return context.bench.assess(rows, chosen(job.run())).scores[context.task.name]


def show(label, name, scores):
    low, high = scores.intervals[scores.main]
    values = " ".join(f"{metric} {value:.3f}" for metric, value in scores.metrics.items())
    print(f"{label} | {name} | n {scores.n} | {low:.2f} to {high:.2f} | {values}", flush=True)


def show_run(label, name, run, baselines=False):
    for system, by_dataset in {**(run.manifest.baselines if baselines else {}), name: run.scores}.items():
        show(label, system, *by_dataset.values())


def prepared(label, files, work):
    """The options that name the task, its data and its runs."""
    (folder := work / label / "data").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return {
        "task": label.partition(":")[0],
        "data": folder,
        "runs": work / label / "runs",
        "engine": "transformers",
    }


def measure(label, data, work):
    make, options = TASKS[label]
    options = options | prepared(label, make(data), work)
    bundle, _ = retort.ship(**options, force=True)
    for number, strategy in enumerate(options.get("teachers", Context(options).task.teachers)):
        [teacher] = retort.run(strategy, **options, split="test")
        show_run(label, f"teacher {options['model']} {strategy}", teacher, baselines=not number)
    if label == "squad":
        show(label, "untrained student", untrained(options, bundle))
    student = retort.predict(bundle.path, **options, split="test")
    show_run(label, f"student, epoch {bundle.manifest.training.epoch}", student)
    print(f"{label} | bundle verifies: {retort.verify(bundle.path).identical}", flush=True)


def dialogues(data):
    """The same dialogues have the same role in each language."""
    return {
        f"{language}_{role}.json": json.dumps(rows)
        for language in ("en", "fr")
        for role, rows in divided(load(data / f"x-risawoz/{language}_fewshot.json"), 40, 2, 7).items()
    }


def measure_dialogues(label, data, work):
    """One student learns French, and so is zero-shot in English. It is then trained further on English."""
    options = prepared(label, dialogues(data), work) | {"databases": data / "x-risawoz", "model": SMOL}
    zero, few = ({"language": "en", "zero_shot": each} for each in (True, False))
    first = retort.distill(**options, **zero, epochs=2, out=work / label / "zero", force=True)
    second = retort.distill(
        **options, **few, epochs=2, start=first.path, out=work / label / "few", force=True
    )
    for name, bundle, setting in (
        ("en, few-shot, turn by turn", second, few),
        ("en, few-shot, full", second, few | {"full": True}),
        ("en, zero-shot, turn by turn", first, zero),
        ("fr, few-shot, turn by turn", first, few | {"language": "fr"}),
    ):
        test = options | setting | {"split": "test"}
        show_run(f"{label} {name}", "student", retort.predict(bundle.path, **test), baselines=True)
        show_run(f"{label} {name}", "teacher", *retort.run("few-shot", **test))
    print(f"{label} | bundle verifies: {retort.verify(second.path).identical}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("tasks", nargs="*", default=[*TASKS, "risawoz"])
    arguments = parser.parse_args()
    for each in arguments.tasks:
        (measure_dialogues if each == "risawoz" else measure)(each, arguments.data, arguments.work)
