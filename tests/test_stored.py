"""What a release stored opens in every later one. The folders in format1/ are never made again."""

import pytest
from support import ROOT, write

import retort

STORED = ROOT / "tests/format1"


@pytest.mark.parametrize("name", ["run", "frozen", "bundle"])
def test_it_verifies(name):
    verdict = retort.verify(STORED / name, model=str(STORED / "teacher") if name == "run" else None)
    assert (verdict.identical, verdict.rows > 0) == (True, True)


def test_a_run_opens_whole():
    run = retort.Run.open(STORED / "run")
    assert [row.id for row in run.examples] == ["21", "22", "23", "24"]
    assert run.frame["sbert"].mean() == pytest.approx(run.scores["en"].score)
    assert (len(run.shots), run.prompts.height, retort.compare(run).height) == (4, 4, 3)
    assert "Migrants waste our water" in retort.report(run, out="report.html").read_text(encoding="utf-8")


def test_a_bundle_predicts():
    data = write("new.csv", "text\nA fine day\nAn awful day\n")
    assert list(retort.predict(STORED / "bundle", data=data).outputs.values()) == ["good", "bad"]
