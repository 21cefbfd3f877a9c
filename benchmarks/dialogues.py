"""How often does a gold state find the gold number of rows? And how good is the checker of translations?

python benchmarks/dialogues.py X_RISAWOZ
"""

import json
import random
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import retort
from harness.tasks import open_task
from harness.tasks.risawoz import schema
from harness.tasks.risawoz.database import database_in

PLANTED = 200


def turns(data, language):
    return retort.data(data / f"{language}_fewshot.json", task="risawoz")


def calls(data, language, originals):
    """Each call's outcome. The Chinese dialogues are the originals, whose calls gave the gold counts."""
    database = database_in(
        open_task("risawoz", {"databases": data, "language": language}).resources, language
    )
    for turn, original in zip(turns(data, language), originals, strict=True):
        if api := (gold := turn.input["gold"])["api"]:
            wanted = schema.constraints(gold["state"], api)
            if len(database.find(api, wanted)) == gold["matches"]:
                yield "right"
            elif wanted.keys() < schema.constraints(original.input["gold"]["state"], api).keys():
                yield "the translated state lost a slot"
            elif not all(database.find(api, {slot: value}) for slot, value in wanted.items()):
                yield "a value is in no row or mapping"
            else:
                yield "the gold call had other constraints"


def changed(turn, state=None, acts=None, user=None, response=None):
    gold = turn.input["gold"] | {
        name: value for name, value in (("state", state), ("acts", acts)) if value is not None
    }
    reference = json.loads(turn.answers[0]) | ({"response": response} if response else {})
    fields = turn.input | {"gold": gold} | ({"user": user} if user else {})
    return replace(turn, input=fields, references=(retort.Reference(json.dumps(reference)),))


def errors(source, turn, others, database):
    """Every error that can be planted in a turn, with its kind."""
    gold, response = turn.input["gold"], json.loads(turn.answers[0])["response"]

    def wrong(key, value):
        """Another value that the data has for the slot, a wrong digit, and the English left in."""
        english = {*source.input["gold"]["state"].items()} | {
            (f"{a[1]}-{a[2]}", a[3]) for a in source.input["gold"]["acts"]
        }
        options = {
            "another value": sorted(others[key]),
            "a wrong digit": [re.sub(r"\d", lambda digit: str((int(digit[0]) + 3) % 10), value, count=1)],
            "English": sorted(each for slot, each in english if slot == key),
        }
        for kind, values in options.items():
            values = [
                each for each in values if database.canonical(key, each) != database.canonical(key, value)
            ]
            if values:
                yield kind, random.Random(turn.id + key).choice(values)

    for key, value in gold["state"].items():
        yield "state: a lost slot", changed(turn, state={k: v for k, v in gold["state"].items() if k != key})
        for kind, other in wrong(key, value):
            yield f"state: {kind}", changed(turn, state=gold["state"] | {key: other})
            if value in turn.input["user"] and turn.input["before"]["state"].get(key) != value:
                yield f"text: {kind}", changed(turn, user=turn.input["user"].replace(value, other))
    for place, (*act, value) in enumerate(gold["acts"]):
        for kind, other in wrong(f"{act[1]}-{act[2]}", value) if value else ():
            yield (
                f"act: {kind}",
                changed(turn, acts=[*gold["acts"][:place], [*act, other], *gold["acts"][place + 1 :]]),
            )
            if value in response:
                yield f"text: {kind}", changed(turn, response=response.replace(value, other))


def checker(data):
    task = open_task("risawoz", {"databases": data})
    pairs = list(zip(turns(data, "en"), turns(data, "fr"), strict=True))
    known = task.review(pairs).findings
    flagged = {id for id, _, _ in known}
    print(f"Untouched French: {len(known)} findings in {len(flagged)} of {len(pairs)} turns")
    others = {}
    for _, turn in pairs:
        gold = turn.input["gold"]
        for key, value in (*gold["state"].items(), *((f"{a[1]}-{a[2]}", a[3]) for a in gold["acts"] if a[3])):
            others.setdefault(key, set()).add(value)
    database = database_in(task.resources, "fr")
    # Only in turns with no finding, so that any finding is about the planted error.
    clean = [pair for pair in pairs if pair[1].id not in flagged]
    by_kind = {}
    for source, turn in clean:
        for kind, damaged in errors(source, turn, others, database):
            by_kind.setdefault(kind, []).append((source, damaged))
    total = Counter()
    for kind, planted in sorted(by_kind.items()):
        planted = random.Random(0).sample(planted, min(PLANTED, len(planted)))
        findings = [task.review([pair]).findings for pair in planted]
        counts = {"planted": len(planted), "found": sum(map(bool, findings))}
        counts["corrected"] = sum(any(corrected for *_, corrected in each) for each in findings)
        total.update(counts)
        print(kind, counts)
    print("all", dict(total), f"{total['found'] / total['planted']:.1%}")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    originals = turns(data, "zh")
    for language in ("zh", "en", "fr", "ko", "enhi"):
        outcomes = Counter(calls(data, language, originals))
        print(f"{language}: {outcomes['right'] / outcomes.total():.1%}", dict(outcomes))
    checker(data)
