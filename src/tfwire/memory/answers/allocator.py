"""The answer about one allocator: its peak, the holders of that, and what leaks."""

from collections.abc import Iterator
from typing import Any

from tfwire.memory.analysis.growth import Growth
from tfwire.memory.analysis.usage import AllocatorFigures
from tfwire.memory.answers.phrases import as_dicts, largest, passed_on, peak, place, short
from tfwire.memory.ledger import UNKNOWN
from tfwire.units import format_bytes, listed, plural

# A smaller part of the peak is not worth a sentence.
_NOTABLE = 0.1


def _period(growth: Growth) -> str:
    return "in each step" if growth.steps_per_period == 1 else f"every {growth.steps_per_period:,} steps"


class Allocator(AllocatorFigures):
    """What is known of one allocator: the figures of `AllocatorFigures`, and an `answer` that puts them in words."""

    @property
    def answer(self) -> str:
        """The peak, its holders and any leak, in a few sentences. A leak comes first."""
        parts = [self._about_peak(), self._about_leak() if self.growth else self._about_level()]
        sentences = [sentence for part in (parts[::-1] if self.growth else parts) for sentence in part]
        gaps = [f"The true peak may be far higher. {self.gaps}"] if self.gaps else []
        return " ".join(filter(None, [*gaps, *sentences, *self._about_retracing(), *self._about_names()]))

    def _about_peak(self) -> Iterator[str]:
        size, when = self.peak_bytes, ""
        if self.peak_time is not None:
            when = f", {self.peak_time:.2f} s in" if self.peak_time >= 0.005 else ""
            if self.peak_step is not None and len(self.steps) > 1:
                when += f", in step {self.peak_step + 1:,} of {len(self.steps):,}"
        yield f"The peak on {self.name} was {peak(size, self.exact)} ({size:,} bytes{', exact' * self.exact}){when}."
        yield largest(self.holders)
        parts = {"scratch space": self.scratch_bytes, "padding": self.padding_bytes}
        if notable := [f"{format_bytes(part)} of {name}" for name, part in parts.items() if part > _NOTABLE * size]:
            yield f"The peak includes {listed(notable)}."

    def _steps_in_words(self, count: int) -> str:
        return f"{count:,} {'inferred' if self.steps_inferred else 'like'} steps"

    def _about_leak(self) -> Iterator[str]:
        first, *others = self.growth
        where = place(first.owner, first.line)
        caller = f", called from {short(first.called_from)}," if first.called_from else ""
        what = f"({first.shapes[0]}{passed_on(first)})"
        own, steps = format_bytes(first.bytes_per_period), self._steps_in_words(first.steps)
        rest = first.steps_per_period * sum(one.bytes_per_step for one in others)
        if 10 * rest > first.bytes_per_period:
            yield f"Leak: {format_bytes(first.bytes_per_period + rest)} more is kept {_period(first)}, over {steps}."
            yield f"Of that, {where}{caller} made {own} {what}, and {plural(len(others), 'more place')} the rest."
        else:
            yield f"Leak: {where}{caller} keeps {own} more {_period(first)}, over {steps} {what}."
            yield f"Another {format_bytes(rest)} comes from {plural(len(others), 'more place')}." if others else ""
        if first.cause == "variables":
            yield (
                "These are new variables, so something keeps the old models alive: a list, a History or a callback. "
                "Drop it, and call keras.backend.clear_session() between models."
            )
        elif first.cause == "retracing":
            yield "The cause is retracing: each new graph has its own copy of this constant."

    def _about_level(self) -> Iterator[str]:
        """Where there is no leak, what the memory that outlasts a step did do."""
        rise, count = self.rise, len(self.steps)
        if not rise:
            if self.like_steps:
                yield f"Nothing {'recorded ' if self.gaps else ''}grows across {self._steps_in_words(count)}."
            elif self.ledger.continuous:
                yield "Leaks were not looked for, as no four steps are alike."
            return
        if not rise.matters:
            yield f"No leak: only {format_bytes(rise.bytes)} more is kept after {count:,} steps, too little to matter."
            return
        rose = f"rose by {format_bytes(rise.bytes)}, most from {place(rise.largest.owner, rise.largest.line)},"
        if rise.has_stopped:
            yield f"No leak: lasting memory {rose} until step {rise.until_step + 1:,} of {count:,} and no further."
        else:
            yield (
                f"Lasting memory {rose} until step {rise.until_step + 1:,} of {count:,}. It was then put to use or "
                "given back, or it rose too few times to be called a leak; a longer recording would tell."
            )

    def _about_retracing(self) -> Iterator[str]:
        for function, line, traces in self.retracing[:1]:
            yield f"{place(function, line)} was retraced, and built {traces:,} graphs."
            yield "Make the tf.function once, and pass it tensors of fixed shapes and not Python values."

    def _about_names(self) -> Iterator[str]:
        unknown = sum(holder.bytes for holder in self.holders if holder.owner == UNKNOWN and not holder.line)
        if unknown > _NOTABLE * self.peak_bytes:
            yield f"{unknown / self.peak_bytes:.0%} of the peak has no known owner."
            yield self.ledger.nameless
        elif self.growth and self.growth[0].owner == UNKNOWN:
            yield self.ledger.nameless

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain data."""
        plain = ["peak_bytes", "exact", "answer", "gaps", "notes", "peak_position", "peak_time", "peak_step"]
        plain += ["scratch_bytes", "padding_bytes", "like_steps", "steps_inferred"]
        tables = ["lines", "holders", "scopes", "growth", "retracing", "steps"]
        return {name: getattr(self, name) for name in plain} | {name: as_dicts(getattr(self, name)) for name in tables}

    def __repr__(self) -> str:
        return f"<Allocator {self.name}: peak {peak(self.peak_bytes, self.exact)}>"
