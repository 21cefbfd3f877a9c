"""The embedded engine's one decoding loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from harness.engines.base import Completion, Decoding, Request
from harness.engines.batch import Group
from harness.engines.codec import Codec
from harness.engines.constraints import Automaton
from harness.engines.exact import Float64, settle


@dataclass
class Row:
    request: Request
    state: int
    """Of the constraint's automaton."""
    random: np.random.RandomState | None
    """NumPy promises that this generator's stream never changes."""
    noise: Tensor | None = None
    tokens: list[int] = field(default_factory=list)
    finished: bool = False


@dataclass
class Decoder:
    codec: Codec
    decoding: Decoding
    automaton: Automaton | None
    exact: bool

    @torch.inference_mode()
    def decode(self, group: Group, requests: Sequence[Request]) -> list[Completion]:
        rows = active = [self._row(request) for request in requests]
        batch = group.start(requests)
        logits = batch.first_logits
        for step in range(1, self.decoding.max_tokens + 1):
            tokens = self._choose(group, active, logits)
            for row, token in zip(active, tokens.tolist(), strict=True):
                self._append(row, token)
            going = _unfinished(active)
            if not going or step == self.decoding.max_tokens:
                break
            if len(going) < len(active):
                batch.keep(torch.tensor(going, device=tokens.device))
                active, tokens = [active[place] for place in going], tokens[going]
            logits = batch.feed(tokens[:, None])[:, 0]
        return [Completion(tuple(row.tokens), row.finished) for row in rows]

    def _row(self, request: Request) -> Row:
        random = np.random.RandomState(self.decoding.row_seed(request)) if self.decoding.temperature else None
        return Row(request, self.automaton.start if self.automaton else 0, random)

    def _choose(self, group: Group, rows: list[Row], logits: Tensor) -> Tensor:
        for row in rows:
            if row.random:  # the best logit after Gumbel noise is a sample
                uniform = torch.from_numpy(1 - row.random.random_sample(logits.shape[1])).to(logits.device)
                row.noise = uniform.log_().neg_().log_().mul_(-self.decoding.temperature)

        def in_float64(place: int) -> Tensor:
            row = rows[place]
            so_far = row.request._replace(opening=(*row.request.opening, *row.tokens))
            with Float64():
                return self._scores([row], group.start([so_far], exact=True).first_logits)[0]

        scores = self._scores(rows, logits)
        return settle(scores, in_float64) if self.exact else scores.argmax(-1)

    def _scores(self, rows: list[Row], logits: Tensor) -> Tensor:
        logits[:, self.codec.suppressed] = -torch.inf
        for place, row in enumerate(rows):
            if row.noise is not None:
                logits[place] += row.noise
            if self.automaton:
                self.automaton.forbid(logits[place], row.state)
        return logits

    def _append(self, row: Row, token: int) -> None:
        if token in self.codec.ends:
            row.finished = True
            return
        row.tokens.append(token)
        if self.automaton:
            row.state = self.automaton.after(row.state, token)
        if self.decoding.stop:
            text = self.codec.decode(row.tokens)
            row.finished = any(stop in text for stop in self.decoding.stop)


def _unfinished(rows: Sequence[Row]) -> list[int]:
    """Their places, with the last ones moved into the gaps."""
    going = [place for place, row in enumerate(rows) if not row.finished]
    last = reversed(going)
    return [next(last) if row.finished else place for place, row in enumerate(rows[: len(going)])]
