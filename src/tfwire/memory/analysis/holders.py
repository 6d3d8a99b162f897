"""Who holds a set of buffers: by op, by line of code, and by name scope."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, pair, sums
from tfwire.memory.columnset import Codebook
from tfwire.memory.ledger import UNKNOWN, Ledger

# A holder lists so many of its shapes, and of the ops that it passed buffers to.
_MOST_LISTED = 8
# Deeper name scopes count as part of the last.
MAX_SCOPE_DEPTH = 32
# For the viewer.
MAX_SCOPES = 1500


class Holder(NamedTuple):
    # The op that allocated, or "(unknown)".
    owner: str
    # With padding.
    bytes: int
    requested_bytes: int
    # Of the requested bytes, those that the op used for itself and never output.
    scratch_bytes: int
    buffers: int
    # Such as "float32[64,10]", or "2560 bytes" where only the size is known. Those that take most come first.
    shapes: tuple[str, ...]
    passed_to: tuple[str, ...]
    # Such as "train.py:42".
    line: str | None = None

    @property
    def padding_bytes(self) -> int:
        return self.bytes - self.requested_bytes


class CodeLine(NamedTuple):
    """What the ops of one line of the program hold together."""

    # None for all that has no line.
    line: str | None
    bytes: int
    requested_bytes: int
    buffers: int
    # Those that hold most come first.
    owners: tuple[str, ...]

    @property
    def padding_bytes(self) -> int:
        return self.bytes - self.requested_bytes


class Scope(NamedTuple):
    # A name up to any of its slashes, or whole.
    name: str
    # Empty at the top.
    parent: str
    # With all below it.
    bytes: int


def line_codes(ledger: Ledger, chosen: Array) -> Array:
    """A code for each chosen row's line of code, which is 0 where it has none."""
    firsts, stacks = factorize(ledger.rows.stack[chosen])
    lines = map(ledger.program.line, ledger.rows.stack[chosen][firsts].tolist())
    return Codebook[str | None]({None: 0}).codes(lines)[stacks]


def _listed(holders: Array, items: Array) -> dict[int, list[int]]:
    """The first few items of each holder."""
    lists: dict[int, list[int]] = defaultdict(list)
    for holder, item in zip(holders.tolist(), items.tolist(), strict=True):
        if len(lists[holder]) < _MOST_LISTED:
            lists[holder].append(item)
    return lists


def grouped(ledger: Ledger, chosen: Array, keys: Array) -> list[Holder]:
    """A holder for each distinct key, by rising key. It has the owner and the line of its largest buffer."""
    rows, by_size = ledger.rows[chosen], np.argsort(-ledger.rows.requested[chosen], kind="stable")
    largest, holders = by_size[factorize(keys[by_size])[0]], factorize(keys)[1]
    figures = [
        sums(holders, values, len(largest)).tolist()
        for values in (rows.allocated, rows.requested, rows.requested * rows.scratch, np.ones(len(rows), np.int64))
    ]

    # A buffer looks like its tensor's code or, where the shape is not known, like its size with a minus sign.
    looks = np.where(rows.tensor != 0, rows.tensor, -rows.requested)
    examples, alike = factorize(pair(holders, factorize(looks)[1]))
    examples = examples[np.lexsort((examples, -sums(alike, rows.allocated, len(examples))))]
    shapes = _listed(holders[examples], looks[examples])

    holder_of = np.full(len(ledger.rows), -1)
    is_like_largest = rows.owner == rows.owner[largest][holders]
    holder_of[chosen[is_like_largest]] = holders[is_like_largest]
    passes = ledger.passes[holder_of[ledger.passes.row] >= 0]
    passers = holder_of[passes.row]
    distinct = np.sort(factorize(pair(passers, passes.op))[0])
    passed = _listed(passers[distinct], passes.op[distinct])

    return [
        Holder(
            ledger.ops[rows.owner[row]],
            size,
            requested,
            scratch,
            count,
            tuple(ledger.tensors[look] if look > 0 else f"{-look} bytes" for look in shapes[holder]),
            tuple(ledger.ops[op] for op in passed[holder]),
            ledger.program.line(rows.stack[row]),
        )
        for holder, (row, size, requested, scratch, count) in enumerate(zip(largest.tolist(), *figures, strict=True))
    ]


def holders_of(ledger: Ledger, chosen: Array, total: int = 0, by_size: bool = False) -> list[Holder]:
    """The chosen rows by owner and line, largest first. With `by_size`, those without an owner go by their size.

    What the rows lack to `total` bytes goes to the unknown owner, so that the holders add up.
    """
    owners = ledger.rows.owner[chosen]
    keys = pair(owners, line_codes(ledger, chosen))
    if by_size:
        keys = pair(keys, factorize(ledger.rows.allocated[chosen] * (owners == 0))[1])
    holders = grouped(ledger, chosen, keys)
    if (rest := total - sum(holder.bytes for holder in holders)) > 0:
        # The unknown owner without a line has the lowest key.
        has_unknown = holders and (holders[0].owner, holders[0].line) == (UNKNOWN, None) and not by_size
        known = holders.pop(0) if has_unknown else Holder(UNKNOWN, 0, 0, 0, 0, (), ())
        holders.append(known._replace(bytes=known.bytes + rest, requested_bytes=known.requested_bytes + rest))
    return sorted(holders, key=lambda holder: (-holder.bytes, holder.owner))


def lines_of(holders: Iterable[Holder]) -> list[CodeLine]:
    """The holders summed by line of code, largest first. There are none if no holder has a line."""
    by_line: dict[str | None, list[Holder]] = defaultdict(list)
    for holder in holders:
        by_line[holder.line].append(holder)
    lines = [
        CodeLine(
            line,
            sum(holder.bytes for holder in own),
            sum(holder.requested_bytes for holder in own),
            sum(holder.buffers for holder in own),
            tuple(dict.fromkeys(holder.owner for holder in own))[:_MOST_LISTED],
        )
        for line, own in by_line.items()
    ]
    return sorted(lines, key=lambda line: -line.bytes) if any(by_line) else []


def scopes_of(holders: Iterable[Holder]) -> list[Scope]:
    """The tree of name scopes, down to the ops. Each comes before its children, and the largest first."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for holder in holders:
        first, *rest = holder.owner.split("/", MAX_SCOPE_DEPTH)
        parent = ""
        for name in filter(None, accumulate(rest, "{}/{}".format, initial=first)):
            totals[parent][name] += holder.bytes
            parent = name

    def below(parent: str) -> Iterable[Scope]:
        for name, size in totals[parent].most_common() if parent in totals else ():
            yield Scope(name, parent, size)
            yield from below(name)

    return list(below(""))


def largest_scopes(scopes: list[Scope]) -> list[Scope]:
    """A scope is no smaller than its children and comes before them, so the largest still form a tree."""
    return sorted((scope for scope in scopes if scope.bytes), key=lambda scope: -scope.bytes)[:MAX_SCOPES]
