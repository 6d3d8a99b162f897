"""read_scalars beside TensorBoard's Rust loader, tbparse and summary_iterator; then the export command."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import tensorboard_data_server

import tfwire
from benchmarks._logs import SHAPES, tag_names, write_copies, write_scalars
from benchmarks._timing import TFWIRE, best, command, figure, versus
from tests.peers.tensorboard_readers import rust_series

# Most programs read once, so each read is the first of a new process.
READ = """
import sys, time
from tfwire import read_scalars
time.sleep(0.2)  # NumPy's threads spin for a while after the import.
start = time.perf_counter()
table = read_scalars(sys.argv[1])
print(time.perf_counter() - start)
"""
SAME_WORK = ["--checksum", "--samples-per-plugin", "scalars=all"]


def first_read(logdir):
    return float(subprocess.run([sys.executable, "-c", READ, logdir], capture_output=True, check=True).stdout)


def rust_load(logdir, options):
    """The load time that the server itself logs."""
    arguments = ["--logdir", logdir, "--host", "127.0.0.1", "--port", "0", "--reload", "once", "-v", *options]
    with subprocess.Popen([tensorboard_data_server.server_binary(), *arguments], stdout=-3, stderr=-1) as server:
        try:
            found = next(
                filter(None, (re.search(rb"Finished load cycle \(([\d.]+)(m?)s", line) for line in server.stderr))
            )
        finally:
            server.kill()
    return float(found[1]) / (1000 if found[2] else 1)


def check_against_rust(logdir):
    """One run only, as fetching all points from the server takes far longer than loading them."""
    run, ours = next(iter(tfwire.list_runs(logdir))), {}
    columns = tfwire.read_scalars(logdir, runs=run).select(["tag", "step", "value"]).to_pydict().values()
    for tag, step, value in zip(*columns, strict=True):
        ours.setdefault((".", tag), []).append((step, value))
    assert ours == rust_series(logdir / run)


def python_peers(logdir):
    import tbparse
    import tensorflow as tf

    def iterate():
        files = [file for files in tfwire.list_runs(logdir).values() for file in files]
        events = (event for file in files for event in tf.compat.v1.train.summary_iterator(file))
        return [(value.tag, event.step, value.simple_value) for event in events for value in event.summary.value]

    ours, values = min(first_read(logdir) for _ in range(3)), tfwire.read_scalars(logdir)["value"].to_pylist()
    seconds, frame = best(lambda: tbparse.SummaryReader(str(logdir), event_types={"scalars"}).scalars, 1)
    assert sorted(frame["value"]) == sorted(values)
    versus("8 runs, 1M points", ours, "tbparse", seconds, 30)
    seconds, rows = best(iterate, 1)
    assert [row[2] for row in rows] == values
    versus("8 runs, 1M points", ours, "summary_iterator", seconds)


def commands(folder, logdir, rows):
    peak = command(sys.executable, "-c", READ, logdir, repeat=1)[1]
    figure(f"peak memory of read_scalars, {rows:,} rows", peak / 1e6, "MB", under=(48 * rows + 200e6) / 1e6)
    figure("tfwire --help", command(TFWIRE, "--help", repeat=5)[0], "s", under=0.1)
    small = write_scalars(folder / "small", 1, 1000, tag_names(5))
    figure("export of 1,000 points", command(TFWIRE, "export", small, repeat=5)[0], "s", under=0.5)
    figure(f"show of {rows:,} points", command(TFWIRE, "show", logdir)[0], "s")
    figure(f"verify of {rows:,} points", command(TFWIRE, "verify", logdir)[0], "s")
    tenfold = folder / "tenfold"
    for copy in range(10):
        shutil.copytree(logdir, tenfold / str(copy), copy_function=lambda source, to: Path(to).hardlink_to(source))
    for suffix, required in (("csv", 2), ("parquet", 2), ("jsonl", 1)):
        output = folder / f"out.{suffix}"
        seconds = command(TFWIRE, "export", logdir, "-o", output, "--force", repeat=2)[0]
        figure(f"export of {rows:,} rows as {suffix}", rows / seconds / 1e6, "M rows/s", over=required)
        output.unlink()
    seconds, peak = command(TFWIRE, "export", tenfold, "-o", folder / "out.parquet", repeat=1)
    figure(f"export of {10 * rows:,} rows as parquet", 10 * rows / seconds / 1e6, "M rows/s", over=2)
    figure("  its peak memory", peak / 1e6, "MB", under=400)
    peak = command(sys.executable, "-c", READ, tenfold, repeat=1)[1]
    figure(f"peak memory of read_scalars, {10 * rows:,} rows", peak / 1e6, "MB", under=(480 * rows + 200e6) / 1e6)


def run(folder):
    for number, (name, required, write) in enumerate(SHAPES):
        logdir = write(folder / str(number))
        check_against_rust(logdir)
        # On a virtual machine, a slow spell can outlast three turns.
        turns = [(first_read(logdir), rust_load(logdir, SAME_WORK)) for _ in range(7)]
        (ours, same), default = map(min, zip(*turns, strict=True)), rust_load(logdir, [])
        versus(name, ours, "Rust", same, required)
        versus("  Rust's default: sampled, no checksums", ours, "Rust", default)
        if number:
            shutil.rmtree(logdir)
    commands(folder, folder / "0", 4_000_000)
    python_peers(write_copies(folder / "peers", 8, 1_000_000, tag_names(50)))
