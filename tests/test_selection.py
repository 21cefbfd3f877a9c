from pathlib import Path

import numpy as np
import pytest
import torch
from support import DEMO, ROOT

import retort
from distill.corpus import build_corpus
from harness.engines.codec import Codec
from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.engines.weights import load_model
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
    selector.knowing([(example("Price"), ["Prices go up."])]).save(tmp_path)
    stored = Selector.open(tmp_path, TASK.text, Cache(None))
    assert (
        list(map(ranked, selector.scores(asked)))
        == list(map(ranked, stored.scores(asked)))
        == [[1, 0], [0, 1]]
    )
    assert np.array_equal(stored.weights["en"], selector.weights["en"])
    assert stored.oddities(example("Up they went."), "Prices go up, they went.") == 0
    assert stored.oddities(example("Up they went."), "Prices up go.") == 2
    assert stored.oddities(example("Up prices"), "Prices go up prices.") == 1
    assert [stored.inventions(example(text), "Prices go up.") for text in ("Up", "#ThePRÍCE")] == [1, 0]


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


def selected(selector, said, *functions, nats=None):
    """`said` has a text of each strategy. One that starts with "Unfit" has failed a guard."""
    offers = [
        Candidate("en", "1", name, 0, text, [], "slur" if text.startswith("Unfit") else None)
        for name, text in zip("abcd", said, strict=False)
    ]
    sheet = Sheet(example("Pasta."), candidates=offers)
    judge = Judge(GUARDS, {name: name for name in "abcd"}, lambda: selector, lambda _: nats)
    for function in (*functions, "best"):
        candidates.FUNCTIONS[function]([sheet], judge)
    return [each.output for each in sorted(sheet.fit, key=lambda each: not each.chosen)]


def test_joining_leads_with_the_first_fit_strategy_and_keeps_to_the_guards(selector):
    said = "Unfit.", "Do you have any proof?", "That is not true.", "Do you have any proof?"
    assert selected(selector, said, "join") == ["Do you have any proof? That is not true."]


def test_a_poor_first_sentence_is_left_out_unless_its_strategy_must_lead(selector):
    said = "Why do you say that walls are rain?", "Taxes and wages are not rising.", "That is not true."
    known, nats = selector.knowing([(example("Food."), said)]), [-20, -3, -1]
    assert selected(known, said, "weigh", "level", "combine", nats=nats)[0] == f"{said[1]} {said[2]}"
    assert selected(known, said, "weigh", "level", "join", nats=nats)[0] == f"{said[0]} {said[1]}"


def test_an_unlikely_odd_or_invented_sentence_gives_way_however_similar_it_is(selector):
    said = "Do you have any proof?", "Taxes and wages are not rising.", "That is not true."
    plain = f"{said[0]} {said[2]}"

    def knowing(targets, text="Food."):
        return selector.knowing([(example(text), targets)])

    def is_kept(selector, nats):
        return selected(selector, said, "weigh", "join", nats=[-1, nats, -1])[0] != plain

    assert is_kept(knowing(said), -30)
    assert not is_kept(knowing(said), -44)
    assert not is_kept(knowing(said[::2]), -30)
    assert not is_kept(knowing(said, "Taxes, wages: rising!"), -30)
    assert selected(knowing(said[::2]), said, "familiar", "join") == [plain]


def test_a_weight_is_the_log_probability_of_the_output(shipped):
    bundle, options = shipped[0], {"data": DEMO, "language": "en", "track": 1, "limit": 1}
    run = retort.predict(bundle.path, **options)
    row = min((each for each in run.candidates if each.scores and each.tokens), key=lambda each: each.scores)
    assert max(score for each in run.candidates for score in each.scores) <= 0
    codec, model = Codec(bundle.path / "model"), load_model(bundle.path / "model").cpu()
    tag = next(step.tag for step in bundle.program.asks if step.name == row.step)
    loss = model(
        input_ids=torch.tensor([codec.prompt(run.prompts["prompt"][0])]),
        decoder_input_ids=torch.tensor([[*codec.opening("", tag), *row.tokens]]),
        labels=torch.tensor([[*row.tokens, codec.ends[0]]]),
    ).loss.item()
    stored = Selector.open(bundle.path / "model/selector", TASK.text, Cache(None))
    odd = candidates.NATS_OF_AN_ODDITY * stored.oddities(run.examples[0], row.output)
    odd += candidates.NATS_OF_AN_INVENTION * stored.inventions(run.examples[0], row.output)
    weight = -loss * (len(row.tokens) + 1) - odd
    assert row.scores == [pytest.approx(weight - candidates.HIGHEST_WEIGHT, abs=1 / 8)]


def test_embeddings_are_those_of_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    embedder, texts = Embedder(Cache(None)), [*FOOD[:5], " ¿Qué?  性别 \n", "word " * 300]
    theirs = SentenceTransformer(str(embedder.checkpoint.path)).encode(texts, normalize_embeddings=True)
    assert np.allclose(embedder(texts), theirs, atol=1e-6)


def test_float32_embeddings_never_take_the_place_of_exact_ones():
    cache, exact = Cache(Path("cache.sqlite")), Embedder(Cache(None))(FOOD)
    quick = Embedder(cache, exact=False)
    assert 1e-9 < abs(quick(FOOD) - exact).max() < 1e-6
    assert abs(Embedder(cache)(FOOD) - exact).max() < 1e-12
    assert abs(quick(FOOD) - exact).max() < 1e-12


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
    assert covered == {"train": 636, "dev": 0, "test": 0}


@pytest.mark.parametrize(
    ("name", "digest"), [("sides", "bd6005f886f929ce"), ("endorses", "4dc4789d8415dce7")]
)
def test_a_stance_guard_is_as_bundles_know_it(name, digest):
    """Bundles name their guards. Other weights are another guard, which needs another name."""
    assert file_digest(ROOT / f"harness/tasks/contrahate/{name}.tsv")[:16] == digest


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
