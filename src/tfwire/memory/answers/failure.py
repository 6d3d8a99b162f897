"""The answer about a failed allocation, and advice that goes no further than the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from tfwire.memory.analysis.failures import FailureFigures, HarmlessWarning
from tfwire.memory.analysis.usage import AllocatorFigures
from tfwire.memory.answers.phrases import as_dicts, largest, place, share, short
from tfwire.memory.dump import UNNAMED_ALLOCATOR
from tfwire.memory.ledger import UNKNOWN
from tfwire.units import format_bytes, listed, plural

_SMALLER_STEP = "the batch size, or use mixed precision or recomputation (tf.recompute_grad, jax.checkpoint)."
_ELSEWHERE = "Look outside the program: for another process or library that holds this memory, or a limit on it."


def _could_grow(event: FailureFigures) -> bool:
    return event.certain and event.room_bytes is not None and (event.requested_bytes or 0) <= event.room_bytes


def _is_blocked(event: FailureFigures) -> bool:
    """The limit had room for the request, so something else must have filled the device."""
    return event.cause == "full" and _could_grow(event)


def _use(event: FailureFigures) -> str:
    """As much as is known of how full the memory was, as a clause."""
    if event.in_use_bytes is None:
        return "" if event.free_bytes is None else f"only {format_bytes(event.free_bytes)} was free"
    by_pool = event.pool_bytes and (_is_blocked(event) or not event.limit_bytes)
    whole, name = (event.pool_bytes, "pool") if by_pool else (event.limit_bytes, "limit")
    used = format_bytes(event.in_use_bytes)
    if whole and whole > event.in_use_bytes and used == format_bytes(whole):
        # One more decimal shows that the two differ.
        unit = used.split()[1]
        used = f"{event.in_use_bytes / 1024 ** ('BKMGT'.index(unit[0])):.2f} {unit}"
    return f"{used}{f' of the {format_bytes(whole)} {name}' if whole else ''} was in use"


def _uncertain(event: FailureFigures) -> str:
    lacking = "the allocator's statistics" if event.requested_bytes is not None else "the request"
    if not (event.cause or _use(event)):
        driver = "The driver refused the memory. " * event.driver_refused
        return f"{driver}The cause cannot be told without {lacking if event.requested_bytes else 'more of the dump'}."
    unknown = "the request is unknown" if event.requested_bytes is None else f"the dump lacks {lacking}"
    if not event.cause:
        return f"{_use(event)}, but {unknown}, so the cause cannot be told."
    return (
        f"The pool looks {event.cause}{f': {_use(event)}' if _use(event) else ''}. That is not certain, as {unknown}."
    )


def _evidence(event: FailureFigures) -> str:
    limit, needed = format_bytes(event.limit_bytes or 0), format_bytes(event.needed_bytes or 0)
    if event.cause == "refused":
        if not event.certain:
            return "The driver refused it. An allocator then asks for less, so this alone need not end a run."
        left = "" if event.device_free_bytes is None else f", with {format_bytes(event.device_free_bytes)} free"
        state = _use(event) if event.in_use_bytes else "The pool was empty"
        return f"{state}, and the driver refused it memory{left}."
    if event.cause == "too_large":
        if (event.requested_bytes or 0) > (event.limit_bytes or 0):
            return f"The request is too large: the limit is {limit}, so it could never fit."
        return f"The compiled program needs {needed} of the {limit} that there is, so it could never fit."
    program = f"The compiled program needs {needed} in all. " if event.needed_bytes else ""
    if not event.certain:
        return program + _uncertain(event)
    if event.cause == "full":
        return (
            f"{program}Memory was full: {_use(event)}{', and the device refused to let it grow' * _is_blocked(event)}."
        )
    holes = (
        ""
        if event.largest_hole_bytes is None
        else f", but the largest hole was {format_bytes(event.largest_hole_bytes)}"
    )
    room = f", and the pool could grow by only {format_bytes(event.room_bytes)}" if event.room_bytes else ""
    free = f"{format_bytes(event.free_bytes or 0)} was free{holes}{'' if _could_grow(event) else room}"
    return f"{program}Memory was fragmented: {free}.{f' {_use(event)}.' * (event.in_use_bytes is not None)}"


def _by_size(event: FailureFigures) -> str:
    """Such as "2 buffers of 3.0 GiB hold 99%", for holders that have neither a name nor a line."""
    total = event.total_bytes or 0
    parts = [
        f"{plural(one.buffers, 'buffer')} of {format_bytes(one.bytes / one.buffers)} "
        f"{'hold' if one.buffers > 1 else 'holds'} {share(one.bytes, total) if total else format_bytes(one.bytes)}"
        for one in event.holders[:3]
        if one.owner == UNKNOWN and not one.line and one.buffers and 20 * one.bytes > total
    ]
    return f"{listed(parts)}." if parts else ""


def _advice_when_full(event: FailureFigures, run: AllocatorFigures | None) -> str:
    if not run or not run.ledger.continuous or event.position is None:
        named = any(holder.owner != UNKNOWN for holder in event.holders)
        return (
            f"If it failed in the first steps, lower {_SMALLER_STEP} If it failed later, look for a leak."
            f"{'' if named else ' For TensorFlow, `tfwire record` shows which it is, and who holds the memory.'}"
        )
    if run.growth:
        where = place(run.growth[0].owner, run.growth[0].line)
        return f"Stop the leak from {where}; a smaller batch would only put the failure off."
    if run.rise and 10 * run.rise.bytes > (event.in_use_bytes or 0):
        where = place(run.rise.largest.owner, run.rise.largest.line)
        return f"Keep less from step to step, as from {where}, or lower {_SMALLER_STEP}"
    if not run.step_at(event.position) and not run.gaps:
        return f"It failed before a first step was done, so one step needs too much. Lower {_SMALLER_STEP}"
    return f"The log shows no leak. Lower {_SMALLER_STEP}"


def _advice(event: FailureFigures, run: AllocatorFigures | None) -> str:
    if event.cause == "refused" or _is_blocked(event):
        return _ELSEWHERE
    if event.needed_bytes and (event.cause == "too_large" or not event.certain):
        padded = 4 * sum(one.padding_bytes for one in event.holders) > sum(one.bytes for one in event.holders)
        padding = " Much is padding, which shapes whose last two sizes are multiples of 8 and 128 avoid." * padded
        return f"Make the largest buffers smaller or shard them, lower {_SMALLER_STEP}{padding}"
    if event.cause == "too_large":
        return (
            "Make this one tensor smaller: check its shape for an unmeant broadcast, lower the batch size, or split it."
        )
    if event.cause == "fragmented":
        return (
            "Keep shapes the same from step to step, and make long-lived tensors first. On a GPU, turn memory growth "
            "off so that the pool is one region, or try TF_GPU_ALLOCATOR=cuda_malloc_async."
        )
    if event.cause == "full":
        return _advice_when_full(event, run)
    if event.requested_bytes and not event.note:
        return "If the request is near the size of the device, make it smaller. Otherwise give the whole output."
    return "Give the program's whole output. For TensorFlow, `tfwire record` keeps the whole dump."


@dataclass(frozen=True)
class OutOfMemory(FailureFigures):
    """One failed allocation: the figures of `FailureFigures`, an `answer` that puts them in words, and `advice`."""

    advice: str

    @classmethod
    def of(cls, failure: FailureFigures, run: AllocatorFigures | None) -> Self:
        """`run` is what the input tells of the same allocator before the failure."""
        return cls(**vars(failure), advice=_advice(failure, run))

    @property
    def answer(self) -> str:
        """The request, the cause and the figures that show it."""
        asked = ""
        if self.requested_bytes is not None:
            asker = place(self.op, self.line) if self.op or self.line else "the program"
            asked = f" when {asker} asked for {format_bytes(self.requested_bytes)}"
        tensor = f" ({short(self.tensor)})" if self.tensor else ""
        name = "An allocator" if self.allocator == UNNAMED_ALLOCATOR else self.allocator
        # Nothing else that is held bears on one request that is too large.
        is_one_request = self.cause == "too_large" and not self.needed_bytes
        verb = "needs" if self.holders_are_planned else "held"
        holders = [] if is_one_request else [largest(self.holders, verb), _by_size(self)]
        return " ".join(
            filter(None, [f"{name} ran out of memory{asked}{tensor}.", self.note, _evidence(self), *holders])
        )

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain data."""
        names = [*(item.name for item in fields(self)), "room_bytes", "total_bytes", "lines", "answer"]
        values = {name: getattr(self, name) for name in names}
        return {name: as_dicts(value) if isinstance(value, list) else value for name, value in values.items()}


def about_harmless(warnings: Sequence[HarmlessWarning]) -> str:
    count = sum(warning.times for warning in warnings)
    size = format_bytes(max(warning.requested_bytes for warning in warnings))
    subject = f"One warning about {size} is" if count == 1 else f"{count:,} warnings about up to {size} are"
    return f"{subject} not a failure: TensorFlow did without that memory, perhaps more slowly."
