"""Engines turn token ids into token ids or scores."""

from harness.engines.base import Engine, EngineSettings
from harness.engines.checkpoint import resolve
from harness.engines.codec import Codec
from harness.errors import InputError
from harness.store.cache import Cache


def open_engine(model: str, settings: EngineSettings, cache: Cache) -> Engine:
    from harness.engines import embedded, vllm

    checkpoint = resolve(model, cache)
    codec = Codec(checkpoint.path)
    if settings.engine != "transformers":
        obstacle = vllm.obstacle(codec)
        if obstacle is None:
            return vllm.VllmEngine(checkpoint, codec, settings, cache)
        if settings.engine == "vllm":
            raise InputError(f"vLLM cannot run {model}: {obstacle}")
    return embedded.EmbeddedEngine(checkpoint, codec, settings, cache)
