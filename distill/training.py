"""Training a seq2seq student. A step depends on its number alone, so training resumes exactly."""

import math
import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from distill.lessons import Lesson
from distill.loss import Batch, Targets, batch_loss
from distill.settings import DistillSettings
from harness.engines.codec import Tokens
from harness.errors import CheckFailed, blame
from harness.files import replacing
from harness.progress import bar, note

CHECKPOINT_SECONDS = 120
WARM_UP = 0.06
# Inputs are sorted by length within this many steps, so that little of the arithmetic goes to padding.
SORTED_STEPS = 8


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    """Of each step."""
    dev: list[float | None] = field(default_factory=list)
    """Before training, where that is measured, and after each epoch."""

    def best_epoch(self, lean: float) -> int:
        """Over the whole training, `lean` is added to the score bit by bit. Of equals, the first wins."""
        last = len(self.dev) - 1
        scores = {at: score + lean * at / last for at, score in enumerate(self.dev) if score is not None}
        return max(scores, key=scores.__getitem__)


def train(
    model: Any,
    lessons: Sequence[Lesson],
    settings: DistillSettings,
    seed: int,
    checkpoint: Path,
    evaluate: Callable[[int], float | None],
) -> History:
    """The model stays in eval mode: a few epochs need no dropout, and so no random state to restore."""
    assert settings.learning_rate
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.0, fused=True)
    history = _restore(checkpoint, model, optimizer)
    per_epoch = math.ceil(len(lessons) / settings.inputs_per_step)
    total = per_epoch * settings.epochs
    saved = time.monotonic()
    history.dev = history.dev or [evaluate(0)]
    for epoch in range(len(history.dev) - 1, settings.epochs):
        done = len(history.losses) - epoch * per_epoch
        with bar(f"epoch {epoch + 1} of {settings.epochs}", per_epoch, done) as advance, _deterministic():
            for batch in _batches(lessons, settings.inputs_per_step, seed, epoch)[done:]:
                step = len(history.losses)
                rate = min((step + 1) / math.ceil(WARM_UP * total), 1 - step / total)
                history.losses.append(_step(model, optimizer, batch, settings.learning_rate * rate))
                advance(1)
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    _save(checkpoint, model, optimizer, history)
                    saved = time.monotonic()
        history.dev.append(evaluate(epoch + 1))
        note(f"epoch {epoch + 1}: loss {fmean(history.losses[-per_epoch:]):.3f}, dev {history.dev[-1]:.4f}")
        _save(checkpoint, model, optimizer, history)
        saved = time.monotonic()
    return history


def _batches(lessons: Sequence[Lesson], size: int, seed: int, epoch: int) -> list[Batch]:
    shuffler = random.Random(f"{seed} {epoch}")
    rows = [
        (prompts[(place + epoch) % len(prompts)], targets) for place, (prompts, targets) in enumerate(lessons)
    ]
    shuffler.shuffle(rows)
    span = size * SORTED_STEPS
    for start in range(0, len(rows), span):
        rows[start : start + span] = sorted(rows[start : start + span], key=_length)
    batches = [rows[start : start + size] for start in range(0, len(rows), size)]
    shuffler.shuffle(batches)
    return batches


def _length(row: tuple[Tokens, Targets]) -> int:
    return len(row[0]) + sum(len(target) for target, _ in row[1])


def _step(model: Any, optimizer: torch.optim.Optimizer, batch: Batch, rate: float) -> float:
    with torch.autocast(model.device.type, torch.bfloat16, enabled=has_bfloat16(model.device)):
        loss = batch_loss(model, batch)
    if not loss.isfinite():
        raise CheckFailed("training diverged: lower the learning rate")
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.param_groups[0]["lr"] = rate
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextmanager
def _deterministic() -> Iterator[None]:
    """The CPU's kernels already are, and some of CUDA's are not."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(before or torch.cuda.is_available())
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def _save(checkpoint: Path, model: Any, optimizer: torch.optim.Optimizer, history: History) -> None:
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "history": asdict(history)}
    with blame(f"cannot write {checkpoint}; is the disk full?"), replacing(checkpoint) as draft:
        torch.save(state, draft)


def _restore(checkpoint: Path, model: Any, optimizer: torch.optim.Optimizer) -> History:
    if not checkpoint.exists():
        return History()
    with blame(f"cannot resume from {checkpoint}; delete it to train from the start"):
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
    note(f"resuming training after step {len(state['history']['losses'])}")
    return History(**state["history"])
