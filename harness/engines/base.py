"""What every engine does: generate from token ids, and score continuations."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import Field

from harness.engines.checkpoint import Checkpoint
from harness.engines.codec import Codec, Tokens
from harness.files import digest
from harness.schema import Strict
from harness.store.cache import Cache
from harness.store.environment import environment

if TYPE_CHECKING:
    from harness.engines.constraints import Automaton

Promise = Literal["any machine", "same hardware and versions", "none"]
Precision = Literal["float32", "bfloat16"]


class EngineSettings(Strict):
    engine: Literal["auto", "vllm", "transformers", "server"] = Field(
        "auto", description="auto takes vLLM where it can run the model."
    )
    precision: Precision | None = Field(
        None, description="The teacher's arithmetic: float32, but bfloat16 for vLLM on a GPU."
    )
    batch_size: int | None = Field(None, gt=0, description="Rows generated, and saved, at a time.")
    threads: int | None = Field(None, gt=0, description="CPU threads; by default, one for each core.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds vLLM, training and the student's sampling.")
    vllm_context: int = Field(4096, gt=0, description="The most tokens of prompt and output under vLLM.")
    tensor_parallel: int = Field(1, gt=0, description="GPUs that vLLM spreads one model over.")
    workers: int | None = Field(None, gt=0, description="Generate on Ray, with this many engines.")
    # Never stored: verifying someone's run must not send a key to their server.
    server: str = Field("http://127.0.0.1:8000/v1", exclude=True, description="Where --engine server asks.")
    served_model: str | None = Field(None, description="The server's name for the model, if it has another.")
    served_revision: str | None = Field(
        None, description="Names the server's weights, so that its answers are cached."
    )


class Request(NamedTuple):
    prompt: Tokens
    opening: Tokens = ()
    """The given start of the output: it follows the prompt, or is what a seq2seq decoder starts from."""
    continuations: tuple[Tokens, ...] = ()
    candidate: int = 0
    """Tells apart several samples for one prompt."""


class Decoding(NamedTuple):
    max_tokens: int
    stop: tuple[str, ...] = ()
    pattern: str | None = None
    temperature: float = 0.0
    seed: int = 0

    def row_seed(self, request: Request) -> int:
        """A row's noise never depends on the batch that it is in."""
        return int(digest(self.seed, request)[:8], 16)


class Completion(NamedTuple):
    tokens: Tokens
    """Without the end-of-text token."""
    finished: bool
    """False if the token limit cut it off."""


def shards(requests: Sequence[Request], size: int) -> list[dict[int, Request]]:
    """By position. They are sorted, so that shared prefixes meet and the input's order has no effect."""
    ordered = sorted(enumerate(requests), key=lambda item: item[1])
    return [dict(ordered[start : start + size]) for start in range(0, len(ordered), size)]


class Engine(ABC):
    """Weights load at the first request that the cache cannot answer."""

    name: Literal["vllm", "transformers", "server"]
    precision: Precision
    promise: Promise

    def __init__(self, checkpoint: Checkpoint, codec: Codec, settings: EngineSettings, cache: Cache) -> None:
        self.checkpoint = checkpoint
        self.codec = codec
        self.settings = settings
        self.cache = cache
        self.window = codec.window
        self._automata: dict[str, Automaton] = {}

    def generate(
        self, requests: Sequence[Request], decoding: Decoding, label: str = ""
    ) -> list[Completion | None]:
        """None for a request that the engine gave up on, which is tried again the next time."""
        found = self._cached(label, requests, decoding, lambda missing: self._generate(missing, decoding))
        return [each and Completion(tuple(each[0]), each[1]) for each in found]

    def score(self, requests: Sequence[Request], label: str = "") -> list[list[float]]:
        """The log-probability of each continuation of each request."""
        return self._cached(label, requests, None, self._score)

    def resolved_settings(self) -> EngineSettings:
        """Those that open this very engine again, without a subclass's further fields."""
        own = self.settings.model_dump(include=set(EngineSettings.model_fields))
        return EngineSettings(**own | {"engine": self.name, "precision": self.precision})

    def automaton(self, pattern: str) -> "Automaton":
        """Raises if outlines cannot compile the constraint for this vocabulary."""
        from harness.engines.constraints import Automaton

        if pattern not in self._automata:
            self._automata[pattern] = Automaton(pattern, self.codec)
        return self._automata[pattern]

    def key(self, request: Request, decoding: Decoding | None) -> str:
        """The address of a result: all that produced it, and nothing else."""
        return digest(self._identity, request, decoding)

    @cached_property
    def _identity(self) -> str:
        machine = None if self.promise == "any machine" else [environment(), self.settings.tensor_parallel]
        return digest(self.name, self.precision, self.checkpoint.digest, self.codec.ends, machine)

    def _cached(
        self,
        label: str,
        requests: Sequence[Request],
        decoding: Decoding | None,
        work: Callable[[list[Request]], Iterator[Mapping[int, object]]],
    ) -> list[Any]:
        def compute(missing: list[Request]) -> Iterator[dict[int, bytes]]:
            for batch in work(missing):
                yield {position: json.dumps(value).encode() for position, value in batch.items()}

        keys = [self.key(request, decoding) for request in requests]
        return [json.loads(value or "null") for value in self.cache.fill(label, keys, requests, compute)]

    def _completion(self, tokens: Sequence[int], finish_reason: str) -> Completion | None:
        """Of vLLM, which gives up on a row whose constraint takes over 5 s to compile."""
        if finish_reason not in ("stop", "length"):
            return None
        return Completion(
            tuple(token for token in tokens if token not in self.codec.ends), finish_reason == "stop"
        )

    @abstractmethod
    def _generate(self, requests: list[Request], decoding: Decoding) -> Iterator[dict[int, Completion]]:
        """Yield batches, in any order, keyed by position in `requests`. A failed request is left out."""

    @abstractmethod
    def _score(self, requests: list[Request]) -> Iterator[dict[int, list[float]]]: ...

    @abstractmethod
    def close(self) -> None:
        """Free the weights. They load again when needed."""
