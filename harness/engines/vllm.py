"""The vLLM engine.

vLLM lives in a child process, because it reseeds and patches torch, writes to standard output and
keeps its memory, none of which may reach the training that follows it.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from harness.engines.base import Completion, Decoding, Engine, EngineSettings, Request, shards
from harness.engines.checkpoint import Checkpoint
from harness.engines.codec import Codec, Tokens
from harness.errors import InputError
from harness.store.cache import Cache
from harness.store.environment import vllm_build

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    # Without these, vLLM opens a socket towards a public address to learn its own.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # fixes the scheduling
}
CPU_ARGUMENTS = {
    "enforce_eager": True,
    "block_size": 32,  # prefixes are shared in whole blocks, of 128 tokens by default
}
BATCH_SIZE = {"cpu": 128, "gpu": 2048}
CPU_CACHE_TOKENS = 16384


def obstacle(codec: Codec) -> str | None:
    """Why vLLM cannot run a model here, if it cannot."""
    build = vllm_build()
    if codec.seq2seq:
        return "it does not run seq2seq models"
    if build is None:
        return "it is not installed; install Retort's `vllm` extra"
    if "cpu" not in build and not torch.cuda.is_available():
        return "this build needs a GPU"
    return None


class VllmEngine(Engine):
    name = "vllm"

    def __init__(self, checkpoint: Checkpoint, codec: Codec, settings: EngineSettings, cache: Cache) -> None:
        super().__init__(checkpoint, codec, settings, cache)
        self.window = min(codec.window, settings.vllm_context)
        self._gpu = torch.cuda.is_available()
        self._invariant = (
            self._gpu and bool(torch.version.cuda) and torch.cuda.get_device_capability() >= (8, 0)
        )
        self.precision = settings.precision or ("bfloat16" if self._invariant else "float32")
        # Without batch invariance, a row's output can depend on the rows that it is batched with.
        self.promise = "same hardware and versions" if self._invariant else "none"
        self._batch_size = settings.batch_size or BATCH_SIZE["gpu" if self._gpu else "cpu"]
        self._worker: subprocess.Popen[str] | None = None

    def _generate(self, requests: list[Request], decoding: Decoding) -> Iterator[dict[int, Completion]]:
        sampling = {
            "temperature": decoding.temperature,
            "max_tokens": decoding.max_tokens,
            "stop": decoding.stop,
            "stop_token_ids": self.codec.ends,
            "regex": decoding.pattern,
        }
        for batch in shards(requests, self._batch_size):
            replies = self._ask(
                [
                    (request.prompt + request.opening, sampling | {"seed": decoding.row_seed(request)})
                    for request in batch.values()
                ]
            )
            made = (self._completion(reply["tokens"], reply["finish"]) for reply in replies)
            yield {place: each for place, each in zip(batch, made, strict=True) if each}

    def _score(self, requests: list[Request]) -> Iterator[dict[int, list[float]]]:
        def steps(request: Request, continuation: Tokens) -> list[Tokens]:
            return [
                request.prompt + request.opening + continuation[: n + 1] for n in range(len(continuation))
            ]

        # One question a token, as `logprob_token_ids` uses the prefix cache and `prompt_logprobs` does not.
        for batch in shards(requests, self._batch_size):
            wanted = {place: [steps(row, each) for each in row.continuations] for place, row in batch.items()}
            unique = sorted({step for row in wanted.values() for each in row for step in each})
            asked = [
                (step[:-1], {"temperature": 0, "max_tokens": 1, "logprob_token_ids": step[-1:]})
                for step in unique
            ]
            found = {step: reply["logprob"] for step, reply in zip(unique, self._ask(asked), strict=True)}
            yield {
                place: [sum(found[step] for step in each) for each in row] for place, row in wanted.items()
            }

    def close(self) -> None:
        if self._worker:
            self._worker.terminate()
            with suppress(BrokenPipeError):
                self._worker.communicate()
            self._worker = None

    def _ask(self, message: object) -> Any:
        worker = self._worker or self._start()
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=worker.stdin, flush=True)
        reply = json.loads(
            worker.stdout.readline() or '{"error": "its process ended; see its messages above"}'
        )
        if "error" in reply:
            self.close()
            raise InputError(f"vLLM cannot run {self.checkpoint.name}: {reply['error']}")
        return reply["outputs"]

    def _start(self) -> subprocess.Popen[str]:
        arguments = {
            "model": str(self.checkpoint.path),  # the folder of one commit
            "dtype": self.precision,
            "seed": self.settings.seed,
            "tensor_parallel_size": self.settings.tensor_parallel,
            "max_model_len": self.window,
            "enable_prefix_caching": True,
            "generation_config": "vllm",  # not the model's own sampling defaults
            "structured_outputs_config": {"backend": "outlines"},
            "load_format": "safetensors",
        }
        defaults = {"VLLM_LOGGING_LEVEL": "ERROR", "PYTHONWARNINGS": "ignore"}
        variables = ENVIRONMENT | {"VLLM_BATCH_INVARIANT": str(int(self._invariant))}
        if not self._gpu:
            arguments |= CPU_ARGUMENTS | {"kv_cache_memory_bytes": self._cache_bytes()}
            defaults["VLLM_CPU_OMP_THREADS_BIND"] = "nobind"
            variables["OMP_NUM_THREADS"] = str(self.settings.threads or torch.get_num_threads())
        self._worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "harness.engines.vllm_worker", json.dumps(arguments)],
            env=defaults | dict(os.environ) | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self._worker

    def _cache_bytes(self) -> int:
        """On a CPU, vLLM would otherwise claim most of the machine's memory."""
        token = self.codec.numbers_kept * getattr(torch, self.precision).itemsize
        return int(token * max(CPU_CACHE_TOKENS, 2 * self.window))
