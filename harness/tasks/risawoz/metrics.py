"""The metrics of a turn, and those of a dialogue."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from harness.files import digest
from harness.metrics.base import Metric, best_of, pooled, pseudo_values, ratio
from harness.metrics.bleu import corpus_bleu
from harness.tasks.risawoz import schema
from harness.tasks.risawoz.database import Database, database_in

SILENCE: dict[str, Any] = {"state": {}, "api": None, "acts": [], "response": ""}


class Pair(NamedTuple):
    """A turn's output and its reference."""

    given: dict[str, Any]
    gold: dict[str, Any]
    database: Database

    def state(self, state: Mapping[str, str]) -> dict[str, frozenset[str]]:
        return {key: self.database.values(key, value) for key, value in state.items()}

    def acts(self, acts: Sequence[schema.Act]) -> set[tuple[Any, ...]]:
        return {(*act[:3], self.database.values(f"{act[1]}-{act[2]}", act[3])) for act in acts if act[2]}

    def call(self, turn: Mapping[str, Any]) -> dict[str, frozenset[str]]:
        return {
            key: each for key, each in self.state(turn["state"]).items() if key.startswith(f"{turn['api']}-")
        }

    @property
    def informed(self) -> dict[tuple[str, str], str]:
        """The gold acts' values, by domain and slot; not those such as "true", which no response spells."""
        return {
            (domain, slot): value
            for _, domain, slot, value in self.gold["acts"]
            if value and self.database.says(self.gold["response"], f"{domain}-{slot}", value)
        }

    def says(self, domain: str, slot: str, value: str) -> bool:
        return self.database.says(self.given["response"], f"{domain}-{slot}", value)


def _calls_right(turns: Sequence[Pair]) -> list[bool]:
    given = {turn.given["api"]: turn.call(turn.given) for turn in turns}
    gold = {turn.gold["api"]: turn.call(turn.gold) for turn in turns if turn.gold["api"]}
    return [given.get(domain) == call for domain, call in gold.items()]


def _tasks_done(turns: Sequence[Pair]) -> list[bool]:
    done: dict[str, bool] = defaultdict(lambda: True)
    for (domain, slot), value in {key: each for turn in turns for key, each in turn.informed.items()}.items():
        done[domain] &= any(turn.says(domain, slot, value) for turn in turns)
    return list(done.values())


def dialogue_metrics(files: Mapping[str, str]) -> dict[str, Metric]:
    mappings = f"mappings:{digest(files)[:8] if files else 'none'}"

    def pair(output: str, reference: str) -> Pair:
        gold = json.loads(reference)
        return Pair(json.loads(output) if output else SILENCE, gold, database_in(files, gold["language"]))

    def alike(field: str, output: str, reference: str) -> bool:
        turn = pair(output, reference)
        return bool(getattr(turn, field)(turn.given[field]) == getattr(turn, field)(turn.gold[field]))

    def errs(output: str, answers: Sequence[str]) -> tuple[bool, int]:
        turn = pair(output, answers[0])
        return not (output and all(turn.says(*key, value) for key, value in turn.informed.items())), 1

    def responses(output: str, answers: Sequence[str]) -> tuple[str, list[str]]:
        turn = pair(output, answers[0])
        return turn.given["response"].lower(), [turn.gold["response"].lower()]

    def of_dialogues(name: str, judge: Callable[[Sequence[Pair]], list[bool]]) -> Metric:
        """A dialogue's counts are on its first turn, so that an interval is one over dialogues."""

        def rows(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
            turns = [pair(output, answers[0]) for output, answers in zip(outputs, references, strict=True)]
            places = defaultdict(list)
            for place, turn in enumerate(turns):
                places[turn.gold["language"], turn.gold["dialogue"]].append(place)
            verdicts = {own[0]: judge([turns[place] for place in own]) for own in places.values()}
            found = (verdicts.get(place, []) for place in range(len(turns)))
            return pseudo_values(((sum(each), len(each)) for each in found), lambda sums: ratio(*sums))

        return Metric(f"{name}|{mappings}", rows, blank_counts=True, pooled=True)

    return {
        "jga": best_of(f"joint goal accuracy|{mappings}", partial(alike, "state")),
        "da_accuracy": best_of(f"acts, but general ones|{mappings}", partial(alike, "acts")),
        "bleu": corpus_bleu("zh", prepare=responses),
        "ser": pooled(f"slot error rate|{mappings}", errs, lambda sums: ratio(*sums)),
        "api_accuracy": of_dialogues("last call to each API", _calls_right),
        "task_success": of_dialogues("task success", _tasks_done),
        "dialogue_success": of_dialogues("dialogue success", lambda turns: [all(_tasks_done(turns))]),
    }
