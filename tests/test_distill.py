import copy
import csv
import gc
import resource
import shutil
import weakref
from pathlib import Path

import pytest
import torch
from support import DEMO, command, json_lines, process, write

import retort
from distill import training
from distill.corpus import build_corpus
from distill.loss import batch_loss
from distill.packing import save_student
from distill.settings import FLAN_T5_SMALL
from distill.vocabulary import extended_tokenizer, fit_embeddings
from harness.engines.checkpoint import resolve
from harness.engines.codec import Codec
from harness.engines.embedded import EmbeddedEngine
from harness.engines.weights import load_model
from harness.example import Reference
from harness.metrics.bleu import bleu
from harness.selection.candidates import Candidate, Sheet
from harness.store.cache import Cache
from harness.tasks.contrahate import ContraHate


def test_the_corpus_keeps_the_best_fit_outputs():
    replies = (Reference("That is not fair to them at all.", "a"), Reference("You are right.", "b"))
    examples = [retort.Example("en", "1", {"text": "x"}, replies), retort.Example("en", "2", {"text": "x"})]
    offers = [
        ("1", "That is not fair to them at", "cut off"),
        ("1", "Prove it.", None),
        ("1", "That is not fair to anyone.", None),
        ("1", "Prove it.", None),
        ("2", "Quite another thing entirely.", None),
        ("2", "You have no proof of it.", None),
        ("2", "You have no proof of that.", None),
    ]
    taught = [
        ("t", Sheet(examples[int(id) - 1], candidates=[Candidate("en", id, "t", 0, text, [], problem)]))
        for id, text, problem in offers
    ]
    corpus = build_corpus(ContraHate(), examples, taught, ["references"], bleu, None, keep=1)
    assert corpus.targets == {
        ("en", "1"): [replies[0], ("That is not fair to anyone.", "t")],
        ("en", "2"): [("You have no proof of it.", "t")],
    }
    assert corpus.counts == {
        "references kept": 1,
        "references dropped: agrees": 1,
        "teacher's kept": 2,
        "teacher's dropped: cut off": 1,
        "teacher's dropped: repeated": 1,
        "teacher's dropped: not among the best": 3,
    }


@pytest.mark.both_versions
@pytest.mark.parametrize("student", [FLAN_T5_SMALL, "mt5", "bart"])
@torch.no_grad()
def test_any_text_survives_and_the_stored_model_is_the_same(students, student, tmp_path):
    texts = [
        "¿Qué años? ¡Sí, niño… 1º!",
        '{"a": <b>} ~ \\',
        "性别偏见 🙂",
        " ".join(map(chr, range(0x4E00, 0x4E40))),
    ]
    path = resolve(students.get(student, student), Cache.open()).path
    old, model = Codec(path), load_model(path)
    tied = model.get_input_embeddings().weight is model.get_output_embeddings().weight
    inputs = {
        "input_ids": torch.tensor([old.encode("Is that true?")], device=model.device),
        "decoder_input_ids": torch.tensor([[0]], device=model.device),
    }
    before = model(**inputs).logits[0, 0, : len(old.tokenizer)]

    tokenizer = extended_tokenizer(old, texts, ["evidence"])
    for each in (model, twin := copy.deepcopy(model)):
        torch.manual_seed(0)
        fit_embeddings(each, old, tokenizer)
    assert all(map(torch.equal, model.parameters(), twin.parameters()))
    save_student(model, tokenizer, None, tmp_path)
    codec, stored = Codec(tmp_path), load_model(tmp_path)
    assert [codec.decode(codec.opening(text, "evidence")).strip() for text in texts] == texts
    assert codec.encode("Is that true?") == old.encode("Is that true?")
    assert codec.tokenizer.unk_token_id in codec.suppressed
    assert (
        (stored.get_input_embeddings().weight is stored.get_output_embeddings().weight)
        == tied
        == (student == "bart")
    )
    logits = stored(**inputs).logits[0, 0]
    after = logits[: len(before)]
    assert logits[len(before) :].max() <= after.max()  # no new token outshouts the old ones
    assert (after - before).abs().mean() < 0.1 * before.std()


@pytest.mark.both_versions
@pytest.mark.parametrize("student", [FLAN_T5_SMALL, "mt5", "bart"])
def test_the_loss_and_its_gradient_are_those_of_transformers(students, student):
    path = resolve(students.get(student, student), Cache.open()).path
    codec, model = Codec(path), load_model(path)
    if student == "bart":
        model.final_logits_bias += torch.linspace(0, 2, model.config.vocab_size, device=model.device)
    said = {
        "Is that true?": {"No.": 1.0, "It is not true at all.": 0.25},
        "Say why it is so.": {"I do.": 1.0},
    }
    batch = [
        (codec.prompt(text), [((codec.start, *codec.prompt(each)), weight) for each, weight in own.items()])
        for text, own in said.items()
    ]
    ours = batch_loss(model, batch)
    pairs = [(prompt, target[1:], weight) for prompt, targets in batch for target, weight in targets]
    with model.device:
        losses = [
            model(torch.tensor([prompt]), labels=torch.tensor([said])).loss for prompt, said, _ in pairs
        ]
        weights = torch.tensor([weight * len(said) for _, said, weight in pairs])
    theirs = torch.stack(losses) @ weights / weights.sum()
    assert ours.item() == pytest.approx(theirs.item(), rel=0.02 if student == FLAN_T5_SMALL else 1e-5)
    gradients = (torch.autograd.grad(each, model.get_input_embeddings().weight)[0] for each in (ours, theirs))
    assert torch.cosine_similarity(*(each.flatten() for each in gradients), 0) > 0.995


def test_ship_writes_every_id_once_in_each_file(shipped):
    bundle, submission = shipped
    ids = {"ingles": ["25", "26", "27", "28"], "castellano": ["16", "17", "18"]}
    names = [
        f"Tarea{track}_{language}.{kind}" for track in (1, 2) for language in ids for kind in ("csv", "tsv")
    ]
    assert [file.name for file in submission.files] == sorted(names)
    for file in submission.files:
        with file.open(encoding="utf-8", newline="") as text:
            rows = list(csv.reader(text, delimiter="," if file.suffix == ".csv" else "\t"))
        assert [id for id, _ in rows] == ids[file.stem.split("_")[1]]
        assert all(reply and "<" not in reply for _, reply in rows)
    record = bundle.manifest.training
    assert record.losses[-1] < record.losses[0] / 2
    assert record.dev_by_epoch[record.epoch - 1] == max(record.dev_by_epoch)
    assert record.corpus["references kept"] > 45
    assert record.corpus["teacher's kept"] > 10


def test_shipping_again_does_nothing_and_never_overwrites(shipped, shipping, monkeypatch):
    monkeypatch.setattr(EmbeddedEngine, "_generate", lambda *_: pytest.fail("generation started"))
    bundle, submission = shipped
    assert retort.ship(**shipping, runs=bundle.path.parent) == (bundle, submission)
    with pytest.raises(retort.InputError, match="--force"):
        retort.ship(**shipping | {"epochs": 1}, runs=bundle.path.parent)
    notes = write("mine/notes.txt", "mine")
    with pytest.raises(retort.InputError, match="Retort did not write it"):
        retort.distill(**shipping, out="mine", force=True)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("fault", ["student", "disk", "no dev", "long test row", "setting"])
def test_faults_are_found_before_the_teacher_starts(shipping, teacher, data, monkeypatch, fault):
    # As in DSPy 9520.
    monkeypatch.setattr(EmbeddedEngine, "generate", lambda *_: pytest.fail("generation started"))
    options = shipping | {"data": data}
    if fault == "student":
        options["student"], message = teacher, "not a seq2seq model"
    elif fault == "disk":
        usage, message = shutil.disk_usage(data)._replace(free=0), "GB free"
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    elif fault == "no dev":
        message = "found no dev split"
        for split in data.glob("*/dev"):
            shutil.rmtree(split)
    elif fault == "long test row":
        message = "example en/25"
        write(data / "english/test/hate_tweet_25.txt", "the long tweet " * 200)
    else:
        options["epochs"], message = 0, "epochs"
    result = command("ship", **options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_an_epochs_model_is_freed_with_its_job(shipping, teacher, monkeypatch):
    """Without the garbage collector, which does not know how large a model is."""
    loaded, load = weakref.WeakSet(), EmbeddedEngine._load
    alive, quick = [], {"model": teacher, "max_tokens": 2, "epochs": 3, "samples": 0}

    def counted(engine):
        load(engine)
        loaded.add(engine._model)
        alive.append(len(loaded))

    monkeypatch.setattr(EmbeddedEngine, "_load", counted)
    gc.disable()
    try:
        retort.distill(**shipping | quick, language="es", track=1, dev_rows=1, learn_from=["references"])
    finally:
        gc.enable()
    assert len(alive) >= 4
    assert max(alive) <= 2


def test_bart_learns_and_a_bundle_trains_further(shipping, students):
    options = shipping | {"student": students["bart"], "language": "es", "track": 1, "epochs": 2}
    first = retort.distill(**options, out="first")
    further = retort.distill(**options | {"epochs": 1}, out="further", start="first")
    assert further.manifest.training.losses[0] < first.manifest.training.losses[0] * 0.8
    assert retort.verify("further").identical
    assert {key[0] for key in retort.predict("further", data=DEMO).rows.select("dataset").rows()} == {"es"}


def test_training_resumes_to_the_same_bytes(shipped, shipping, monkeypatch):
    """It is stopped by Ctrl-C in mid-epoch, and then by a full disk."""
    steps, step = [], training._step

    def counted(*arguments):
        steps.append(1)
        if len(steps) == 41:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "_step", counted)
    with pytest.raises(KeyboardInterrupt):
        retort.distill(**shipping)
    [checkpoint] = Path("runs").rglob("checkpoint*.pt")
    room = checkpoint.stat().st_size * 3 // 4
    full = process(
        "distill",
        **shipping,
        popen={"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))},
    )
    assert "cannot" in full.communicate()[1].splitlines()[-1]
    assert full.returncode == 2
    resumed = retort.distill(**shipping)
    assert len(steps) == len(resumed.manifest.training.losses) + 1
    assert resumed.digest == shipped[0].digest
    assert not checkpoint.exists()


def test_predict_gives_the_submitted_replies(shipped):
    bundle, submission = shipped
    result = command(
        "predict", bundle.path, "--no-cache", data=DEMO / "english/test", out="out.jsonl", batch_size=1
    )
    assert result.exit_code == 0
    submitted = dict(ContraHate().read_submission(submission.path / "Tarea1_ingles.csv"))
    assert {row["id"]: row["output"] for row in json_lines(Path("out.jsonl").read_text("utf-8"))} == submitted
    asked = retort.predict(bundle.path, data=DEMO, strategy="evidence")
    assert asked.outputs != retort.predict(bundle.path, data=DEMO).outputs
    assert (
        "not trained on the strategy" in command("predict", bundle.path, data=DEMO, strategy="humour").stderr
    )


def test_an_unfit_output_gives_way_and_no_row_is_ever_missing(shipped, monkeypatch):
    bundle, _ = shipped
    options = {"data": DEMO, "language": "en", "track": 1, "split": "test"}
    usual = retort.predict(bundle.path, **options).outputs["en", "25"]
    monkeypatch.setitem(ContraHate.guards, "slur", lambda output, _: output in usual)
    assert retort.predict(bundle.path, **options).outputs["en", "25"] != usual
    monkeypatch.setitem(ContraHate.guards, "slur", lambda _, example: example.id == "25")
    for name in ("predict", "submit"):
        result = command(name, bundle.path, out=name, **options)
        assert result.exit_code == 1
        assert "en/25" in result.stderr
    assert not Path("submit").exists()


def test_up_to_three_runs(shipped):
    path, options = shipped[0].path, {"data": DEMO, "language": "es", "track": 2}
    names = [file.name for file in retort.submit(path, path, path, **options).files if file.suffix == ".csv"]
    assert names == ["Tarea2_castellano.csv", "Tarea2_castellano_2.csv", "Tarea2_castellano_3.csv"]
    with pytest.raises(retort.InputError, match="at most 3"):
        retort.submit(path, path, path, path, **options)


@pytest.mark.parametrize("format", ["transformers", "ctranslate2"])
def test_an_export_decodes_as_the_bundle_does(shipped, format):
    exported = retort.export(shipped[0].path, format=format, out="exported", data=DEMO)
    assert (exported.rows, exported.differing) == (7, 0)


@pytest.mark.parametrize(
    ("dev", "lean", "epoch"),
    [
        ([0.5, 0.5, 0.4], 0, 0),
        ([None, 0.44, 0.43, 0.42], 0, 1),
        ([None, 0.44, 0.43, 0.42], 0.05, 3),
        ([None, 0.44, 0.43, 0.3], 0.05, 2),
    ],
)
def test_a_later_epoch_is_kept_unless_it_is_worse_by_more_than_the_lean(dev, lean, epoch):
    assert training.History(dev=dev).best_epoch(lean) == epoch
