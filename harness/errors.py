"""The two ways in which a command fails on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user gave cannot be used. Exit code 2."""


class CheckFailed(Exception):
    """The work ran, and its result is not fit to use. Exit code 1."""


@contextmanager
def blame(subject: str) -> Iterator[None]:
    """Report a library's failure on a user's file or model, whatever its type, as bad input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{subject}: {str(error).strip() or type(error).__name__}") from error


def some(names: Iterable[str], most: int = 10) -> str:
    """A list that is short enough for a message."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
