import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import DEMO, command, reseal, tiny_teacher, write

import retort
from harness.engines.decoding import Decoder


@pytest.fixture
def frozen(options):
    [run] = retort.run("evidence/en", **options)
    return retort.freeze(run.path.name, "frozen").path


@pytest.mark.parametrize(
    "shots", ["{count: 2}", "{choose: nearest, count: 2}", "{choose: cluster, clusters: 5, count: 1}"]
)
def test_a_frozen_run_needs_nothing_of_its_project(options, data, monkeypatch, shots):
    source = f"---\nshots: {shots}\n---\n{{% include '_shots.jinja' %}}{{{{ text }}}}"
    write("mine/_shots.jinja", "{% for shot in shots %}{{ shot.output }}{% endfor %}")
    [run] = retort.run(write("mine/mine.jinja", source), **options)
    assert command("freeze", run.path, "frozen").exit_code == 0
    for folder in (data, "mine", "runs"):
        shutil.rmtree(folder)
    moved = shutil.move("frozen", "moved élsewhere [1]")

    batches, decode = [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *args: batches.append(len(args[2])) or decode(*args))
    result = command("verify", moved)
    assert (result.exit_code, result.stdout) == (0, "Identical: 4 rows generated again.\n")
    assert sum(batches) == 4  # none came from the cache


@pytest.mark.parametrize(
    "name", ["rows.parquet", "manifest.json", "templates/evidence/en.jinja", "SHA256SUMS"]
)
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: write(path, "edited")])
def test_a_damaged_file_is_named(frozen, name, harm):
    harm(frozen / name)
    result = command("verify", frozen)
    assert result.exit_code == 1
    assert name in result.stdout


def test_an_added_template_is_named(frozen):
    write(frozen / "notes.txt", "harmless")
    assert retort.verify(frozen).identical
    added = write(frozen / "templates/new.jinja", "")
    assert retort.verify(frozen).differences == [f"{added} was added"]


def test_an_edited_output_is_found_under_fresh_checksums(frozen):
    rows = pl.read_parquet(frozen / "rows.parquet").to_dicts()
    rows[1] |= {"output": "Better.", "tokens": [*rows[1]["tokens"][:2], 5]}
    pl.DataFrame(rows).write_parquet(frozen / "rows.parquet")
    reseal(frozen)
    [difference] = retort.verify(frozen).differences
    assert "row en/22" in difference
    assert "token 3 was" in difference


def test_what_changed_is_named(frozen, data):
    manifest = json.loads((frozen / "manifest.json").read_text())
    manifest["environment"]["torch"] = "1.0"
    write(frozen / "manifest.json", json.dumps(manifest))
    reseal(frozen)
    assert retort.verify(frozen, data=data).identical
    write(data / "english/dev/hate_tweet_23.txt", "It is not the same tweet.")
    result = command("verify", frozen, model=tiny_teacher("other", seed=1), data=data)
    assert result.exit_code == 1
    for change in ("model file: model.safetensors was", "input of en/23 is not the same", "torch was 1.0"):
        assert change in result.stdout


def test_a_newer_format_is_refused(frozen):
    write(
        frozen / "manifest.json", (frozen / "manifest.json").read_text().replace('"format": 1', '"format": 2')
    )
    reseal(frozen)
    assert "needs a newer Retort" in command("verify", frozen).stderr


def test_a_bundle_and_its_frozen_run(shipped):
    bundle = Path(shutil.copytree(shipped[0].path, "bundle"))
    assert retort.verify(bundle).rows == 12
    assert retort.verify(bundle).identical
    frozen = retort.freeze(retort.predict(bundle, data=DEMO), "frozen")
    weights = bundle / "model/model.int8.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    assert retort.verify(bundle).differences == [f"{weights} is damaged or was edited"]
    assert weights.name in command("predict", bundle, data=DEMO).stderr
    assert retort.verify(frozen.path).identical


def test_an_edited_submission_is_found(shipped):
    submission = Path(shutil.copytree(shipped[1].path, "submission"))
    write(submission / "Tarea2_ingles.csv", "25,A better reply.\n")
    assert "Tarea2_ingles.csv is damaged" in retort.verify(submission).differences[0]
    reseal(submission)
    assert "Tarea2_ingles.csv does not hold" in retort.verify(submission).differences[0]


def test_the_kit_verifies_with_its_own_code_and_no_models(shipped, tmp_path):
    submission = shutil.copytree(shipped[1].path, "submission")
    assert "\ntransformers==" in Path(submission, "kit/requirements.txt").read_text()
    bare = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "none"), "ATEN_CPU_CAPABILITY": "default"}
    line = [sys.executable, "kit/retort.pyz", "verify", ".", "--data", DEMO, "--threads", "1"]
    printed = subprocess.check_output(line, cwd=submission, env=os.environ | bare, text=True)
    assert printed.endswith("Identical: 14 rows generated again.\n")
