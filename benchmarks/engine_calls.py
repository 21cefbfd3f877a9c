"""What a run asks of its engine, so that a peer can be asked the same."""

import json
import time
from contextlib import contextmanager
from unittest.mock import patch

import retort
from harness.engines import embedded
from harness.engines.base import Engine


@contextmanager
def recording():
    """Every call to an engine, with its seconds but for those of loading the weights."""
    calls, cached, load = [], Engine._cached, embedded.EmbeddedEngine._load

    def recorded(engine, label, requests, decoding, work):
        calls.append(
            call := {"max_tokens": decoding and decoding.max_tokens, "seconds": -time.perf_counter()}
        )
        results = cached(engine, label, requests, decoding, work)
        call["seconds"] += time.perf_counter()
        call["rows"] = [
            row._asdict() | {"tokens": decoding and each[0]}
            for row, each in zip(requests, results, strict=True)
        ]
        return results

    def loading(engine):
        calls[-1]["seconds"] += time.perf_counter()
        load(engine)
        calls[-1]["seconds"] -= time.perf_counter()

    with patch.object(Engine, "_cached", recorded), patch.object(embedded.EmbeddedEngine, "_load", loading):
        yield calls


def through_api(template, options):
    with recording() as calls:
        began = time.perf_counter()
        runs = retort.run(template, **options)
    return runs[0], json.loads(json.dumps(calls)), time.perf_counter() - began
