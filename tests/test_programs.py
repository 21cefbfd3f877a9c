"""Templates that use one another, ask about each item or are narrowed, and their students."""

import json
import re
from pathlib import Path

import pytest
from samples import write_sample
from support import command, json_lines, tiny_teacher, write
from torch import tensor

import retort
from distill import lessons, teaching
from harness.engines import exact, scoring
from harness.engines.base import Completion
from harness.engines.embedded import EmbeddedEngine
from harness.prompting import job
from harness.prompting.thresholds import _best


@pytest.fixture
def squad(teacher):
    return write_sample("squad", "data") | {"model": teacher, "engine": "transformers"}


def test_a_template_sees_what_the_one_that_it_uses_wrote(squad):
    write("mine/_draft.jinja", "---\nmax_tokens: 4\n---\nDraft {{ question }}")
    final = write("mine/final.jinja", "---\nuses: {draft: _draft.jinja}\nmax_tokens: 4\n---\n[{{ draft }}]")
    [run] = retort.run(final, **squad)
    drafts = run.rows.filter(step="draft")["output"]
    prompts = run.prompts.filter(template="mine/final.jinja")["prompt"]
    assert len(drafts) == 4
    assert all(f"[{draft}]" in prompt for draft, prompt in zip(drafts, prompts, strict=True))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("---\nuses: {a: mine.jinja}\n---\nHi", "uses itself"),
        ("---\nuses: {a: _good.jinja}\n---\n{{ b }}", "'b' is undefined"),
        ("---\nuses: {a: _gone.jinja}\n---\nHi", "_gone.jinja"),
        ("---\nuses: {a: _good.jinja, b: _other.jinja}\n---\nHi", "both give 'a'"),
        ("---\neach: question\n---\nHi", "no list"),
        ("---\neach: question\nlabels: [a, b, c]\n---\nHi", "two labels"),
    ],
)
def test_a_bad_chain_is_named_before_its_first_step(squad, monkeypatch, source, message):
    monkeypatch.setattr(EmbeddedEngine, "generate", lambda *_: pytest.fail("generation started"))
    write("_good.jinja", "Hi")
    write("_other.jinja", "---\nuses: {a: _third.jinja}\n---\nHi")
    write("_third.jinja", "Hi")
    result = command("run", write("mine.jinja", source), **squad)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_row_that_fails_late_is_recorded_and_the_rest_go_on(squad):
    write("_draft.jinja", "---\nmax_tokens: 2\n---\n{{ question }}")
    source = "---\nuses: {draft: _draft.jinja}\nmax_tokens: 2\n---\n"
    source += '{{ "x y " * (2000 if draft != "…" and question == "Who built Ives?" else 1) }}'
    result = command("run", write("mine.jinja", source), out="out.jsonl", **squad)
    assert (result.exit_code, "squad/Ives?" in result.stderr) == (1, True)
    rows = json_lines(Path("out.jsonl").read_text(encoding="utf-8"))
    assert [row["output"] is None for row in rows] == [False, True, False, False]


def test_a_long_context_is_narrowed_to_what_matches_and_that_is_said(squad, tmp_path, capsys):
    context = "Nothing of note is here. " * 200 + "Ives is known for cheese. " + "Nor is it here. " * 200
    data = {
        "data": [
            {"paragraphs": [{"context": context, "qas": [{"id": "1", "question": "Ives is known for?"}]}]}
        ]
    }
    options = squad | {"data": write("long.json", json.dumps(data)), "max_tokens": 2}
    options["model"] = str(tiny_teacher(tmp_path / "short", max_position_embeddings=200))
    [prompt] = retort.render("direct", **options)
    assert "Ives is known for cheese." in prompt.text
    assert 180 < prompt.tokens <= 198
    retort.run("direct", **options)
    assert "1 prompts were too long" in capsys.readouterr().err
    row = {"task": "table", "input": ["q", "c"], "data": write("a.csv", f"q,c\nWhy cheese?,{context}\n")}
    assert "q: Why cheese?" in retort.render("zero-shot", **options | row)[0].text
    with pytest.raises(retort.InputError, match="too long"):
        retort.run(write("whole.jinja", "{{ context }}"), **options)


@pytest.mark.parametrize(
    ("scores", "golds", "threshold"),
    [
        ([1, 2, 3, 4], [-1, -1, 1, 1], 2.5),
        ([-3, -2, -1], [-1, 1, 1], -2.5),
        ([1, 2], [-1, -1], 2),
        ([1, 2], [1, 1], 1 - 1 / 64),
    ],
)
def test_the_best_threshold(scores, golds, threshold):
    assert _best(scores, golds) == threshold


def test_thresholds_come_from_dev_one_for_each_label_and_never_from_test(teacher):
    options = write_sample("corgi-classify", "data") | {"model": teacher, "engine": "transformers"}
    [on_dev], [on_test] = (retort.run("direct", **options, split=split) for split in ("dev", "test"))
    assert on_test.manifest.program.main.thresholds == on_dev.manifest.program.main.thresholds
    assert len(set(on_dev.manifest.program.main.thresholds)) == 3
    # In dev, every row is ANB and none is DI.
    assert all("ANB" in labels and "DI" not in labels for labels in on_dev.values.values())


def test_odds_that_could_round_either_way_are_settled(teacher, monkeypatch):
    settled = []
    monkeypatch.setattr(scoring, "Float64", lambda: settled.append(1) or exact.Float64())
    options = write_sample("msmarco-rerank", "data") | {
        "model": teacher,
        "engine": "transformers",
        "cache": False,
    }
    [plain] = retort.run("relevance", **options)
    before = len(settled)
    monkeypatch.setattr(scoring, "between_steps", lambda _: True)
    [careful] = retort.run("relevance", **options, batch_size=1)
    assert len(settled) - before == 4
    assert plain.rows["scores"].to_list() == careful.rows["scores"].to_list()
    assert [exact.between_steps(tensor([gap, 0.0])) for gap in (1 / 64, -1 / 64 + 1e-5, 1 / 32, 0.0)] == [
        True,
        True,
        False,
        False,
    ]


def test_a_teachers_scores_soften_the_truth_and_few_noes_are_kept():
    row = retort.Example("a", "1", {})
    assert lessons._chances(row, [1, -1], [0, 0], 0.5) == [(0, 0.75), (1, 0.25)]
    chances = lessons._chances(row, [-1] * 500 + [1], None, 0.5)
    assert (len(chances), chances[-1]) == (lessons.MOST_NEGATIVES + 1, (500, 1.0))


@pytest.mark.parametrize("helps", [True, False])
def test_a_teacher_labels_rows_and_gives_reasons_only_if_it_beats_the_baselines(
    teacher, students, monkeypatch, helps
):
    monkeypatch.setattr(teaching, "_beats_baselines", lambda _: helps)
    write("data/train.csv", "text,label\nfine,good\nawful,bad\nunknown,\n")
    write("data/dev.csv", "text,label\nnice,good\n")
    table = {
        "task": "table",
        "data": "data",
        "input": "text",
        "reference": "label",
        "labels": ["good", "bad"],
    }
    bundle = retort.distill(
        **table,
        model=teacher,
        engine="transformers",
        student=students["bart"],
        teachers=["reasoned"],
        epochs=1,
    )
    assert bundle.manifest.training.corpus.get("teacher's kept") == (1 if helps else None)
    assert (
        "<strategy:reason>" in (bundle.path / "model/tokenizer.json").read_text(encoding="utf-8")
    ) == helps


def test_an_untrained_student_that_is_no_worse_is_kept(teacher, students, capsys):
    options = write_sample("msmarco-rerank", "data") | {"model": teacher, "engine": "transformers"}
    training = retort.distill(
        **options, student=students["mt5"], epochs=1, learning_rate=1e-12
    ).manifest.training
    assert (training.epoch, training.dev_by_epoch) == (0, [training.untrained])
    assert "no better on dev" in capsys.readouterr().err


@pytest.mark.parametrize("failing", [{0}, {1, 2}, {3}, {0, 1, 2, 3}])
def test_outputs_stay_with_their_rows_across_chunks_and_gaps(teacher, monkeypatch, failing):
    def echo(engine, requests, _):
        for place, request in enumerate(requests):
            number = int(re.search(r"row (\d)", engine.codec.decode(request.prompt))[1])
            if number not in failing:
                yield {place: Completion(engine.codec.encode(f"reply {number}"), True)}

    monkeypatch.setattr(job, "PROMPTS_AT_A_TIME", 2)
    monkeypatch.setattr(EmbeddedEngine, "_generate", echo)
    data = write("rows.csv", "id,text\nd,row 0\nb,row 1\nc,row 2\na,row 3\n")
    options = {"task": "table", "input": ["text"], "model": teacher, "engine": "transformers", "cache": False}
    [run] = retort.run(write("echo.jinja", "{{ text }}"), data=data, **options)
    assert [(id, value) for (_, id), value in run.each_value()] == [
        (id, None if number in failing else f"reply {number}") for number, id in enumerate("dbca")
    ]
