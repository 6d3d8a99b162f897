"""The parts of files that could not be read, and how the caller hears of them."""

import sys
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from tfwire.errors import AccessError, DamagedFileError, DamageWarning
from tfwire.files import Unreadable
from tfwire.units import and_more

CUT_OFF = "cut off"
DAMAGED = "damaged"
_LISTED = 100


class Damage(NamedTuple):
    file: str
    start: int
    # The first byte after the range.
    stop: int
    cause: str

    def __str__(self) -> str:
        if self.start == self.stop:  # A folder has no bytes to name.
            return f"{self.file}: is {self.cause}"
        return f"{self.file}: bytes {self.start} to {self.stop} are {self.cause}"


class DamageLog:
    """Collects damage for one warning or, when `strict`, raises at the first. It starts with any unlisted folders."""

    def __init__(self, strict: bool = False, unreadable: Iterable[Unreadable] = ()) -> None:
        self.strict = strict
        self.found: list[Damage] = []
        for location, error in unreadable:
            self.add_unreadable(location, error)

    def add(self, damage: Damage) -> None:
        if self.strict:
            raise DamagedFileError(str(damage))
        self.found.append(damage)

    def add_unreadable(self, path: object, failure: AccessError, start: int = 0, stop: int = 0) -> None:
        """Note a file or folder that the system would not let us read."""
        if self.strict:
            raise failure
        self.add(Damage(str(path), start, stop, f"unreadable: {str(failure).removeprefix(f'{path}: ')}"))

    def extend(self, found: Iterable[Damage]) -> None:
        for damage in found:
            self.add(damage)

    def warn(self) -> None:
        found, self.found = sorted(set(self.found)), []
        if not found:
            return
        lines = [f"  {damage}" for damage in found[:_LISTED]]
        if unlisted := found[_LISTED:]:
            lines.append(f"  {and_more(len(unlisted), 'range')}, which `tfwire verify` lists")
        warning = DamageWarning("\n".join(["skipped parts of the files; every intact record was read", *lines]))
        warning.damage = found
        warnings.warn(warning, stacklevel=_caller_level())


def _caller_level() -> int:
    """Point the warning at the user's line, however many of our generators lie between."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tfwire."):
        level, frame = level + 1, frame.f_back
    return level
