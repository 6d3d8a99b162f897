"""Telling apart dumps that two allocators wrote at the same time, in lines that do not name their threads."""

from itertools import permutations

from tfwire.memory.dump import Dump, DumpedChunk

_MOST_AT_ONCE = 4


def _regions(chunks: list[DumpedChunk]) -> list[list[DumpedChunk]]:
    """The chunks of a region are listed by rising address and without gaps, whatever lines come between them."""
    by_end: dict[int, list[DumpedChunk]] = {}
    for chunk in chunks:
        region = by_end.pop(chunk.address, [])
        region.append(chunk._replace(region=0))
        by_end[chunk.address + chunk.size] = region
    return list(by_end.values())


def _could_fail(head: Dump, region: list[DumpedChunk]) -> bool:
    return not head.request or all(chunk.in_use or chunk.size < head.request.bytes for chunk in region)


def untangle(heads: list[Dump], bodies: list[Dump]) -> None:
    """Give each head its chunks and figures, or mark it as mixed. All the lines went to `bodies` as they came.

    A region goes with the statistics that its chunks add up to, and with the head whose request it cannot hold. The
    order of the lines proves nothing, so this is done only where just one match is possible.
    """
    regions = _regions([chunk for body in bodies for chunk in body.chunks])
    statistics = [body.figures for body in bodies if {"limit", "in_use"} <= body.figures.keys()]
    fitting = [
        [figures for figures in statistics if figures["in_use"].fits(sum(one.size for one in region if one.in_use))]
        for region in (regions if len(regions) == len(heads) <= _MOST_AT_ONCE else [])
    ]
    orders = [
        order
        for order in permutations(range(len(fitting)))
        if fitting and all(_could_fail(head, regions[index]) for head, index in zip(heads, order, strict=True))
    ]
    is_clear = len(orders) == 1 and all(len(found) == 1 for found in fitting)
    for at, head in enumerate(heads):
        head.chunks, head.figures, head.regions, head.counts, head.map, head.is_mixed = (
            [],
            {},
            [],
            {},
            None,
            not is_clear,
        )
        if is_clear:
            (figures,), head.chunks = fitting[orders[0][at]], regions[orders[0][at]]
            head.figures = {name: size for name, size in figures.items() if name in ("limit", "in_use", "peak")}
