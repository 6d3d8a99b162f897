"""Reading a request's JSON, in which anything may be missing or of the wrong type."""

from typing import Any

import numpy as np

from tfwire.arrays import Index
from tfwire.errors import LimitError, UsageError


class Question:
    def __init__(self, fields: object) -> None:
        if not isinstance(fields, dict):
            raise UsageError("a question is a JSON object")
        self.fields: dict[str, Any] = fields

    def get[T](self, name: str, type_: type[T], default: T | None = None) -> T:
        """A field that is null counts as missing."""
        value = default if self.fields.get(name) is None else self.fields[name]
        if type_ is float and type(value) is int and abs(value) < 2**1023:
            value = float(value)
        if type(value) is not type_:
            raise UsageError(f"the question needs {name!r} as a {type_.__name__}")
        return value

    def has(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def choice(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        if (value := self.get(name, str, choices[0])) not in choices:
            raise UsageError(f"{name!r} is one of {', '.join(choices)}")
        return value

    def items(self, name: str, most: int) -> list[Any]:
        if len(items := self.get(name, list)) > most:
            raise LimitError(f"one request may have at most {most:,} {name}")
        return items


def whole_numbers(items: object) -> Index:
    if not isinstance(items, list) or not all(type(item) is int and 0 <= item < 2**31 for item in items):
        raise UsageError("runs and frames are given as lists of whole numbers")
    return np.array(items, np.int64)
