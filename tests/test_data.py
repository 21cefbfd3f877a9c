import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, json_lines, write

import retort
from harness.tasks import open_task
from harness.tasks.splits import Splits

TEXT = "Outsiders are noisy, really noisy so ban them"
ANN = """\
T1\tPremise2Justification 0 19;21 33\tOutsiders are noisy really noisy
A1\tQuadrantType T1 fact

T2\tPremise1Conclusion 37 45\tban them
A2\tQuadrantType T2 policy
T3\tCollective 0 9\tOutsiders
T4\tProperty 14 19\tnoisy
T5\tAuthority 0 1\tO
R1\trelated Arg1:T3 Arg2:T4\t
T6\tCounterNarrativeC 0 1\tO
#1\tAnnotatorNotes T6\tSays who?
T7\tCounterNarrativeFree 0 1\tO
#2\tAnnotatorNotes T7\tBe kind.
#3\tAnnotatorNotes T3\tA remark, which is no reply
"""
words = st.text(st.characters(exclude_categories=("C", "Z")), min_size=1, max_size=8)
lines = st.lists(words, min_size=1, max_size=6).map(" ".join)


def read(folder, **options):
    return retort.data(folder, task="contrahate", language="en", **options)


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_brat(start, newline):
    write("split/hate_tweet_007.txt", start + TEXT + newline)
    write("split/hate_tweet_007.ann", start + ANN.replace("\n", newline))
    write("split/hate_tweet_8.txt", "Just rude")
    write("split/hate_tweet_8.ann", "T1\tNonArgumentative 0 9\tJust rude\nE1\tNonArgumentative:T1 \n")
    write("split/.DS_Store", "\0")
    write("split/._hate_tweet_8.ann", "\0")
    [example] = read("split", track=2)
    assert example.id == "007"
    assert example.references == (("Says who?", "evidence"), ("Be kind.", "free"))
    assert example.input == {
        "text": TEXT,
        "language": "en",
        "justification": "Outsiders are noisy really noisy",
        "justification_type": "fact",
        "conclusion": "ban them",
        "conclusion_type": "policy",
        "collective": "Outsiders",
        "property": "noisy",
        "pivot": "",
    }
    assert read("split")[0].input == {"text": TEXT, "language": "en"}


@given(st.lists(words, min_size=2, max_size=8), st.lists(st.just("") | lines, max_size=4), st.booleans())
def test_conll_lines_are_strategies(tokens, replies, last_newline):
    rows = [f"{token}\tO\tJustification\tO\tO\tO\tO\tFact\tO" for token in tokens[:-1]]
    rows.append(f"{tokens[-1]}\tO\tO\tConclusion\tO\tO\tO\tO\tPolicy")
    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/hate_tweet_1.conll", "\n".join(rows))
        write(f"{folder}/hate_tweet_1.cn", "\n".join(replies) + "\n" * last_newline)
        [example] = read(folder, track=2)
    strategies = ["deny-conclusion", "deny-stereotype", "evidence", "free"]
    assert list(example.references) == [pair for pair in zip(replies, strategies, strict=False) if pair[0]]
    assert example.input["text"] == " ".join(tokens)
    assert example.input["justification"] == " ".join(tokens[:-1])
    assert (example.input["conclusion"], example.input["conclusion_type"]) == (tokens[-1], "policy")


@given(lines, lines)
def test_brat_keeps_any_text(text, reply):
    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/hate_tweet_1.txt", text)
        write(f"{folder}/hate_tweet_1.ann", f"T1\tCounterNarrativeA 0 1\tx\n#1\tAnnotatorNotes T1\t{reply}")
        [example] = read(folder)
    assert (example.input["text"], example.answers) == (text, [reply])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"hate_tweet_1.ann": b""}, "hate_tweet_1.ann has no .txt"),
        ({"hate_tweet_1.ann": b"", "hate_tweet_1.txt": b" "}, "hate_tweet_1.ann is empty"),
        ({"hate_tweet_1.ann": b"\nnonsense", "hate_tweet_1.txt": b"x"}, "hate_tweet_1.ann, line 2"),
        ({"hate_tweet_1.ann": b"", "hate_tweet_1.txt": b"se\xf1or"}, "hate_tweet_1.txt is not UTF-8"),
        ({"hate_tweet_1.ann": b"", "hate_tweet_1.txt": b"x", "hate_tweet_2.txt": b"x"}, "2.txt has no .ann"),
        ({"hate_tweet_1.conll": b"a\tO\tO\n"}, "line 1: expected 9"),
        ({"hate_tweet_1.conll": b"a" + b"\tO" * 8, "hate_tweet_1.cn": b"\n\n\n\nfifth"}, ".cn, line 5"),
        ({"notes.md": b""}, "holds no contrahate data"),
    ],
)
def test_bad_files_are_named(files, message):
    Path("split").mkdir()
    for name, content in files.items():
        Path("split", name).write_bytes(content)
    result = command("data", "split", task="contrahate", language="en")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_language_and_split_are_found(data):
    rows = json_lines(command("data", data, task="contrahate").stdout)
    assert [(row["input"]["language"], row["id"]) for row in rows] == [
        *(("en", id) for id in ("21", "22", "23", "24")),
        *(("es", id) for id in ("13", "14", "15")),
    ]
    assert list(rows[0]) == ["id", "input", "references"]
    assert [row.id for row in retort.data(data, task="contrahate", language="es", split="test")] == [
        "16",
        "17",
        "18",
    ]


@pytest.mark.parametrize("given", ["", "english/dev"])
def test_training_rows_that_are_in_dev_or_test_are_left_out(data, given, capsys):
    for leak, source in ((1, "dev/hate_tweet_21"), (2, "test/hate_tweet_25")):
        text = (data / f"english/{source}.txt").read_text()
        write(data / f"english/train/hate_tweet_{leak}.txt", f"@someone {text.upper()} https://example.org/x")
    rows = Splits(open_task("contrahate", {"language": "en"}), data / given).training()
    assert [row.id for row in rows] == [str(id) for id in range(3, 21)]
    assert "2 (en/1, en/2)" in capsys.readouterr().err


def test_a_split_takes_no_shots_from_a_neighbour_in_another_language(data):
    shutil.move(data / "spanish/train", data / "english/train_sp")
    rows = Splits(open_task("contrahate", {"language": "en"}), data / "english/dev").training()
    assert [row.id for row in rows] == [str(id) for id in range(1, 21)]


def test_one_id_in_two_splits_is_refused(data):
    shutil.copytree(data / "english/dev", data / "english/dev_old")
    with pytest.raises(retort.InputError, match="en/21 is in both"):
        read(data)


@pytest.mark.parametrize("layout", ["brat", "conll"])
@pytest.mark.parametrize(
    ("language", "split", "rows", "with_references"),
    [
        ("en", "train", 568, 555),
        ("en", "dev", 80, 79),
        ("en", "test", 77, 0),
        ("es", "train", 90, 90),
        ("es", "dev", 17, 17),
    ],
)
def test_real_counts(real_data, layout, language, split, rows, with_references):
    examples = retort.data(real_data / layout, task="contrahate", language=language, split=split)
    assert (len(examples), sum(bool(example.references) for example in examples)) == (rows, with_references)
