"""Histograms, images, audio, text and PR curves as the page draws them. A frame is one value at one step."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.errors import DamagedFileError, LimitError, TfwireError, UnknownNameError, UsageError
from tfwire.events.decode.contents import CONTENTS
from tfwire.events.kinds import Kind
from tfwire.events.live.snapshot import Series, Snapshot
from tfwire.events.points import Located
from tfwire.records.damage import DamageLog
from tfwire.units import format_bytes
from tfwire.views.web.catalogue import DRAWN_KINDS
from tfwire.views.web.questions import Question, whole_numbers

# For one request. The bytes are those of the records that must be read.
MAX_FRAMES, MAX_BYTES, MAX_STEPS = 512, 1 << 30, 4_000_000
MAX_TEXT = 200_000
# TensorFlow's own number, so that its histograms stay as they are.
_BINS = 30
_PR_POINTS = 256
_SOUNDS = {b"RIFF": "audio/wav", b"OggS": "audio/ogg", b"fLaC": "audio/flac", b"ID3": "audio/mpeg"}

# The rows that one value gives, by the names of their columns. A value may hold several images or clips.
type Value = list[dict[str, Any]]
type Frame = dict[str, Any]


def _histogram(value: Value) -> Frame:
    edges, counts = value[0]["edges"], value[0]["counts"]
    usable = np.flatnonzero((counts > 0) & (abs(edges[1:]) < 1e300) & (abs(edges[:-1]) < 1e300) & (counts < 1e300))
    if not len(usable):
        return {"range": None}
    edges = np.maximum.accumulate(np.stack([edges[usable], edges[usable + 1]], 1).reshape(-1))
    below = np.append(0, counts[usable].cumsum()).repeat(2)[1:-1]
    inner = np.interp(np.linspace(edges[0], edges[-1], _BINS + 1)[1:-1], edges, below)
    heights = np.diff(inner, prepend=0, append=below[-1]).round(3).tolist()
    return {"range": [edges[0], edges[-1]], "count": below[-1], "heights": heights}


def _pr_curve(value: Value) -> Frame:
    curve = value[0]
    # Where nothing is predicted there is no precision, though writers store 0.
    rows = np.flatnonzero(curve["true_positives"] + curve["false_positives"] > 0)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PR_POINTS)).round().astype(int)]
    return {name: curve[name][rows].round(4).tolist() for name in ("thresholds", "precision", "recall")}


def frame_of(kind: Kind, value: Value, address: Callable[[int], str | None], most_text: int = MAX_TEXT) -> Frame:
    """`address` gives the URL of the value's image or clip with a number."""
    if kind == Kind.IMAGES:
        return {
            "urls": [
                address(n) if content_type(kind, row).startswith("image/") else None for n, row in enumerate(value)
            ]
        }
    if kind == Kind.AUDIO:
        return {"clips": [{"url": address(n), "label": clip["label"]} for n, clip in enumerate(value)]}
    if kind == Kind.TEXT:
        return {"text": value[0]["text"][:most_text], "reduced": len(value[0]["text"]) > most_text}
    with np.errstate(invalid="ignore", over="ignore"):
        return _histogram(value) if kind == Kind.HISTOGRAMS else _pr_curve(value)


def content_type(kind: Kind, row: dict[str, Any]) -> str:
    """It goes by the bytes and never by what the log claims, so it is never a type that a browser runs."""
    if kind == Kind.IMAGES:
        return str(row["content_type"])
    return next((name for magic, name in _SOUNDS.items() if row["data"].startswith(magic)), "audio/wav")


def _cells(column: pa.Array) -> list[Any]:
    if column.type != pa.list_(pa.float64()):
        return list(column.to_pylist())
    return np.split(arrow.to_numpy(column.values), arrow.to_numpy(column.offsets))[1:-1]


def decoded(snapshot: Snapshot, located: Located, damage: DamageLog) -> Iterator[Value]:
    """Each of these values, in turn. One that is not valid has no rows, and goes into `damage`."""
    for batch in snapshot.fetch(located, damage):
        content = CONTENTS[Kind(batch.points.kind[0])]
        valid, columns = content.columns(batch)
        rows = [dict(zip(content.fields, row, strict=True)) for row in zip(*map(_cells, columns), strict=True)]
        for start, stop in pairwise([*valid.rows.searchsorted(batch.rows).tolist(), len(rows)]):
            yield rows[start:stop]


def _kind(question: Question) -> Kind:
    return Kind.named(question.choice("kind", *map(str, DRAWN_KINDS[1:])))


def steps(snapshot: Snapshot, question: Question) -> dict[str, Any]:
    runs = whole_numbers(question.get("runs", list))
    series = snapshot.series(_kind(question), question.get("tag", str), runs, ("step", "wall_time"))
    if len(logged := series.columns["step"]) > MAX_STEPS:
        raise LimitError(f"one request may have at most {MAX_STEPS:,} steps; choose fewer runs")
    superseded = ~snapshot.latest(series)
    return {
        "series": [
            {"run": run, "steps": logged[rows], "superseded": superseded[rows], "logged": rows.stop - rows.start}
            for run, rows in series.rows_by_run().items()
        ]
    }


def _values(snapshot: Snapshot, series: Series, rows: Index) -> Iterator[Value | TfwireError]:
    """A file that has changed or a value that is not valid spoils only its own frames."""
    located, damage, done = snapshot.located(series, rows), DamageLog(), 0
    if located.size.sum() > MAX_BYTES:
        raise LimitError(f"the values of one request may have at most {format_bytes(MAX_BYTES)}")
    try:
        for value in decoded(snapshot, located, damage):
            done += 1
            yield value or DamagedFileError(str(damage.found[-1]) if damage.found else "the value is empty")
    except TfwireError as error:
        for at in range(done, len(rows)):
            yield from _values(snapshot, series, rows[at : at + 1]) if len(rows) > 1 else [error]


def frames(snapshot: Snapshot, question: Question) -> dict[str, Any]:
    kind, pairs = _kind(question), list(map(whole_numbers, question.items("frames", MAX_FRAMES)))
    if any(len(pair) != 2 for pair in pairs):
        raise UsageError("a frame is given as its run and its index")
    wanted = np.array(pairs, np.int64).reshape(-1, 2)
    series = snapshot.series(kind, question.get("tag", str), wanted[:, 0])
    rows_of = series.rows_by_run()
    spans = [(range(rows_of[run].start, rows_of[run].stop) if run in rows_of else [], n) for run, n in wanted.tolist()]
    rows = [own[index] if index < len(own) else -1 for own, index in spans]
    found = np.unique([row for row in rows if row >= 0]).astype(np.int64)
    made: dict[int, Frame] = {-1: {"error": "this value is no longer in the logs"}}
    runs = series.runs.repeat(series.sizes)
    for row, value in zip(found.tolist(), _values(snapshot, series, found), strict=True):
        # The key names the record and not its index, so it never comes to stand for another value.
        place = [series.columns[name][row] for name in ("offset", "checksum", "within")]
        key = "-".join(map(str, [int(kind), series.tag, int(runs[row]), *map(int, place)]))
        address = f"api/media?key={key}-{{}}".format
        frame = {"error": str(value)} if isinstance(value, TfwireError) else frame_of(kind, value, address)
        made[row] = {"step": int(series.columns["step"][row]), **frame}
    return {"frames": [made[row] for row in rows]}


def media(snapshot: Snapshot, key: str) -> tuple[str, bytes]:
    """The content type and the bytes of an image or clip, by the key in its address."""
    parts, missing = key.split("-"), UnknownNameError("this image or sound is not in the logs")
    if len(parts) != 7 or not all(part.isdecimal() and len(part) < 19 for part in parts):
        raise missing
    kind, tag, run, offset, checksum, within, index = map(int, parts)
    if kind not in (Kind.IMAGES, Kind.AUDIO) or tag >= len(snapshot.tags):
        raise missing
    series = snapshot.series(Kind(kind), snapshot.selection.tags.names[tag], np.array([run]))
    columns = series.columns
    rows = np.flatnonzero(
        (columns["offset"] == offset) & (columns["checksum"] == checksum) & (columns["within"] == within)
    )
    for value in _values(snapshot, series, rows[:1]):
        if isinstance(value, TfwireError):
            raise value
        if index < len(value):
            return content_type(Kind(kind), value[index]), value[index]["data"]
    raise missing
