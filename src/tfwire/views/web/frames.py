"""Histograms, images, audio, text and PR curves: a few frames of each series, evenly spread, as the page has room.

The first read of the logs gave each value's size, so only the chosen ones are ever decoded.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import arrow
from tfwire.arrays.grouping import group_rows, places_within
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.contents import CONTENTS
from tfwire.events.kinds import Kind
from tfwire.events.points import Located
from tfwire.events.reader import LogReader
from tfwire.files.local import CORES
from tfwire.files.workers import ordered_map
from tfwire.units import plural
from tfwire.views.thinning import fair_share
from tfwire.views.web.images import data_url, fitted_image
from tfwire.views.web.page import Page

# Of one kind; each is decoded in Python.
MAX_FRAMES = 30_000
MAX_TEXT, MAX_IMAGES_A_STEP = 20_000, 16
# TensorFlow's own number, so that its histograms stay as they are.
_BINS = 30
_PR_POINTS = 128
_SMALLEST_IMAGE, _LARGEST_IMAGE, _IMAGE_STEPS_WANTED = 8_000, 400_000, 12

# The rows that one value gives, by the names of their columns.
Value = list[dict[str, Any]]


def _histogram(value: Value, _: int) -> dict[str, Any]:
    edges, counts = value[0]["edges"], value[0]["counts"]
    usable = np.flatnonzero((counts > 0) & (abs(edges[1:]) < 1e300) & (abs(edges[:-1]) < 1e300) & (counts < 1e300))
    if not len(usable):
        return {"range": None}
    edges = np.maximum.accumulate(np.stack([edges[usable], edges[usable + 1]], 1).reshape(-1))
    below = np.append(0, counts[usable].cumsum()).repeat(2)[1:-1]
    inner = np.interp(np.linspace(edges[0], edges[-1], _BINS + 1)[1:-1], edges, below)
    bins = np.diff(inner, prepend=0, append=below[-1])
    # Rounding up keeps a lone outlier from vanishing.
    heights = np.ceil((bins / bins.max() * 200).round(6)).astype(int).tolist()
    return {"range": [edges[0], edges[-1]], "count": below[-1], "heights": heights}


def _pr_curve(value: Value, _: int) -> dict[str, Any]:
    curve = value[0]
    # Where nothing is predicted there is no precision, though writers store 0.
    rows = np.flatnonzero(curve["true_positives"] + curve["false_positives"] > 0)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PR_POINTS)).round().astype(int)]
    return {name: curve[name][rows].round(4).tolist() for name in ("thresholds", "precision", "recall")}


def _text(value: Value, _: int) -> dict[str, Any]:
    text = value[0]["text"]
    return {"text": text[:MAX_TEXT], "reduced": len(text) > MAX_TEXT}


def _audio(value: Value, _: int) -> dict[str, Any]:
    # Browsers go by the content, so the type that the log claims is not needed.
    return {"clips": [{"url": data_url("audio/wav", clip["data"]), "label": clip["label"]} for clip in value]}


def _images(value: Value, room: int) -> dict[str, Any]:
    kept = value[:MAX_IMAGES_A_STEP]
    total = max(1, sum(len(row["data"]) for row in kept))
    fitted = [fitted_image(row["content_type"], row["data"], room * len(row["data"]) // total) for row in kept]
    return {"urls": [url for url, _ in fitted], "reduced": len(kept) < len(value) or any(less for _, less in fitted)}


class _Style(NamedTuple):
    noun: str
    most_frames: int
    # The most that a frame takes of the page's data; None if it takes what it does in the log.
    largest: int | None
    frame: Callable[[Value, int], dict[str, Any]]
    reduced: str = ""


# The cheap kinds come first, and leave what they do not need to the others.
_STYLES = {
    Kind.PR_CURVES: _Style("PR curve", 30, 900, _pr_curve),
    Kind.HISTOGRAMS: _Style("histogram", 30, 110, _histogram),
    Kind.TEXT: _Style("text", 200, MAX_TEXT, _text, f"were cut at {MAX_TEXT:,} characters"),
    Kind.AUDIO: _Style("audio step", 20, None, _audio),
    Kind.IMAGES: _Style("image step", 50, None, _images, "have smaller, still or fewer images than the log"),
}
SHOWN_KINDS = list(_STYLES)


def _choose(rows: Located, style: _Style, largest: float, budget: float) -> tuple[NDArray[np.int64], float, int]:
    """The rows to show, what they will take, and how many series get none."""
    order, sizes = group_rows(rows.points.series)
    starts = arrow.offsets_of(sizes)[:-1]
    costs = rows.size[order].clip(max=largest) + 20
    dearest = np.maximum.reduceat(costs, starts)
    share = min(fair_share(sizes, dearest, budget, style.most_frames), fair_share(sizes, 1, MAX_FRAMES, 200))
    counts = np.minimum(sizes, max(share, 1))
    if not share:
        cheapest = np.argsort(costs[starts + sizes - 1], kind="stable")
        fitting = np.searchsorted(costs[starts + sizes - 1][cheapest].cumsum(), budget, "right")
        counts[cheapest[min(fitting, MAX_FRAMES) :]] = 0
    # Counted from the end, so that the last is always among them.
    back = places_within(counts) * (sizes - 1).repeat(counts) // (counts - 1).clip(1).repeat(counts)
    chosen = (starts + sizes - 1).repeat(counts) - back
    return order[chosen], float(costs[chosen].sum()), int(np.count_nonzero(counts == 0))


def _plan(rows: Located, page: Page) -> tuple[NDArray[np.bool_], int]:
    """Which rows to show, and the bytes that each step's images may take."""
    keep, room, image_room = np.zeros(len(rows.size), bool), float(page.room), 0
    kinds = [kind for kind in _STYLES if (rows.points.kind == kind).any()]
    for done, kind in enumerate(kinds):
        own, style, budget = np.flatnonzero(rows.points.kind == kind), _STYLES[kind], room / (len(kinds) - done)
        series, largest = rows.select(own), style.largest or np.inf
        if kind == Kind.IMAGES:
            wanted = group_rows(series.points.series)[1].clip(max=_IMAGE_STEPS_WANTED).sum()
            largest = image_room = int(np.clip(budget / wanted - 20, _SMALLEST_IMAGE, _LARGEST_IMAGE))
        chosen, cost, missing = _choose(series, style, largest, budget)
        keep[own[chosen]], room = True, room - cost
        if len(chosen) < len(own):
            lost = f"; {missing:,} of the series did not fit at all" if missing else ""
            page.notes.append(
                f"Kept {len(chosen):,} of {plural(len(own), style.noun)}, evenly spread up to the last{lost}."
            )
    return keep, image_room


def _cells(column: pa.Array) -> list[Any]:
    if column.type != pa.list_(pa.float64()):
        return list(column.to_pylist())
    return np.split(arrow.to_numpy(column.values), arrow.to_numpy(column.offsets))[1:-1]


def _decoded(reader: LogReader, located: Located) -> Iterator[tuple[Kind, Batch, list[pa.Array]]]:
    by_kind = located.select(np.argsort(located.points.kind, kind="stable"))
    for batch in reader.fetch(reader.event_files, by_kind, reader.damage):
        kind = Kind(batch.points.kind[0])
        yield kind, *CONTENTS[kind].columns(batch)
    reader.damage.warn()


def _frames(
    image_room: int, decoded: tuple[Kind, Batch, list[pa.Array]]
) -> list[tuple[Kind, int, int, dict[str, Any]]]:
    """Each value's kind, tag, run and frame."""
    (kind, batch, columns), frames = decoded, []
    rows = batch.points
    cells = [dict(zip(CONTENTS[kind].fields, row, strict=True)) for row in zip(*map(_cells, columns), strict=True)]
    with np.errstate(invalid="ignore", over="ignore"):
        for first, stop in pairwise([*np.unique(batch.rows, return_index=True)[1], len(cells)]):
            tag, run, step = (int(column[first]) for column in (rows.tag, rows.run, rows.step))
            frames.append((kind, tag, run, {"step": step, **_STYLES[kind].frame(cells[first:stop], image_room)}))
    return frames


def frames_of(reader: LogReader, rows: Located, page: Page) -> dict[str, Any]:
    """For each kind, a card for each tag."""
    if not len(rows.size):
        return {}
    keep, image_room = _plan(rows, page)
    cards: dict[tuple[Kind, str], dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    made, reduced = 0, Counter[Kind]()
    batches = ordered_map(partial(_frames, image_room), _decoded(reader, rows.select(keep)), CORES)
    for kind, number, run, frame in chain.from_iterable(batches):
        cards[kind, reader.tags.names[number]][run].append(frame)
        made, reduced[kind] = made + 1, reduced[kind] + frame.get("reduced", 0)
    for kind, count in (+reduced).items():
        page.notes.append(f"Of the {_STYLES[kind].noun}s, {count:,} {_STYLES[kind].reduced}.")
    if lost := int(keep.sum()) - made:
        page.notes.append(f"Left out {plural(lost, 'value')} with nothing that could be decoded.")
    section = defaultdict(list)
    for (kind, tag), series in sorted(cards.items()):
        section[str(kind)].append({"tag": tag, "runs": list(series), "frames": page.add_json(list(series.values()))})
    return dict(section)
