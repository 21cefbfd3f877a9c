import gzip
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from samples import answering, hotpotqa, write_sample
from sklearn.metrics import precision_recall_fscore_support
from support import ROOT, command, json_lines, write

import retort
from harness.metrics.bleu import corpus_bleu
from harness.metrics.labels import label_metrics
from harness.metrics.scores import row_scores
from harness.tasks import TASKS
from harness.tasks.squad import nearest_span

OTHERS = [name for name in TASKS if name != "contrahate"]


def scored(task, data, rows, **options):
    write("out.jsonl", "\n".join(json.dumps({"id": id, "output": output}) for id, output in rows.items()))
    return retort.score("out.jsonl", task=task, data=data, **options)


@pytest.mark.parametrize(
    ("task", "file", "data", "expected", "within"),
    [
        (
            "squad",
            "squad/preds_v1.1_logistic_regression.json",
            "squad/dev-v1.1.json",
            {"em": 0.40142, "f1": 0.50982},
            1e-5,
        ),
        (
            "msmarco-qa",
            "msmarco/eval_fixtures/dev_first_sentence_as_candidates.json",
            "msmarco/eval_fixtures/dev_as_references.json",
            {"rouge_l": 0.1208, "bleu_1": 0.1763},
            3e-4,  # the tokeniser has changed since
        ),
    ],
)
def test_check_values(shared, task, file, data, expected, within):
    found = retort.score(shared / file, task=task, data=shared / data).metrics
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=within)


def test_bm25s_order_scores_as_published(shared):
    options = {"task": "msmarco-rerank", "data": shared / "msmarco/top20.tsv"}
    rows = {
        row.id: [each["id"] for each in row.input["passages"]]
        for row in retort.data(**options | {"path": options["data"]})
    }
    found = scored(rows=rows, **options)
    assert (found.n, round(found.score, 3)) == (540, 0.409)


@pytest.mark.parametrize(
    ("task", "path", "split", "rows", "with_references"),
    [
        ("squad", "squad/xquad.es.json", None, 1190, 1190),
        ("squad", "squad/dev-v2.0.cs224n-half.json", None, 6078, 6078),
        ("hotpotqa", "hotpotqa", None, 103, 103),
        ("msmarco-qa", "msmarco/qna_v1.1_train_200.hf.json", None, 200, 200),
        ("msmarco-qa", "msmarco/qna_v1.1_1.native.jsonl", None, 1, 1),
        ("corgi-classify", "corgi-pm", "train", 4172, 4172),
        ("corgi-rewrite", "corgi-pm/test/biased.json", None, 521, 0),
        ("corgi-detect", "corgi-pm", "dev", 1032, 1032),
    ],
)
def test_real_counts(shared, task, path, split, rows, with_references):
    examples = retort.data(shared / path, task=task, split=split)
    assert (len(examples), sum(bool(example.references) for example in examples)) == (rows, with_references)


@pytest.mark.parametrize("task", OTHERS)
def test_the_references_score_1_and_a_missing_row_lowers_every_score(task):
    options = write_sample(task, "data") | {"split": "train"}
    options.pop("teachers", None)
    rows = json_lines(
        command("data", options["data"], **{k: v for k, v in options.items() if k != "data"}).stdout
    )
    right = {row["id"]: row["references"][0] for row in rows}
    best = {"ser": 0, "p@3": pytest.approx(1 / 3), "p@5": 0.2}
    found = scored(rows=right, **options).metrics
    assert found == {name: best.get(name, 1) for name in found}
    right.pop(rows[1]["id"])
    fewer = scored(rows=right, **options)
    assert fewer.n == len(rows)
    assert fewer.score < 1


@pytest.mark.parametrize("task", OTHERS)
def test_every_strategy_runs_freezes_and_verifies(task, teacher):
    options = write_sample(task, "data") | {
        "model": teacher,
        "engine": "transformers",
        "max_tokens": 24,
        "limit": 1,
    }
    strategies = [path.name for path in (ROOT / "prompts" / task).iterdir() if path.is_dir()]
    runs = retort.run(*strategies, **options)
    assert len(runs) == len(strategies) >= 2
    assert all(run.manifest.baselines and [each.n for each in run.scores.values()] == [1] for run in runs)
    assert retort.verify(retort.freeze(runs[-1], "frozen").path).identical
    assert runs[0].path.name in retort.report().read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("task", "variant"),
    [*((task, {}) for task in OTHERS if task != "risawoz"), ("msmarco-qa", {"well_formed": True})],
)
def test_each_task_ships_a_submission_that_verifies_and_scores(task, variant, teacher, students):
    options = (
        write_sample(task, "data")
        | variant
        | {
            "model": teacher,
            "engine": "transformers",
            "student": students["mt5"],
        }
    )
    bundle, submission = retort.ship(**options, epochs=2, learning_rate=1e-2, inputs_per_step=1, dev_rows=1)
    assert retort.verify(submission.path).identical
    [file] = submission.files
    predicted = retort.predict(bundle.path, data="data", split="test")
    assert retort.score(file, **options, split="test").metrics in [
        each.metrics for each in predicted.scores.values()
    ]
    assert not predicted.unanswered


@pytest.mark.parametrize(
    ("said", "span"),
    [
        ("the seine.", "the Seine"),
        ("Eiffel's tower", "Eiffel Tower"),
        ("in", "in"),
        ("Berlin", ""),
        ("1889", "1889"),
    ],
)
def test_an_answer_becomes_a_span(said, span):
    assert nearest_span(said, "Inside Paris, the Eiffel Tower rose in 1889, by the Seine") == span


def test_squad_abstention():
    write_sample("squad", "data")
    found = scored("squad", "data", {"Ives": "The cheese!", "Ives?": "", "Jura": "", "Jura?": "someone"})
    assert found.metrics == pytest.approx({"f1": (2 / 3 + 1) / 4, "em": 1 / 4})


def test_hotpotqa_joint_scores_by_type():
    rows = hotpotqa(["Ives", "Jura"])
    rows[1]["answer"] = "yes"
    write("lines.json", "\n".join(map(json.dumps, rows)))
    official = {"answer": {"Ives": "blue cheese", "Jura": "yes sir"}, "sp": {"Ives": [["Ives", 2]]}}
    result = command(
        "score",
        write("p.json", json.dumps(official)),
        "--json",
        task="hotpotqa",
        data="lines.json",
        by="type",
    )
    by = json.loads(result.stdout)["by"]
    assert set(by["bridge"]["metrics"].values()) == {0}
    expected = {"f1": 2 / 3, "sp_f1": 2 / 3, "joint_f1": 1 / 2, "em": 0, "sp_em": 0, "joint_em": 0}
    assert by["comparison"]["metrics"] == pytest.approx(expected)
    assert (
        "no field 'kind'" in command("score", "p.json", task="hotpotqa", data="lines.json", by="kind").stderr
    )


def test_msmarcos_three_layouts_read_alike():
    rows = answering(["Ives", "Jura"])
    write("lines.jsonl", "\n".join(map(json.dumps, rows)))
    hub = [
        row | {"passages": {"passage_text": [each["passage_text"] for each in row["passages"]]}}
        for row in rows
    ]
    write("hub.json", json.dumps(hub, indent=1))
    columns = {field: {str(n): row[field] or "[]" for n, row in enumerate(rows)} for field in rows[0]}
    Path("v2.json.gz").write_bytes(gzip.compress(json.dumps(columns).encode()))
    first, *others = (
        retort.data(name, task="msmarco-qa") for name in ("lines.jsonl", "hub.json", "v2.json.gz")
    )
    assert others == [first, first]
    [sentence] = retort.data("v2.json.gz", task="msmarco-qa", well_formed=True)
    assert sentence.answers == ["Jura is known for cheese."]
    found = scored("msmarco-qa", "hub.json", {"8": "Cheese", "9": "blue cheese"}).metrics
    expected = {"rouge_l": 2.44 * 0.5 / (1 + 1.44 * 0.5), "bleu_1": 0.5, "answerability_f1": 2 / 3}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_reciprocal_rank_counts_skipped_ranks_and_absent_queries():
    write("top.tsv", "1\ta\tq\tx\n2\ta\tr\tx\n1\tb\tq\ty\n")
    write("qrels.tsv", "1 0 b 1\n3\t0\tz\t1\n")
    found = retort.score(write("ranks.tsv", "1\tb\t4\n1\ta\t1\n"), task="msmarco-rerank", data="top.tsv")
    assert (found.n, found.score) == (2, 1 / 8)


def test_a_pickle_is_never_run():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    np.save("trap.npy", {"train": {"text": [Trap()]}})
    result = command("data", "trap.npy", task="corgi-detect")
    assert (result.exit_code, "asks to run" in result.stderr, Path("ran").exists()) == (2, True, False)


def test_mining_keeps_sentences_that_lean_and_gives_them_no_label(monkeypatch):
    from harness.tasks.corgi import sentences

    class Leaning:
        """The second axis is gender."""

        def __init__(self, *_):
            self.pieces = lambda text: [text[at : at + 2] for at in range(0, len(text), 2)]

        def __call__(self, texts):
            return np.array(
                [[1, sum(map(text.count, "她女母妻姐")) + 3 * text.count("温柔")] for text in texts]
            )

    monkeypatch.setattr(sentences, "Embedder", Leaning)
    write("train.txt", "天气很好。女人应该温柔。\n性格温柔。女人喝水。")
    assert [(row.input["text"], row.references) for row in retort.data("train.txt", task="corgi-detect")] == [
        ("女人应该温柔。", ())
    ]


label_sets = st.sets(st.sampled_from("abc")).map(sorted)


@given(st.lists(st.tuples(label_sets, label_sets), min_size=1, max_size=8), st.data())
def test_label_metrics_agree_with_scikit_learn_and_no_missing_row_gains(rows, data):
    rows.append((list("abc"), list("abc")))
    outputs, references = [json.dumps(row[0]) for row in rows], [[json.dumps(row[1])] for row in rows]
    said, wanted = ([[label in row[side] for label in "abc"] for row in rows] for side in (0, 1))
    gone = data.draw(st.integers(0, len(rows) - 1))
    for name, metric in label_metrics("abc", json.loads).items():
        average, measure = name.split("_")
        found = precision_recall_fscore_support(wanted, said, average=average, zero_division=0)
        score = np.mean(row_scores(metric, outputs, references))
        assert score == pytest.approx(found[["precision", "recall", "f1"].index(measure)])
        assert (
            np.mean(row_scores(metric, [*outputs[:gone], None, *outputs[gone + 1 :]], references))
            <= score + 1e-9
        )


def test_corpus_bleu_is_sacrebleus_and_reads_chinese_by_character():
    # As in sacrebleu 147.
    outputs, references = ["有人不懂数学。", "他们都很勇敢。"], [["有些人不懂数学。"], ["他们很勇敢。"]]
    expected = sacrebleu.corpus_bleu(outputs, [[each[0] for each in references]], tokenize="zh").score / 100
    assert np.mean(row_scores(corpus_bleu("zh"), outputs, references)) == pytest.approx(expected)
    assert 0.3 < expected < 0.9
    assert "tok:zh" in TASKS["corgi-rewrite"]().metrics(None)["bleu"].signature


def test_a_task_from_another_package(teacher, monkeypatch):
    """The code is the manual's."""
    manual = (ROOT / "docs/table.md").read_text(encoding="utf-8")
    write("site/mine.py", manual.split("```python\n# mine.py\n")[1].split("```")[0])
    write("site/prompts/plain/ask.jinja", "Reverse {{ text }}")
    write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    write("site/mine-1.dist-info/entry_points.txt", "[retort.tasks]\nreverse = mine:Reverse\n")
    monkeypatch.syspath_prepend("site")
    options = {"task": "reverse", "data": write("dev.txt", "abc\nxy\n")}
    assert scored(rows={"1": "cba", "2": "xy"}, **options).score == 0.5
    assert (
        len(retort.run("plain", model=teacher, engine="transformers", max_tokens=2, **options)[0].outputs)
        == 2
    )


def test_a_thousand_passages_a_query_stay_on_disk(teacher):
    lines = (f"{query}\t{n}\tquery {query}\t{'text ' * 400}{n}\n" for n in range(1000) for query in range(30))
    data = write("top.tsv", "".join(lines))
    tracemalloc.start()
    rows = retort.data(data, task="msmarco-rerank")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < data.stat().st_size / 20
    assert (len(rows), rows[7].input["passages"][-1]) == (30, {"id": "999", "text": f"{'text ' * 400}999"})

    data = write("top.tsv", "".join(f"1\t{n}\tquery\ttext {n}\n" for n in range(1000)))
    [run] = retort.run("relevance", task="msmarco-rerank", data=data, model=teacher, engine="transformers")
    assert sorted(map(int, *run.values.values())) == list(range(1000))
    assert run.examples == retort.data(data, task="msmarco-rerank")


def test_a_missing_row_counts_in_corpus_bleu_as_a_wholly_wrong_one():
    references = [["a b c d e f g h"], ["i j k l m n o p"]]
    for other in ("i j k l m n o p", "i", "x " * 8):
        given, missing = (
            np.mean(row_scores(corpus_bleu("13a"), ["a b c d e f g h", each], references))
            for each in (other, None)
        )
        assert missing <= given


def test_passages_as_a_spreadsheet_saves_them():
    clean = retort.data(write("a.tsv", '1\t7\tale\t"Dark" ale\n'), task="msmarco-rerank")
    saved = 'My run\t\t\t\n"QID"\t"pid"\t"query"\t"passage"\n"1"\t"7"\t"ale"\t"""Dark"" ale"\n\t\t\t\n'
    assert retort.data(write("a.tsv", saved), task="msmarco-rerank") == clean
    for text in ("1;7;ale;text\n", "1\t7\tale\ttext\n1\t8\tale\ttext\tremark\n"):
        assert "parted by tabs" in command("data", write("a.tsv", text), task="msmarco-rerank").stderr


@pytest.mark.parametrize(
    ("task", "file", "text"),
    [
        ("corgi-detect", "dev/non-biased.json", "<html>404</html>"),
        ("risawoz", "fr_dev.json", ""),
        (
            "table",
            "dev.es.translated.jsonl",
            '{"dataset": "table", "id": "9", "input": {"text": "a"}, "references": [["a"]]}',
        ),
    ],
)
def test_a_damaged_part_of_the_data_is_named_and_not_passed_over(task, file, text):
    options = write_sample(task, "data")
    write(f"data/{file}", text)
    with pytest.raises(retort.InputError, match=file):
        retort.data(**options)
