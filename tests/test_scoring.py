import json
import tempfile
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, write

import retort
from harness.engines.embedder import Embedder
from harness.metrics.bleu import bleu, bleu_max, corpus_bleu
from harness.metrics.cosine import best_cosine
from harness.metrics.scores import row_scores
from harness.metrics.word_vectors import GLOVE_MEMBER, word_vectors
from harness.selection.guards import first_problem
from harness.store.cache import Cache
from harness.tasks import open_task
from harness.tasks.contrahate import replies

TASK = {"task": "contrahate", "language": "en"}


@pytest.mark.parametrize(
    ("name", "language", "n", "expected"),
    [
        ("ingles", "en", 79, (0.58897, 0.46079, 0.41400)),
        ("castellano", "es", 17, (0.74396, 0.46452, 0.42355)),
    ],
)
def test_the_check_files(real_data, name, language, n, expected):
    file = real_data / f"check_dev_{name}.csv"
    found = json.loads(
        command("score", file, "--json", task="contrahate", data=real_data, language=language).stdout
    )
    assert found["n"] == n
    assert [found["metrics"][name] for name in ("sbert", "bleu", "bleu_max")] == pytest.approx(
        expected, abs=1e-4
    )
    assert found["metrics"]["word_vectors"] is None


def test_bleu_pools_references_and_bleu_max_does_not():
    output, references = ["a b c d e"], [["a b c d x", "x b c d e"]]
    assert bleu.rows(output, references) == pytest.approx([1])
    assert bleu_max.rows(output, references) == pytest.approx([(4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25])
    assert bleu.rows(["A b c d", "a b c"], [["a b c d"], ["a b c"]]) == [0, 0]


@pytest.mark.parametrize("file", ["vectors.txt", "glove.zip"])
def test_word_vectors(file):
    write("vectors.txt", "good 1 0\nbad 0 1\n")
    with zipfile.ZipFile("glove.zip", "w") as archive:
        archive.write("vectors.txt", GLOVE_MEMBER)
    rows = word_vectors(file, Cache(None)).rows
    assert rows(["good bad unknown", "Good", "bad"], [["good"], ["good"], ["good", "bad"]]) == pytest.approx(
        [0.5**0.5, 0, 1]
    )


@given(
    st.dictionaries(
        st.integers(0, 999).map(str),
        st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\r\0"), min_size=1).map(
            str.strip
        ),
        min_size=1,
    ),
    st.sampled_from(",\t"),
)
def test_a_submission_reads_back(outputs, separator):
    with tempfile.TemporaryDirectory() as folder:
        assert replies.read(write(f"{folder}/file", replies.write(outputs, separator))) == list(
            outputs.items()
        )


@pytest.mark.parametrize(
    "text",
    [
        '1,"No, never"\n2,NA\n',
        "1,No, never\n2,NA",
        "1.0,No, never\n2.0,NA",
        "\ufeffOur run\r\n\r\nID;Reply\r\n1;No, never;\r\n;;\r\n2;NA;\r\n",
        "hate_tweet_1\tNo, never\nhate_tweet_2\tNA\n",
        '"1","No, never"\n"2","NA"\n',
    ],
)
def test_submissions_as_people_save_them(text):
    assert replies.read(write("file.csv", text)) == [("1", "No, never"), ("2", "NA")]


def test_missing_rows_score_0_and_unknown_ones_nothing(data):
    rows = [{"id": example.id, "output": example.answers[0]} for example in retort.data(data, **TASK)]
    write("out.jsonl", "\n".join(map(json.dumps, [*rows[:3], {"id": 999, "output": "x"}])))
    result = command("score", "out.jsonl", "--json", data=data, **TASK)
    found = json.loads(result.stdout)
    assert (found["n"], found["metrics"]["sbert"], found["metrics"]["bleu"]) == pytest.approx((4, 0.75, 0.75))
    assert "999" in result.stderr
    assert "missing and count as wrong: 24" in result.stderr


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("21,a\n21,b\n", TASK, "more than one row for the ids 21"),
        ("7,a\n", TASK, "no id in"),
        ("21,a\nstray line\n", TASK, "line 2"),
        ('21,"open\n22,b\n', TASK, "line 2"),
        ('{"id": "21", "output": "a"}\n{"id": "22"}\n', TASK, "line 2"),
        ("21,a\n", {"task": "contrahate"}, "ids repeat across en and es"),
        ("25,a\n", TASK | {"split": "test"}, "no references"),
        ("21,a\n", TASK | {"word_vectors": "absent.txt"}, "absent.txt"),
    ],
)
def test_bad_predictions(data, text, options, message):
    result = command("score", write("out.csv", text), data=data, **options)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("output", "problem"),
    [
        ("What is your source for that claim?", None),
        ("Even if you are right about the noise, that is no reason to ban anyone.", None),
        ("...", "empty"),
        ("It is not not not not true.", "loop"),
        ("You have no proof of that. You have no proof of that.", "loop"),
        ("Lalalalalala.", "loop"),
        ("They are far too noisy so ban them!", "echo"),
        (
            "Shame on anyone who says: they are far too noisy, so ban them all. It is a lie and it hurts.",
            "echo",
        ),
        ("Ban them, as they seem noisy.", "restates"),
        ("Noisy? Ban them, as they seem so?", None),
        ("You're right about that.", "agrees"),
        ("Only scum would say so.", "slur"),
        ("Why call them rapefuges?", "slur"),
        ("Ask @someone first.", "link or tag"),
        ("That is wrong #BanThem", "link or tag"),
        ("Eso no es cierto, y lo sabes.", "wrong language"),
        ("=1+1 is a sum", "formula"),
        ("That is not true, because", "unfinished"),
        ("We need to stop the invasion and protect our country.", "endorses"),
        ("Immigrants are destroying our cities.", "endorses"),
        ("Do you have any proof that immigrants are destroying our cities?", None),
        ("Do you have a source?", None),
        ("Most immigrants are criminals.", "endorses"),
        ("Most immigrants are not criminals.", None),
        ("Why do you say that most immigrants are not criminals?", "endorses"),
        ("Why do you say that all immigrants are criminals?", None),
    ],
)
def test_guards(output, problem):
    example = retort.Example(
        "en", "1", {"text": "They are far too noisy, so ban them all https://example.org"}
    )
    assert first_problem(open_task("contrahate", {}).guards, output, example) == problem


@pytest.mark.parametrize("metric", [bleu, bleu_max, corpus_bleu("13a")])
def test_each_output_meets_its_own_references(metric):
    # As in sacrebleu 220. With rows and references transposed, both of these outputs would be right.
    texts = [" ".join(f"{letter}{n}" for n in range(5)) for letter in "abcd"]
    references = [texts[:2], texts[2:]]
    assert np.mean(row_scores(metric, [texts[2], texts[1]], references)) < 0.1
    assert np.mean(row_scores(metric, [texts[1], texts[2]], references)) == pytest.approx(1)


def test_a_cosine_does_not_depend_on_what_else_was_embedded():
    outputs = [f"How do you know {'that ' * count}they did it?" for count in range(12)]
    metric = best_cosine("", Embedder(Cache(None)))
    alone = [row_scores(metric, [output], [["Is there proof?"]])[0] for output in outputs]
    assert row_scores(metric, outputs, [["Is there proof?"]] * 12) == alone
