"""Who holds a set of buffers: by op, and by name scope."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tfwire.arrays.grouping import sums
from tfwire.arrays.keys import Array, factorize, pair
from tfwire.memory.ledger import UNKNOWN, Ledger

# Of each owner's shapes, and of the ops that it passed buffers to.
_MOST_LISTED = 8
# Deeper name scopes count as part of the last.
MAX_SCOPE_DEPTH = 32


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


class Scope(NamedTuple):
    # A name up to any of its slashes, or whole.
    name: str
    # Empty at the top.
    parent: str
    # With all below it.
    bytes: int


def _listed(owners: Array, items: Array) -> dict[int, list[int]]:
    """The first few items of each owner."""
    lists: dict[int, list[int]] = defaultdict(list)
    for owner, item in zip(owners.tolist(), items.tolist(), strict=True):
        if len(lists[owner]) < _MOST_LISTED:
            lists[owner].append(item)
    return lists


def holders_of(ledger: Ledger, chosen: Array, total: int = 0) -> list[Holder]:
    """The owners of the chosen rows, largest first. What they lack to `total` bytes goes to the unknown owner."""
    rows = ledger.rows[chosen]
    firsts, owners = factorize(rows.owner)
    figures = [
        sums(owners, values, len(firsts)).tolist()
        for values in (rows.allocated, rows.requested, rows.requested * rows.scratch, np.ones(len(rows), np.int64))
    ]

    # A size stands in for a shape that is not known, and its sign tells the two apart.
    looks = np.where(rows.tensor != 0, rows.tensor, -rows.requested)
    examples, kinds = factorize(pair(owners, factorize(looks)[1]))
    examples = examples[np.lexsort((examples, -sums(kinds, rows.allocated, len(examples))))]
    shapes = _listed(rows.owner[examples], looks[examples])

    is_chosen = np.zeros(len(ledger.rows), bool)
    is_chosen[chosen] = True
    passes = ledger.passes[is_chosen[ledger.passes.row]]
    passers = ledger.rows.owner[passes.row]
    distinct = np.sort(factorize(pair(passers, passes.op))[0])
    passed = _listed(passers[distinct], passes.op[distinct])

    holders = {
        owner: Holder(
            ledger.ops[owner],
            size,
            requested,
            scratch,
            count,
            tuple(ledger.tensors[look] if look > 0 else f"{-look} bytes" for look in shapes[owner]),
            tuple(ledger.ops[op] for op in passed[owner]),
        )
        for owner, size, requested, scratch, count in zip(rows.owner[firsts].tolist(), *figures, strict=True)
    }
    if (rest := total - sum(figures[0])) > 0:
        known = holders.get(0, Holder(UNKNOWN, 0, 0, 0, 0, (), ()))
        holders[0] = known._replace(bytes=known.bytes + rest, requested_bytes=known.requested_bytes + rest)
    return sorted(holders.values(), key=lambda holder: (-holder.bytes, holder.owner))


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
