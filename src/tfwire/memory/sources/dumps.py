"""Failed allocations, from text in any of the known wordings and from the BFC allocator's binary dump.

People paste any part of a dump, so each kind of line may be the first one seen.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tfwire.errors import DamagedFileError, LimitError
from tfwire.memory.dump import UNNAMED_ALLOCATOR, Dump, ListedBuffer, Size
from tfwire.memory.ledger import GRANULE, qualified
from tfwire.memory.sources import wordings
from tfwire.memory.sources.interleaved import untangle
from tfwire.memory.sources.wordings import size_of
from tfwire.protos import MemoryDump
from tfwire.protos.codec import from_binary

# The allocator tries for ten seconds before each failure, so this is more than a day of failing.
MAX_FAILURES = 10_000
# The BFC allocators of a process warn of only so many allocations that they did not retry.
_MOST_WARNINGS = 10
# Ops that run side by side can fail together, and their errors then come after all of their dumps.
_MOST_AT_ONCE = 64
# A driver's refusal that lies further back than so many lines was got over, by asking for less.
_DRIVER_REACH = 50
# A notebook or a JSON log has a whole error on one line.
_ESCAPED_BREAK = re.compile(r"\\n(?:\\t)*")


class DumpLine(NamedTuple):
    process: str
    # 0 where the line does not say.
    thread: int
    text: str
    position: int
    time: float


def _is_near(first: Size | None, second: Size | None) -> bool:
    return bool(first and second and abs(first.bytes - second.bytes) < first.error + second.error + GRANULE)


def _is_telling(dump: Dump) -> bool:
    """A stray line such as "Limit: 5" is no dump."""
    return bool(dump.request or dump.chunks or dump.counts or dump.map or len(dump.figures) > 1)


def _is_finished(dump: Dump) -> bool:
    return bool(dump.map) or "peak" in dump.figures


class _ProcessReader:
    """Takes the lines of one process in turn."""

    def __init__(self, process: str) -> None:
        self.process = process
        self.dumps: list[Dump] = []
        # The allocations that the caller could do without, by allocator and size.
        self.harmless: Counter[tuple[str, int]] = Counter()
        self._line = DumpLine(process, 0, "", 0, 0.0)
        # The dump that each thread is writing. A line without a prefix comes from the thread of the line before.
        self._open: dict[int, Dump] = {}
        self._thread = 0
        self._session_list: Dump | None = None
        self._xla_list: Dump | None = None
        self._refusal: Dump | None = None
        self._headless: set[Dump] = set()
        # The dumps that an error message followed, which are certain to be failures.
        self._raised: set[Dump] = set()
        self._warnings = 0
        self._dumps_optional_ones = False
        # These count as failures only if an error message follows them.
        self._doubtful: list[Dump] = []

    def _new(self, allocator: str | None, request: Size | None) -> Dump:
        name = qualified(self.process, allocator or UNNAMED_ALLOCATOR)
        return Dump(name, request, self._line.position, self._line.time)

    def _start(self, allocator: str | None = None, request: Size | None = None) -> Dump:
        self.dumps.append(dump := self._new(allocator, request))
        self._xla_list = None
        if self._refusal and self._line.position - (self._refusal.position or 0) <= _DRIVER_REACH:
            dump.driver_refused = True
        return dump

    def _body(self) -> Dump:
        """The dump that this line goes on with, or a new one without a head."""
        if self._thread not in self._open:
            self._open[self._thread] = self._start()
            self._headless.add(self.dumps[-1])
        return self._open[self._thread]

    def read(self, line: DumpLine) -> None:
        # On a line that has no prefix of TensorFlow's, a thread's number is a wrapper's.
        self._line, self._thread = line, line.thread if ".cc:" in line.text else self._thread
        for text in _ESCAPED_BREAK.split(line.text) if "Size: " in line.text else [line.text]:
            if chunk := wordings.CHUNK.search(text):
                in_use = chunk["state"] != "Free"
                self._body().add_chunk(int(chunk["address"], 16), int(chunk["size"]), in_use, chunk["op"] or "")
            elif head := wordings.HEAD.search(text):
                self._read_head(head)
            elif head := wordings.ASYNC_HEAD.search(text):
                self._open[self._thread] = self._start(head["allocator"], size_of(head["size"]))
                self.dumps[-1].driver_refused = True
            elif "The caller indicates" in text:
                # The warning's last sentence was pasted on a line of its own.
                self._doubtful += [dump for dump in self.dumps[-1:] if not dump.map and dump not in self._doubtful[-1:]]
            elif refusal := wordings.DRIVER.search(text):
                self._refusal = self._new(None, size_of(refusal["size"]))
            elif not (self._read_error(text) | self._read_lists(text)):
                self._read_summary(text)

    def _read_head(self, head: re.Match[str]) -> None:
        request, last = size_of(head["rounded"] or head["size"]), self.dumps[-1] if self.dumps else None
        is_harmless = "The caller" in head.string
        if is_harmless or "freed_by_count" in head.string:
            self._read_warning(head["allocator"], request, is_harmless)
        elif not head["allocator"] and last and not last.request:
            # In the oldest wording the head has no name, and comes last.
            last.request = request
            self._open.pop(self._thread, None)
            self._headless.discard(last)
        else:
            dump = self._open[self._thread] = self._start(head["allocator"], request)
            dump.op = head["op"]
            if self._dumps_optional_ones and self._warnings >= _MOST_WARNINGS:
                # The allocator has stopped warning, so an optional allocation now looks like any other.
                self._doubtful.append(dump)

    def _read_warning(self, allocator: str | None, request: Size, is_harmless: bool) -> None:
        """The allocator warns of an allocation that it did not retry: an optional one or, under JAX, any.

        At the log level of `record`, and for JAX's failures, a whole dump of the same request comes just before.
        """
        self._warnings += 1
        name = qualified(self.process, allocator or UNNAMED_ALLOCATOR)
        recent = [dump for dump in self.dumps[-_MOST_AT_ONCE:] if dump not in self._raised and dump.map]
        own = next((one for one in reversed(recent) if one.allocator == name and _is_near(one.request, request)), None)
        if not is_harmless:
            # Without its dump, this may be a harmless warning whose last sentence was cut off.
            self._raised.add(own) if own else self._doubtful.append(self._start(allocator, request))
            return
        self.harmless[name, request.bytes] += 1
        if own:
            del self.dumps[self.dumps.index(own, -_MOST_AT_ONCE)]
            self._dumps_optional_ones = True

    def _read_summary(self, text: str) -> None:
        if region := wordings.REGION.search(text):
            self._body().next_region()
            self._body().regions.append(int(region[1]))
        elif count := wordings.COUNT.search(text):
            self._body().counts[int(count["size"])] = int(count["count"])
        for word, size in wordings.FIGURE.findall(text):
            if word == "Limit" and "peak" in self._body().figures:
                # A second set of statistics belongs to another dump.
                del self._open[self._thread]
            self._body().add_figure(wordings.FIGURE_WORDS[word], size_of(size))
        # Programs print rules of stars and underscores too.
        is_expected = "bfc_allocator" in text or (self._thread in self._open and _is_telling(self._body()))
        if is_expected and (picture := wordings.MAP.search(text)):
            self._body().map = "_" * 100 if "no memory" in picture[0] else picture[0]
            del self._open[self._thread]

    def _failure(self, allocator: str | None, request: Size | None, tensor: str | None = None) -> Dump:
        """The dump that an error message is about. The message follows its dump several times, or stands alone."""

        def is_about(dump: Dump) -> bool:
            return _is_near(dump.request, request) if request and dump.request else dump.tensor in (None, tensor)

        dump = next(filter(is_about, reversed(self.dumps[-_MOST_AT_ONCE:])), None) or self._start(allocator, request)
        dump.tensor = dump.tensor or tensor
        if allocator and dump.allocator.endswith(UNNAMED_ALLOCATOR):
            dump.allocator = qualified(self.process, allocator)
        if request and (not dump.request or request.error < dump.request.error):
            dump.request = request
        self._raised.add(dump)
        return dump

    def _read_error(self, text: str) -> bool:
        if error := wordings.TENSOR_ERROR.search(text):
            tensor, request = wordings.failed_tensor(error)
            self._failure(error["allocator"], request, tensor)
        elif error := next(filter(None, (pattern.search(text) for pattern in wordings.XLA_ERRORS)), None):
            told = error.groupdict()
            dump = self._failure(
                (told.get("allocator") or "").lower(), size_of(told["size"]) if "size" in told else None
            )
            for name in ("free", "needed", "limit"):
                if told.get(name):
                    dump.add_figure(name, size_of(told[name]))
        return bool(error)

    def _read_lists(self, text: str) -> bool:
        """Each traceback repeats the list of its error, and only the first is read."""
        if total := wordings.XLA_TOTAL.search(text):
            self._failure(None, None).add_figure("needed", size_of(total[1]))
        elif title := wordings.XLA_LIST.search(text):
            dump = self._failure(title["allocator"], None)
            self._xla_list = None if dump.planned else dump
        elif "Current usage from" in text and self.dumps:
            self._session_list = None if self.dumps[-1].listed else self.dumps[-1]
        elif self._session_list and (tensor := wordings.SESSION_TENSOR.search(text)):
            self._session_list.listed.append(ListedBuffer(size_of(tensor["size"]), tensor["op"]))
        else:
            return bool(self._xla_list and _read_xla_entry(self._xla_list.planned, text))
        return True

    def finish(self) -> list[Dump]:
        """The failures, once all lines are read."""
        for dump in self._doubtful:
            if dump not in self._raised and dump.request:
                self.harmless[dump.allocator, dump.request.bytes] += 1
        left_out = set(self._doubtful) - self._raised
        left_out |= {dump for dump in self._headless - self._raised if not _is_telling(dump)}
        failures = self._untangled([dump for dump in self.dumps if dump not in left_out])
        if self._refusal and not failures:
            self._refusal.driver_refused = self._refusal.driver_only = True
            return [self._refusal]
        return failures

    def _untangled(self, dumps: list[Dump]) -> list[Dump]:
        """Several heads in a row, and then more than one body, were written at the same time."""
        kept: list[Dump] = []
        heads: list[Dump] = []
        bodies: list[Dump] = []
        for dump in [*dumps, None]:
            if dump in self._headless and len(heads) > 1:
                bodies.append(dump)
                continue
            if bodies:
                untangle(heads, [*heads, *bodies])
            heads = [] if bodies or (heads and _is_finished(heads[-1])) else heads
            bodies = []
            if dump:
                kept.append(dump)
                heads = [] if dump in self._headless else [*heads[-_MOST_AT_ONCE:], dump]
        return kept


def _read_xla_entry(listed: list[ListedBuffer], text: str) -> bool:
    """An entry is a line with its size, and then lines with its op and its shape."""
    size = wordings.XLA_SIZE.search(text)
    if size and not size["unpadded"]:
        listed.append(ListedBuffer(size_of(size["size"])))
    elif not listed:
        return False
    elif size:
        listed[-1].unpadded = size_of(size["size"]).bytes
    elif op := wordings.XLA_OP.search(text):
        listed[-1].op = op["op"]
        # TensorFlow gives a line of its own library for every op.
        if (source := wordings.XLA_SOURCE.search(text)) and "/tensorflow/python/" not in source["file"]:
            listed[-1].line = f"{source['file']}:{source['line']}"
    elif shape := wordings.XLA_SHAPE.search(text):
        listed[-1].tensor = listed[-1].tensor or wordings.xla_tensor(shape)
    else:
        return False
    return True


def read_text_dumps(lines: Iterable[DumpLine], where: str) -> tuple[list[Dump], Counter[tuple[str, int]]]:
    """The failures in these lines, and how often each allocator did without an optional allocation of each size."""
    readers: dict[str, _ProcessReader] = {}
    count = 0
    for line in lines:
        reader = readers.get(line.process) or readers.setdefault(line.process, _ProcessReader(line.process))
        count -= len(reader.dumps)
        reader.read(line)
        count += len(reader.dumps)
        if count > MAX_FAILURES:
            raise LimitError(f"{where}: has more than {MAX_FAILURES:,} failed allocations; read a part of it")
    dumps = [dump for reader in readers.values() for dump in reader.finish()]
    return dumps, Counter({key: times for reader in readers.values() for key, times in reader.harmless.items()})


def read_binary_dump(data: bytes, where: str) -> Dump:
    """A file of TF_BFC_MEMORY_DUMP. It has the chunks, but neither the request nor the limit."""
    message = from_binary(MemoryDump, data, where)
    dump = Dump(message.allocator_name, allocations=message.stats.num_allocs)
    for chunk in message.chunk:
        # A free chunk keeps the request of its last user.
        requested = chunk.requested_size * chunk.in_use
        if not (0 < chunk.size < wordings.LARGEST_SIZE and 0 <= requested <= chunk.size):
            raise DamagedFileError(f"{where}: the memory dump has a chunk of {chunk.size} bytes that holds {requested}")
        dump.add_chunk(chunk.address, chunk.size, chunk.in_use, chunk.op_name, requested)
    # The statistics come last, so a file without them is cut short.
    if not message.HasField("stats") or not 0 <= message.stats.bytes_in_use <= message.stats.peak_bytes_in_use:
        raise DamagedFileError(f"{where}: the memory dump is cut short, or its statistics contradict each other")
    dump.figures = {"in_use": Size(message.stats.bytes_in_use), "peak": Size(message.stats.peak_bytes_in_use)}
    return dump
