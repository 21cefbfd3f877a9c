import csv
import io
import json
import re
import shlex
import tempfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, SMOL, command, json_lines, write

import retort

TABLE = {"task": "table", "input": ["Review text"], "reference": ["label"], "labels": ["good", "NA"]}
ROWS = [["007", 'Fine, "really"\nfine', "good"], ["8", "=1+1", "NA"]]
CLEAN = 'id,Review text,label\n007,"Fine, ""really""\nfine",good\n8,=1+1,NA\n'


def read(path, **options):
    return [[row.id, *row.input.values(), *row.answers] for row in retort.data(path, **TABLE | options)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\nOur reviews;;\n\n ID ;REVIEW_TEXT ;Label;\n"
        '007;"Fine, ""really""\nfine"; GOOD;\n;;;\n8;=1+1;na;\n\n',
        'label\tnotes\tid\treview text\ngood\tx\t007\t"Fine, ""really""\nfine"\nNA\t\t8\t=1+1',
        'id, Review text, label\n007, "Fine, ""really""\nfine", good\n8, =1+1, NA\n',
    ],
)
def test_files_as_people_save_them(text):
    # As in promptfoo 3069 and 2230.
    assert read(write("rows.csv", text)) == ROWS


def test_every_format_reads_alike():
    frame = pl.DataFrame(ROWS, ["id", "review_text", "label"], orient="row")
    frame.write_parquet("a.parquet")
    frame.write_ndjson("a.jsonl")
    frame.write_json("a.json")
    book = openpyxl.Workbook()
    book.active.append(["Notes on another sheet"])
    sheet = book.create_sheet()
    for row in (["Title"], [], ["Id", "Review text", "Label"], [7, *ROWS[0][1:]], [8.0, *ROWS[1][1:]]):
        sheet.append(row)
    sheet["A4"].number_format, sheet["B5"].data_type = "000", "s"
    book.save("a.xlsx")
    assert [read(f"a.{kind}") for kind in ("parquet", "jsonl", "json", "xlsx")] == [ROWS] * 4


def test_one_column_and_tabs_need_no_quotes():
    assert read(write("a.csv", 'Review text\nGood, bad; ugly\n"A, b"\n')) == [
        ["1", "Good, bad; ugly"],
        ["2", "A, b"],
    ]
    assert read(write("a.tsv", 'Review text\tlabel\n"Hi" she said\tgood\n')) == [
        ["1", '"Hi" she said', "good"]
    ]


def test_another_encoding_is_refused_or_named():
    Path("a.csv").write_bytes("Review text\nseñor\n".encode("cp1252"))
    assert "--encoding" in command("data", "a.csv", **TABLE).stderr
    assert read("a.csv", encoding="cp1252") == [["1", "señor"]]


cells = (
    st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\r\0\ufeff"))
    .map(str.strip)
    .filter(bool)
)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_reads_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("Review text", "label"), *rows])
    with tempfile.TemporaryDirectory() as folder:
        found = read(write(f"{folder}/a.csv", text.getvalue()), labels=[])
    assert [tuple(row[1:]) for row in found] == rows


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.csv", "", {}, "is empty"),
        ("a.csv", "review,label\nx,good\n", {}, "no column 'Review text'; it has 'review', 'label'"),
        ("a.csv", "Review text,label\nOne, two,good\n", {}, "line 2 has 3 cells"),
        ("a.csv", "Review text,label\nbroken\nline,good\n", {}, "line 2 has 1 cells"),
        ("a.csv", 'Review text,label\n"open,good\nx,good\n', {}, "line 3"),
        ("a.csv", "Review text,label\nx,great\n", {}, "line 2: 'great' is not among the labels"),
        ("a.csv", "id,Review text,label\n1,,good\n", {}, "id 1 is empty"),
        ("a.csv", "id,Review text\n1,x\n1,y\n", {}, "more than one row with the id 1"),
        ("a.csv", "id,Review text\n,x\n", {}, "line 2 has no id"),
        ("a.csv", "Review text,review text\nx,y\n", {}, "more than one column"),
        ("a.csv", CLEAN, {"input": []}, "--input"),
        ("a.csv", CLEAN, {"input": ["label"]}, "both an input and a reference"),
        ("a.csv", CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        ("a.jsonl", '{"Review text": "x"}\n[1]\n', {}, "line 2: expected an object"),
        ("a.jsonl", '{"Review text": "x"}\n{"Review text": \n', {}, "line 2 is not JSON"),
        ("a.xlsx", "not a workbook", {}, "cannot read a.xlsx"),
        ("a.parquet", "not Parquet", {}, "cannot read a.parquet"),
    ],
)
def test_bad_tables_are_named(name, text, options, message):
    result = command("data", write(name, text), **TABLE | options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_several_labels_and_predictions_in_a_table(teacher):
    options = TABLE | {"several": True, "labels": ["a", "b"]}
    options["data"] = write("dev.csv", 'Review text,label\nx,"B, a"\ny,\nz,"[""b""]"\n')
    assert [row.answers for row in retort.data(**options | {"path": "dev.csv"})] == [
        ['["a", "b"]'],
        ["[]"],
        ['["b"]'],
    ]
    found = retort.score(write("p.csv", "ID;Output\n1;a\n2;\n3;b\n"), **options)
    assert found.metrics == pytest.approx({"micro_f1": 0.8, "macro_f1": (1 + 2 / 3) / 2, "accuracy": 2 / 3})
    [run] = retort.run("zero-shot", **options, model=teacher, engine="transformers")
    assert all(set(labels) <= {"a", "b"} for labels in run.values.values())


def test_accuracy_on_text_minds_signs_and_punctuation():
    data = write("d.csv", "a,b\nw,-5\nx,3.5\ny,+\nz,New York\n")
    out = write("p.csv", "id;output\n1;5\n2;3,5\n3;-\n4;new  york\n")
    assert retort.score(out, task="table", data=data, input="a", reference="b").metrics["accuracy"] == 0.25


def test_a_metric_of_the_users_own():
    write("p/mine.py", "def shorter(output, reference):\n    return len(output) < len(reference)\n")
    write(
        "p/retort.toml",
        'task = "table"\ndata = "d.csv"\ninput = "a"\nreference = "b"\n'
        'score_with = ["mine.py:shorter", "bleu"]\n',
    )
    write("p/d.csv", "a,b\nx,long\ny,long\n")
    out = write("out.jsonl", '{"id": 1, "output": "s"}\n{"id": 2, "output": "longer"}\n')
    assert retort.score(out, project="p").metrics == {"shorter": 0.5, "bleu": 0}
    other = write(
        "p/other.json", '{"data": [{"paragraphs": [{"context": "c", "qas": [{"id": 1, "question": "q"}]}]}]}'
    )
    assert [row.id for row in retort.data(other, project="p", task="squad")] == ["1"]
    assert "there is no metric 'blue'" in command("score", out, project="p", score_with="blue").stderr


def test_the_tutorial(monkeypatch):
    """Its commands as they are written, on the real models, but for one epoch and a smaller teacher."""
    Path("examples").symlink_to(ROOT / "examples")
    manual = (ROOT / "docs/table.md").read_text(encoding="utf-8").split("\n## Options")[0]
    lines = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)).replace("\\\n", "").splitlines()
    for program, *arguments in (shlex.split(line, comments=True) for line in lines):
        if program == "cd":
            monkeypatch.chdir(*arguments)
            settings = Path("retort.toml").read_text(encoding="utf-8")
            settings = re.sub('model = ".*"', f'model = "{SMOL}"', settings).replace(
                "epochs = 3", "epochs = 1"
            )
            write("retort.toml", settings.replace('"auto"', '"transformers"'))
        else:
            result = command(*arguments)
            assert result.exit_code == 0, result.stderr
    rows = json_lines(Path("answers.jsonl").read_text(encoding="utf-8"))
    assert len(rows) == 8
    assert (
        json.loads(command("score", "answers.jsonl", "--json", split="test").stdout)["metrics"]["accuracy"]
        >= 0.75
    )


def test_an_accent_is_the_same_however_it_is_composed():
    options = {
        "task": "table",
        "input": "text",
        "reference": "word",
        "data": write("a.csv", "text,word\nx,caf\u00e9\n"),
    }
    found = retort.score(write("out.csv", "id,output\n1,cafe\u0301\n"), **options)
    assert set(found.metrics.values()) == {1}
