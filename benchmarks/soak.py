"""Ten minutes of the live viewer with four writers and five pages, to see that its memory does not creep."""

import multiprocessing
import time
from contextlib import ExitStack

import numpy as np

import tfwire
from benchmarks._timing import figure
from benchmarks._viewers import Ours, chromium, run_in

SECONDS, WARM_UP = 600, 120
TAGS, STEPS_A_SECOND = 20, 10
VIEWS = ("", "#smooth=0.99", "#x=time", "#tab=table", "#tab=media")


def write(folder):
    """Logs at a steady pace, with a histogram and an image each second."""
    rng, began = np.random.default_rng(0), time.monotonic()
    with tfwire.SummaryWriter(folder) as writer:
        for step in range(SECONDS * STEPS_A_SECOND):
            for tag in range(TAGS):
                writer.add_scalar(f"metric/{tag}", 1 / (1 + step) + rng.random() / 100, step)
            if step % STEPS_A_SECOND == 0:
                writer.add_histogram("weights", rng.normal(size=1000), step)
                writer.add_image("sample", rng.integers(0, 256, (3, 64, 64), np.uint8), step)
            writer.flush()
            time.sleep(max(0, began + (step + 1) / STEPS_A_SECOND - time.monotonic()))


def run(folder):
    context = multiprocessing.get_context("spawn")
    writers = [context.Process(target=write, args=(folder / f"seed{seed}",), daemon=True) for seed in range(4)]
    with chromium() as new_tab, Ours(folder) as viewer, ExitStack() as stack:
        tabs, samples = [stack.enter_context(new_tab()) for _ in VIEWS], []
        for tab, view in zip(tabs, VIEWS, strict=True):
            viewer.open(tab, view)
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            # A page that is closed and opened again must leave nothing behind either.
            tabs[len(samples) % len(tabs)].reload(wait_until="commit")
            tabs[0].wait_for_timeout(5000)
            # Not the libraries' pages, which a busy system evicts, and whose loss would hide any growth.
            samples.append((viewer.seconds, viewer.megabytes("RssAnon")))
        assert [writer.exitcode for writer in writers] == [0] * len(writers)
        points = len(writers) * SECONDS * STEPS_A_SECOND
        run_in(tabs[0], f"await until(() => allDrawn() && inView().every((chart) => chart.dataset.points == {points}))")
        share = viewer.cpu_seconds() / viewer.seconds
    seconds, megabytes = np.array(samples).T
    settled, indexed = seconds > WARM_UP, 16 * TAGS * points / SECONDS / 1e6
    figure("memory after two minutes", megabytes[settled][0], "MB")
    figure("memory after ten minutes", megabytes[-1], "MB")
    figure(
        "growth, by a line through the last eight minutes",
        60 * (slope := np.polyfit(seconds[settled], megabytes[settled], 1)[0]),
        "MB a minute",
    )
    figure("  of which the new scalars account for", 60 * indexed, "MB a minute")
    figure("  the rest", 60 * (slope - indexed), "MB a minute", under=1)
    figure("the server's share of a core", 100 * share, "%")
