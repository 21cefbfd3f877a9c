import ast
import subprocess
import sys

import pytest
from support import ROOT
from typer.main import get_command

from harness.tasks import TASKS
from retort.cli.commands import app

NAMES = [
    '"table"' if name == "table" else name.split("-")[0] for name in TASKS
]  # "table" is a plain word too


def sources(*packages):
    return [file for package in packages for file in (ROOT / package).rglob("*.py")]


@pytest.mark.parametrize(("package", "above"), [("harness", {"distill", "retort"}), ("distill", {"retort"})])
def test_imports_go_one_way(package, above):
    for file in sources(package):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                assert not above & {module.split(".")[0] for module in modules}, file


def test_only_tasks_name_a_task():
    for file in sources("harness", "distill", "retort"):
        if ROOT / "harness/tasks" not in file.parents:
            text = file.read_text(encoding="utf-8").lower()
            assert not any(name in text for name in NAMES), file


def test_starting_imports_nothing_heavy():
    heavy = {"torch", "transformers", "scipy", "spacy", "sklearn"}
    for module, unwanted in (("retort.cli.commands", heavy), ("retort.cli", {"numpy", "polars", "pydantic"})):
        code = f"import sys, {module}; print({unwanted} & set(sys.modules))"
        assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_each_command_is_a_function_and_is_in_the_reference():
    import retort

    reference = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    for name, command in get_command(app).commands.items():
        assert callable(getattr(retort, name))
        section = reference.split(f"## `retort {name}`")[1].split("\n## ")[0]
        for option in command.params:
            assert (getattr(option, "help", None) or "") in section, "run `make docs`"
