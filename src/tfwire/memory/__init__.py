"""What held the memory at the peak, what leaks, and why a run ran out.

    sources, streams, reader       which kind of input a path is, and its bytes
    lines, layouts, blocks, log    text into columns; `messages` gives the same records as messages
    replay, bfc, dumps             the memory log, the allocator's own lines, out-of-memory dumps
    profile, step_stats            the profiler's .xplane.pb, RunMetadata
    ledger, columns                the one table of allocations that all of those fill
    allocator, holders, steps,
    growth, oom, compare           the one analysis
    trace, answers                 the result, as data and in sentences
    recording                      running a program so that it writes the right log

Each name is imported on first use, so that `record` starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfwire.memory.compare import compare_memory
    from tfwire.memory.messages import read_memory_records
    from tfwire.memory.reader import read_memory
    from tfwire.memory.recording import record_memory
    from tfwire.memory.trace import MemoryTrace

__all__ = ["MemoryTrace", "compare_memory", "read_memory", "read_memory_records", "record_memory"]
_MODULES = dict(zip(__all__, ["trace", "compare", "reader", "messages", "recording"], strict=True))


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
