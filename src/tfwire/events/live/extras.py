"""What the index keeps besides series: hyperparameters, and which files hold graphs and traced steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING

from tfwire.events.analysis.hparam_sources import FILE_NAMES, TEXT_TAGS, Hparams, HparamSets
from tfwire.events.analysis.hparams import logged_sets
from tfwire.events.live.snapshot import Extras
from tfwire.protos import Event
from tfwire.wire.scan import key_of

if TYPE_CHECKING:
    from tfwire.events.decode.batch import Batch
    from tfwire.events.runs import EventFile
    from tfwire.records.damage import Damage

HPARAM_TAGS = ("_hparams_/*", *TEXT_TAGS)
_PROJECTOR_CONFIG = "projector_config.pbtxt"
_GRAPHS = [key_of(Event, name) for name in ("graph_def", "meta_graph_def")]
_TRACE = key_of(Event, "tagged_run_metadata")
# torch writes a trace of at most this many bytes, which only names a device, beside every graph.
_EMPTY_TRACE = 100


def _holding(batch: Batch, files: list[EventFile], keys: Iterable[int], above: int = 0) -> dict[str, EventFile]:
    """The files in which some event has one of these fields with more than so many bytes."""
    events = batch.parsed.events
    spans = [events.every(key)[1] for key in keys if events.has(key)]
    numbers = {number for own in spans for number in batch.chunk.locate(own[own.sizes > above]).file.tolist()}
    return {files[number].name: files[number] for number in sorted(numbers)}


class ExtrasCollector:
    def __init__(self) -> None:
        self._sets = HparamSets()
        # By run: the file and source of each logged set, from which the run's are made again when one file goes.
        self._logged: dict[str, list[tuple[str, str, Hparams]]] = defaultdict(list)
        # By run: why a file of hyperparameters beside its logs could not be read.
        self._problems: dict[str, list[str]] = {}
        self._graphs, self._traces = dict[str, "EventFile"](), dict[str, "EventFile"]()
        self._embeddings, self._changes = set[str](), Counter[str]()
        self._extras, self._sets_changed = Extras(), False

    def add(self, batch: Batch, files: list[EventFile]) -> None:
        self._graphs |= _holding(batch, files, _GRAPHS)
        self._traces |= _holding(batch, files, [_TRACE], _EMPTY_TRACE)
        for number, source, hparams in logged_sets(batch) if batch.points.kind.any() else ():
            file = files[number]
            self._logged[file.run].append((file.name, source, hparams))
            self._sets.add(file.run, source, hparams)
            self._sets_changed = True

    def look_beside(self, files: Iterable[EventFile]) -> None:
        """Read what lies beside these changed files.

        Frameworks write that just after they begin the log, so a run's folder is looked at after its first change,
        its second, its fourth and so on.
        """
        folders = {file.run: file.location for file in files}
        self._changes.update(folders.keys())
        due = {run: file.parent for run, file in folders.items() if self._changes[run].bit_count() == 1}
        problems = self._sets.add_files(due)
        for run, folder in due.items():
            self._problems.pop(run, None)
            if own := [text for text in problems if text.startswith(tuple(f"{folder / name}:" for name in FILE_NAMES))]:
                self._problems[run] = [f"{text}; its hyperparameters are left out" for text in own]
        self._embeddings.update(run for run, at in due.items() if at.is_local and (at / _PROJECTOR_CONFIG).exists())
        self._sets_changed |= bool(due)

    def forget(self, files: Iterable[EventFile]) -> None:
        for file in files:
            self._graphs.pop(file.name, None)
            self._traces.pop(file.name, None)
            self._problems.pop(file.run, None)
            self._embeddings.discard(file.run)
            self._changes.pop(file.run, None)
            self._sets.forget(file.run)
            self._logged[file.run] = [one for one in self._logged[file.run] if one[0] != file.name]
            for _, source, hparams in self._logged[file.run]:
                self._sets.add(file.run, source, hparams)
        self._sets_changed = True

    def extras(self, damage: Iterable[Damage], problems: tuple[str, ...]) -> Extras:
        new = Extras(
            self._sets.by_folder() if self._sets_changed else self._extras.hparams,
            tuple(self._graphs.values()),
            tuple(self._traces.values()),
            tuple(sorted(self._embeddings)),
            tuple(damage),
            (*problems, *chain(*self._problems.values())),
        )
        self._extras, self._sets_changed = self._extras if new == self._extras else new, False
        return self._extras
