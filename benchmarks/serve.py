"""The live viewer beside TensorBoard in Chromium, and how quickly it redraws, shows a new point and idles."""

import statistics
import time

from benchmarks._logs import START, tag_names, write_copies, write_scalars
from benchmarks._timing import figure, versus
from benchmarks._viewers import Ours, TensorBoard, chromium, run_in
from tests import logs
from tests.pages import EXAMPLES

ALL_POINTS = ("--samples_per_plugin", "scalars=100000000")
# Each change of view is made twice with other values, so that the page has no answer left over.
CHANGES = {
    "a zoom": ("zoom=[1000,9000]", "zoom=[2000,8500]"),
    "a filter": ("runs=lr0", "runs=lr1"),
    "a change of smoothing": ("smooth=0.9", "smooth=0.99"),
    "seed groups": ("group=true", "group=true&smooth=0.8"),
}


def ours(new_tab, logdir, points, repeat=3):
    """The best seconds to the first chart and to all points of all charts in view, and the highest peak memory."""
    results = []
    for _ in range(repeat):
        with new_tab() as tab, Ours(logdir) as viewer:
            results.append((*viewer.first_charts(tab), viewer.megabytes()))
            assert run_in(tab, "return Math.max(...inView().map((chart) => chart.dataset.points))") == points
    first, whole, peak = zip(*results, strict=True)
    return min(first), min(whole), max(peak)


def theirs(new_tab, logdir, *options, repeat=2):
    results = []
    for _ in range(repeat):
        with new_tab() as tab, TensorBoard(logdir, *options) as viewer:
            seconds = viewer.first_chart(tab)
            viewer.settle()
            results.append((seconds, viewer.megabytes()))
    return map(min, zip(*results, strict=True))


def side_by_side(new_tab, name, logdir, points, large=True, most_megabytes=None):
    first, whole, peak = ours(new_tab, logdir, points)
    sampled, their_peak = theirs(new_tab, logdir)
    versus(f"first chart with data: {name}", first, "TensorBoard, sampled", sampled, required=2)
    versus("  all points of all charts in view", whole, "its first chart", sampled, required=2)
    figure("  peak memory", peak, "MB", under=most_megabytes)
    figure("  TensorBoard's peak memory, sampled", their_peak, "MB")
    if large:
        seconds, their_peak = theirs(new_tab, logdir, *ALL_POINTS, repeat=1)
        versus("  all points of all charts in view", whole, "TensorBoard keeping all points", seconds)
        figure("  TensorBoard's peak memory, keeping all points", their_peak, "MB")


def redraw(tab, view):
    script = f"""
        const changed = new Promise((wake) => addEventListener("hashchange", wake, {{ once: true }}));
        const began = performance.now();
        location.hash = {view!r};
        await changed;
        if (allDrawn()) throw new Error("the view did not change");
        await until(allDrawn);
        return (performance.now() - began) / 1000;"""
    return run_in(tab, script)


def new_point(tab, logdir, step):
    """The seconds from writing a point until the first chart in view has drawn it."""
    tag, points = run_in(tab, "return [inView()[0].dataset.tag, Number(inView()[0].dataset.points)]")
    event = logs.scalar(tag, step, 0.5)
    event.wall_time = START + step
    with next((logdir / "lr0" / "seed0").iterdir()).open("ab") as file:
        file.write(logs.records([event]))
    began = time.perf_counter()
    run_in(tab, f"await until(() => inView()[0].dataset.points > {points} && inView()[0].dataset.state === 'drawn')")
    return time.perf_counter() - began


def new_points(tab, name, logdir):
    times = []
    for number in range(6):
        # The pauses differ so that the points come at all moments of the server's polling.
        time.sleep(0.3 + 0.13 * number)
        times.append(new_point(tab, logdir, 10**4 + number))
    figure(f"a new point on screen: {name}, median of 6", statistics.median(times), "s")
    figure("  the slowest", max(times), "s", under=1)


def run(folder):
    tags = tag_names(50)
    large, sweep = write_copies(folder / "4m", 8, 4_000_000, tags), write_copies(folder / "2k", 2000, 600_000, tags[:5])
    with chromium() as new_tab:
        side_by_side(new_tab, "the example", EXAMPLES / "logs", 2709, large=False)
        side_by_side(new_tab, "8 runs, 4M points", large, 80_000, most_megabytes=350)
        side_by_side(new_tab, "one file of 2M points", write_scalars(folder / "2m", 1, 2_000_000, tags), 40_000)

        figure("2,000 runs, all drawn", ours(new_tab, sweep, 120_000)[1], "s", under=2)
        with new_tab() as tab, TensorBoard(sweep) as viewer:
            viewer.settle()
            seconds = viewer.first_chart(tab, patience=6)
            print(f"  TensorBoard's first chart: {f'{seconds:.3f} s' if seconds else 'none in 6 s'}", flush=True)

        with new_tab() as tab, Ours(large) as viewer:
            viewer.first_charts(tab)
            viewer.settle()
            for name, views in CHANGES.items():
                figure(f"redraw at 4M points: {name}", min(redraw(tab, view) for view in views), "s", under=0.2)
            redraw(tab, "")
            new_points(tab, "4M points", large)

        with new_tab() as tab, Ours(write_copies(folder / "dense", 8, 4_000_000, list("abcde"))) as viewer:
            viewer.first_charts(tab)
            viewer.settle()
            for name, views in CHANGES.items():
                figure(f"redraw with all 4M in view: {name}", min(redraw(tab, view) for view in views), "s", under=0.2)

        with new_tab() as tab, Ours(sweep) as viewer:
            viewer.first_charts(tab)
            time.sleep(2)
            used, began = viewer.cpu_seconds(), viewer.seconds
            time.sleep(15)
            share = (viewer.cpu_seconds() - used) / (viewer.seconds - began)
            figure("idle with 2,000 runs and a page open", 100 * share, "% of a core", under=5)
            new_points(tab, "2,000 runs", sweep)
