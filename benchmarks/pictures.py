"""The terminal plot, figures and the report as whole commands."""

import io
import sys

import fsspec
import numpy as np
from PIL import Image

import tfwire
from benchmarks._logs import histogram_event, open_log, scalar_events, tag_names, write_scalars
from benchmarks._timing import TFWIRE, best, command, figure, versus
from benchmarks.remote import SlowStore, upload
from tests import logs
from tests.pages import Contents
from tfwire.wire.records import frame

# The usual way to a page without a server. It draws every point, and keeps each curve's highest for comparison.
PEER = """
import sys, plotly.express, tbparse
frame = tbparse.SummaryReader(sys.argv[1], extra_columns={"dir_name"}).scalars
plotly.express.line(frame, "step", "value", color="dir_name", facet_col="tag", facet_col_wrap=3).write_html(sys.argv[2])
frame.groupby(["dir_name", "tag"]).value.max().to_csv(sys.argv[3], header=False)
"""


def write_uneven(folder, runs=20, points=2_000_000):
    """Seeds that each log at steps of their own, as in reinforcement learning."""
    for run in range(runs):
        steps = np.random.default_rng(run).integers(1, 400, points // runs // 5).cumsum().tolist()
        logs.write(folder / f"seed{run}", (logs.scalar(tag, step) for step in steps for tag in "abcde"))
    return folder


def write_pictures(folder, runs=8, steps=200):
    """Each step has ten scalars, twenty histograms and a PNG of 512 x 512 pixels."""
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).resize((512, 512)).save(png := io.BytesIO(), "PNG")
    for run in range(runs):
        with open_log(folder / f"run{run}") as file:
            file.writelines(map(frame, scalar_events(10 * steps, tag_names(10), run)))
            for step in range(steps):
                file.write(logs.records([logs.image("samples", step, png.getvalue())]))
                file.writelines(frame(histogram_event(f"weights/{n}", step, rng)) for n in range(20))
    return folder


def report(name, logdir, **bounds):
    page = logdir.with_suffix(".html")
    seconds, peak = command(TFWIRE, "report", logdir, "-o", page, "--force", repeat=2)
    figure(f"report: {name}", seconds, "s", under=bounds.get("seconds"))
    figure("  its size", page.stat().st_size / 1e6, "MB", under=25)
    figure("  peak memory", peak / 1e6, "MB")
    return page, seconds


def run(folder):
    tags = tag_names(50)
    logdir = write_scalars(folder / "long", 1, 2_000_000, tags)
    figure("plot: one of 50 tags in 2M points", command(TFWIRE, "plot", logdir, "--tag", tags[0])[0], "s", under=1)
    logdir = write_scalars(folder / "single", 1, 2_000_000, ["loss"])
    figure("plot: one tag of 2M points", command(TFWIRE, "plot", logdir)[0], "s", under=1)

    logdir = write_scalars(folder / "sweep", 50, 10_000_000, tag_names(100))
    report("50 runs, 100 tags, 10M points", logdir, seconds=10)
    figure("plot: the same, by seed groups", command(TFWIRE, "plot", logdir, "--group", r"seed\d", repeat=2)[0], "s")
    arguments = "plot", logdir, "--tag", tag_names(100)[0], "--run", "lr[0-3]/*", "-o", folder / "f.pdf", "--force"
    figure("plot -o: one tag of 16 of those runs, as PDF", command(TFWIRE, *arguments, repeat=2)[0], "s")
    table = tfwire.read_scalars(logdir, tags=tag_names(100)[:10])
    figure("plot_scalars: 50 runs, 10 tags, 1M points", best(lambda: tfwire.plot_scalars(table))[0], "s")

    report("2,000 runs of 300 points", write_scalars(folder / "runs", 2000, 600_000, tag_names(5)))
    report("20 seeds at different steps, 2M points", write_uneven(folder / "uneven"))
    report("1,600 images and 32,000 histograms", write_pictures(folder / "media"))
    fsspec.register_implementation("slow", SlowStore)
    url = upload(write_scalars(folder / "remote", 500, 500_000, tag_names(10)))
    seconds, _ = best(lambda: tfwire.write_report(url, folder / "remote.html", overwrite=True), 2)
    figure("report: 500 runs at 30 ms latency", seconds, "s")

    logdir, highest = write_scalars(folder / "small", 8, 400_000, tag_names(9)), folder / "highest.csv"
    page, ours = report("8 runs, 400k points", logdir)
    theirs, _ = command(sys.executable, "-c", PEER, logdir, folder / "peer.html", highest, repeat=1)
    contents = Contents(page.read_bytes())
    for run_name, tag, value in (line.split(",") for line in highest.read_text().splitlines()):
        assert np.float32(contents.curves(tag)[run_name]["value"].max()) == np.float32(value)
    versus("  the same", ours, "tbparse + plotly", theirs)
