"""Tables of NumPy columns, and codes for the names in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfwire.arrays.keys import Array


class Columns:
    """`rows.size` is a column, and `rows[chosen]` selects from all of them."""

    def __init__(self, **columns: Array) -> None:
        self.__dict__.update(columns)

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(name)

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Array | slice) -> Columns:
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return Columns(**{name: column[rows] for name, column in vars(self).items()})

    def replace(self, **columns: Array) -> Columns:
        return Columns(**{**vars(self), **columns})

    @staticmethod
    def join(parts: Sequence[Columns]) -> Columns:
        """The rows of all parts, in the columns of the first."""
        return Columns(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})


class Codebook(dict[Any, int]):
    """Gives each new key the next code."""

    def __missing__(self, key: Any) -> int:
        code = self[key] = len(self)
        return code

    def codes(self, keys: Iterable[Any]) -> Array:
        return np.fromiter(map(self.__getitem__, keys), np.int32)
