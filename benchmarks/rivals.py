"""Retort, DSPy and promptfoo compare two 5-shot templates on one vLLM server, cold and after one is edited.

Each keeps its own defaults for caching and concurrency, and scores by exact match. Each has a system message
of its own, so that none gains from another's prefixes in the server's cache.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from measuring import (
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

RIVALS = HERE.parent / ".venv-rivals"
ROWS, MAX_TOKENS = 32, 32
ROUNDS = {"cold": ("Rebut this.", "Ask for evidence."), "after an edit": ("Rebut this.", "Ask for a source.")}


@contextmanager
def closed_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def serving():
    with closed_port() as port:
        line = [VLLM_PYTHON, "-m", "vllm.entrypoints.openai.api_server", "--host=127.0.0.1", f"--port={port}"]
    line += [
        f"--model={folder_of(SMOL)}",
        "--served-model-name=smol",
        "--dtype=float32",
        "--enforce-eager",
    ]
    line += ["--max-model-len=2048", f"--kv-cache-memory-bytes={1 << 30}", "--generation-config=vllm"]
    with Path("server.log").open("w") as log:
        server = subprocess.Popen(line, env=os.environ | VLLM_VARIABLES, stdout=log, stderr=log)
    try:
        while server.poll() is None:
            try:
                urlopen(f"http://127.0.0.1:{port}/health").close()
                break
            except OSError:
                time.sleep(1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def turns(tool, instruction, shots):
    solved = [turn for text, reply in shots for turn in (("user", text), ("assistant", reply))]
    return [("system", f"{tool}: {instruction}"), *solved, ("user", "{{ tweet }}")]


def by_retort(url, instructions, shots, rows, variables):
    write_csv("rows.csv", ["tweet", "reply"], rows)
    for number, instruction in enumerate(instructions):
        text = "".join(f"{{% {role} %}}{content}" for role, content in turns("Retort", instruction, shots))
        Path(f"{number}.jinja").write_text(text, encoding="utf-8")
    server = {
        "engine": "server",
        "server": url,
        "model": SMOL,
        "served_model": "smol",
        "served_revision": "1",
    }
    scoring = {"data": "rows.csv", "score_with": ["accuracy"], "max_tokens": MAX_TOKENS}
    return command("run", "0.jinja", "1.jinja", **TWEETS, **server, **scoring)


def by_dspy(url, instructions, shots, rows, variables):
    given = {"url": url, "instructions": instructions, "shots": shots, "rows": rows, "max_tokens": MAX_TOKENS}
    return timed(
        RIVALS / "bin/python", HERE / "peers.py", "with_dspy", write_json("peer.json", given), **variables
    )


def by_promptfoo(url, instructions, shots, rows, variables):
    prompts = [
        write_json(
            f"{number}.json",
            [{"role": role, "content": text} for role, text in turns("promptfoo", each, shots)],
        )
        for number, each in enumerate(instructions)
    ]
    settings = {"apiBaseUrl": url, "apiKey": "none", "temperature": 0, "max_tokens": MAX_TOKENS}
    config = {
        "prompts": [f"file://{each}" for each in prompts],
        "providers": [{"id": "openai:chat:smol", "config": settings}],
        "tests": [
            {"vars": {"tweet": text}, "assert": [{"type": "equals", "value": reply}]} for text, reply in rows
        ],
    }
    line = (
        RIVALS / "node_modules/.bin/promptfoo",
        "eval",
        "--no-table",
        "-c",
        write_json("promptfoo.json", config),
    )
    return timed(*line, **variables)


def compare(data):
    shots, rows = (
        [(text, replies[0]) for text, replies in tweets(data, split)] for split in ("train", "dev")
    )
    for folder in ("cache", "runs"):
        shutil.rmtree(folder, ignore_errors=True)
    with serving() as url, closed_port() as nowhere:
        # With telemetry off, promptfoo still reports that it is off. A proxy that answers nobody stops that.
        variables = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{nowhere}")
        variables["no_proxy"] = "127.0.0.1"
        variables |= {name.upper(): value for name, value in variables.items()}
        variables |= {f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING")}
        variables |= {"PROMPTFOO_CONFIG_DIR": "cache/promptfoo", "DSPY_CACHEDIR": "cache/dspy"}
        variables |= {"LITELLM_LOCAL_MODEL_COST_MAP": "true"}
        for when, instructions in ROUNDS.items():
            theirs = {
                name: tool(url, instructions, shots[:5], rows[:ROWS], variables)
                for name, tool in (("DSPy", by_dspy), ("promptfoo", by_promptfoo))
            }
            ours = by_retort(url, instructions, shots[:5], rows[:ROWS], variables)
            for name, each in theirs.items():
                report(f"Two templates on {ROWS} rows, {when}, against {name}", each, ours)
                Path(f"{name} {when}.txt").write_text(each.output, encoding="utf-8")
