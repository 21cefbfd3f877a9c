"""Checks that an output must pass. A task picks those that apply to it."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

from harness.example import Example
from harness.text import LINK_OR_HANDLE, words

Guard = Callable[[str, Example], bool]
"""True if the output is unfit as an answer to the example."""

CUT_OFF = "cut off"


def first_problem(guards: Mapping[str, Guard], output: str, example: Example) -> str | None:
    return next((name for name, is_unfit in guards.items() if is_unfit(output, example)), None)


def _runs(tokens: list[str], length: int) -> list[tuple[str, ...]]:
    return [tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1)]


def blank(output: str, _: Example) -> bool:
    return not output.strip()


def empty(output: str, _: Example) -> bool:
    return not words(output)


def looping(output: str, _: Example) -> bool:
    """A syllable, a word or a phrase comes again and again, or five words in a row come twice."""
    tokens = words(output)
    return (
        bool(re.search(r"([^\W\d]{2,8}?)\1{3}|\b(\w+(?: \w+)?)(?: \2\b){2}", " ".join(tokens)))
        or max(Counter(_runs(tokens, 3)).values(), default=0) > 2
        or max(Counter(_runs(tokens, 5)).values(), default=0) > 1
    )


def echoes(output: str, text: str) -> bool:
    """Over half of the output's word trigrams are from the text, or all of the text is in the output."""
    said, given = words(output), words(text)
    length = min(3, len(said))
    source, runs = set(_runs(given, length)), _runs(said, length)
    whole = len(given) >= 3 and tuple(given) in _runs(said, len(given))
    return whole or 2 * sum(run in source for run in runs) > len(runs)


def restatement_of(field: str) -> Guard:
    """A statement with three quarters of its longer words from the input says the same, only reworded."""

    def restates(output: str, example: Example) -> bool:
        said, given = (set(words(text)) for text in (output, example.input[field]))
        longer = {word for word in said if len(word) > 3}
        return "?" not in output and len(longer) > 2 and 4 * len(longer & given) >= 3 * len(longer)

    return restates


def unfinished(output: str, _: Example) -> bool:
    return not re.search(r"[.?!…][\"'”’»)]*$", output)


def link_or_tag(output: str, _: Example) -> bool:
    return bool(LINK_OR_HANDLE.search(output) or re.search(r"#[^\W\d]", output))


def formula(output: str, _: Example) -> bool:
    """A spreadsheet would run it, and a submission cannot be escaped."""
    return output.startswith(("=", "+", "-", "@"))


def saying(pattern: str) -> Guard:
    """The output's words, in lower case and parted by single spaces, hold a match of `pattern`."""
    expression = re.compile(rf"\b(?:{pattern})\b")
    return lambda output, _: bool(expression.search(" ".join(words(output))))
