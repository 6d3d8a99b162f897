"""Choosing a range of steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfwire.errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type Steps = tuple[int | None, int | None] | None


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
