"""Reading paths into ledgers and dumps, whichever kind of memory record each holds."""

from collections.abc import Iterable

from tfwire.errors import TfwireError
from tfwire.files import Location, PathArg, StorageOptions, Unreadable, locate_all
from tfwire.memory.analysis.failures import HarmlessWarning, explain
from tfwire.memory.dump import Dump
from tfwire.memory.ledger import Ledger, check_allocator_count, qualified
from tfwire.memory.sources.dumps import DumpLine, read_binary_dump, read_text_dumps
from tfwire.memory.sources.kinds import format_of, profiles_below
from tfwire.memory.sources.lines import NO_LINES
from tfwire.memory.sources.log import Log
from tfwire.memory.sources.records import LineKind
from tfwire.memory.sources.replay import replay
from tfwire.memory.sources.streams import STDIN, Input, describe
from tfwire.memory.trace import MemoryTrace
from tfwire.units import first_few

type Paths = PathArg | Iterable[PathArg]


def _why_empty(log: Log) -> str:
    if log.cut_count:
        return "those it has are cut short or wrapped. Use the raw stderr, not a copy."
    if log.counts[LineKind.WITHOUT_ID] + log.counts[LineKind.FREE_WITHOUT_ID]:
        return "its records have no allocation ids, so they cannot be replayed. `tfwire record` makes a log with ids."
    if log.counts[LineKind.OPENING]:
        return f"the program logged none. {NO_LINES}"
    return (
        "it is not a profile or RunMetadata, and read as UTF-8 it has neither __LOG_MEMORY__ lines nor an "
        "out-of-memory dump. Make a log with `tfwire record -o LOG -- python train.py`; a script that sets "
        "TF_CPP_MIN_LOG_LEVEL itself silences every line."
    )


class _Findings:
    """What the inputs hold, gathered one after the other."""

    def __init__(self) -> None:
        # Each with the name of its input.
        self.ledgers: list[tuple[str, Ledger]] = []
        self.dumps: list[tuple[str, Dump]] = []
        self.harmless: list[HarmlessWarning] = []
        self.notes: list[str] = []
        self.sources: list[str] = []

    def _add(self, source: str, label: str, ledgers: Iterable[Ledger]) -> None:
        self.sources.append(source)
        self.ledgers += [(label, ledger) for ledger in ledgers]

    def read(self, location: Location) -> None:
        if location.path == STDIN or not location.stat().is_dir:
            self._read_file(location, describe(location))
            return
        folder, unreadable = location.absolute(), list[Unreadable]()
        profiles = profiles_below(folder, unreadable)
        for profile in profiles:
            label = profile.location.below(folder).replace("plugins/profile/", "")
            self._read_file(profile.location, label.removesuffix(".xplane.pb"), len(profiles) > 1)
        if not profiles:
            self._read_events(location)
        self.notes += [f"left out what cannot be listed: {error}" for _, error in unreadable]

    def _read_events(self, location: Location) -> None:
        from tfwire.memory.sources.step_stats import read_traced_runs

        self._add("run_metadata", str(location), read_traced_runs(location))

    def _read_file(self, location: Location, label: str, may_be_empty: bool = False) -> None:
        data = Input(location)
        where, source = data.where, format_of(location.name, data.head)
        if source == "profile":
            from tfwire.memory.sources.profile import NO_EVENTS, read_profile

            if not (ledgers := read_profile(data.message(), where)):
                if not may_be_empty:
                    raise TfwireError(f"{where}: {NO_EVENTS}")
                self.notes.append(f"{where}: {NO_EVENTS}")
            self._add(source, label, ledgers)
        elif source == "run_metadata":
            from tfwire.memory.sources.step_stats import read_run_metadata

            self._add(source, label, read_run_metadata(bytes(data.message()), where))
        elif source == "dump":
            self.dumps.append(("", read_binary_dump(bytes(data.message()), where)))
        elif b"\0" in data.head[:12] and location.path != STDIN and _is_event_file(location):
            self._read_events(location)
        else:
            self._read_text(Log(data), label)

    def _read_text(self, log: Log, label: str) -> None:
        where = log.where
        ledgers, prefixes = replay(log)
        rows = log.tables.dump_lines
        processes, texts = map(prefixes.__getitem__, rows.process), map(log.texts.__getitem__, rows.text)
        lines = map(
            DumpLine, processes, rows.thread.tolist(), texts, rows.position.tolist(), rows.time.tolist(), strict=True
        )
        dumps, harmless = read_text_dumps(lines, where)
        if ledgers and any(dump.driver_only for dump in dumps):
            dumps = [dump for dump in dumps if not dump.driver_only]
            self.notes.append(f"{where}: the driver refused some memory, and the program went on with less.")
        if not (ledgers or dumps or harmless):
            raise TfwireError(f"{where}: no memory records: {_why_empty(log)}")
        if ledgers:
            self._add("log", label, ledgers)
        self.dumps += [(label, dump) for dump in dumps]
        self.harmless += [HarmlessWarning(*key, times) for key, times in harmless.items()]
        if cut := log.cut_count:
            self.notes.append(
                f"{where}: left out {cut:,} {'record that is' if cut == 1 else 'records that are'} cut short."
            )
        if log.newest_first:
            self.notes.append(f"{where}: lists the newest line first, so positions count from its end.")

    def trace(self, where: str) -> MemoryTrace:
        # Several profiles or logs are several processes. A binary dump has no label, and joins the one log.
        labels = {label for label, _ in self.ledgers} | {label for label, _ in self.dumps if label}
        if len(labels) > 1:
            for label, ledger in self.ledgers:
                ledger.name = qualified(label, ledger.name)
            for label, dump in self.dumps:
                dump.allocator = qualified(label, dump.allocator)
        ledgers = {ledger.name: ledger for _, ledger in self.ledgers}
        check_allocator_count(len(ledgers.keys() | {dump.allocator for _, dump in self.dumps}), where)
        for ledger in ledgers.values():
            ledger.check(where)
        events = explain([dump for _, dump in self.dumps], ledgers, where)
        if not (ledgers or events or self.harmless):
            raise TfwireError(self.notes[0])
        source = self.sources[0] if self.sources else "dump"
        return MemoryTrace(where, source, ledgers.values(), events, self.harmless, self.notes)


def _is_event_file(location: Location) -> bool:
    from tfwire.events.runs import is_event_file

    return is_event_file(location)


def read_memory(path: Paths, *, storage_options: StorageOptions = None) -> MemoryTrace:
    """Find each allocator's peak, its holders and its leaks, and why any allocation failed.

    `path` is a memory log or an out-of-memory dump (as text among other output, gzipped, or "-" for stdin), a
    profile or its folder, or RunMetadata in a file or an event log. A list joins a log and its binary dumps.

        trace = read_memory("train.log")
        print(trace.answer)
    """
    locations = locate_all(path, storage_options)
    findings = _Findings()
    for location in locations:
        findings.read(location)
    return findings.trace(first_few(list(map(describe, locations)), 1))
