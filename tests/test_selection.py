import numpy as np
import pytest
from support import DEMO, ROOT

import retort
from distill.corpus import build_corpus
from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.example import Example, Reference
from harness.files import file_digest
from harness.metrics.bleu import bleu
from harness.selection import candidates
from harness.selection.candidates import Candidate, Judge, Sheet
from harness.selection.selector import Selector
from harness.store.cache import Cache
from harness.tasks.contrahate import GUARDS, ContraHate, written
from harness.text import sentences

TASK = ContraHate()
# What is said about food is answered about money, and the reverse: only a regression can know that.
FOOD = ["I love pizza.", "Soup is tasty.", "We ate bread.", "Rice for dinner.", "A cake for lunch."] * 3
SPORT = ["I love tennis.", "Golf is fun.", "We played football.", "A rugby match.", "He runs marathons."] * 3
MONEY, WEATHER = "Taxes and wages are rising.", "It will rain and snow tomorrow."


def example(text, *answers, dataset="en", id="1"):
    return Example(dataset, id, {"text": text}, tuple(map(Reference, answers)))


@pytest.fixture(scope="module")
def selector():
    rows = [example(text, MONEY) for text in FOOD] + [example(text, WEATHER) for text in SPORT]
    return Selector.fit(Embedder(Cache.open()), TASK.text, rows)


def test_the_selector_learns_from_references_and_is_stored_whole(selector, tmp_path):
    outputs = ["The forecast is storms.", "Prices and salaries go up."]
    asked = [(example("They cooked pasta."), outputs), (example("They play basketball."), outputs)]
    selector.knowing(["Prices go up."]).save(tmp_path)
    stored = Selector.open(tmp_path, TASK.text, Cache(None))
    assert (
        list(map(ranked, selector.scores(asked)))
        == list(map(ranked, stored.scores(asked)))
        == [[1, 0], [0, 1]]
    )
    assert np.array_equal(stored.weights["en"], selector.weights["en"])
    assert stored.is_familiar(example("Up they went."), "Prices go up, they went.")
    assert not stored.is_familiar(example("Up they went."), "Prices up go.")
    assert not stored.is_familiar(example("Up prices"), "Prices go up prices.")


def test_without_references_the_consensus_is_chosen(selector):
    outputs = ["Bananas are yellow.", "That is not true.", "That is false.", "It is not true at all."]
    assert ranked(selector.scores([(example("x", dataset="other"), outputs)])[0])[-1] == 0


def test_the_selector_picks_targets_only_for_rows_that_it_was_not_fitted_on(selector):
    rows = [
        example("They cooked pasta.", "The forecast is storms again."),
        example("They cooked pasta.", id="2"),
    ]
    offers = ["The forecast is storms.", "Prices and salaries go up."]
    taught = [
        ("t", Sheet(row, candidates=[Candidate(*row.key, "t", 0, text, [])]))
        for row in rows
        for text in offers
    ]
    corpus = build_corpus(TASK, rows, taught, ["teacher"], bleu._replace(rows=overlap), selector, keep=2)
    assert [text for targets in corpus.targets.values() for text, _ in targets] == offers


def overlap(outputs, references):
    return [
        len(set(output.split()) & set(answers[0].split()))
        for output, answers in zip(outputs, references, strict=True)
    ]


def test_joining_leads_with_the_first_fit_strategy_and_keeps_to_the_guards(selector):
    said = {
        "a": "Unfit.",
        "b": "Do you have any proof?",
        "c": "That is not true.",
        "d": "Do you have any proof?",
    }
    sheet = Sheet(
        example("Pasta."), candidates=[Candidate("en", "1", k, 0, text, []) for k, text in said.items()]
    )
    sheet.candidates[0].problem = "slur"
    judge = Judge(GUARDS, {name: name for name in said}, lambda: selector)
    for function in (candidates.join, candidates.best):
        function([sheet], judge)
    assert [each.output for each in sheet.fit] == ["Do you have any proof? That is not true."]
    assert sheet.fit[0].chosen


def test_written_replies_take_the_place_of_references(monkeypatch):
    own = Reference("Do you have any proof?", "evidence")
    monkeypatch.setattr(written, "_replies", lambda: {written.tweet_digest("@a_b It's so"): [own]})
    rows = [example("@a _ b It ' s so", "That is not true."), example("Other", "That is not true.", id="2")]

    def targets(*origins):
        return [
            each[0].text for each in build_corpus(TASK, rows, [], origins, bleu, None, 1).targets.values()
        ]

    assert targets("references", "written") == [own.text, "That is not true."]
    assert targets("references") == ["That is not true."] * 2


def test_no_written_reply_is_to_a_dev_or_test_tweet(real_data):
    covered = {
        split: sum(bool(TASK.written(row)) for row in retort.data(real_data, task="contrahate", split=split))
        for split in ("train", "dev", "test")
    }
    assert covered == {"train": 655, "dev": 0, "test": 0}


def test_the_stance_guard_is_as_bundles_know_it():
    """Bundles name their guards. Other weights are another guard, which needs another name."""
    assert file_digest(ROOT / "harness/tasks/contrahate/stance.tsv")[:16] == "bd6005f886f929ce"


def test_a_bundle_leads_with_the_strategy_that_is_asked_for(shipped):
    run = retort.predict(shipped[0].path, data=DEMO, strategy="evidence")
    leads = {
        (row.dataset, row.id): row.output
        for row in run.candidates
        if row.step == "asked evidence" and row.problem == "only a part"
    }
    offered = {
        key: [row.output for row in run.candidates if (row.dataset, row.id) == key and "evidence" in row.step]
        for key in leads
    }
    assert leads
    assert all(run.outputs[key].startswith(tuple(texts)) for key, texts in offered.items())


def test_sentences_join_to_the_text():
    text = "In the U.S. it rains. Why?  他说。She left\nfor good"
    assert sentences(text) == ["In the U.S. it rains. ", "Why? ", " 他说。", "She left\n", "for good"]
