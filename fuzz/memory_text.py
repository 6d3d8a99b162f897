"""Memory logs and out-of-memory dumps, through every view of them."""

import gzip
import os
from contextlib import suppress

import fsspec

from tests.memory.simulated import Run, leak, train
from tfwire import compare_memory, read_memory, read_memory_records
from tfwire.errors import TfwireError
from tfwire.memory.summary import summarize
from tfwire.text import strict_json
from tfwire.views.terminal.memory import render_comparison, render_trace

URL = f"memory://fuzz-{os.getpid()}"
REPORTS = b"""Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0.
2019-01-02 07:00:35.172808: W bfc_allocator.cc:419] Allocator (GPU_0_bfc) ran out of memory trying to allocate 40.00MiB.
InUse at 0x7fe944bf9040 next 1 of size 4194304
InUse at 7fe944ff9040 of size 256 by op a/b action_count 3 step 0 next 2
Free  at 0x7fe944ff9140 of size 1024
Allocator memory summary: largest free chunk usable by lower end 1.0KiB, pool size 4.00MiB, pool limit 32.00MiB
MaxInUse:   28.00MiB
OOM when allocating tensor with shape[10240,1024] and type float on /device:GPU:0 by allocator GPU_0_bfc
Current usage from device: /device:GPU:0, allocator: GPU_0_bfc
  4.00MiB from a
Out of memory while trying to allocate 123456 bytes
  total allocation:    9.00GiB
Peak buffers:
  Size: 8.00GiB
  Operator: op_name="jit(f)/dot" source_file="net.py" source_line=12
  Shape: f32[32,8192]
  Unpadded size: 1.09G
Ran out of memory in memory space hbm. Used 20.00G of 16.00G hbm.
Attempting to allocate 8.00M. That was not possible. There are 6.43M free.
failed to allocate 5.96G (6404864512 bytes) from device
a cuMemAllocAsync failed to allocate 1024 bytes
Free memory/Total memory: 10/20
Next region of size 1024
8 Chunks of size 256 totalling 2KiB
tfwire] failed||0||a.py:1
__LOG_MEMORY__ MemoryLogStep { step_id: 1 handle: "->/init/0/;0" }
__LOG_MEMORY__ MemoryLogRawAllocation { operation: "C" num_bytes: 9 ptr: 7 allocation_id: 1 allocator_name: "cpu" }
__LOG_MEMORY__ MemoryLogRawDeallocation { step_id: -3 operation: "C" allocator_name: "cpu" deferred: true }
"""


def seeds():
    yield REPORTS
    for allocator_lines, eager in ((False, False), (True, False), (True, True)):
        run = train(Run(allocator_lines, limit=1 << 20), 5, 1, leak, eager, marked=allocator_lines)
        run.fail("conv", 900_000)
        yield run.text()
        yield "".join(f"[1,{rank}]<stderr>:{line}" for line in run.lines[:12] for rank in (0, 1)).encode()
        yield "".join(reversed(run.lines[:12])).replace('"', '""').encode()
    yield gzip.compress(run.text(), mtime=0)


def check_trace(data):
    fsspec.filesystem("memory").pipe(URL, data)
    trace = read_memory(URL)
    for allocator in trace.allocators.values():
        assert sum(holder.bytes for holder in allocator.holders) == allocator.peak_bytes
        timeline = allocator.timeline(8, 2)
        assert [sum(levels) for levels in zip(*timeline.owners.values(), strict=True)] in (timeline.total, [])
        assert min(timeline.total, default=0) >= 0
    trace.allocations.validate(full=True)
    strict_json(trace.to_dict())
    strict_json(summarize(trace).details)
    render_trace(trace)
    render_comparison(compare_memory(trace, trace))


def check(data):
    with suppress(TfwireError):
        check_trace(data)
    list(read_memory_records(URL))
