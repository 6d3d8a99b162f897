"""Ranges, round ticks and their labels, for axes that are drawn in text."""

import math
import sys

import numpy as np

from tfwire.events.analysis.statistics import Floats


def _round_numbers(low: float, high: float, most: int, finest: float) -> list[float]:
    rough = max((high / 2 - low / 2) / most * 2, finest)
    power = 10.0 ** math.floor(math.log10(rough))
    for gap in (power * factor for factor in (10, 5, 2, 1)):
        numbers = [index * gap for index in range(math.ceil(low / gap), math.floor(high / gap) + 1)]
        if gap <= finest or (len(numbers) >= 2 and gap < 1.9 * rough):
            break
    return numbers


def _label(value: float, scale: float) -> str:
    """`scale` is the axis's largest value, so that all its labels have the same form."""
    if value and not 1e-3 <= scale < 1e12:
        mantissa, exponent = f"{value:.10e}".split("e")
        return f"{float(mantissa):.11g}e{int(exponent)}"
    size, suffix = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if scale >= 10 * unit[0]), (1, ""))
    return np.format_float_positional(value / size, 12, fractional=False, trim="-") + suffix * bool(value)


class TextAxis:
    """Spans the given values. A log axis leaves out those that are not positive."""

    def __init__(self, values: Floats, *, log: bool = False, whole: bool = False) -> None:
        self.log, self._finest = log, float(whole)
        scaled = self._scaled(values)
        scaled = scaled[np.isfinite(scaled)]
        self.is_empty = not len(scaled)
        self._low, self._high = (0.0, 1.0) if self.is_empty else (float(scaled.min()), float(scaled.max()))
        if self._high - self._low <= max(abs(self._high) * 1e-10, 1e-300):
            size = abs(self._high)
            margin = max(size * 1e-9, 1) if whole or size < 1e-290 else size / 10
            self._low, self._high = self._low - margin, self._high + margin
        # Placing the ticks adds and multiplies these, which must not overflow.
        largest = 308 if log else sys.float_info.max / 16
        self._low, self._high = np.clip([self._low, self._high], [-largest, -0.9 * largest], [0.9 * largest, largest])

    def _scaled(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log10(values) if self.log else values

    def share(self, values: Floats) -> Floats:
        """Where values lie, from 0 to 1; NaN for those that have no place."""
        scaled = self._scaled(values)
        placed: Floats = np.where(np.isfinite(scaled), scaled, np.nan).clip(self._low, self._high)
        return (placed - self._low) / float(self._high - self._low)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """About `most` round values, as their share and label."""
        low, high = self._low, self._high
        if self.log and high - low > 0.7:
            factors = (1, 2, 5) if (high - low) * 3 <= most or high - low < 2 else (1,)
            powers = _round_numbers(math.floor(low) if factors[1:] else low, high, 9 if factors[1:] else most, 1)
            values = [factor * 10.0**power for power in powers for factor in factors]
            values = [value for value in values if low <= math.log10(value) <= high]
            labels = [_label(value, value) for value in values]
        else:
            values = _round_numbers(*((10**low, 10**high) if self.log else (low, high)), most, self._finest)
            labels = [_label(value, max(map(abs, values))) for value in values]
        return list(zip(self.share(np.array(values)).tolist(), labels, strict=True))
