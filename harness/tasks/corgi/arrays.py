"""Reading a `.npy` file that holds a pickle, without running anything that the pickle names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from harness.errors import blame

KNOWN = ("_reconstruct", "ndarray", "dtype", "scalar")


class _Inert:
    """Stands in for each of NumPy's callables, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "numpy" or name not in KNOWN:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only arrays are read")
        return _Inert


def read_pickled(path: Path) -> Any:
    """As plain lists, dictionaries, text and numbers."""
    with blame(f"cannot read {path}"), path.open("rb") as file:
        (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
        return _plain(_Reader(file).load())


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if not isinstance(value, _Inert):
        return value
    if value.state is None:  # a scalar
        return _unpacked(*value.arguments)[0]
    _, shape, kind, by_columns, content = value.state
    cells = _plain(content) if isinstance(content, list) else _unpacked(kind, content)
    places = np.arange(len(cells)).reshape(
        shape, order="F" if by_columns and isinstance(content, bytes) else "C"
    )
    return _nested(places.tolist(), cells)


def _unpacked(kind: _Inert, content: bytes) -> Any:
    """NumPy refuses to make objects of bytes, so this cannot be made to follow a pointer."""
    assert kind.state
    return np.frombuffer(content, np.dtype(kind.state[1] + kind.arguments[0])).tolist()


def _nested(places: Any, cells: list[Any]) -> Any:
    return [_nested(each, cells) for each in places] if isinstance(places, list) else cells[places]
