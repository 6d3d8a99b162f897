"""Memory logs against protobuf's text parser, a profile against its runtime, and the cost of recording lines."""

import re
import subprocess
import sys

import numpy as np
from google.protobuf import text_format

import tfwire
from benchmarks._timing import TFWIRE, best, command, figure, versus
from tests.memory.simulated import Run, leak, train
from tfwire import protos, read_memory_records
from tfwire.protos.profiler import XSpace

LINES = 1_000_000
# The peer takes minutes for the whole log, and as long for each line.
PEER_LINES = 50_000
PROGRAM = """
import time
import keras, numpy as np, tensorflow as tf

x, y = np.ones((256, 64), "f4"), np.ones((256, 1), "f4")
model = keras.Sequential([keras.Input((64,)), *(keras.layers.Dense(n, "relu") for n in (64, 64, 64, 64, 1))])
model.compile("adam", "mse")

def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

def tiny_ops(x=tf.ones(8)):
    for _ in range(5_000):
        x = tf.nn.relu(x + x)

function, batch = tf.function(step), tf.constant(x)
for name, work in {
    "eager training": lambda: [step(batch) for _ in range(15)],
    "tf.function": lambda: [function(batch) for _ in range(30)],
    "Keras fit": lambda: model.fit(x, y, epochs=3, verbose=0),
    "only tiny eager ops": tiny_ops,
}.items():
    start = time.perf_counter()
    work()
    print(f"{name}:{time.perf_counter() - start}")
"""
RECORD = re.compile(r"__LOG_MEMORY__ (\w+) \{ goo.gle/\w+ (.*) \}")


def parse_with_protobuf(path):
    with open(path) as file:
        matches = [RECORD.search(line) for line, _ in zip(file, range(PEER_LINES), strict=False)]
    return [text_format.Parse(match[2], getattr(protos, match[1])()) for match in matches]


def write_log(path, run):
    path.write_bytes(run.text())
    return len(run.lines), run.peak


def check(trace, peak, leaks):
    (allocator,) = trace.allocators.values()
    assert allocator.peak_bytes == peak
    assert [growth.owner for growth in allocator.growth] == leaks


def logs(folder):
    path = folder / "memory.log"
    lines, peak = write_log(path, train(Run(allocator_lines=False), LINES // 1000 + 4, 100, leak))
    ours, trace = best(lambda: tfwire.read_memory(path))
    check(trace, peak, ["model/block_0/conv"])
    theirs, messages = best(lambda: parse_with_protobuf(path), repeat=1)
    sizes = [m.tensor.allocation_description.allocated_bytes for m in messages if "TensorAll" in m.DESCRIPTOR.name]
    assert trace.allocations["allocated_bytes"][: len(sizes)].to_pylist() == sizes
    theirs *= lines / PEER_LINES
    size = f"{lines:,} lines, {path.stat().st_size / 1e6:.0f} MB"
    versus(f"read_memory, {size}", ours, "text_format", theirs, required=50)
    seconds, memory = command(TFWIRE, "memory", path)
    versus("tfwire memory, the same", seconds, "text_format", theirs, required=50)
    figure("  its peak memory", memory / 1e6, "MB")
    seconds, count = best(lambda: sum(1 for _ in read_memory_records(path)), repeat=1)
    assert count == lines
    versus("read_memory_records, the same", seconds, "text_format", theirs)

    # Five times the file with the same allocations: weights that are output again, and other output.
    text = path.read_bytes()
    repeated = b"".join(re.findall(rb".*ReadVariableOp.*\n", text[:10_000_000])) + b"step 17: loss 0.123\n" * 1000
    with path.open("ab") as file:
        file.writelines([repeated] * (4 * len(text) // len(repeated)))
    del text
    _, padded = command(TFWIRE, "memory", path, repeat=1)
    figure(f"  peak memory, {path.stat().st_size / 1e6:,.0f} MB with no more allocations", padded / 1e6, "MB")

    for name, eager, steps in (("function", False, 160), ("eager", True, 220)):
        lines, peak = write_log(path, train(Run(), steps, 100, leak, eager, marked=True))
        seconds, trace = best(lambda: tfwire.read_memory(path))
        check(trace, peak, ["Conv2D" if eager else "model/block_0/conv"])
        figure(f"read_memory, {lines:,} lines of `record`, {name}", seconds, "s")
    write_log(path, train(Run()))
    figure("tfwire memory, a small log", command(TFWIRE, "memory", path)[0], "s")


def peak_with_protobuf(path):
    """Only the highest figure, without pairing or owners."""
    plane = XSpace.FromString(path.read_bytes()).planes[1]
    wanted = next(key for key, stat in plane.stat_metadata.items() if stat.name == "bytes_allocated")
    stats = (stat for line in plane.lines for event in line.events for stat in event.stats)
    return int(np.fromiter((stat.int64_value for stat in stats if stat.metadata_id == wanted), np.int64).max())


def profile(folder):
    path = folder / "host.xplane.pb"
    run = train(Run(allocator_lines=False), 2500, 100, leak)
    path.write_bytes(run.profile(marks=True))
    peak = run.peak
    del run
    ours, trace = best(lambda: tfwire.read_memory(path))
    check(trace, peak, ["model/block_0/conv"])
    figure(f"read_memory, a profile of {path.stat().st_size / 1e6:.0f} MB", ours, "s", under=5)
    theirs, their_peak = best(lambda: peak_with_protobuf(path), repeat=1)
    assert their_peak == peak
    versus("the same", ours, "protobuf runtime, peak only", theirs)
    seconds, memory = command(TFWIRE, "memory", path, repeat=1)
    figure("tfwire memory, the same", seconds, "s", under=5)
    figure("  its peak memory", memory / 1e6, "MB")


def recording(folder):
    """The program times itself, since importing TensorFlow takes as long either way and would hide the cost."""
    (script := folder / "train.py").write_text(PROGRAM)
    times = {}
    for flags in 2 * [(), ("--no-lines",)]:
        record = [TFWIRE, "record", *flags, "--force", "-o", folder / "record.log", "--", sys.executable, script]
        lines = subprocess.run(record, check=True, capture_output=True, text=True).stdout.splitlines()
        for name, seconds in (line.split(":") for line in lines):
            times.setdefault(name, {}).setdefault(flags, []).append(float(seconds))
    for name, own in times.items():
        figure(f"record with lines / without, {name}", min(own[()]) / min(own["--no-lines",]), "x", under=1.5)


def run(folder):
    recording(folder)
    logs(folder)
    profile(folder)
