"""Typed tables of NumPy columns, and codes for the names in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Self, dataclass_transform

import numpy as np

from tfwire.arrays import Array


@dataclass_transform(eq_default=False, kw_only_default=True)
class ColumnSet:
    """Arrays of one length. A subclass annotates its columns, and becomes a dataclass with those fields.

    `rows.size` is a column, `rows[chosen]` selects from all of them, and `dataclasses.replace` swaps some.
    """

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, kw_only=True)(cls)

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Array | slice) -> Self:
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def names(cls) -> list[str]:
        return [column.name for column in fields(cls)]  # type: ignore[arg-type]

    @classmethod
    def empty(cls) -> Self:
        return cls(**{name: np.empty(0, np.int64) for name in cls.names()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts. Columns that only a subclass has are left out."""
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in cls.names()})


class Codebook[Key](dict[Key, int]):
    """Gives each new key the next code."""

    def __missing__(self, key: Key) -> int:
        code = self[key] = len(self)
        return code

    def codes(self, keys: Iterable[Key]) -> Array:
        return np.fromiter(map(self.__getitem__, keys), np.int32)
