"""Memory records of made-up programs, with their true answers. The benchmark and the fuzz targets use them too."""

import bisect
from dataclasses import dataclass

from tfwire.protos import DT_FLOAT, MemoryDump, RunMetadata
from tfwire.protos.profiler import XSpace

ALLOCATOR = "GPU_0_bfc"
BASE = 0x7F3C00000000


@dataclass
class Buffer:
    id: int
    op: str | None
    step: int
    requested: int
    size: int
    address: int


class Run:
    """A best-fit allocator that logs as TensorFlow 2.22 does, and keeps its own true figures."""

    def __init__(self, allocator_lines=True, limit=1 << 36, allocator=ALLOCATOR, base=BASE):
        self.allocator_lines, self.limit, self.allocator = allocator_lines, limit, allocator
        self.lines, self.events, self.live = [], [], {}
        self.holes = [(base, limit)]
        self.count = self.in_use = self.peak = self.step = 0
        self.holders = {}
        self._from_allocator(f"Allocated memory at {base:#x} to {base + limit:#x}")

    def log(self, text, source="bfc_allocator.cc:387", level="I"):
        seconds, micros = divmod(len(self.lines) * 37, 10**6)
        self.lines.append(f"{level}0000 00:00:{1798873067 + seconds}.{micros:06}   24801 {source}] {text}\n")

    def _from_allocator(self, text):
        if self.allocator_lines:
            self.log(text)

    def _record(self, message, body):
        self.log(f"__LOG_MEMORY__ MemoryLog{message} {{ goo.gle/debugonly   {body} }}", "log_memory.cc:34")

    def _tensor(self, message, op, buffer):
        self._record(
            message,
            f'step_id: {self.step} kernel_name: "{op}" tensor {{ dtype: DT_FLOAT shape {{ dim {{ size: 1 }} '
            f"dim {{ size: {buffer.requested // 4} }} }} allocation_description {{ requested_bytes: {buffer.requested} "
            f'allocated_bytes: {buffer.size} allocator_name: "{self.allocator}" allocation_id: {buffer.id} '
            f"has_single_reference: true ptr: {buffer.address} }} }}",
        )

    def mark(self, event, op, lines, outputs="", context="+0000000000"):
        """A marker, as the program writes it under `record`."""
        self.log(f"{event}|{op}|{context}|{outputs}|{lines}", "tfwire")

    def eager(self, op, requested, lines, event="ran", context="+0000000000"):
        buffer = self.allocate(None, requested)
        self.mark(event, op, lines, f"float32[{requested // 4}]", context)
        return buffer

    def next_step(self):
        self.step = -((-self.step * 6364136223846793005 + 1442695040888963407) % 2**63)

    def allocate(self, op, requested, output=True):
        """An op of None is eager: only the allocator's lines tell of it."""
        size = -(-requested // 256) * 256
        address, hole = min((hole for hole in self.holes if hole[1] >= size), key=lambda hole: hole[::-1])
        self.holes.remove((address, hole))
        if hole >= 2 * size or hole - size >= 128 << 20:
            bisect.insort(self.holes, (address + size, hole - size))
        else:
            size = hole
        self.count += 1
        self.in_use += size
        buffer = self.live[self.count] = Buffer(self.count, op, self.step, requested, size, address)
        self._from_allocator(f"AllocateRaw {self.allocator} {requested} alignment=64")
        if self.in_use > self.peak:
            self.peak, self.holders = self.in_use, None
            self._from_allocator(f"New Peak memory usage of {self.peak} bytes for {self.allocator}")
        self._from_allocator(f"AllocateRaw {self.allocator}  {requested} {address:#x}")
        self.events.append((buffer, True, self.in_use, self.peak))
        if op:
            self._tensor("TensorAllocation", op, buffer)
            if output:
                self.output(op, buffer)
        return buffer

    def output(self, op, buffer):
        self._tensor("TensorOutput", op, buffer)

    def holders_at_peak(self):
        if self.holders is None:
            self.holders = {}
            for buffer in self.live.values():
                owner = buffer.op or "(unknown)"
                self.holders[owner] = self.holders.get(owner, 0) + buffer.size
        return self.holders

    def free(self, buffer, logged=True):
        """XLA's frees are not logged."""
        self.holders_at_peak()
        if logged:
            self._record("TensorDeallocation", f'allocation_id: {buffer.id} allocator_name: "{self.allocator}"')
        self._from_allocator(f"DeallocateRaw {self.allocator} {buffer.requested}")
        del self.live[buffer.id]
        self.in_use -= buffer.size
        self.events.append((buffer, False, self.in_use, self.peak))
        start, end = buffer.address, buffer.address + buffer.size
        index = bisect.bisect(self.holes, (start, 0))
        if index < len(self.holes) and self.holes[index][0] == end:
            end = sum(self.holes.pop(index))
        if index and sum(self.holes[index - 1]) == start:
            start, _ = self.holes.pop(index - 1)
        bisect.insort(self.holes, (start, end - start))

    def chunks(self):
        used = [(buffer.address, buffer.size, buffer) for buffer in self.live.values()]
        return sorted(used + [(address, size, None) for address, size in self.holes])

    def fail(self, op, requested):
        """The dump as TensorFlow 2.4 to 2.19 word it."""
        head = f"Allocator ({self.allocator}) ran out of memory trying to allocate {requested / 2**20:.2f}MiB"
        self.log(f"{head} (rounded to {requested})requested by op {op}", level="W")
        self.log(f"Next region of size {self.limit}")
        for address, size, buffer in self.chunks():
            self.log(f"{'InUse' if buffer else 'Free '} at {address:x} of size {size} next 1")
        self.log(f"Total bytes in pool: {self.limit} memory_limit_: {self.limit} available bytes: 0")
        self.log("Stats: ")
        figures = {"Limit": self.limit, "InUse": self.in_use, "MaxInUse": self.peak}
        self.lines += [f"{name}:{value:>30}\n" for name, value in figures.items()]
        self.log("*" * 90 + "_" * 10, level="W")

    def text(self):
        return "".join(self.lines).encode()

    def binary_dump(self):
        dump = MemoryDump(allocator_name=self.allocator)
        dump.bin_summary.add()
        for address, size, buffer in self.chunks():
            dump.chunk.add(address=address, size=size, in_use=bool(buffer), requested_size=buffer and buffer.requested)
        dump.stats.num_allocs, dump.stats.bytes_in_use, dump.stats.peak_bytes_in_use = (
            self.count,
            self.in_use,
            self.peak,
        )
        return dump.SerializeToString()

    def profile(self, skip=0, marks=False, inline=False, threads=2):
        """The events after the first `skip`. Older profilers write strings `inline`."""
        space = XSpace()
        space.planes.add(name="/host:metadata")
        plane = space.planes.add(name="/host:CPU")
        for number, name in enumerate(["MemoryAllocation", "MemoryDeallocation", "train"], 1):
            plane.event_metadata[number].name = name
        ids, steps = {}, {}
        lines = [plane.lines.add(timestamp_ns=1798873067 * 10**9) for _ in range(threads)]

        def add(line, kind, offset, **stats):
            event = line.events.add(metadata_id=kind, offset_ps=offset)
            for name, value in stats.items():
                stat = event.stats.add(metadata_id=ids.setdefault(name, len(ids) + 1))
                if isinstance(value, float):
                    stat.double_value = value
                elif isinstance(value, int):
                    stat.int64_value = value
                elif inline:
                    stat.str_value = value
                else:
                    stat.ref_value = ids.setdefault(value, len(ids) + 1)
            return event

        for index, (buffer, is_made, in_use, peak) in enumerate(self.events[skip:], 1):
            if marks and is_made and buffer.step and buffer.step not in steps:
                steps[buffer.step] = add(lines[0], 3, index * 10**6 - 1, step_num=len(steps))
            if steps:
                mark = next(reversed(steps.values()))
                mark.duration_ps = index * 10**6 - mark.offset_ps
            add(
                lines[index % threads],
                1 if is_made else 2,
                index * 10**6,
                allocator_name=self.allocator,
                bytes_reserved=0,
                bytes_allocated=in_use,
                bytes_available=self.limit - in_use,
                fragmentation=0.25,
                peak_bytes_in_use=peak,
                requested_bytes=buffer.requested,
                allocation_bytes=buffer.size,
                addr=buffer.address,
                id=buffer.step,
                region_type="output",
                data_type=DT_FLOAT,
                shape=f"[1,{buffer.requested // 4}]",
                **({"tf_op": buffer.op} if buffer.op else {}),
            )
        for name, number in ids.items():
            plane.stat_metadata[number].name = name
        return space.SerializeToString()

    def run_metadata(self):
        """All that was allocated, as one traced step."""
        metadata = RunMetadata()
        device, nodes = metadata.step_stats.dev_stats.add(device="/job:localhost/replica:0/task:0/device:GPU:0"), {}
        for micros, (buffer, is_made, *_) in enumerate(self.events, 1798873067 * 10**6):
            if is_made:
                node = nodes[buffer.id] = device.node_stats.add(node_name=buffer.op, all_start_micros=micros)
                node.memory.add(allocator_name=self.allocator)
                tensor = node.output.add().tensor_description
                tensor.dtype = DT_FLOAT
                tensor.shape.dim.add(size=1), tensor.shape.dim.add(size=buffer.requested // 4)
                about = tensor.allocation_description
                about.requested_bytes, about.allocated_bytes = buffer.requested, buffer.size
                about.allocator_name, about.allocation_id, about.ptr = self.allocator, buffer.id, buffer.address
            records = nodes[buffer.id].memory[0].allocation_records
            records.add(alloc_micros=micros, alloc_bytes=buffer.size if is_made else -buffer.size)
        return metadata.SerializeToString()


def train(
    run, steps=8, layers=3, keep=lambda step, kept: 0, eager=False, batch=lambda step: 1, gradient=90_000, marked=False
):
    """Forward and back through the layers. Of the first layer's outputs, the last `keep(step, kept)` stay.

    If `marked`, the program writes its markers: the layers are at net.py:12, and the step is called at train.py:42.
    """
    if marked:
        run.mark("ran", "VarHandleOp", "train.py:9")
    weights, kept = [run.allocate(None if eager else "weights", 5000 + 4 * layer) for layer in range(layers)], []
    for layer in range(layers * (marked and not eager)):
        run.mark("traced", f"model/block_{layer}/conv", "net.py:12<train.py:42", context="step")
    for step in range(steps):
        run.next_step()
        outputs = []
        for layer, weight in enumerate(weights):
            op = None if eager else f"model/block_{layer}/conv"
            if op:
                run.output(f"{op}/ReadVariableOp", weight)
            outputs.append(run.allocate(op, (40_000 + 12_000 * (layer % 7)) * batch(step), output=False))
            run.free(run.allocate(op, 300_000, output=False))
            if op:
                run.output(op, outputs[-1])
                run.output(f"model/block_{layer}/relu", outputs[-1])
            elif marked:
                run.mark("taped", "Conv2D", "net.py:12<train.py:42", f"float32[{outputs[-1].requested // 4}]")
        kept.append(outputs[0])
        for layer in reversed(range(1, layers)):
            backward = run.allocate(None if eager else f"gradients/block_{layer}/conv", gradient)
            if marked and eager:
                run.mark("ran", "Conv2DBackpropInput", "net.py:20<train.py:42")
            run.free(outputs[layer])
            run.free(backward)
        if marked and not eager:
            run.mark("ran", "__inference_step_7", "train.py:42")
        for _ in range(len(kept) - keep(step, len(kept))):
            run.free(kept.pop(0))
    return run


def leak(step, kept):
    return kept
