"""The logs as pieces of a report: one for each tag, thinned so that the file stays small enough to mail."""

import base64
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import places_within
from tfwire.events.kinds import Kind
from tfwire.events.live.snapshot import Series, Snapshot
from tfwire.events.steps import StepRange
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.records.damage import DamageLog
from tfwire.units import plural
from tfwire.views.curves import Curves
from tfwire.views.thinning import fair_share, thin
from tfwire.views.web.catalogue import Member
from tfwire.views.web.charts import not_resumed, table_entry
from tfwire.views.web.frames import Frame, Value, content_type, decoded, frame_of
from tfwire.views.web.images import fitted_image
from tfwire.views.web.packets import pack

# What the data may take, so that in base64 the page stays under the 25 MB that mail servers accept.
DATA_BYTES = 17_000_000
# A point takes 8 to 12 bytes of that, and a chart is under a thousand pixels wide.
MAX_POINTS, MAX_CURVE_POINTS = 1_000_000, 2000
# With more curves, each would have too few points to show a shape.
MAX_CURVES, MAX_TAGS = 25_000, 2000
# Of one kind, since each is decoded in Python.
MAX_FRAMES = 30_000
MAX_TEXT, MAX_IMAGES_A_STEP = 20_000, 16
_SMALLEST_IMAGE, _LARGEST_IMAGE, _IMAGE_STEPS_WANTED = 8_000, 400_000, 12
# The bytes that a frame takes besides its content.
_FRAME_BYTES = 20


class _Share(NamedTuple):
    noun: str
    most_frames: int
    # The most bytes that a frame takes of the page's data. None means as many as it does in the log.
    largest: int | None
    reduced: str = ""


# The cheap kinds come first, and leave what they do not need to the others.
_SHARES = {
    Kind.PR_CURVES: _Share("PR curve", 30, 1800),
    Kind.HISTOGRAMS: _Share("histogram", 30, 160),
    Kind.TEXT: _Share("text", 200, MAX_TEXT, f"were cut at {MAX_TEXT:,} characters"),
    Kind.AUDIO: _Share("audio step", 20, None),
    Kind.IMAGES: _Share("image step", 50, None, "have smaller, still or fewer images than the log"),
}


def compressed(data: Any) -> bytes:
    return zlib.compress(pack(data, transposed=True), 1)


def _spread(sizes: Index, costs: Index, most: int, budget: float) -> Flags:
    """Which frames of some series to keep: as many of each as the budget allows, evenly spread up to the last."""
    lasts = sizes.cumsum() - 1
    dearest = np.maximum.reduceat(costs, arrow.offsets_of(sizes)[:-1])
    share = min(fair_share(sizes, dearest, budget, most), fair_share(sizes, 1, MAX_FRAMES, most))
    counts = np.minimum(sizes, max(share, 1))
    if not share:
        cheapest = np.argsort(costs[lasts], kind="stable")
        counts[cheapest[min(np.searchsorted(costs[lasts][cheapest].cumsum(), budget, "right"), MAX_FRAMES) :]] = 0
    back = places_within(counts) * (sizes - 1).repeat(counts) // (counts - 1).clip(1).repeat(counts)
    keep = np.zeros(len(costs), bool)
    keep[lasts.repeat(counts) - back] = True
    return keep


def _embedded(kind: Kind, value: Value, room: int) -> Frame:
    """A frame with its images or sounds inside it. The images of one step take `room` bytes at most."""
    kept, smaller = value[:MAX_IMAGES_A_STEP] if kind == Kind.IMAGES else value, []

    def address(number: int) -> str | None:
        type_, data = content_type(kind, kept[number]), kept[number]["data"]
        if kind == Kind.IMAGES and len(data) > (share := room * len(data) // sum(len(row["data"]) for row in kept)):
            smaller.append(number)
            if (fitted := fitted_image(data, share)) is None:
                return None
            type_, data = fitted
        return f"data:{type_};base64,{base64.b64encode(data).decode()}"

    frame = frame_of(kind, kept, address, MAX_TEXT)
    return frame | ({"reduced": bool(smaller) or len(kept) < len(value)} if kind == Kind.IMAGES else {})


@dataclass
class Pieces:
    """Turns the chosen part of a snapshot into pieces, and notes what it thins or leaves out."""

    snapshot: Snapshot
    members: Mapping[int, Member]
    steps: StepRange
    latest: bool
    damage: DamageLog
    # All pieces of the page so far.
    made: list[bytes]
    notes: list[str] = field(default_factory=list)
    # For each kind and tag that is on the page: its piece's number, and its runs.
    numbers: dict[str, dict[str, int]] = field(default_factory=dict)
    runs_by_tag: dict[Kind, dict[str, Index]] = field(default_factory=dict)

    @cached_property
    def runs(self) -> Index:
        return np.array(list(self.members), np.int64)

    def _chosen(self, kind: Kind, tag: str) -> tuple[Series, Flags]:
        """Also which of the points `latest` would keep."""
        series = self.snapshot.series(kind, tag, self.runs)
        latest = self.snapshot.latest(series)
        kept = self.steps(series.columns["step"]) & (latest if self.latest else True)
        return series.select(kept), latest[kept]

    def _add(self, kind: Kind, tag: str, runs: Index, piece: bytes) -> None:
        if len(runs):
            self.numbers.setdefault(str(kind), {})[tag] = len(self.made)
            self.runs_by_tag.setdefault(kind, {})[tag] = np.sort(runs)
            self.made.append(piece)

    def _within_limits(self, curves: Mapping[str, int]) -> list[str]:
        """A prefix with thousands of tags, such as one for each layer, gives way to those with few."""
        crowds = Counter(tag.partition("/")[0] for tag in curves)
        tags = sorted(curves, key=lambda tag: (crowds[tag.partition("/")[0]], tag))
        fitting = np.searchsorted(np.cumsum([curves[tag] for tag in tags]), MAX_CURVES, "right")
        count = int(np.clip(fitting, 1, MAX_TAGS))
        if dropped := tags[count:]:
            self.notes.append(
                f"Left out {len(dropped):,} of {len(tags):,} scalar tags, from {dropped[0]!r} on; choose with --tag."
            )
        return sorted(tags[:count])

    def _curves(self, tag: str, most: int) -> tuple[Index, bytes]:
        series, latest = self._chosen(Kind.SCALARS, tag)
        runs, sizes, began = series.runs, series.sizes, self.snapshot.began(series.runs)
        with np.errstate(invalid="ignore", over="ignore"):
            times = series.columns["wall_time"] - began.repeat(sizes)
        columns = {"step": series.columns["step"], "value": series.columns["scalar"], "time": times}
        # 1 is by a restart in the same folder, and 2 by a resume in another.
        superseded = np.where(latest, 2 * ~not_resumed(series, tag, self.members), 1)
        curves = Curves([], [], runs, runs, sizes, columns | ({"superseded": superseded} if superseded.any() else {}))
        if sizes.max(initial=0) > most:
            curves = thin(curves, most)
        for name in curves.columns.keys() & {"time", "mean"}:
            # These need no more digits than a float32 has, which halves their size.
            curves.columns[name].view(np.int64)[...] &= -1 << 29
        table = table_entry(series.select(latest), tag, self.members)
        data = {"owners": runs, "sizes": curves.sizes, "logged": sizes, "began": began, "table": table}
        return runs, compressed(data | curves.columns)

    def add_scalars(self, all_tags: Mapping[str, Index]) -> None:
        shown = np.isin(np.arange(len(self.snapshot.selection.runs)), self.runs)
        tags = self._within_limits({tag: count for tag, runs in all_tags.items() if (count := int(shown[runs].sum()))})
        found = (self.snapshot.series(Kind.SCALARS, tag, self.runs, ["step"]) for tag in tags)
        lengths = np.concatenate([[], *(series.select(self.steps(series.columns["step"])).sizes for series in found)])
        most = fair_share(lengths, 1, MAX_POINTS, MAX_CURVE_POINTS)
        if thinned := np.count_nonzero(lengths > most):
            self.notes.append(
                f"Thinned {thinned:,} of {plural(len(lengths), 'curve')} to about {most:,} points each. Each stretch "
                "keeps its lowest and highest point and its first NaN; smoothing works on the stretches' means."
            )
        for tag, piece in zip(tags, ordered_map(lambda tag: self._curves(tag, most), tags, THREADS), strict=True):
            self._add(Kind.SCALARS, tag, *piece)

    def _frames(self, series: Series, latest: Flags, keep: Flags, room: int) -> tuple[Index, bytes, Counter[str]]:
        values = decoded(self.snapshot, self.snapshot.located(series, keep), self.damage)
        entries, counts = [], Counter[str]()
        for run, rows in series.rows_by_run().items():
            own = np.flatnonzero(keep[rows]) + rows.start
            valid = {row: value for row, value in zip(own.tolist(), islice(values, len(own)), strict=True) if value}
            steps = series.columns["step"][list(valid)]
            frames = [
                {"step": step, **_embedded(series.kind, value, room)}
                for step, value in zip(steps.tolist(), valid.values(), strict=True)
            ]
            counts.update(lost=len(own) - len(valid), reduced=sum(frame.get("reduced", 0) for frame in frames))
            counts.update(missing=not len(own))
            if frames:
                logged, superseded = rows.stop - rows.start, ~latest[list(valid)]
                entries.append(
                    {"run": run, "steps": steps, "superseded": superseded, "logged": logged, "frames": frames}
                )
        return np.array([entry["run"] for entry in entries], np.int64), compressed({"series": entries}), counts

    def _add_kind(self, kind: Kind, chosen: Mapping[str, tuple[Series, Flags]], budget: float) -> None:
        share, all_series = _SHARES[kind], [series for series, _ in chosen.values()]
        sizes, largest = np.concatenate([series.sizes for series in all_series]), share.largest
        if kind == Kind.IMAGES:
            wanted = sizes.clip(max=_IMAGE_STEPS_WANTED).sum()
            largest = int(np.clip(budget / wanted - _FRAME_BYTES, _SMALLEST_IMAGE, _LARGEST_IMAGE))
        costs = np.concatenate([series.columns["size"] for series in all_series]).clip(0, largest) + _FRAME_BYTES
        keep = _spread(sizes, costs, share.most_frames, budget)
        tasks = zip(chosen.values(), np.split(keep, np.cumsum([own.sizes.sum() for own in all_series])), strict=False)
        results = ordered_map(lambda task: self._frames(*task[0], task[1], largest or 0), tasks, THREADS)
        counts = Counter[str]()
        for tag, (runs, piece, own) in zip(chosen, results, strict=True):
            self._add(kind, tag, runs, piece)
            counts += own
        if not keep.all():
            lost = f"; {counts['missing']:,} of the series did not fit at all" * bool(counts["missing"])
            self.notes.append(
                f"Kept {keep.sum():,} of {plural(len(keep), share.noun)}, evenly spread up to the last{lost}."
            )
        if counts["reduced"]:
            self.notes.append(f"Of the {share.noun}s, {counts['reduced']:,} {share.reduced}.")
        if counts["lost"]:
            self.notes.append(f"Left out {plural(counts['lost'], share.noun)} with nothing that could be decoded.")

    def add_frames(self, runs_by_tag: Mapping[Kind, Mapping[str, Index]]) -> None:
        found = {kind: {tag: self._chosen(kind, tag) for tag in sorted(runs_by_tag.get(kind, ()))} for kind in _SHARES}
        found = {kind: {tag: one for tag, one in own.items() if len(one[1])} for kind, own in found.items()}
        kinds = [kind for kind in _SHARES if found[kind]]
        for done, kind in enumerate(kinds):
            self._add_kind(kind, found[kind], max(0, DATA_BYTES - sum(map(len, self.made))) / (len(kinds) - done))
