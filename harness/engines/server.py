"""A running `vllm serve`, or another server of OpenAI's completions that takes token ids."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPException
from typing import Any, TypeVar
from urllib import request as http
from urllib.error import HTTPError
from urllib.parse import urlsplit

from harness.engines.base import Completion, Decoding, Engine, EngineSettings, Request, shards
from harness.engines.checkpoint import Checkpoint
from harness.engines.codec import Codec
from harness.errors import CheckFailed, InputError, blame
from harness.files import digest
from harness.store.cache import Cache

KEY = "RETORT_API_KEY"
CONCURRENCY = 32
TIMEOUT_SECONDS = 300
PAUSES = (1, 2, 4, 8, 16, 32)
"""In seconds, before each retry."""
Result = TypeVar("Result")


class ServerEngine(Engine):
    """The checkpoint gives only the tokenizer."""

    name = "server"
    precision = "float32"
    promise = "none"

    def __init__(self, checkpoint: Checkpoint, codec: Codec, settings: EngineSettings, cache: Cache) -> None:
        super().__init__(checkpoint, codec, settings, cache)
        address = urlsplit(settings.server)
        if address.scheme not in ("http", "https") or address.username or address.query:
            raise InputError(f"--server is a URL such as http://127.0.0.1:8000/v1; a key goes in ${KEY}")
        self._url = settings.server.rstrip("/").removesuffix("/v1") + "/v1/completions"
        self._served = settings.served_model or checkpoint.name.partition("@")[0]
        self._call = ""

    def key(self, request: Request, decoding: Decoding | None) -> str:
        return digest(self._url, self._served, self.settings.served_revision or self._call, request, decoding)

    def _cached(
        self, label: str, requests: Sequence[Request], decoding: Decoding | None, work: Any
    ) -> list[Any]:
        """Weights may change unseen, so without a revision, answers are kept only to resume this call."""
        self._call = digest(requests, decoding)
        results = super()._cached(label, requests, decoding, work)
        if not self.settings.served_revision:
            self.cache.forget([self.key(request, decoding) for request in requests])
        return results

    def _generate(self, requests: list[Request], decoding: Decoding) -> Iterator[dict[int, Completion]]:
        def complete(request: Request) -> Completion | None:
            choice = self._post(
                request.prompt + request.opening,
                max_tokens=decoding.max_tokens,
                temperature=decoding.temperature,
                seed=decoding.row_seed(request),
                stop=decoding.stop or None,
                return_token_ids=True,
                **({"structured_outputs": {"regex": decoding.pattern}} if decoding.pattern else {}),
            )
            text, reason = choice["text"], choice["finish_reason"]
            if reason == "stop" and decoding.pattern and not re.fullmatch(decoding.pattern, text):
                raise InputError("the server ignores constraints: it must take vLLM's `structured_outputs`")
            return self._completion(choice.get("token_ids") or self.codec.encode(text), reason)

        return self._each(complete, requests)

    def _score(self, requests: list[Request]) -> Iterator[dict[int, list[float]]]:
        def score(request: Request) -> list[float]:
            start, asking = request.prompt + request.opening, {"max_tokens": 1, "echo": True, "logprobs": 1}
            found = (
                self._post(start + each, **asking)["logprobs"]["token_logprobs"]
                for each in request.continuations
            )
            return [
                sum(own[len(start) : len(start + each)])
                for own, each in zip(found, request.continuations, strict=True)
            ]

        return self._each(score, requests)

    def close(self) -> None:
        """It holds no weights."""

    def _each(
        self, ask: Callable[[Request], Result | None], requests: list[Request]
    ) -> Iterator[dict[int, Result]]:
        pool = ThreadPoolExecutor(self.settings.batch_size or CONCURRENCY)
        try:
            [ordered] = shards(requests, len(requests))
            places = {pool.submit(ask, row): at for at, row in ordered.items()}
            for future in as_completed(places):
                if isinstance(error := future.exception(), CheckFailed):
                    raise error
                with blame(f"{self._url} does not answer as a completions server does"):
                    result = future.result()
                if result is not None:
                    yield {places[future]: result}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _post(self, prompt: Sequence[int], **settings: Any) -> Any:
        body = json.dumps({"model": self._served, "prompt": prompt, **settings}).encode()
        call = http.Request(self._url, body, {"Content-Type": "application/json"})
        if key := os.environ.get(KEY, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError(f"${KEY} holds a character that no key has")
            call.add_unredirected_header("Authorization", f"Bearer {key}")
        for pause in (0, *PAUSES):
            time.sleep(pause)
            try:
                with http.urlopen(call, timeout=TIMEOUT_SECONDS) as response:
                    return json.load(response)["choices"][0]
            except HTTPError as error:
                said = error.read().decode(errors="replace")
                problem = f"{error.code} {(said.replace(key, '…') if key else said)[:300]}"
                if error.code < 500 and error.code not in (408, 429):
                    raise InputError(f"{self._url} refuses the request: {problem}") from None
            except (OSError, HTTPException) as error:
                problem = str(error)
        raise CheckFailed(f"{self._url} does not answer ({problem}); the same command carries on from here")
