"""Absurd input is refused quickly, and other people's files stay inside their folders."""

import gzip
import json
import re
import resource
import shutil
import zipfile
from pathlib import Path

import openpyxl
import pytest
from support import ROOT, command, process, reseal, write

import retort
from harness import limits
from harness.engines.base import Decoding, EngineSettings, Request
from harness.engines.embedded import EmbeddedEngine
from harness.engines.embedder import Embedder
from harness.prompting.templates import Template
from harness.store.cache import Cache

TABLE = {"task": "table", "input": "text"}


def caps():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("kind", ["field", "nesting", "sheet"])
def test_data_past_a_limit_is_refused_under_a_cap_on_memory_and_time(kind):
    if kind == "field":
        file, message = write("a.jsonl", json.dumps({"text": "x" * 50_000_000})), "the limit is 1,000,000"
    elif kind == "nesting":
        file, message = write("a.jsonl", '{"text": ' + "[" * 10**6 + "]" * 10**6 + "}"), "recursion limit"
    else:
        book, file, message = openpyxl.Workbook(), "a.xlsx", "limit of 50,000,000 cells"
        for row in range(1, 4000):
            book.active.cell(row, 1, "text")
        book.active["XFD2"] = "far"
        book.save(file)
    refused = process("data", file, **TABLE, popen={"preexec_fn": caps})
    assert message in refused.communicate()[1]
    assert refused.returncode == 2


def test_archives_past_their_limit(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    monkeypatch.setattr(limits, "SHEET_BYTES", 1000)
    Path("a.csv.gz").write_bytes(gzip.compress(b"text\n" * 1000))
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 2000)
    assert all(
        "limit of 1,000 bytes" in command("data", name, **TABLE).stderr for name in ("a.csv.gz", "a.xlsx")
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ 'x' * 10**12 }}", "4,000,000 characters"),
        ("{{ 9 ** (9 ** 9) }}", "4,000,000 characters"),
        ("{% for a in range(9999) %}{{ 'x' * 9999 }}{% endfor %}", "4,000,000 characters"),
        ("{% set s = 'x' %}" + "{% set s = s ~ s %}" * 50, "4,000,000 characters"),
        ("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "seconds"),
        (
            "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
            "seconds",
        ),
        ("{% include 'a.jinja' %}", "recursion"),
        *(
            ("{% set s = 'x' * 10**6 %}{{ " + growing + " }}", "4,000,000 characters")
            for growing in (
                *("s | center(10**12)", "s.zfill(10**12)", "s.replace('x', s)", "s | replace('x', s)"),
                *(
                    "s | map('upper') | join(s)",
                    "s.join(s)",
                    "'%999999999999s' % s",
                    "'%5.999999999f' % 1.5",
                    "'{0:x>999999999}'.format(s)",
                    "'{:>{}}'.format(s, 10**12)",
                ),
            )
        ),
    ],
)
def test_a_template_past_a_limit(monkeypatch, source, message):
    monkeypatch.setattr(limits, "RENDER_SECONDS", 0.2)
    with pytest.raises(retort.InputError, match=message):
        Template("a.jinja", {"a.jinja": source}).render(retort.Example("a", "1", {}), {})


def test_ordinary_filters_and_methods_stay_within_the_limits():
    source = "{{ s | replace('x', 'longer') | length }} {{ '%05d' % 12345678 }}"
    source += " {{ 'ab' | map('upper') | join(', ') }}"
    source += "{% filter upper | trim %} {{ '{:>3}'.format(7) }}a{% endfilter %} {{ 7 % 4 }}"
    source += "{{ ' id:12345678 {}'.format(1) }}"
    [turn], _ = Template("a.jinja", {"a.jinja": source}).render(
        retort.Example("a", "1", {}), {"s": "x" + "y" * 999_999}
    )
    assert turn.content == "1000005 12345678 A, B7A 3 id:12345678 1"


def test_outputs_replace_only_outputs(options):
    template = write("mine.jinja", "{{ text }}")
    assert command("run", template, out=template, **options).exit_code == 2
    assert template.read_text() == "{{ text }}"
    assert [command("run", template, out="out.jsonl", **options).exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("trick", ["metric", "link", "code"])
def test_a_strangers_bundle_runs_no_code_and_reads_nothing_outside(trick, tmp_path):
    bundle = shutil.copytree(ROOT / "tests/format1/bundle", tmp_path / "bundle")
    code = write(bundle / "model/trap.py", "open('ran', 'w')\n")
    if trick == "link":
        code.unlink()
        (bundle / "model/chat_template.jinja").symlink_to(write(tmp_path / "secret", "secret"))
    else:
        file = bundle / ("manifest.json" if trick == "metric" else "model/config.json")
        values = json.loads(file.read_text(encoding="utf-8"))
        if trick == "metric":
            values["options"]["score_with"] = [f"{code}:f"]
        else:
            values |= {"model_type": "trap", "auto_map": {"AutoConfig": "trap.Config"}}
        write(file, json.dumps(values))
        with (bundle / "SHA256SUMS").open("a") as sums:
            sums.write(f"{'0' * 64}  model/trap.py\n")
        reseal(bundle)
    result = command("predict", bundle, data=write("dev.csv", "text,label\nfine,good\n"))
    assert (result.exit_code, Path("ran").exists()) == (2, False)
    assert {"metric": "score_with", "link": "is a link", "code": "custom code"}[trick] in result.stderr


def test_a_row_that_the_engine_gives_up_on_fails_alone_and_is_tried_again(options, monkeypatch):
    generate = EmbeddedEngine._generate

    def all_but_one(*given):
        return ({place: done for place, done in batch.items() if place} for batch in generate(*given))

    template = write("mine.jinja", "Fails once: {{ text }}")
    with monkeypatch.context() as patch:
        patch.setattr(EmbeddedEngine, "_generate", all_but_one)
        assert command("run", template, **options).exit_code == 1
    assert command("run", template, **options).exit_code == 0


def test_too_long_a_text_for_the_embedder_is_counted(capsys):
    # As in sentence-transformers 4060.
    Embedder(Cache(None))(["word " * 300, "short"])
    assert "1 texts are over the embedder's 256 tokens" in capsys.readouterr().err


def test_constrained_json_cannot_loop_on_white_space_and_a_cut_off_one_is_no_output(teacher):
    # As in vLLM 8350 and 13260.
    schema = json.dumps({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]})
    options = TABLE | {
        "json_schema": schema,
        "data": write("a.csv", "text\nx\n"),
        "model": teacher,
        "engine": "transformers",
    }
    [run] = retort.run("zero-shot", **options, max_tokens=3)
    assert (run.problems, run.values) == ({"cut off": 1}, {})
    assert command("run", "zero-shot", **options, max_tokens=3).exit_code == 1
    pattern = Template(run.program.main.template, run.program.sources).settings.pattern
    assert [bool(re.fullmatch(pattern, "{" + gap + '"a":""}')) for gap in (" ", "  ", "\n")] == [
        True,
        False,
        False,
    ]


def test_a_students_output_passes_20_tokens_and_holds_no_special_one(shipped):
    # As in transformers 13424 and 29700.
    bundle = shipped[0]
    engine = bundle.engine(EngineSettings(), Cache(None))
    request = Request(engine.codec.prompt("Hi"), engine.codec.opening("", "evidence"))
    requests = [request._replace(candidate=number) for number in range(16)]
    tokens = [each.tokens for each in engine.generate(requests, Decoding(60, temperature=5))]
    assert max(map(len, tokens)) > 20
    assert engine.codec.controls.keys().isdisjoint(token for each in tokens for token in each)
