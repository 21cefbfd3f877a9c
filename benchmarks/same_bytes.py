"""Do the rows change with batch size, order, threads, instruction set and BLAS? And what does settling cost?

python benchmarks/same_bytes.py BUNDLE DATA [--student-rows N] [--teacher-rows N] [--bundle-rows N]

"student" is the bundle's first greedy step, and "bundle" its whole program, with samples and selector.
Each setting runs in a process of its own, as libraries pick their kernels when they load. Results are
kept in --work, so that an interrupted benchmark carries on. Give another machine's as --beside, to compare
with its rows too. On a GPU, the two settings differ only in batch size and order.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch

import retort
from harness.engines import decoding, embedded, exact, linear, open_engine, scoring
from harness.engines.base import EngineSettings
from harness.engines.embedder import Embedder
from harness.prompting.job import Job
from harness.prompting.library import Library
from harness.prompting.program import Program
from harness.store.cache import Cache
from harness.tasks import open_task

TEACHER = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = "student", "teacher", "bundle"
ON_GPU = torch.cuda.is_available()
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# One step down from what this processor has, for torch's kernels, oneDNN, MKL and OpenBLAS.
OLDER_PROCESSOR = dict(
    zip(
        ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "OPENBLAS_CORETYPE"),
        ("avx2", "AVX2", "AVX2", "Haswell") if HAS_AVX512 else ("default", "SSE41", "SSE4_2", "Sandybridge"),
        strict=True,
    )
) | {"OPENBLAS_NUM_THREADS": "1"}


def examples(data, count):
    """Distinct inputs, each spliced from two real training tweets."""
    real = retort.data(data, task="contrahate", language="en", split="train")
    shuffler, texts = random.Random(0), {}
    while len(texts) < count:
        first, second = (row.input["text"].split() for row in shuffler.sample(real, 2))
        texts[" ".join(first[: len(first) // 2] + second[len(second) // 2 :])] = None
    rows = [
        replace(real[0], id=str(n), input={"text": text, "language": "en"}) for n, text in enumerate(texts)
    ]
    return rows, real


def through_openblas(inputs, weight, bias=None):
    """Every linear layer by NumPy's OpenBLAS, in place of oneDNN."""
    product = inputs.reshape(-1, inputs.shape[-1]).numpy() @ weight.detach().numpy().T
    output = torch.from_numpy(product).view(*inputs.shape[:-1], -1)
    return output if bias is None else output + bias


def watch_settling():
    """How often float64 is called on, for how long, and how far off float32 was."""
    record, rough = {"settled": 0, "settling": 0.0, "noise": 0.0}, {}
    in_rows = scoring._in_rows

    class Timed(exact.Float64):
        def __enter__(self):
            record["settling"] -= time.perf_counter()
            return super().__enter__()

        def __exit__(self, *error):
            record["settling"] += time.perf_counter()
            return super().__exit__(*error)

    def note(error):
        record["settled"] += 1
        record["noise"] = max(record["noise"], error.abs().max().item())

    def settle(scores, in_float64):
        def compared(row):
            truth = in_float64(row)
            note((truth - scores[row])[scores[row].topk(2).indices].diff())
            return truth

        return exact.settle(scores, compared)

    def scored(group, requests, exact):
        for request, scores in in_rows(group, requests, exact):
            if exact:
                note(scores - rough[request])
            rough[request] = scores
            yield request, scores

    decoding.Float64 = scoring.Float64 = Timed
    decoding.settle, scoring._in_rows = settle, scored
    return record


def measure(arguments):
    model, arithmetic, setting, count, start, stop = json.loads(arguments.one)
    rows, pool = examples(arguments.data, count)
    rows, other, record = rows[start:stop], setting == "other", watch_settling()
    if other and arithmetic == "float32" and not ON_GPU:
        torch.nn.functional.linear, linear.speed_up = through_openblas, lambda model: None
    if arithmetic == "int8":
        load, quantise = embedded.load_model, torch.ao.quantization.quantize_dynamic
        linear.speed_up = lambda model: None
        embedded.load_model = lambda *given: quantise(load(*given), {torch.nn.Linear})
    settings = EngineSettings(
        engine="transformers",
        precision="bfloat16" if arithmetic == "bfloat16" else "float32",
        batch_size=23 if other else None,
        threads=1 if other else None,
    )
    task = open_task("contrahate", {})
    if model == "teacher":
        [template] = Library(task.name, task.prompts(), Path()).find("deny-stereotype/en")
        name, program = TEACHER, Program.of(template, task)
    else:
        name, program = str(arguments.bundle / "model"), retort.Bundle.open(arguments.bundle).program
    if model == "student":
        program = program.model_copy(update={"steps": program.steps[:1]})
    engine = open_engine(name, settings, Cache(None))
    engine.exact = arithmetic == "float32"
    job = Job(task, program, rows[::-1] if other else rows, pool, engine, Embedder(Cache(None)))
    began, outputs = time.perf_counter(), {}
    for candidate in job.run():
        outputs.setdefault(candidate.id, []).append(
            [candidate.tokens, candidate.output, candidate.scores, candidate.chosen]
        )
    print(json.dumps(record | {"seconds": time.perf_counter() - began, "outputs": outputs}))


def results(arguments, model, arithmetic, setting, count):
    """The single-threaded setting is split over the cores. Only the usual one is timed, and runs alone."""
    parts = (4 if ON_GPU else os.cpu_count()) if setting == "other" else 1
    variables = os.environ | (OLDER_PROCESSOR if setting == "other" else {})
    files, running = [], []
    for part in range(parts):
        one = [model, arithmetic, setting, count, count * part // parts, count * (part + 1) // parts]
        files.append(file := arguments.work / ("-".join(map(str, one)) + ".json"))
        if not (file.exists() and file.stat().st_size):
            line = [sys.executable, __file__, arguments.bundle, arguments.data, "--one", json.dumps(one)]
            with file.open("w") as output:
                running.append(subprocess.Popen(line, env=variables, stdout=output))
    if any([process.wait() for process in running]):  # noqa: C419
        sys.exit("a setting failed")
    records = [json.loads(file.read_text()) for file in files]
    return records, {id: tokens for record in records for id, tokens in record["outputs"].items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--student-rows", type=int, default=10_000)
    parser.add_argument("--teacher-rows", type=int, default=1_000)
    parser.add_argument("--bundle-rows", type=int, default=200)
    parser.add_argument("--plain-rows", type=int, default=48)
    parser.add_argument("--work", type=Path, default=Path("runs/same-bytes"))
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        return measure(arguments)
    arguments.work.mkdir(parents=True, exist_ok=True)
    usual = f"{torch.backends.cpu.get_cpu_capability()} and oneDNN, against {OLDER_PROCESSOR}"
    print(torch.cuda.get_device_name() if ON_GPU else usual, end="\n\n")
    print("| Model | Arithmetic | Rows | Differing | Near-ties | Time settling | Largest noise | Rows/s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    settled = [(model, "float32", getattr(arguments, f"{model}_rows")) for model in MODELS]
    rough = ["bfloat16"] if ON_GPU else ["int8", "bfloat16"]  # torch's dynamic int8 is for the CPU
    plain = [(model, each, arguments.plain_rows) for each in rough for model in MODELS[:2]]
    for model, arithmetic, count in (*settled, *plain):
        ([usual], ours), (others, theirs) = (
            results(arguments, model, arithmetic, setting, count) for setting in ("usual", "other")
        )
        rivals = [theirs]
        if arguments.beside:
            files = arguments.beside.glob(f"{model}-{arithmetic}-usual-{count}-*")
            rivals += (json.loads(file.read_text())["outputs"] for file in files)
        differing = (str(sum(ours[id] != each[id] for id in ours)) for each in rivals)
        cells = [model, arithmetic, count, ", and beside ".join(differing)]
        if arithmetic == "float32":
            noise = max(record["noise"] for record in (usual, *others))
            cells += [usual["settled"], f"{usual['settling'] / usual['seconds']:.1%}", f"{noise:.0e}"]
            cells += [f"{count / usual['seconds']:.1f}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
