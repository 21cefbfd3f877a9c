"""Another engine's work, spread by Ray Data over workers that each hold that engine."""

import atexit
import os
import pickle
import shutil
import site
import tempfile
from collections.abc import Iterator
from importlib import util
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from huggingface_hub.constants import HF_HOME

from harness.engines import open_engine
from harness.engines.base import Completion, Decoding, Engine, EngineSettings, Request, shards
from harness.errors import InputError, blame
from harness.store.cache import Cache

SHARD_ROWS = 256
# Ray otherwise reports usage, and listens on every interface.
ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Worker:
    def __init__(self, model: str, digest: str, settings: EngineSettings, decoding: Decoding | None) -> None:
        self.engine, self.decoding = open_engine(model, settings, Cache(None)), decoding
        if self.engine.checkpoint.digest != digest:
            raise InputError(f"a worker has other files as {model}")

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        shard: dict[int, Request] = pickle.loads(batch["shard"][0])
        requests = list(shard.values())
        results = (
            self.engine.generate(requests, self.decoding) if self.decoding else self.engine.score(requests)
        )
        return {
            "results": [pickle.dumps({at: each for at, each in zip(shard, results, strict=True) if each})]
        }


class ClusterEngine(Engine):
    """Its results have the same keys as those of the engine that it spreads."""

    def __init__(self, local: Engine) -> None:
        if not util.find_spec("ray"):
            raise InputError("--workers needs Ray: install Retort's `ray` extra")
        super().__init__(local.checkpoint, local.codec, local.settings, local.cache)
        self.name, self.precision, self.promise, self.window = (
            local.name,
            local.precision,
            local.promise,
            local.window,
        )

    def _generate(self, requests: list[Request], decoding: Decoding) -> Iterator[dict[int, Completion]]:
        return self._spread(requests, decoding)

    def _score(self, requests: list[Request]) -> Iterator[dict[int, list[float]]]:
        return self._spread(requests, None)

    def close(self) -> None:
        """Workers end with their step."""

    def _spread(self, requests: list[Request], decoding: Decoding | None) -> Iterator[dict[int, Any]]:
        """Ray restarts a worker that dies, and gives it its shard again."""
        ray, settings = _connected(), self.settings
        workers = settings.workers or 1
        resources = ray.cluster_resources()
        threads = settings.threads or max(1, int(resources["CPU"]) // workers)
        gpus = settings.tensor_parallel if resources.get("GPU") else 0
        if workers * threads > resources["CPU"] or workers * gpus > resources.get("GPU", 0):
            raise InputError(
                f"the Ray cluster is too small for {workers} workers of {threads} CPUs and {gpus} GPUs"
            )
        size = min(settings.batch_size or SHARD_ROWS, -(-len(requests) // workers))
        items = [{"shard": pickle.dumps(shard)} for shard in shards(requests, size)]
        alone = self.resolved_settings().model_copy(update={"workers": None, "threads": threads})
        results = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
            Worker,
            batch_size=1,
            fn_constructor_args=(self.checkpoint.name, self.checkpoint.digest, alone, decoding),
            compute=ray.data.ActorPoolStrategy(size=min(workers, len(items))),
            num_cpus=threads,
            num_gpus=gpus,
        )
        with blame("a Ray worker failed"):
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                yield from map(pickle.loads, batch["results"])


def _connected() -> Any:
    """To the cluster at $RAY_ADDRESS, or else to one of our own on loopback."""
    address = os.environ.get("RAY_ADDRESS")
    os.environ.update({"RAY_USAGE_STATS_ENABLED": "0"} if address else ENVIRONMENT)
    import ray

    if not ray.is_initialized():
        quiet = {"log_to_driver": False, "logging_level": "ERROR"}
        with blame("cannot start Ray"):
            ray.init(address, **quiet) if address else _start(ray, quiet)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
    return ray


def _start(ray: Any, options: dict[str, Any]) -> None:
    """Even with usage reports off, Ray asks the clouds' metadata servers unless its home has this file."""
    home = Path(tempfile.mkdtemp(prefix="retort-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Its processes inherit that home, so they are told where the real one's models and packages are.
    with patch.dict(os.environ, HOME=str(home), HF_HOME=HF_HOME, PYTHONUSERBASE=site.getuserbase()):
        ray.init("local", include_dashboard=False, num_gpus=torch.cuda.device_count(), **options)
