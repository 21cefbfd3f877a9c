import re
import shutil

import pytest
from hypothesis import settings
from support import DEMO, SHARED, SMOL, TINY_TRAINING, tiny_student, tiny_teacher

import retort
from harness.prompting import translating
from harness.selection.candidates import Candidate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """One cache for all tests, and never the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RETORT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def real_data():
    if not SHARED.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return SHARED


@pytest.fixture
def shared(real_data):
    return real_data.parent


@pytest.fixture
def data(tmp_path):
    """A copy of the sample that a test may change."""
    return shutil.copytree(DEMO, tmp_path / "data")


@pytest.fixture(scope="session")
def teacher(tmp_path_factory):
    """Random weights: for tests of everything around the model."""
    return str(tiny_teacher(tmp_path_factory.mktemp("teacher")))


@pytest.fixture
def options(teacher, data):
    return {
        "task": "contrahate",
        "data": data,
        "language": "en",
        "model": teacher,
        "engine": "transformers",
        "max_tokens": 6,
    }


@pytest.fixture(scope="session")
def students(tmp_path_factory):
    return {family: str(tiny_student(family, tmp_path_factory.mktemp(family))) for family in ("mt5", "bart")}


@pytest.fixture(scope="session")
def shipping(students):
    """A real teacher, and a student small enough to learn the sample in seconds."""
    teaching = {"model": SMOL, "engine": "transformers", "teachers": ["deny-stereotype"]}
    return {"task": "contrahate", "data": DEMO, "student": students["mt5"], **teaching, **TINY_TRAINING}


@pytest.fixture(scope="session")
def shipped(shipping, tmp_path_factory):
    return retort.ship(**shipping, runs=tmp_path_factory.mktemp("shipped"))


@pytest.fixture
def translator(monkeypatch):
    """Call it with a word list. The teacher then translates by that, and cuts off a text with "endless"."""

    def by(words):
        def answer(_, questions, *__):
            texts = [
                re.sub(r"\w+", lambda word: words.get(word[0], word[0]), q.input["text"]) for q in questions
            ]
            return [Candidate("", "", "", 0, text, [], "cut off" * ("endless" in text)) for text in texts]

        monkeypatch.setattr(translating, "ask_aside", answer)

    return by
