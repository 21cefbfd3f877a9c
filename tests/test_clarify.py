import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from samples import forum, write_dump
from sklearn.metrics import average_precision_score
from support import command, json_lines, write

import retort
from distill import pipeline
from harness.tasks.base import Tools
from harness.tasks.clarify import dump
from harness.tasks.clarify.evpi import evpi

BODY = "My beer is flat."


def triple(comments, edits=()):
    """User 1 posts on day 1."""
    folder = write_dump(
        Path("dump"),
        [{"Id": 1, "PostTypeId": 1, "OwnerUserId": 1}, {"Id": 2, "PostTypeId": 2}],
        [{"PostId": 1, "UserId": user, "CreationDate": day, "Text": text} for user, day, text in comments],
        [
            {"PostId": 1, "PostHistoryTypeId": kind, "CreationDate": day, "Text": text}
            for kind, day, text in ((2, 1, BODY), *((5, *edit) for edit in edits))
        ],
    )
    return [each[2:] for each in dump.triples(folder)]


def test_the_question_is_the_first_fit_one_by_someone_else():
    unfit = ["Have you tried ice?", "See https://a.b/c?", "A duplicate?", "word " * 21 + "?", "No question."]
    comments = [(3, 5, "How old?"), (1, 2, "Anyone?"), *((2, 2, text) for text in unfit)]
    comments += [
        (2, 4, "@you Which yeast? Tell us."),
        (1, 6, "@them Ale yeast."),
        (1, 7, "Which yeast? Later."),
    ]
    assert triple(comments) == [(BODY, "Which yeast?", "Ale yeast.")]


def test_the_answer_is_what_an_edit_added_or_a_reply_whichever_is_closer():
    asked = [(2, 3, "Which yeast?")]
    edits = [(2, f"{BODY} Help me."), (4, "My beer is flat! Help me. The yeast was dry."), (6, "Gone.")]
    assert triple(asked) == triple(asked, edits[:1]) == []
    assert triple([*asked, (1, 5, "Thanks.")], edits) == [(BODY, "Which yeast?", "The yeast was dry.")]
    assert triple([*asked, (1, 5, "Which yeast? Mine.")], edits)[0][2] == "Which yeast? Mine."


def test_nothing_gives_the_original_away_and_training_sees_no_held_out_post():
    rows = json_lines(command("data", forum(Path("dump"), 300), task="clarify").stdout)
    assert [row["id"] for row in rows] == [str(id) for id in range(1, 301)]
    for row in rows:
        [own] = (each for each in row["input"]["candidates"] if [each["id"]] == row["references"][0])
        assert own["question"] == f"Which ale of {row['id']}?"
        assert [each["id"] for each in row["input"]["candidates"]] == [f"q{n}" for n in range(1, 11)]
        assert {int(each["question"][13:-1]) % 12 for each in row["input"]["candidates"]} == {
            int(row["id"]) % 12
        }
    assert all(15 < count < 45 for count in Counter(row["references"][0][0] for row in rows).values())
    train = retort.data("dump", task="clarify", split="train")
    assert {each["question"][13:-1] for row in train for each in row.input["candidates"]} == {
        row.id for row in train
    }


def test_the_published_files_and_each_gold_set():
    write("unix.com/post_data.tsv", 'postid\ttitle\tpost\n7\tSed\tIt says "no\n8\tAwk\tText\n')
    columns = [f"{kind}{n}" for kind in "qa" for n in range(1, 11)]
    write("unix.com/qa_data.tsv", "".join("\t".join([id, *columns]) + "\n" for id in ("postid", "7", "8")))
    write("unix.com/test_ids", "7\n")
    write("human_annotations", "a_unix,7,1,0 1 2,3\tb_unix,7,4,1 2 4,2\n")
    options = {"task": "clarify", "data": "unix.com", "split": "test"}
    [row] = retort.data(**options)
    ids = {each["question"]: each["id"] for each in row.input["candidates"]}
    file = write("out.jsonl", json.dumps({"id": "7", "output": [ids[f"q{n}"] for n in range(1, 11)]}))
    for gold, right in (("original", [0]), ("best", [1, 4]), ("valid", [1, 2])):
        expected = {f"p@{depth}": sum(at < depth for at in right) / depth for depth in (1, 3, 5)}
        expected["map"] = average_precision_score(np.isin(range(10), right), -np.arange(10))
        assert retort.score(file, **options, gold=gold).metrics == pytest.approx(expected)


def test_a_question_is_worth_the_answer_that_it_is_expected_to_get():
    vectors = {"q0": [1, 0.9], "q1": [1, 1], "q2": [0.9, 1], "a0": [1, 0], "a1": [1, 1], "a2": [0, 1]}
    tools = Tools({}, lambda texts: np.array([vectors[t] / np.linalg.norm(vectors[t]) for t in texts]))
    row = retort.Example("", "", {"candidates": [{"question": f"q{n}", "answer": f"a{n}"} for n in range(3)]})
    values = evpi(row, {"expected": ["a2", "a1", "a0"], "output": [3.0, 0.0, -3.0]}, tools)
    assert values[0] < values[1] < values[2]


def test_the_real_dump(shared):
    rows = retort.data(shared / "stackexchange/beer", task="clarify")
    assert (len(rows), {len(row.input["candidates"]) for row in rows}) == (86, {10})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<comments><row", "cannot read"),
        ("<comments><row Id='1'/></comments>", "a row lacks a field"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "Posts.xml">]><a>&b;</a>', "undefined entity"),
    ],
)
def test_a_bad_dump_is_named(text, message):
    write(forum(Path("dump"), 3) / "Comments.xml", text)
    result = command("data", "dump", task="clarify")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_student_can_learn_from_evpi_alone(teacher, students, monkeypatch):
    courses, train = [], pipeline.train
    monkeypatch.setattr(pipeline, "train", lambda *given: courses.append(given[1]) or train(*given))
    options = {"task": "clarify", "data": forum(Path("dump"), 11), "model": teacher, "engine": "transformers"}
    retort.distill(**options, student=students["mt5"], learn_from=["teacher"], limit=1, epochs=1, dev_rows=1)
    [run] = retort.run("evpi", **options, split="train", limit=1)
    values = run.rows.filter("chosen")["scores"][0].to_numpy()
    yeses = [lesson.targets[0][1] for lesson in courses[0]]
    assert max(yeses) == pytest.approx(1 / (1 + np.exp(-values.max())))
