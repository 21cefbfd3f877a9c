import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import command, write

from harness import downloads, limits
from harness.downloads import Download, Source
from harness.tasks import TASKS

SUM = hashlib.sha256(b"rows").hexdigest()


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """From a server on loopback, which serves the folder `served`."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        def fetch(*wanted):
            monkeypatch.setattr(TASKS["squad"], "source", Source("someone", "CC0", wanted))
            return command("fetch", "squad", mirror=f"http://127.0.0.1:{server.server_port}")

        yield fetch
        server.shutdown()


def archive(files):
    Path("served").mkdir()
    with tarfile.open("served/a.tar.gz", "w:gz") as packed:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            packed.addfile(member, io.BytesIO(content))


def test_a_file_is_checked_shown_with_its_licence_and_not_fetched_twice(fetch):
    served = write("served/x/dev.json", "rows")
    wanted = Download("https://example.org/x/dev.json", "one/dev.json", sums={"*": SUM})
    assert "Licence: CC0" in fetch(wanted).stderr
    served.unlink()
    assert (fetch(wanted).exit_code, Path("data/one/dev.json").read_text()) == (0, "rows")
    mine = write("data/one/dev.json", "edited")
    assert (fetch(wanted).exit_code, mine.read_text()) == (1, "edited")


@pytest.mark.parametrize(("content", "code", "message"), [("other", 1, "checksum"), (None, 2, "404")])
def test_a_wrong_or_missing_file_leaves_nothing(fetch, content, code, message):
    write("served/dev.json" if content else "served/other", content or "")
    result = fetch(Download("https://example.org/dev.json", "dev.json", sums={"*": SUM}))
    assert (result.exit_code, message in result.stderr, list(Path("data").iterdir())) == (code, True, [])


def test_only_the_wanted_part_of_an_archive_is_unpacked(fetch):
    archive({"top/set/dev/a.txt": b"rows", "top/code.py": b"", "../../set/train/b.txt": b"b"})
    assert (
        fetch(Download("https://example.org/a.tar.gz", "all", ["set/*/*.txt"], {"dev/*": SUM})).exit_code == 0
    )
    assert sorted(map(str, Path("data").rglob("*.*"))) == [
        "data/all/set/dev/a.txt",
        "data/all/set/train/b.txt",
    ]


def test_too_large_an_archive_is_refused(fetch, monkeypatch):
    archive({"a.txt": b"0" * 2000})
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert "limit of 1,000 bytes" in fetch(Download("https://example.org/a.tar.gz", "all", ["*.txt"])).stderr


@pytest.mark.parametrize(
    ("task", "path"),
    [
        ("contrahate", "contrahate/conll"),
        ("squad", "squad/dev-v1.1.json"),
        ("corgi-detect", "corgi-pm/CORGI-PC_splitted_biased_corpus_v1.npy"),
    ],
)
def test_the_known_sums_are_the_real_datas(shared, task, path):
    [download] = [each for each in TASKS[task].source.downloads if each.sums]
    target = shared / path
    for pattern, expected in download.sums.items():
        assert downloads.checksum(list(target.rglob(pattern)) if target.is_dir() else [target]) == expected
