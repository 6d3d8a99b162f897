"""Which folders are parts of one run, and which hyperparameters belong to each.

A plain read calls every folder with event files a run. Frameworks spread one training run over several.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from posixpath import commonpath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index
from tfwire.events.analysis.hparam_sources import Hparams
from tfwire.events.analysis.statistics import Floats
from tfwire.events.analysis.vocabulary import is_incidental
from tfwire.units import first_few, plural

# A folder's scalars by tag, as steps and wall times in the order written.
type Timeline = Mapping[str, tuple[Index, Floats]]

SPLITS = ("train", "validation", "valid", "val", "eval", "test")
# torch's add_hparams names its sub-folder after time.time().
_UNIX_TIME = re.compile(r"1\d{9}\.\d+")
# The default of torch and transformers, such as Jan02_13-02-34_host, and the usual forms of a date with a time.
DATE = re.compile(
    rf"[A-Z][a-z]{{2}}\d\d_\d\d-\d\d-\d\d|20\d\d-?\d\d-?\d\d[T_ -]?\d\d[-:]?\d\d([-:]?\d\d)?|{_UNIX_TIME.pattern}"
)
_DATED = re.compile(rf"({DATE.pattern})|[A-Z][a-z]{{2}}\d\d_\d\d-\d\d-\d\d_.*")
SEED_IN_NAME = re.compile(r"seed[_=-]?\d+", re.IGNORECASE)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclass(frozen=True)
class Part:
    """One folder of a run. In the run, its tags have `prefix` in front, such as "validation/"."""

    folder: str
    prefix: str = ""
    # Where a later folder resumed the run: that folder's first step of each tag, and when this one got that far.
    resumed_at: Mapping[str, int] = field(default_factory=dict)
    resumed_time: float = math.inf

    def keeps(self, tag: str, steps: Index, times: Floats) -> NDArray[np.bool_]:
        """Which points of one of the folder's tags no resume superseded."""
        return (steps < self.resumed_at.get(self.prefix + tag, math.inf)) & ~(times > self.resumed_time)


class Run(NamedTuple):
    # A resume comes after the parts that it continues.
    parts: list[Part]
    hparams: Hparams


class Runs(NamedTuple):
    by_name: dict[str, Run]
    # Sentences for the user: what could not be decided, and what was joined, if anything.
    notes: list[str]
    joined: str


def _split(folder: str) -> tuple[str, str]:
    parent, _, name = folder.rpartition("/")
    return parent or ".", name


def could_be_part(folder: str) -> bool:
    """Whether the folder has the name of a split, or of a time that torch's add_hparams gave it."""
    name = _split(folder)[1]
    return name in SPLITS or _UNIX_TIME.fullmatch(name) is not None


def _children(folders: Iterable[str]) -> dict[str, list[str]]:
    children = defaultdict(list)
    for folder in folders:
        if folder != ".":
            children[_split(folder)[0]].append(folder)
    return children


def comparable(value: object) -> object:
    """A hyperparameter's value as a key. NaN equals itself, and an object's address does not count."""
    if isinstance(value, str):
        return _ADDRESS.sub("", value) if "0x" in value else value
    return value if value == value else math.nan


def same_value(first: object, second: object) -> bool:
    # Lists compare their items by identity first, which makes math.nan equal to itself.
    return [comparable(first)] == [comparable(second)]


def merged(sets: Iterable[Hparams]) -> Hparams | None:
    """The sets as one, or None if they contradict each other in more than paths and times."""
    result: Hparams = {}
    for own in sets:
        if result and own != result:
            for name in own.keys() & result.keys():
                values = own[name], result[name]
                if not (same_value(*values) or any(is_incidental(name, value) for value in values)):
                    return None
        result |= own
    return result


class HparamsByFolder:
    """Finds a folder's hyperparameters, which frameworks often record in a folder nearby."""

    def __init__(self, sets: Mapping[str, Sequence[Hparams]]) -> None:
        self._own = dict(sets)
        # By parent: the sets of all its sub-folders, of those that are splits or timed, and of the timed alone.
        self._below: dict[tuple[str, str], list[Hparams]] = defaultdict(list)
        for folder in sorted(self._own.keys() - {"."}):
            parent, name = _split(folder)
            timed = _UNIX_TIME.fullmatch(name)
            for kind in ("all", "parts", "timed") if timed else ("all", "parts") if name in SPLITS else ("all",):
                self._below[parent, kind] += sets[folder]
        # By the identity of a list of sets, since thousands of folders may ask for the same one.
        self._merged: dict[int, Hparams | None] = {}
        self.ambiguous: set[str] = set()

    def __call__(self, folder: str) -> Hparams:
        """The folder's own, else those of its sub-folders, its parent, or the parent's other parts."""
        parent = _split(folder)[0]
        # A timed folder may also stand beside the sub-folders of torch's add_scalars.
        siblings = "parts" if could_be_part(folder) else "timed"
        own, below = self._own, self._below
        if not (
            sets := own.get(folder) or below.get((folder, "all")) or own.get(parent) or below.get((parent, siblings))
        ):
            return {}
        if id(sets) not in self._merged:
            self._merged[id(sets)] = merged(sets)
        if (found := self._merged[id(sets)]) is None:
            self.ambiguous.add(folder)
        return found or {}

    def notes(self) -> list[str]:
        listed = first_few(list(map(repr, sorted(self.ambiguous))), 10)
        advice = "`export --kind hparams` (read_hparams) lists all sets"
        return [f"several sets of hyperparameters fit {listed}, so none is used there; {advice}"] if listed else []


class _Joiner:
    """Starts with a run for each folder, and joins them rule by rule."""

    def __init__(self, folders: Iterable[str], hparams: HparamsByFolder, scalars_of: Callable[[str], Timeline]) -> None:
        self.runs = {folder: Run([Part(folder)], hparams(folder)) for folder in folders}
        self._scalars_of, self._hparams = scalars_of, hparams
        self.notes: list[str] = []

    def _move(self, prefixes: Mapping[str, str], target: str) -> None:
        """Make the runs parts of `target`, unless their hyperparameters show that they are runs of their own."""
        names = [target] * (target in self.runs) + list(prefixes)
        if (hparams := merged(self.runs[name].hparams for name in names)) is not None:
            parts = [
                replace(part, prefix=prefixes.get(name, "") + part.prefix)
                for name in names
                for part in self.runs.pop(name).parts
            ]
            self.runs[target] = Run(parts, hparams)

    def _is_from_add_scalars(self, folder: str) -> bool:
        """torch's add_scalars("loss", {"a": ...}) logs the one tag "loss" in the sub-folder "loss_a"."""
        name = _split(folder)[1]
        if "_" not in name or len(self.runs[folder].parts) > 1 or len(tags := self._scalars_of(folder)) != 1:
            return False
        return name.startswith(next(iter(tags)).replace("/", "_") + "_")

    def join_sub_folders(self) -> None:
        children = _children(self.runs)
        for parent in sorted(children, key=len, reverse=True):
            names = {child: _split(child)[1] for child in children[parent]}
            splits = [child for child, name in names.items() if name in SPLITS]
            timed = [child for child, name in names.items() if _UNIX_TIME.fullmatch(name)]
            # A lone folder called "test" among other runs is somebody's trial run.
            is_pair = len(splits) > 1 and any(names[child] == "train" for child in splits)
            chosen = splits if is_pair or len(splits) + len(timed) == len(names) else []
            if parent in self.runs:
                chosen = [child for child in names if child in chosen or self._is_from_add_scalars(child)]
            prefixes = {child: f"{names[child]}/" for child in chosen}
            if (prefixes or parent in self.runs) and merged(self.runs[child].hparams for child in timed) is not None:
                prefixes |= dict.fromkeys(timed, "")
            if prefixes:
                self._move(prefixes, parent)

    def drop_containers(self, sets: Container[str]) -> None:
        """The folder above a sweep often has an event file with nothing but the sweep's description."""
        for parent in _children(self.runs).keys() & self.runs.keys():
            if len(self.runs[parent].parts) == 1 and parent not in sets and not self._scalars_of(parent):
                del self.runs[parent]
                self._hparams.ambiguous.discard(parent)

    def join_dated(self) -> None:
        """A dated folder without siblings is its parent's run. Several are several runs."""
        for parent, (child, *others) in _children(self.runs).items():
            if not others and child in self.runs and _DATED.fullmatch(_split(child)[1]):
                above, name = _split(parent)
                target = above if name == "runs" else parent
                if target != "." and target not in self.runs:
                    self._move({child: ""}, target)

    def _scalars(self, parts: Iterable[Part]) -> dict[str, tuple[Index, Floats]]:
        """Without the tags that were logged only at step 0, as Lightning's hp_metric is at every start."""
        found = ((part.prefix + tag, own) for part in parts for tag, own in self._scalars_of(part.folder).items())
        return {tag: own for tag, own in found if own[0].any()}

    def _same_settings(self) -> Iterable[list[str]]:
        alike, setting = defaultdict(list), cache(_setting)
        for name, run in self.runs.items():
            if run.hparams:
                alike[frozenset(filter(None, map(setting, run.hparams.items()))), *SEED_IN_NAME.findall(name)].append(
                    name
                )
        return (names for names in alike.values() if len(names) > 1)

    def join_resumes(self) -> None:
        for names in self._same_settings():
            spans = {name: _Span(found) for name in names if (found := self._scalars(self.runs[name].parts))}
            # The latest folder of each run so far, by the run's name.
            ends: dict[str, _Span] = {}
            earliest = min((span.resumable_from for span in spans.values()), default=0)
            for name, span in sorted(spans.items(), key=lambda item: item[1].began):
                fitting = [run for run, end in ends.items() if span.continues(end)] if span.first >= earliest else []
                # The nearest in the tree of folders is the likeliest.
                nearness = {run: len(commonpath([run, name])) for run in fitting}
                nearest = max(nearness.values(), default=0)
                fitting = [run for run in fitting if nearness[run] == nearest]
                if len(fitting) == 1:
                    self._resume(fitting[0], name, span)
                elif fitting:
                    self.notes.append(
                        f"{name} starts at step {span.first} and could continue any of {first_few(fitting, 3)}, "
                        "so it counts as a run of its own"
                    )
                ends[fitting[0] if len(fitting) == 1 else name] = span

    def _resume(self, earlier: str, later: str, span: _Span) -> None:
        parts = []
        for part in self.runs[earlier].parts:
            # Whatever the folder logged after it first got to the resume's start belongs to the abandoned attempt.
            passed = [
                float(times[steps >= span.firsts.get(tag, math.inf)].min(initial=part.resumed_time))
                for tag, (steps, times) in self._scalars([part]).items()
            ]
            firsts = {tag: min(step, part.resumed_at.get(tag, step)) for tag, step in span.firsts.items()}
            parts.append(
                replace(part, resumed_at={**part.resumed_at, **firsts}, resumed_time=min(passed, default=math.inf))
            )
        self.runs[earlier] = Run(parts + self.runs.pop(later).parts, self.runs[earlier].hparams)


def _setting(item: tuple[str, object]) -> tuple[str, object] | None:
    """A hyperparameter as two folders of one run must share it, or None if they need not."""
    name, value = item
    return None if value is None or is_incidental(name, value) else (name, comparable(value))


class _Span:
    """When a run's folders were written, and at which step they begin. Each tag has a step other than 0."""

    def __init__(self, scalars: Timeline) -> None:
        self.began = min(float(times[0]) for _, times in scalars.values())
        densest, times = max(scalars.values(), key=lambda own: len(own[0]))
        # A later evaluation may write to the folder long after the training has ended.
        self.ended = float(times[np.argmax(densest)])
        lowest = {tag: int(steps.min()) for tag, (steps, _) in scalars.items()}
        past_zero = {tag: lowest[tag] or int(steps[steps != 0].min()) for tag, (steps, _) in scalars.items()}
        trained = densest[densest != 0]
        interval = int(np.diff(trained).max(initial=1))
        # Some jobs log at step 0 whenever they start. A leap, as in 0, 500, 510, shows where they really went on.
        self.leaps = 0 in lowest.values() and len(trained) > 1 and int(trained[0]) >= 2 * interval
        self.firsts = past_zero if self.leaps else lowest
        self.first = min(self.firsts.values())
        # A fresh run first logs after one interval, which is not at step 0 and may vary, as episodes do.
        self.resumable_from = min(lowest.values()) + int(np.diff(densest).max(initial=1))
        # So a leap must also go further than this run's own first rise.
        self._leapable_from = max(self.resumable_from, min(past_zero.values()) + interval)

    def continues(self, earlier: _Span) -> bool:
        late_enough = self.first >= (earlier._leapable_from if self.leaps else earlier.resumable_from)
        return late_enough and self.began > earlier.began and self.began >= earlier.ended


def _joined_note(runs: Mapping[str, Run]) -> str:
    joined = {name: run for name, run in runs.items() if len(run.parts) > 1}
    if not joined:
        return ""
    resumed = [run for run in joined.values() if run.parts[0].resumed_at]
    examples = [" + ".join(part.folder for part in run.parts) for run in resumed or joined.values()]
    counts = f"{plural(sum(len(run.parts) for run in joined.values()), 'folder')} into {plural(len(joined), 'run')}"
    listed = f"resumed: {first_few(examples, 3)}" if resumed else f"such as {examples[0]}"
    return f"joined {counts} ({listed})"


def find_runs(
    folders: Iterable[str],
    sets: Mapping[str, Sequence[Hparams]],
    scalars_of: Callable[[str], Timeline],
    apart: bool = False,
) -> Runs:
    """The runs that these folders form. With `apart`, each folder is one.

    `sets` is from `HparamSets.by_folder`. `scalars_of` is asked only about folders that names and hyperparameters
    leave in doubt.
    """
    hparams = HparamsByFolder(sets)
    joiner = _Joiner(folders, hparams, scalars_of)
    if not apart:
        joiner.join_sub_folders()
        joiner.drop_containers(sets)
        joiner.join_resumes()
        joiner.join_dated()
    runs = dict(sorted(joiner.runs.items()))
    return Runs(runs, [*joiner.notes, *hparams.notes()], _joined_note(runs))
