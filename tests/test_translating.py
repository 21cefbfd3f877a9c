import json

import pytest
from samples import write_sample
from support import command, write

import retort
from distill.settings import FLAN_T5_SMALL
from harness.tasks import TASKS
from retort.context import Context

WORDS = {"cheese": "queso", "Cheese": "Queso", "river": "río", "Beer": "Cerveza", "Aldby": "Villaldby"}


@pytest.mark.parametrize("task", [name for name in TASKS if name not in ("contrahate", "risawoz")])
def test_any_tasks_training_rows_are_translated_and_keep_their_shape(task, translator, teacher):
    translator(WORDS | {"女人都不懂Aldby": "Las mujeres"})
    options = write_sample(task, "data") | {"model": teacher, "engine": "transformers"}
    before = Context(options).splits().training()
    result = retort.translate("es", **options)
    context = Context(options)
    assert sorted(context.splits().training(), key=str) == sorted(before + result.examples, key=str)
    assert [row.input for row in result.examples] != [row.input for row in before]
    shape = context.task.shape
    for row in (row for row in result.examples if row.references):
        assert shape.text(shape.value(row.answers[0])) == row.answers[0]
        output = shape.assemble(row, shape.parts(row, row.answers[0])) if task != "hotpotqa" else None
        assert task in ("hotpotqa", "msmarco-rerank", "clarify") or output == row.answers[0]
        if task == "hotpotqa":
            assert {title for title, _ in json.loads(row.answers[0])["sp"]} <= dict(
                row.input["context"]
            ).keys()


def test_english_pairs_join_the_spanish_ones_and_track_1_sees_no_annotations(
    data, translator, teacher, capsys
):
    translator({"the": "el", "The": "El"})
    write(data / "english/train/hate_tweet_1.txt", "An endless tweet")
    options = {"task": "contrahate", "data": data, "model": teacher, "engine": "transformers"}
    assert len(retort.translate("es", **options).examples) == 19
    assert "1 rows are left out" in capsys.readouterr().err
    for track, fields in ((1, 2), (2, 9)):
        pool = Context(options | {"language": "es", "track": track}).pool
        assert (len(pool), {(row.dataset, row.input["language"], len(row.input)) for row in pool}) == (
            12 + 19,
            {("es", "es", fields)},
        )
    assert len(Context(options | {"language": "en"}).pool) == 20
    assert "exists" in command("data", options.pop("data"), translate="es", **options).stderr


def test_a_real_model_translates():
    data = write("train.csv", "text,reply\nThe house is big. I like it.,Thank you.\n")
    options = {"task": "table", "input": "text", "reference": "reply", "model": FLAN_T5_SMALL}
    [row] = retort.translate("de", data=data, **options).examples
    assert ("Haus" in row.input["text"], "Dank" in row.answers[0]) == (True, True)


def test_hashtags_alone_are_not_sent_to_the_teacher(translator, teacher):
    translator({"Hello": "Hola"})
    options = {"task": "table", "input": "text", "model": teacher, "engine": "transformers"}
    [row] = retort.translate("es", data=write("train.csv", "text\nHello. #endless 12\n"), **options).examples
    assert row.input["text"] == "Hola. #endless 12"
