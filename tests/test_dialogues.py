import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import dialogue, write_dialogues
from support import command, write
from typer.testing import CliRunner

import retort
from distill import pipeline
from harness.engines.base import Completion, EngineSettings
from harness.engines.embedded import EmbeddedEngine
from harness.prompting import job
from harness.store.cache import Cache
from harness.tasks import open_task
from harness.tasks.risawoz import schema
from harness.tasks.risawoz.database import database_in
from retort.cli import app
from retort.context import Context

DATA = {"task": "risawoz", "data": "data", "language": "en"}
ACCURACIES = ("jga", "da_accuracy", "api_accuracy", "task_success", "dialogue_success")


@pytest.fixture(autouse=True)
def two_languages(own_folder):
    for language in ("en", "fr"):
        write_dialogues(Path("data"), language)


def golds(**options):
    return {row.id: json.loads(row.answers[0]) for row in retort.data(**options)}


def score(rows, **options):
    write("out.jsonl", "\n".join(json.dumps({"id": id, "output": output}) for id, output in rows.items()))
    return retort.score("out.jsonl", **options).metrics


@pytest.mark.parametrize(
    ("turn", "change", "expected"),
    [
        (0, {"state": {"Hotel-area": "ives", "hotel-pricerange": ["Low-priced"]}}, {}),
        (0, {"state": {"hotel-area": "Ives"}}, {"jga": 5 / 6}),  # it is not the last call
        (1, {"state": {"hotel-area": "Ives"}}, {"jga": 5 / 6, "api_accuracy": 1 / 2}),
        (1, {"api": None}, {"api_accuracy": 1 / 2}),
        (1, {"acts": [["inform", "hotel", "score", "1"]]}, {"da_accuracy": 5 / 6}),
        (2, {"acts": [["greeting", "", "", ""]]}, {}),
        (1, {"response": "It is fine."}, {"ser": 1 / 6, "task_success": 1 / 2, "dialogue_success": 1 / 2}),
    ],
)
def test_damage_lowers_the_right_metric_by_the_right_amount(turn, change, expected):
    rows = golds(**DATA)
    rows[f"Ives/{turn}"] |= change
    found = score(rows, **DATA)
    assert (found.pop("bleu") < 1) == ("response" in change)
    assert found == pytest.approx(dict.fromkeys(ACCURACIES, 1) | {"ser": 0} | expected)


@pytest.mark.parametrize(
    ("language", "found"), [("zh", 537), ("en", 490), ("fr", 457), ("ko", 484), ("enhi", 280)]
)
def test_real_gold_scores_1_fits_the_schema_and_finds_its_rows(shared, language, found):
    folder = shared / "x-risawoz"
    options = {"task": "risawoz", "data": folder / f"{language}_fewshot.json", "language": language}
    scores = score(golds(**options), **options)
    assert [scores[name] for name in (*ACCURACIES, "bleu", "ser")] == [1] * 6 + [0]
    task = open_task("risawoz", {"language": language, "databases": folder})
    database, right = database_in(task.resources, language), 0
    for row in retort.data(**options):
        gold, parts = row.input["gold"], task.shape.parts(row, row.answers[0])
        assert re.fullmatch(schema.CHANGES_PATTERN, parts["changes"]) and re.fullmatch(
            schema.ACTS_PATTERN, parts["acts"]
        )
        assert json.loads(task.shape.assemble(row, parts)).items() <= json.loads(row.answers[0]).items()
        if api := gold["api"]:
            right += len(database.find(api, schema.constraints(gold["state"], api))) == gold["matches"]
    assert right == found


STATES = st.dictionaries(
    st.sampled_from([f"{domain}-{slot}" for domain, slots in schema.SLOTS.items() for slot in slots]),
    st.text(),
    max_size=4,
).map(schema.named_state)


@given(STATES, STATES)
def test_changes_lead_from_any_state_to_any_other(before, after):
    changes = schema.write_changes(before, after)
    assert re.fullmatch(schema.CHANGES_PATTERN, changes)
    assert schema.read_changes(before, changes) == after


def test_zero_shot_trains_on_other_languages_and_never_on_a_held_out_dialogue():
    write("data/fr_train.json", json.dumps([dialogue(place, "fr") for place in ("Aldby", "Ives", "Kelso")]))
    pool = Context(DATA | {"zero_shot": True}).pool
    assert [row.id for row in pool] == [f"fr/Aldby/{turn}" for turn in range(3)]
    assert {row.input["language"] for row in Context(DATA).pool} == {"en"}


def script(monkeypatch):
    """Whatever it is asked, the model has the same to say at each step."""
    says = {
        schema.CHANGES_PATTERN: "hotel area=Brent;",
        schema.ACTS_PATTERN: "request hotel star=;",
        None: "Which?",
    }

    def scripted(engine, requests, decoding):
        yield dict.fromkeys(
            range(len(requests)), Completion(engine.codec.encode(says[decoding.pattern]), True)
        )

    def hotels(engine, requests):
        yield {
            place: [-(name != "hotel") for name in ("none", *schema.SLOTS)] for place in range(len(requests))
        }

    monkeypatch.setattr(EmbeddedEngine, "_generate", scripted)
    monkeypatch.setattr(EmbeddedEngine, "_score", hotels)


def test_turn_by_turn_steps_get_gold_and_a_conversation_gets_its_own(teacher, monkeypatch):
    monkeypatch.setattr(job, "PROMPTS_AT_A_TIME", 2)
    script(monkeypatch)
    options = DATA | {"model": teacher, "engine": "transformers", "cache": False}
    turns, full = (retort.run("direct", **options, full=each)[0] for each in (False, True))
    gold, own = (" ".join(run.prompts.filter(id="Ives/1")["prompt"]) for run in (turns, full))
    assert all(
        text in gold for text in ("recommend hotel name=Ives Inn", "score=8.5", "inform hotel score=8.5")
    )
    assert all(text in own for text in ("Agent: request hotel star=;", "Found 1 in hotel: name=Brent Inn"))
    assert ("Brent" in gold, "Ives" in own) == (False, False)
    assert turns.values["en", "Ives/1"]["state"] == {"hotel-area": "Brent", "hotel-pricerange": "cheap"}

    frozen = retort.freeze(full, "frozen")
    shutil.rmtree("data")
    assert retort.verify(frozen.path).identical


def test_what_a_conversation_needs_is_named(teacher):
    options = DATA | {"model": teacher, "engine": "transformers"}
    write("data/en_test.json", json.dumps([{"dialogue_id": 1, "dialogue": [{"user_utterance": "Hello"}]}]))
    assert "only be answered with --full" in command("run", "direct", **options, split="test").stderr
    wrong = write("a.jinja", "---\nuses: {other: _acts.jinja}\n---\n{{ user }}")
    assert "the function plan cannot use" in command("run", wrong, "--full", **options).stderr
    shutil.rmtree("data/db_en")
    assert "put db_en beside the data" in command("run", "direct", "--full", **options).stderr


def test_one_student_learns_every_step_and_chats(teacher, students, monkeypatch):
    courses, train = [], pipeline.train
    monkeypatch.setattr(pipeline, "train", lambda *given: courses.append(given[1]) or train(*given))
    options = DATA | {"model": teacher, "engine": "transformers", "teachers": ["direct"], "dev_rows": 1}
    bundle, submission = retort.ship(**options, student=students["mt5"], epochs=1, limit=3)
    assert retort.verify(submission.path).identical
    [dev] = (each.metrics for name, each in bundle.manifest.training.scores.items() if "bundle" in name)
    best = max(bundle.manifest.training.untrained, *bundle.manifest.training.dev_by_epoch)
    assert best == pytest.approx((dev["jga"] + dev["da_accuracy"] + dev["bleu"]) / 3, abs=0.02)
    decode = bundle.engine(EngineSettings(), Cache(None)).codec.decode
    assert [decode(lesson.targets[0][0]) for lesson in courses[0][4:8]] == [
        "hotel name=Aldby Inn;",
        "hotel",
        "inform hotel score=0.5;",
        "It scores 0.5.",
    ]

    shutil.rmtree("data")
    script(monkeypatch)
    chat = CliRunner().invoke(app, ["predict", str(bundle.path), "--chat", "--no-cache"], "Hello\n\nBye.\n")
    assert (chat.exit_code, chat.stdout) == (0, "Which?\nWhich?\n")
    assert '{"state": {"hotel-area": "Brent"}, "api": "hotel"' in chat.stderr


def checked(change, **options):
    text = json.dumps([dialogue("Ives", "fr")], ensure_ascii=False).replace(*change)
    return retort.check(write("data/fr_dev.json", text), "data/en_dev.json", task="risawoz", **options)


def test_the_checker_corrects_what_is_certain_and_lists_the_rest():
    assert checked(("", "")).findings.is_empty()
    clean = retort.data("data/fr_dev.json", task="risawoz")
    for change in (('"Hotel-area": "Ives"', '"Hotel-area": "Jura"'), ("hôtel bon marché", "hôtel cheap")):
        result = checked(change)
        assert (set(result.findings["corrected"]), result.examples) == ({True}, clean)
    result = checked(("Il a 8.5", "Il a 3.5"), out="mended")
    assert result.findings.rows() == [("Ives/1", "'Il a 3.5.' does not say '8.5' for '8.5'", False)]
    assert retort.data(result.path, task="risawoz") == result.examples
    assert command("data", "data/fr_dev.json", task="risawoz", against="data/en_dev.json").exit_code == 1


def test_a_new_language_is_aligned_and_its_calls_find_the_rows(translator, teacher):
    translator({"cheap": "barato", "Inn": "Posada", "Try": "Pruebe"})
    result = retort.translate("es", **DATA, model=teacher, engine="transformers")
    first = result.examples[0]
    assert (result.findings.height, first.input["user"]) == (0, "Find me a barato hotel in Aldby.")
    assert first.input["before"] == {"state": {}, "acts": []}
    assert first.input["gold"]["acts"] == [["recommend", "hotel", "name", "Aldby Posada"]]
    spanish = Context(DATA | {"language": "es"})
    assert spanish.splits().training() == result.examples
    assert database_in(spanish.task.resources, "es").find(
        "hotel", {"name": "Brent Posada", "pricerange": "barato"}
    ) == [1]


def test_a_turn_that_is_left_out_still_comes_before_the_next(translator, teacher):
    translator({"Its": "endless"})
    _, third = retort.translate("es", **DATA, model=teacher, engine="transformers", limit=3).examples
    assert third.input["before"]["acts"] == [["inform", "hotel", "score", "0.5"]]
