"""The parts of logs that could not be read, and how the caller hears of them."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from tfwire.errors import DamagedFileError, DamageWarning

CUT_OFF = "cut off"
DAMAGED = "damaged"
NOT_AN_EVENT = "not a valid Event"
_LISTED = 100


class Damage(NamedTuple):
    file: str
    start: int
    # The first byte after the range.
    stop: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: bytes {self.start} to {self.stop} are {self.cause}"


class DamageLog:
    """Collects damage for one warning or, when `strict`, raises at the first."""

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.found: list[Damage] = []

    def add(self, damage: Damage) -> None:
        if self.strict:
            raise DamagedFileError(str(damage))
        self.found.append(damage)

    def extend(self, found: Iterable[Damage]) -> None:
        for damage in found:
            self.add(damage)

    def warn(self) -> None:
        found, self.found = sorted(set(self.found)), []
        if not found:
            return
        lines = [f"  {damage}" for damage in found[:_LISTED]]
        if unlisted := found[_LISTED:]:
            lines.append(f"  and {len(unlisted):,} more ranges, which `tfwire verify` lists")
        warning = DamageWarning("\n".join(["skipped parts of the logs; every intact record was read", *lines]))
        warning.damage = found
        warnings.warn(warning, stacklevel=_caller_level())


def _caller_level() -> int:
    """Point the warning at the user's line, however many of our generators lie between."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tfwire."):
        level, frame = level + 1, frame.f_back
    return level
