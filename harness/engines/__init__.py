"""Engines turn token ids into token ids or scores."""

from harness.engines.base import Engine, EngineSettings
from harness.engines.checkpoint import resolve
from harness.engines.codec import Codec
from harness.errors import InputError
from harness.store.cache import Cache


def open_engine(model: str, settings: EngineSettings, cache: Cache) -> Engine:
    checkpoint = resolve(model, cache, weights=settings.engine != "server")
    parts = checkpoint, (codec := Codec(checkpoint.path)), settings, cache
    if settings.engine == "server":
        from harness.engines.server import ServerEngine

        return ServerEngine(*parts)

    from harness.engines import embedded, vllm

    obstacle = "it is not asked for" if settings.engine == "transformers" else vllm.obstacle(codec)
    if obstacle and settings.engine == "vllm":
        raise InputError(f"vLLM cannot run {model}: {obstacle}")
    engine = embedded.EmbeddedEngine(*parts) if obstacle else vllm.VllmEngine(*parts)
    if settings.workers:
        from harness.engines.cluster import ClusterEngine

        return ClusterEngine(engine)
    return engine
