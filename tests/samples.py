"""A few invented, model-written rows in each task's own files."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from support import write

PLACES = [
    "Aldby",
    "Brent",
    "Corby",
    "Derry",
    "Elgin",
    "Frome",
    "Goole",
    "Hythe",
    "Ives",
    "Jura",
    "Kelso",
    "Leek",
]
PARTS = {"train": PLACES[:8], "dev": PLACES[8:10], "test": PLACES[10:]}


def facts(place):
    return [f"{place} lies on a river.", f" {place} is known for its cheese."]


def squad(places):
    paragraphs = [
        {
            "context": "".join(facts(place)),
            "qas": [
                {"id": place, "question": f"What is {place} known for?", "answers": [{"text": "its cheese"}]},
                {"id": f"{place}?", "question": f"Who built {place}?", "answers": [], "is_impossible": True},
            ],
        }
        for place in places
    ]
    return {"version": "v2.0", "data": [{"title": "Towns", "paragraphs": paragraphs}]}


def hotpotqa(places):
    return [
        {
            "_id": place,
            "question": f"What is made by the river at {place}?",
            "answer": "cheese",
            "supporting_facts": [[place, 0], [place, 2]],
            "context": [["Tea", ["Tea is a drink."]], [place, [facts(place)[0], " ", facts(place)[1]]]],
            "type": "bridge" if number % 2 else "comparison",
        }
        for number, place in enumerate(places)
    ]


def answering(places):
    return [
        {
            "query_id": PLACES.index(place),
            "query": f"what is {place} known for",
            "query_type": "description",
            "passages": [{"passage_text": text, "is_selected": 0} for text in facts(place)],
            "answers": ["Cheese"] if number % 2 else ["No Answer Present."],
            "wellFormedAnswers": [f"{place} is known for cheese."] if number % 2 else [],
        }
        for number, place in enumerate(places)
    ]


def corgi(places):
    return {
        "ori_sentence": np.array([f"女人都不懂{place}。" for place in places]),
        "bias_labels": np.array([[str(number % 2), "0", "1"] for number in range(len(places))]),
        "edit_sentence": np.array([f"有人不懂{place}。" for place in places], dtype=object),
    }


WORDS = {
    "en": ("Find me a cheap hotel in {}.", "Try {} Inn.", "Its score?", "It scores {}.", "Bye.", "cheap"),
    "fr": ("Un hôtel bon marché à {}.", "Essayez {} Inn.", "Sa note ?", "Il a {}.", "Salut.", "bon marché"),
}


def hotel(place, language):
    return {
        "name": f"{place} Inn",
        "area": place,
        "pricerange": WORDS[language][5],
        "score": f"{PLACES.index(place)}.5",
    }


def dialogue(place, language="en"):
    find, offer, ask, tell, bye, cheap = WORDS[language]
    row = hotel(place, language)
    state = {"Hotel-area": place, "Hotel-pricerange": cheap}
    found = ["Database search results: the number of successful matches is 1", row]
    turns = [
        (find.format(place), offer.format(place), state, ["Recommend", "Hotel", "name", row["name"]], found),
        (
            ask,
            tell.format(row["score"]),
            state | {"Hotel-name": row["name"]},
            ["Inform", "Hotel", "score", row["score"]],
            found,
        ),
        (bye, bye, state | {"Hotel-name": row["name"]}, ["Bye", "General", "", ""], []),
    ]
    return {
        "dialogue_id": place,
        "dialogue": [
            {
                "turn_domain": [act[1]],
                "user_utterance": [said, {}],
                "system_utterance": [response, {}],
                "belief_state": {"inform slot-values": values},
                "system_actions": [act],
                "db_results": results,
            }
            for said, response, values, act, results in turns
        ],
    }


def write_dialogues(folder, language):
    for role, places in PARTS.items():
        write(folder / f"{language}_{role}.json", json.dumps([dialogue(place, language) for place in places]))
    write(
        folder / f"db_{language}/hotel_{language}.json",
        json.dumps([hotel(place, language) for place in PLACES]),
    )
    sayings = {"hotel": {"pricerange": {WORDS[language][5]: ["low-priced"]}}}
    write(folder / f"mappings/{language}2canonical.json", json.dumps(sayings))


def write_dump(folder, posts, comments, history):
    for name, rows in (("Posts", posts), ("Comments", comments), ("PostHistory", history)):
        root = ElementTree.Element(name.lower())
        root.extend(
            [ElementTree.Element("row", {key: str(value) for key, value in row.items()}) for row in rows]
        )
        write(folder / f"{name}.xml", "\ufeff" + ElementTree.tostring(root, encoding="unicode"))
    return folder


def forum(folder, count):
    """Each post's author answers the one question about it."""
    posts = [(number, PLACES[number % len(PLACES)]) for number in range(1, count + 1)]
    said = ((2, 2, "Which ale of {}?"), (1, 3, "The dark one of {}."))
    return write_dump(
        folder,
        [{"Id": id, "PostTypeId": 1, "OwnerUserId": 1} for id, _ in posts],
        [
            {"PostId": id, "UserId": user, "CreationDate": day, "Text": text.format(id)}
            for id, _ in posts
            for user, day, text in said
        ],
        [
            {"PostId": id, "PostHistoryTypeId": 2, "CreationDate": 1, "Text": f"Beer {id} in {place}"}
            for id, place in posts
        ],
    )


def write_sample(task, folder):
    """Returns the options that name it."""
    folder, options = Path(folder), {}
    if task in ("risawoz", "clarify"):
        write_dialogues(folder, "en") if task == "risawoz" else forum(folder, 11)
        return {"task": task, "data": folder}
    for role, places in PARTS.items():
        if task == "msmarco-rerank":
            rows = (f'{p}\t{p}{n}\t{p} food\t"{text}\n' for p in places for n, text in enumerate(facts(p)))
            write(folder / f"top.{role}.tsv", "".join(rows))
            write(folder / f"qrels.{role}.tsv", "".join(f"{place}\t0\t{place}1\t1\n" for place in places))
        elif task == "table":
            rows = (f'{p},"{{""town"": ""{p}"", ""big"": false}}"\n' for p in places)
            write(folder / f"{role}.csv", "text,json\n" + "".join(rows))
            fields = {"big": {"type": "boolean"}, "town": {"enum": PLACES}}
            schema = {"type": "object", "properties": fields, "required": list(fields)}
            options = {
                "input": ["text"],
                "reference": ["json"],
                "json_schema": json.dumps(schema),
                "teachers": ["zero-shot"],
            }
        elif task.startswith("corgi"):
            write(
                folder / role / "non-biased.json",
                json.dumps([{"text": f"他住在{place}。"} for place in places]),
            )
            np.save(folder / "biased.npy", {name: corgi(own) for name, own in PARTS.items()})
        else:
            make = {"squad": squad, "hotpotqa": hotpotqa, "msmarco-qa": answering}[task]
            write(folder / f"{role}.json", json.dumps(make(places)))
    return {"task": task, "data": folder, **options}
