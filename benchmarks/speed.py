"""Each stage beside its peer, on the same inputs. It prints the rows of a table.

python benchmarks/speed.py DATA WORK [STAGE ...]

DATA holds the public files, as for tasks.py. "Limit" is the time that the weights' products alone need, at
the best rate that this machine reaches on a large one.
"""

import argparse
import json
import os
import random
import sys
import time
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import million
import peers
import rivals
import tasks
import torch
from arithmetic import best_rate, limit
from engine_calls import through_api
from measuring import (
    FEW_SHOT,
    HERE,
    SMOL,
    TWEETS,
    VLLM_PYTHON,
    VLLM_VARIABLES,
    command,
    folder_of,
    report,
    timed,
    tweets,
    write_csv,
    write_json,
)

import retort
from distill.lessons import Lesson
from distill.settings import FLAN_T5_SMALL, DistillSettings
from distill.training import has_bfloat16, train
from harness.engines import open_engine, vllm
from harness.engines.base import Decoding, EngineSettings, Request
from harness.engines.codec import Codec, Turn
from harness.engines.weights import device, load_model
from harness.store.cache import Cache
from retort.context import Context

COLD = {"engine": "transformers", "cache": False}


def peer(function, python=sys.executable, **arguments):
    line = python, HERE / "peers.py", function, write_json("peer.json", arguments)
    return timed(*line, **VLLM_VARIABLES if function == "vllm" else {})


def against_generate(stage, model, template, options, batch_size):
    options = options | COLD | {"model": str(model)}
    run, calls, whole = through_api(template, options)
    theirs = peer("generate", model=folder_of(model), calls=calls, batch_size=batch_size)
    same = sum(a.strip() == b for a, b in zip(theirs.result["outputs"], run.outputs.values(), strict=True))
    remarks = (
        limit(model, calls[0]["rows"]),
        f"{same} rows are the same",
        f"the API's whole call {whole:.1f} s",
    )
    report(stage, theirs.result["seconds"], calls[0]["seconds"], *remarks)
    report(f"{stage}, whole command", theirs, command("run", template, **options))


def tweet_files(data, count, seed):
    """The rows to answer have no references, as the peers do not score."""
    rows = random.Random(seed).sample(known := tweets(data), len(known))
    write_csv("tweets/train.csv", ["tweet", "reply"], [(text, replies[0]) for text, replies in rows[count:]])
    write_csv("tweets/test.csv", ["tweet"], [(text,) for text, _ in rows[:count]])
    Path("few.jinja").write_text(FEW_SHOT)
    return TWEETS | {"data": "tweets", "split": "test"}


def teacher(data):
    for count in (16, 100):
        against_generate(f"Teacher, {count} rows", SMOL, "few.jinja", tweet_files(data, count, count), 16)


def vllm_arguments(**changes):
    plain = {"dtype": "float32", "max_model_len": 4096, "enforce_eager": True, "generation_config": "vllm"}
    return {"model": folder_of(SMOL), "kv_cache_memory_bytes": 1 << 30, **plain, **changes}


def vllm_script(data):
    options = tweet_files(data, 48, 48) | COLD | {"model": SMOL}
    theirs = peer("vllm", VLLM_PYTHON, arguments=vllm_arguments(), calls=through_api("few.jinja", options)[1])
    report(
        "Teacher, whole command, 48 rows, against a vLLM script",
        theirs,
        command("run", "few.jinja", **options),
    )


def vllm_engine(data):
    """With the same arguments on both sides. The first call only warms up."""
    codec, known = Codec(Path(folder_of(SMOL))), tweets(data)

    def call(count, shot_sets, tokens):
        def prompt(number):
            shots = random.Random(f"{count} {number % shot_sets}").sample(known, 5)
            turns = [
                each
                for text, replies in shots
                for each in (Turn("user", text), Turn("assistant", replies[0]))
            ]
            words = known[number % len(known)][0].split()
            text = " ".join(words[:12] if number < len(known) else words[-12:])
            return codec.prompt(codec.layout([*turns, Turn("user", text)]))

        return {"max_tokens": tokens, "rows": [{"prompt": prompt(number)} for number in range(count)]}

    calls = [call(2, 1, 2), call(1000, 1, 4), call(120, 60, 4)]
    arguments = vllm_arguments(
        **vllm.CPU_ARGUMENTS, kv_cache_memory_bytes=codec.numbers_kept * 4 * vllm.CPU_CACHE_TOKENS
    )
    theirs = peer("vllm", VLLM_PYTHON, arguments=arguments, calls=calls).result["seconds"]
    ours = timed(VLLM_PYTHON, __file__, ".", ".", "_on_vllm").result
    for stage, *seconds in zip(
        ("1,000 rows", "120 rows that take turns among 60 sets of shots"), theirs[1:], ours[1:], strict=True
    ):
        report(f"The vLLM engine, {stage}", *seconds)


def _on_vllm(_):
    engine, seconds = open_engine(SMOL, EngineSettings(engine="vllm"), Cache(None)), []
    for call in json.loads(Path("peer.json").read_text())["calls"]:
        began = time.perf_counter()
        engine.generate([Request(tuple(row["prompt"])) for row in call["rows"]], Decoding(call["max_tokens"]))
        seconds.append(time.perf_counter() - began)
    engine.close()
    print(json.dumps(seconds))


def training(data):
    """Retort trains for more epochs until its dev loss is as low. The model is kept for the next stage."""
    codec, model = Codec(Path(path := folder_of(FLAN_T5_SMALL))), None
    train_rows, dev_rows = (
        [
            (codec.prompt(f"Rebut: {text}"), [codec.prompt(reply) for reply in replies])
            for text, replies in rows
        ]
        for rows in (tweets(data)[:200], tweets(data, "dev")[:30])
    )
    pairs, dev = ([(prompt, each) for prompt, own in rows for each in own] for rows in (train_rows, dev_rows))
    has_bf16 = has_bfloat16(torch.device(device()))
    theirs = peer("trainer", VLLM_PYTHON, model=path, pairs=pairs, dev=dev, bf16=has_bf16)
    lessons = [Lesson([prompt], [((codec.start, *each), 1.0) for each in own]) for prompt, own in train_rows]
    for epochs in (1, 2, 3):
        model, settings = load_model(Path(path)), DistillSettings(epochs=epochs, learning_rate=1e-3)
        (checkpoint := Path("checkpoint.pt")).unlink(missing_ok=True)
        began = time.perf_counter()
        train(model, lessons, settings, 0, checkpoint, lambda _: 0.0)
        seconds, loss = time.perf_counter() - began, peers.dev_loss(model, dev)
        if loss <= theirs.result["loss"]:
            break
    rows = [{"prompt": prompt, "tokens": target[1:]} for prompt, target in pairs]
    remarks = (
        limit(path, rows, 3 * epochs),
        f"dev loss {loss:.3f} after {epochs} epochs, against {theirs.result['loss']:.3f}",
    )
    stage = f"Training on {len(pairs)} pairs, against {'bf16' if has_bf16 else 'fp32'}"
    report(stage, theirs.result["seconds"], seconds, *remarks, f"the peer's peak {theirs.gigabytes:.1f} GB")
    if not has_bf16:
        slow = peer("trainer", VLLM_PYTHON, model=path, pairs=pairs[:16], dev=[], bf16=True).result["seconds"]
        report("The same against bf16, scaled from one step", slow * len(pairs) / 16, seconds)
    for part in (model, codec.tokenizer):
        part.save_pretrained("student")


def student(data):
    Path("student.jinja").write_text("---\nmax_tokens: 64\n---\nRebut: {{ tweet }}")
    for count in (32, 400):
        against_generate(
            f"Student, {count} rows", "student", "student.jinja", tweet_files(data, count, count), 32
        )


def scoring(data):
    for split in ("dev", "train"):
        options = {"task": "contrahate", "data": data / "contrahate", "language": "en", "split": split}
        rows = [row for row in retort.data(**options) if row.answers]
        outputs = {row.id: f"{other.answers[0]} Really." for other, row in pairwise([rows[-1], *rows])}
        file = write_csv("replies.csv", ["id", "reply"], outputs.items())
        theirs = peer("score", rows=[(outputs[row.id], row.answers) for row in rows])
        stage = f"Scoring {len(rows)} replies"
        report(f"{stage}, whole command", theirs, command("score", file, **options, cache=False))
        Path(os.environ["RETORT_CACHE"], "cache.sqlite").unlink(missing_ok=True)
        for when in ("", ", with the references cached"):
            write_csv(
                file, ["id", "reply"], ((id, text + "." * len(when[:1])) for id, text in outputs.items())
            )
            began = time.perf_counter()
            found = retort.score(file, **options).score
            remark = f"sbert {found:.5f}, against {theirs.result['sbert']:.5f}" * (not when)
            report(stage + when, theirs.result["seconds"], time.perf_counter() - began, remark)


def every_task(data):
    """Its default strategy on the test rows: many through the API, and one through the command."""
    sizes = {"squad": 48, "hotpotqa": 4, "msmarco-qa": 16, "msmarco-rerank": 8, "clarify": 3, "table": 6}
    sizes |= {"corgi-detect": 16, "corgi-classify": 6, "corgi-rewrite": 4, "risawoz": 6}
    for task, count in sizes.items():
        make, options = tasks.TASKS.get(task, (tasks.dialogues, {"language": "en", "model": SMOL}))
        options = {key: value for key, value in options.items() if key not in DistillSettings.model_fields}
        small = options["model"] == tasks.FLAN and task != "table"
        options |= (
            tasks.prepared(task, make(data), Path())
            | COLD
            | {"model": FLAN_T5_SMALL if small else SMOL, "split": "test"}
        )
        strategy, model = Context(options).task.teachers[0], folder_of(options["model"])
        with patch.object(Context, "dev", lambda *_: []):  # setting thresholds would answer dev too
            _, calls, whole = through_api(strategy, options | {"limit": count})
            _, first, _ = through_api(strategy, options | {"limit": 1})
        theirs, ours = peers.generate(model, calls)["seconds"], sum(call["seconds"] for call in calls)
        report(f"`{task}`, {count} rows", theirs, ours, f"the API's whole call {whole:.1f} s")
        for file in options["data"].glob("*dev*"):
            file.unlink()
        report(
            f"`{task}`, whole command, 1 row",
            peer("generate", model=model, calls=first),
            command("run", strategy, **options, limit=1),
        )


def help_page(_):
    print(f"| `retort --help` | | {min(command('--help').seconds for _ in range(5)):.2f} s | | |")


STAGES = [help_page, teacher, vllm_script, vllm_engine, training, student, scoring, every_task]
STAGES = {each.__name__: each for each in STAGES} | {"rivals": rivals.compare, "million": million.measure}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("work", type=Path)
    parser.add_argument("stages", nargs="*", default=list(STAGES), help=", ".join(STAGES))
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    os.chdir(given.work)
    os.environ["RETORT_CACHE"] = str(Path("cache").absolute())
    if given.stages == ["_on_vllm"]:
        sys.exit(_on_vllm(given.data))
    print(f"{best_rate() / 1e9:.0f} GFLOP/s\n\n| Stage | Peer | Retort | Ratio | |\n|---|--:|--:|--:|---|")
    for name in given.stages:
        STAGES[name](given.data)
