"""The live viewer on 100M points, on 10,000 tags and on 5 GB of images.

The runs of each are hard links to one file, so the logs are in the page cache and take little disk.
"""

import io
import os

import numpy as np
from PIL import Image

from benchmarks._logs import open_log, scalar_events, tag_names, write_scalars
from benchmarks._timing import figure
from benchmarks._viewers import Ours, chromium, run_in
from benchmarks.serve import redraw
from tests import logs
from tests.pages import EXAMPLES
from tfwire.wire.records import frame


def linked(folder, runs):
    (first,) = (folder / "lr0" / "seed0").iterdir()
    for run in range(1, runs):
        (target := folder / f"lr{run // 4}" / f"seed{run % 4}").mkdir(parents=True)
        os.link(first, target / first.name)
    return folder


def write_images(folder, megabytes):
    """Each step has five scalars and a PNG of noise, which takes about 200 kB."""
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
    steps = megabytes * 10**6 // png.tell()
    scalars = scalar_events(5 * steps, tag_names(5), 0)
    with open_log(folder / "lr0" / "seed0") as file:
        for step in range(steps):
            file.writelines(frame(next(scalars)) for _ in range(5))
            file.write(logs.records([logs.image("samples", step, png.getvalue())]))
    return folder


def load(new_tab, name, logdir, scalars=None, baseline=0):
    with new_tab() as tab, Ours(logdir) as viewer:
        first, whole = viewer.first_charts(tab)
        figure(f"first chart with data: {name}", first, "s", under=3)
        figure("  all of it read and drawn", whole, "s")
        viewer.settle()
        figure("  then a change of smoothing", redraw(tab, "smooth=0.9"), "s")
        figure("  peak memory", peak := viewer.megabytes(), "MB")
        if scalars:
            figure(
                "  of that, over the example's, for each scalar", (peak - baseline) * 1e6 / scalars, "bytes", under=32
            )


def run(folder):
    with chromium() as new_tab:
        with new_tab() as tab, Ours(EXAMPLES / "logs") as viewer:
            viewer.first_charts(tab)
            baseline = viewer.megabytes()
        logdir = linked(write_scalars(folder / "points", 1, 1_000_000, tag_names(50)), 100)
        load(new_tab, "100 runs, 100M points", logdir, 100_000_000, baseline)
        logdir = linked(write_scalars(folder / "tags", 1, 1_000_000, tag_names(10_000)), 32)
        load(new_tab, "10,000 tags, 32M points", logdir, 32_000_000, baseline)
        logdir = linked(write_images(folder / "images", 250), 20)
        load(new_tab, "5 GB of images", logdir)
        with new_tab() as tab, Ours(logdir) as viewer:
            viewer.open(tab, "#tab=media")
            run_in(tab, "await until(() => [...document.images].some((image) => image.naturalWidth === 256))")
            figure("first image: 5 GB of images", viewer.seconds, "s", under=3)
