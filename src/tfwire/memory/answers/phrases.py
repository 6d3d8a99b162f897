"""Wording that the answers about peaks, failures and changes share."""

from collections.abc import Iterator, Sequence
from typing import Any

from tfwire.memory.analysis.growth import Growth
from tfwire.memory.analysis.holders import CodeLine, Holder, lines_of
from tfwire.memory.ledger import UNKNOWN
from tfwire.units import format_bytes, listed

_LONGEST_NAME = 80


def short(name: str) -> str:
    """A long name is cut in the middle, as its end says most."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:24]}...{name[27 - _LONGEST_NAME :]}"


def peak(size: int, exact: bool) -> str:
    return format_bytes(size) if exact else f"at least {format_bytes(size)}"


def signed(size: int) -> str:
    return f"{'+' * (size > 0)}{format_bytes(size)}"


def share(size: int, total: int) -> str:
    """Only the whole is 100%."""
    return f"{min(size / max(total, 1), 1 if size >= total else 0.99):.0%}"


def place(owner: str | None, line: str | None) -> str:
    """Such as "train.py:42 (MatMul)", or whichever of the two is known."""
    op = short(owner) if owner and owner != UNKNOWN else ""
    return f"{short(line)} ({op})" if line and op else short(line) if line else op or "an op with no name"


def passed_on(holder: Holder | Growth) -> str:
    return f", passed on by {listed([short(op) for op in holder.passed_to[:3]])}" if holder.passed_to else ""


def _size_of(holder: Holder | CodeLine) -> str:
    """Notable padding is named, or the size would not fit the shape."""
    padding = (
        f", {format_bytes(holder.padding_bytes)} of it padding" if 10 * holder.padding_bytes > holder.bytes else ""
    )
    return format_bytes(holder.bytes) + padding


def _largest_lines(lines: Sequence[CodeLine], holders: Sequence[Holder], verb: str) -> Iterator[str]:
    # The holder of nearly all of a line's bytes, if it has one.
    chief = {
        one.line: one.owner
        for line in lines
        for one in holders
        if one.line == line.line and 10 * one.bytes > 9 * line.bytes
    }
    parts = [(place(chief.get(line.line), line.line), _size_of(line)) for line in lines]
    parts += [(short(one.owner), _size_of(one)) for one in holders[:3] if not one.line and one.owner != UNKNOWN]
    yield "; ".join(f"{name} {verb} {size}" for name, size in parts) + "."
    # One line, such as a call of Keras's `fit`, can stand for many ops.
    if lines[0].line not in chief and (ops := [one for one in holders if one.line == lines[0].line][:2]):
        named = listed([f"{short(one.owner)} ({_size_of(one)})" for one in ops])
        yield f"At {place(None, lines[0].line)}, most went to {named}."


def largest(holders: Sequence[Holder], verb: str = "held") -> str:
    """A sentence on the largest holders that have a line or a name, or nothing."""
    least = sum(holder.bytes for holder in holders) / 50
    if lines := [line for line in lines_of(holders) if line.line and line.bytes > least]:
        return " ".join(_largest_lines(lines[:3], [holder for holder in holders if holder.bytes > least], verb))
    named = [holder for holder in holders[:4] if holder.owner != UNKNOWN and holder.bytes > least][:3]
    if len(named) > 1:
        return f"The largest holders were {listed([f'{short(one.owner)} ({_size_of(one)})' for one in named])}."
    return f"{short(named[0].owner)} {verb} {_size_of(named[0])}{passed_on(named[0])}." if named else ""


def as_dicts(rows: Sequence[Any]) -> list[dict[str, Any]]:
    """Named tuples as plain data."""
    return [
        {name: list(value) if isinstance(value, tuple) else value for name, value in row._asdict().items()}
        | ({"padding_bytes": row.padding_bytes} if isinstance(row, Holder | CodeLine) else {})
        for row in rows
    ]
