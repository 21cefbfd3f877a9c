import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import flags, tiny_teacher, write

import retort
from harness.engines import open_engine
from harness.engines.base import Decoding, EngineSettings, Request
from harness.engines.decoding import Decoder
from harness.engines.embedded import EmbeddedEngine
from harness.files import digest
from harness.store import environment
from harness.store.cache import Cache
from retort.api import prompting

tokens = st.lists(st.integers(0, 2), max_size=2).map(tuple)
calls = st.tuples(
    st.builds(Request, tokens, tokens, st.lists(tokens, max_size=1).map(tuple), st.integers(0, 1)),
    st.builds(
        Decoding,
        st.integers(1, 2),
        st.sampled_from([(), ("a",)]),
        st.sampled_from([None, "a"]),
        st.sampled_from([0.0, 1.0]),
        st.integers(0, 1),
    ),
)


@pytest.fixture
def decoded(monkeypatch, tmp_path):
    """The size of each batch that is really decoded, starting from an empty cache."""
    monkeypatch.setenv("RETORT_CACHE", str(tmp_path / "cache"))
    sizes, decode = [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *args: sizes.append(len(args[2])) or decode(*args))
    return sizes


@pytest.fixture(scope="module")
def engine(teacher):
    return open_engine(teacher, EngineSettings(engine="transformers"), Cache(None))


@given(st.lists(calls, min_size=10))
def test_keys_are_equal_only_for_equal_calls(engine, calls):
    assert len({engine.key(*call) for call in calls}) == len(set(calls))


def test_the_digest_never_changes():
    assert (
        digest(Request((1, 2)), Decoding(3), {"b": "ñ", "a": None})
        == "d80a84a63270bf24b93b126217e030d7221596d4543d6d831cae77e99ddf70ca"
    )


def test_what_misses_and_what_hits(options, decoded, teacher):
    # As in lm-evaluation-harness 4123 and 4063, and DSPy 10006.
    model = shutil.copytree(teacher, "copy")
    options |= {"split": "test", "model": model}

    def rows_decoded(source="{{ text }}", **more):
        decoded.clear()
        retort.run(write("mine.jinja", source), **options | more)
        return sum(decoded)

    assert rows_decoded(limit=3) == 3
    assert rows_decoded() == 1
    assert (
        rows_decoded("---\ndescription: new\n---\n{# a comment #}{{text}}\n", batch_size=2, model=teacher)
        == 0
    )
    assert (
        rows_decoded("{{ text }}!") == rows_decoded(max_tokens=5) == rows_decoded(precision="bfloat16") == 4
    )
    assert rows_decoded(cache=False) == 4
    weights = Path(model, "model.safetensors")
    before = weights.stat()
    tiny_teacher(model, seed=1)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rows_decoded() == 4


def test_an_interrupted_run_loses_only_its_batch(options, decoded, monkeypatch):
    options |= {"split": "test", "batch_size": 1}
    [unbroken] = retort.run("evidence/en", cache=False, runs="unbroken", **options)
    decoded.clear()
    counting = Decoder.decode

    def interrupted(*args):
        if len(decoded) == 3:
            raise KeyboardInterrupt
        return counting(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Decoder, "decode", interrupted)
        retort.run("evidence/en", **options)
    assert not Path("runs").exists()
    [resumed] = retort.run("evidence/en", **options)
    assert decoded == [1, 1, 1, 1]
    assert (resumed.path / "rows.parquet").read_bytes() == (unbroken.path / "rows.parquet").read_bytes()


def test_an_unchanged_run_returns_without_torch(options):
    [run] = retort.run("evidence/en", **options)
    code = "import sys; from retort.cli import app; app(standalone_mode=False); print('torch' in sys.modules)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "run", "evidence/en", *flags(options)], text=True
    )
    assert run.path.name in printed
    assert printed.endswith("False\n")


def fill_squares(path, numbers):
    def compute(missing):
        return ({place: str(number**2).encode()} for place, number in enumerate(missing))

    return Cache(path).fill("", [str(number) for number in numbers], numbers, compute, minor=True)


def test_two_processes_share_a_cache(tmp_path):
    path, work = tmp_path / "cache.sqlite", [list(range(150)), list(range(200, 50, -1))]
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as processes:
        results = list(processes.map(fill_squares, [path, path], work))
    assert results == [[str(number**2).encode() for number in numbers] for numbers in work]
    assert Cache(path).fill("", ["0", "200"], [0, 200], lambda _: pytest.fail("a miss")) == [b"0", b"40000"]


def test_a_damaged_cache_is_named():
    with pytest.raises(retort.InputError, match=r"cannot use the cache .*cache\.sqlite"):
        fill_squares(write("cache.sqlite", "not a database" * 99), [1])


def test_the_cache_still_hits_after_an_upgrade(options, monkeypatch):
    # As in Inspect 1478.
    [before] = retort.run("evidence", **options)
    newer = {name: f"{version}.1" for name, version in environment.versions().items()}
    for module in (environment, prompting):
        monkeypatch.setattr(module, "versions", lambda: newer)
    monkeypatch.setattr(EmbeddedEngine, "_generate", lambda *_: pytest.fail("it missed"))
    [after] = retort.run("evidence", **options)
    assert (after.outputs, after.manifest.environment["retort"]) == (before.outputs, newer["retort"])
