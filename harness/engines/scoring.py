"""The embedded engine's log-probabilities of continuations."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from harness.engines.base import Request
from harness.engines.batch import Group, padded
from harness.engines.codec import Tokens
from harness.engines.exact import Float64, between_steps, nearly_tied
from harness.engines.prefix import is_plain

# Attention costs the square of a tree's size, and a small one uses the processor badly.
TREE_TOKENS = 320


@torch.inference_mode()
def score(group: Group, requests: Sequence[Request], exact: bool) -> list[list[float]]:
    """If `exact`, the order of a request's scores and their log-odds are float64's."""
    read = _in_trees if is_plain(group.model.config) else _in_rows
    found = dict(read(group, requests, False))
    if exact and (doubtful := [request for request, scores in found.items() if _is_doubtful(scores)]):
        with Float64():
            found.update(read(group, doubtful, True))
    return [found[request].tolist() for request in requests]


def _is_doubtful(scores: Tensor) -> bool:
    return between_steps(scores) or bool(nearly_tied(scores.sort(descending=True).values))


def _in_rows(group: Group, requests: Sequence[Request], exact: bool) -> Iterator[tuple[Request, Tensor]]:
    """Each prompt is read once, and its keys and values are copied for each continuation."""
    batch, device = group.start(requests, exact), group.model.device
    counts = [len(request.continuations) for request in requests]
    owners = torch.repeat_interleave(torch.tensor(counts, device=device))
    tokens, mask = padded([tokens for request in requests for tokens in request.continuations], device)
    chosen = _of_tokens(batch.first_logits[owners, None], tokens[:, :1])
    if tokens.shape[1] > 1:
        batch.keep(owners)
        chosen = torch.cat([chosen, _of_tokens(batch.feed(tokens[:, :-1]), tokens[:, 1:])], 1)
    return zip(requests, (chosen * mask).sum(1).split(counts), strict=True)


def _in_trees(group: Group, requests: Sequence[Request], exact: bool) -> Iterator[tuple[Request, Tensor]]:
    """Nothing is padded or copied, and what neighbouring prompts start with is read once."""
    tree = Tree(group, exact)
    for request in sorted(requests):
        if len(tree.places) >= TREE_TOKENS:
            yield from tree.scores()
            tree = Tree(group, exact)
        tree.add(request)
    yield from tree.scores()


class Tree:
    """Requests as one row of a causal model, in which a token sees only those of its own text."""

    def __init__(self, group: Group, exact: bool) -> None:
        self._model, self._prefix = group.model, group.prefix(exact)
        self.places: dict[tuple[int, int], int] = {}
        """In the row, by the place before it and its token."""
        self._paths: dict[Request, list[list[int]]] = {}

    def add(self, request: Request) -> None:
        trunk = self._grown([], (request.prompt + request.opening)[self._prefix.length :])
        self._paths[request] = [self._grown(trunk, tokens[:-1]) for tokens in request.continuations]

    def _grown(self, path: list[int], tokens: Tokens) -> list[int]:
        path = path.copy()
        for token in tokens:
            path.append(self.places.setdefault((path[-1] if path else -1, token), len(self.places)))
        return path

    def scores(self) -> Iterator[tuple[Request, Tensor]]:
        device = self._model.device
        ends = [
            (path[-len(tokens) :], tokens)
            for request, paths in self._paths.items()
            for path, tokens in zip(paths, request.continuations, strict=True)
        ]
        (places, real), (tokens, _) = (padded(each, device) for each in zip(*ends, strict=True))
        wanted, rows = places.unique(return_inverse=True)
        chosen = self._logits(wanted).float().log_softmax(-1)[rows, tokens].double()
        sums = (chosen * real).sum(1).split(list(map(len, self._paths.values())))
        return zip(self._paths, sums, strict=True)

    def _logits(self, places: Tensor) -> Tensor:
        visible = torch.eye(len(self.places), dtype=torch.bool)
        for (before, _), place in self.places.items():
            if before >= 0:
                visible[place] |= visible[before]
        visible = visible.to(places.device)
        return self._model(  # type: ignore[no-any-return]
            input_ids=places.new_tensor([[token for _, token in self.places]]),
            attention_mask=visible[None, None].to(self._model.dtype).log(),
            position_ids=visible.sum(1)[None] - 1 + self._prefix.length,
            logits_to_keep=places,
            use_cache=False,
            **self._prefix.arguments,
        ).logits[0]


def _of_tokens(logits: Tensor, tokens: Tensor) -> Tensor:
    return logits.float().log_softmax(-1).gather(-1, tokens[..., None])[..., 0].double()
