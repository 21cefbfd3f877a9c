"""Values that would not all fit in memory, kept in a temporary file."""

import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

IN_MEMORY_BYTES = 1 << 24


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, value: object) -> int:
        """Returns its place."""
        place = self._file.seek(0, 2)
        self._file.write(pickle.dumps(value))
        return place

    def __getitem__(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)


class Spooled(Sequence[Any]):
    """A list that takes 8 bytes of memory an item."""

    def __init__(self, spool: Spool, values: Iterable[object] = ()) -> None:
        self._spool, self._places = spool, array("q", map(spool.add, values))

    def append(self, value: object) -> None:
        self._places.append(self._spool.add(value))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, at: Any) -> Any:
        places = self._places[at]
        return [self._spool[place] for place in places] if isinstance(at, slice) else self._spool[places]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Spooled) and self[:] == other[:]

    def __repr__(self) -> str:
        return repr(self[:])
