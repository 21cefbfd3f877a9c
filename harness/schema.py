"""The base of every setting and stored record."""

from itertools import islice
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from harness.errors import InputError

Id = Annotated[str, BeforeValidator(lambda id: int(id) if isinstance(id, float) and id.is_integer() else id)]
"""A data frame may have made 12 into 12.0."""


class Record(BaseModel):
    """A part of someone else's format: unknown keys are passed over, and an id may be a number."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Any, source: object) -> Self:
        """Validate what a user wrote in `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (
                (".".join(map(str, problem["loc"])), problem["type"], problem["msg"])
                for problem in error.errors()
            )
            lines = (
                f"unknown key {key!r}" if kind == "extra_forbidden" else f"{key}: {message}".lstrip(": ")
                for key, kind, message in problems
            )
            raise InputError(f"{source}: {'; '.join(islice(lines, 5))}") from None


class Strict(Record):
    """Immutable, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=False)
