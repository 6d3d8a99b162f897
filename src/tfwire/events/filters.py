"""Choosing runs, tags and steps."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from tfwire.errors import UsageError, unknown_name
from tfwire.events.runs import EventFile, describe, find_files
from tfwire.files import Location

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Names: TypeAlias = str | Iterable[str] | None
Steps: TypeAlias = tuple[int | None, int | None] | None


class NameFilter:
    """Names or globs. A name always matches itself, even with brackets in it."""

    def __init__(self, names: Names) -> None:
        self.everything = names is None
        self.patterns = [] if names is None else [names] if isinstance(names, str) else list(names)
        self._literals = set(self.patterns)
        globs = [fnmatch.translate(pattern) for pattern in self.patterns if re.search(r"[*?\[]", pattern)]
        self._globs = re.compile("|".join(globs) or "(?!)")

    def __call__(self, name: str) -> bool:
        return self.everything or name in self._literals or self._globs.match(name) is not None

    def require_matches(self, kind: str, existing: Iterable[str], where: object) -> None:
        """Raise for a pattern that matches nothing, as it is most likely a typing error."""
        names = dict.fromkeys(existing)
        for pattern in self.patterns:
            if pattern not in names and not any(map(NameFilter(pattern), names)):
                raise unknown_name(kind, pattern, names, where)


def select_runs(roots: list[Location], runs: Names) -> list[EventFile]:
    files, wanted = find_files(roots), NameFilter(runs)
    wanted.require_matches("run", (file.run for file in files), describe(roots))
    return [file for file in files if wanted(file.run)]


class StepRange:
    """Steps from `first` to `last`, both included; None leaves an end open."""

    def __init__(self, steps: Steps) -> None:
        bounds = (None, None) if steps is None else steps
        if not isinstance(bounds, Sequence) or isinstance(bounds, str | range) or len(bounds) != 2:
            raise UsageError(f"steps takes (first, last), where either may be None, not {steps!r}")
        self.first, self.last = bounds
        self.everything = self.first is None and self.last is None
        if self.first is not None and self.last is not None and self.first > self.last:
            raise UsageError(f"the first step, {self.first}, is after the last, {self.last}")

    def __call__(self, steps: NDArray[np.int64]) -> NDArray[np.bool_]:
        first, last = -(2**63) if self.first is None else self.first, 2**63 if self.last is None else self.last
        return (steps >= first) & (steps <= last)
