"""Options: those given in a call, over those of retort.toml, over the defaults."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from distill.settings import DistillSettings
from harness.engines.base import EngineSettings
from harness.errors import InputError, blame
from harness.files import read_text
from harness.tasks import task_class
from harness.tasks.base import Role

PROJECT_FILE = "retort.toml"
SMOLLM2 = "HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951"
PATHS = ("data", "shots", "runs", "bundle", "submission")
NAMES_OR_PATHS = ("model", "student")


class Settings(EngineSettings, DistillSettings):
    """Any other key is an option of the task."""

    project: Path | None = Field(None, description="The folder of retort.toml; by default, here or above.")
    task: str | None = Field(None, description="The task's name.")
    data: Path | None = Field(None, description="A split, or a folder of train, dev and test splits.")
    split: Role | None = Field(None, description="Which split of such a folder to use.")
    shots: Path | None = Field(None, description="The training split; by default, the one with the data.")
    limit: int | None = Field(None, gt=0, description="Use only the first N examples.")
    model: str = Field(SMOLLM2, description="The teacher: a folder, or REPOSITORY[@REVISION] on the hub.")
    max_tokens: int | None = Field(None, gt=0, description="The longest output, in place of the template's.")
    strategy: str | None = Field(None, description="The strategy that the student tries first.")
    cache: bool = Field(True, description="Reuse and keep completions and embeddings.")
    runs: Path = Field(Path("runs"), description="Where runs land.")
    bundle: Path | None = Field(None, description="The project's bundle; by default, RUNS/bundle.")
    submission: Path | None = Field(
        None, description="The project's submission; by default, RUNS/submission."
    )
    force: bool = Field(False, description="Replace what Retort wrote there before.")


def find_project(folder: Path | str | None) -> Path | None:
    if folder is None:
        return next(
            (each for each in (Path.cwd(), *Path.cwd().parents) if (each / PROJECT_FILE).is_file()), None
        )
    if not Path(folder, PROJECT_FILE).is_file():
        raise InputError(f"{folder} is no project: it has no {PROJECT_FILE}")
    return Path(folder)


def read_project(folder: Path) -> dict[str, Any]:
    """Its settings, with paths taken from its folder rather than the working directory."""
    with blame(str(folder / PROJECT_FILE)):
        values = {"runs": "runs"} | _spelled_alike(tomllib.loads(read_text(folder / PROJECT_FILE)))
    named = (*NAMES_OR_PATHS, *(task_class(str(values["task"])).local_options if "task" in values else ()))

    def located(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [located(key, each) for each in value]
        if isinstance(value, str) and key in (*PATHS, *named):
            path = folder / Path(value).expanduser()
            if key in PATHS or path.exists() or ".py:" in value:  # FILE.py:FUNCTION
                return str(path.resolve())
        return value

    return {key: located(key, value) for key, value in values.items()}


def _spelled_alike(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in values.items()}
