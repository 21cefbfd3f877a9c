"""The server engine and Ray, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import DEMO, ROOT, SMOL, command, process, write

import retort
from harness.engines import server, vllm
from harness.engines.checkpoint import resolve
from harness.store.cache import Cache


@contextmanager
def serving(answer):
    """`answer(path, headers, body)` gives a status and JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = answer(self.path, self.headers, json.loads(body or "null"))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_CONNECT = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}"
        finally:
            running.shutdown()


@pytest.fixture
def fake(options, monkeypatch):
    """Answers with each of `statuses` in turn, and then with 200."""
    state = SimpleNamespace(statuses=[], calls=0)

    def answer(path, headers, body):
        state.calls += 1
        if (status := state.statuses.pop(0) if state.statuses else 200) != 200:
            return status, {"error": f"not with {headers['Authorization']}"}
        return 200, {"choices": [{"text": "No.", "finish_reason": "stop"}]}

    monkeypatch.setattr(server, "PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv(server.KEY, "sesame")
    with serving(answer) as url:
        asked = options | {"engine": "server", "server": url, "batch_size": 1}
        state.run = lambda source="{{ text }}", **more: command(
            "run", write("a.jinja", source), **asked | more
        )
        yield state


def test_a_busy_server_is_tried_again_and_its_answers_are_not_reused(fake):
    fake.statuses = [429, 503]
    assert [fake.run().exit_code for _ in range(2)] == [0, 0]
    assert fake.calls == 2 + 4 + 4
    assert [fake.run(served_revision="v1").exit_code for _ in range(2)] == [0, 0]
    assert fake.calls == 10 + 4


def test_a_run_that_lost_its_server_resumes_and_the_key_is_never_written(fake):
    fake.statuses = [200, 200, *[500] * 99]
    failed = fake.run()
    time.sleep(0.2)  # for the request that was under way
    fake.statuses, fake.calls = [], 0
    assert (failed.exit_code, fake.run().exit_code, fake.calls) == (1, 0, 2)
    stored = b"".join(file.read_bytes() for file in Path("runs").rglob("*.*"))
    assert "not with Bearer …" in failed.stderr
    assert not any(secret in stored for secret in (b"sesame", b"127.0.0.1"))


def test_a_refusal_or_an_ignored_constraint_is_bad_input(fake):
    assert "ignores constraints" in fake.run("---\nregex: '[0-9]'\n---\n{{ text }}").stderr
    fake.statuses = [404] * 4
    assert fake.run().exit_code == 2


@pytest.mark.slow
def test_the_real_vllm_server_killed_in_mid_run(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = str(resolve(SMOL, Cache.open()).path)
    line = [
        sys.executable,
        "-m",
        "vllm.entrypoints.openai.api_server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    line += ["--model", model, "--dtype", "float32", "--max-model-len", "1024", "--enforce-eager"]
    line += ["--kv-cache-memory-bytes", str(1 << 29), "--generation-config", "vllm"]
    variables = os.environ | vllm.ENVIRONMENT | {"VLLM_CPU_OMP_THREADS_BIND": "nobind"}
    started = [subprocess.Popen(line, env=variables, start_new_session=True)]
    post, answered = server.ServerEngine._post, []

    def killing(*given, **settings):
        answered.append(post(*given, **settings))
        if len(answered) == 2:
            os.killpg(started[0].pid, 9)
            started.append(subprocess.Popen(line, env=variables, start_new_session=True))
        return answered[-1]

    monkeypatch.setattr(server.ServerEngine, "_post", killing)
    monkeypatch.setattr(server, "PAUSES", (2,) * 150)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = {"task": "contrahate", "data": DEMO, "language": "en", "model": model, "batch_size": 1}
    templates = "evidence", write("a.jinja", "---\nlabels: [Yes, Not at all]\n---\nIs this rude? {{ text }}")
    try:
        remote = retort.run(*templates, **options, engine="server", server=f"http://127.0.0.1:{port}")
    finally:
        os.killpg(started[-1].pid, 9)
    local = retort.run(*templates, **options, engine="transformers")
    assert len(started) == 2
    assert [run.outputs for run in remote] == [run.outputs for run in local]


@pytest.mark.slow
def test_two_ray_workers_give_one_processes_bytes_when_one_is_killed(options):
    """All HTTP goes to a proxy of our own, which shows that Ray asks nobody outside."""
    import psutil

    options = options | {"split": "train", "max_tokens": 400, "batch_size": 1}
    template, asked = write("a.jinja", "{{ text }}"), []
    with serving(lambda path, *_: (asked.append(path) or 502, {})) as proxy:
        variables = os.environ | {
            "http_proxy": proxy,
            "no_proxy": "127.0.0.1,localhost",
            "HF_HUB_OFFLINE": "1",
        }
        retort.run(template, **options, cache=False, out="alone.jsonl")
        running = process(
            "run", template, "--no-cache", **options, workers=2, out="ray.jsonl", popen={"env": variables}
        )
        killed = None
        while not killed and running.poll() is None:
            time.sleep(0.05)
            with suppress(psutil.Error):
                family = psutil.Process(running.pid).children(recursive=True)
                busy = [
                    each
                    for each in family
                    if "Worker)" in (title := " ".join(each.cmdline())) and "submit" in title
                ]
                if busy:
                    listening = {
                        c.laddr.ip for each in family for c in each.net_connections() if c.status == "LISTEN"
                    }
                    busy[0].kill()
                    killed = busy[0]
        errors = running.communicate()[1]
    assert (running.returncode, bool(killed), asked) == (0, True, []), errors
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert Path("ray.jsonl").read_bytes() == Path("alone.jsonl").read_bytes()


@pytest.mark.slow
def test_a_student_on_ray():
    options = {"data": write("new.csv", "text\nA fine day\nAn awful day\n"), "out": "out.jsonl", "workers": 2}
    running = process("predict", ROOT / "tests/format1/bundle", "--no-cache", **options)
    errors = running.communicate()[1]
    assert running.returncode == 0, errors
    assert [json.loads(line)["output"] for line in Path("out.jsonl").read_text().splitlines()] == [
        "good",
        "bad",
    ]
