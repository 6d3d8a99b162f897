"""Histograms, media, rewriting, the table transforms and following."""

import shutil
from pathlib import Path

import numpy as np

import tfwire
from benchmarks._logs import histogram_event, image_event, open_log, tag_names, write_copies, write_media, write_scalars
from benchmarks._timing import TFWIRE, best, command, figure, versus
from tfwire.events.live.follow import Follower
from tfwire.protos import Event
from tfwire.wire.records import frame


def fresh(output, *arguments, repeat=3):
    """As `command`, with the output removed outside the timing."""
    runs = []
    for _ in range(repeat):
        runs.append(command(*arguments, output, repeat=1))
        shutil.rmtree(output)
    return min(runs)


def tensor_histogram(tag, step, rng):
    counts, edges = np.histogram(rng.normal(size=1000), 30)
    event = Event(step=step, wall_time=1.7e9)
    value = event.summary.value.add(
        tag=tag, tensor=tfwire.to_tensor_proto(np.stack([edges[:-1], edges[1:], counts], 1))
    )
    value.metadata.plugin_data.plugin_name = "histograms"
    return event.SerializeToString()


def histograms(folder):
    import tbparse

    rng = np.random.default_rng(0)
    with open_log(folder / "histo") as file:
        file.writelines(frame(histogram_event(f"w{n % 20}", n // 20, rng)) for n in range(20_000))
    ours, table = best(lambda: tfwire.read_histograms(folder / "histo"))
    theirs, frame_ = best(
        lambda: tbparse.SummaryReader(str(folder / "histo"), event_types={"histograms"}).histograms, 2
    )
    assert sorted(map(sum, table["counts"].to_pylist())) == sorted(map(sum, frame_["counts"]))
    versus("20,000 histograms of 300 buckets", ours, "tbparse", theirs, 10)

    with open_log(folder / "tensor") as file:
        file.writelines(frame(tensor_histogram(f"w{n % 20}", n // 20, rng)) for n in range(20_000))
    ours, table = best(lambda: tfwire.read_histograms(folder / "tensor"))
    theirs, frame_ = best(lambda: tbparse.SummaryReader(str(folder / "tensor"), event_types={"tensors"}).tensors, 2)
    assert sorted(table["counts"].to_pylist()) == sorted(value[:, 2].tolist() for value in frame_["value"])
    versus("20,000 TF2 histograms of 30 buckets", ours, "tbparse's raw tensors", theirs)


def beside_a_copy(title, logdir, out):
    """`cp -r` is there for scale. It checks and decodes nothing, so it is no peer."""
    figure(f"cp -r of {title}", fresh(out, "cp", "-r", logdir)[0], "s")
    for job in ("export --kind images", "rewrite", "rewrite --drop images", "rewrite --rename *=new/*"):
        figure(f"  {job}", fresh(out, TFWIRE, *job.split(), logdir, "-o")[0], "s")


def write_images(folder, count, size):
    rng = np.random.default_rng(0)
    with open_log(folder) as file:
        file.writelines(frame(image_event(f"samples/{n % 20}", n // 20, rng, size)) for n in range(count))
    return folder


def media(folder):
    logdir, out = write_media(folder / "media"), folder / "out"
    beside_a_copy("490 MB, with 4,000 images", logdir, out)
    beside_a_copy("500 MB, with 250 images", write_images(folder / "few", 250, 2e6), out)
    # Creating so many files takes longer than copying their bytes, whoever does it.
    beside_a_copy("200 MB, with 40,000 images", tiny := write_images(folder / "tiny", 40_000, 5e3), out)
    tfwire.write_media(tfwire.scan_summaries(tiny, "images"), folder / "files")
    figure("cp -r of those 40,000 as files", fresh(out, "cp", "-r", folder / "files")[0], "s")
    for number in range(10):
        shutil.copytree(
            logdir, folder / "large" / str(number), copy_function=lambda old, new: Path(new).hardlink_to(old)
        )
    for job in ("export --kind images", "rewrite --rename *=new/*"):
        figure(
            f"peak memory of {job}, 4.9 GB",
            fresh(out, TFWIRE, *job.split(), folder / "large", "-o", repeat=1)[1] / 1e6,
            "MB",
        )


def scalars(folder):
    logdir = write_copies(folder / "scalars", 8, 4_000_000, tag_names(50))
    for options in ("", "--every 2", "--latest", "--rename *=new/*", "--merge --offset auto"):
        seconds = fresh(folder / "out", TFWIRE, "rewrite", logdir, *options.split(), "-o", repeat=2)[0]
        figure(f"rewrite {options}", 4 / seconds, "M events/s", over=1)

    read, table = best(lambda: tfwire.read_scalars(logdir), 5)
    figure("read_scalars of 4M points", read, "s")
    figure(
        "  what latest=True adds",
        best(lambda: tfwire.read_scalars(logdir, latest=True), 5)[0] / read - 1,
        "reads",
        under=1,
    )
    figure("  to_wide", best(lambda: tfwire.to_wide(table), 5)[0] / read, "reads", under=1)
    figure("  group_runs", best(lambda: tfwire.group_runs(table, r"seed\d"), 5)[0] / read, "reads", under=1)
    figure("  smooth", best(lambda: tfwire.smooth(table, 0.9))[0] / read, "reads")


def run(folder):
    for suite in (scalars, media, histograms):
        suite(folder)
    follower = Follower(write_scalars(folder / "many", 2000, 600_000, tag_names(5)))
    assert len(follower.poll()) == 600_000
    figure("an idle poll of 2,000 runs", best(follower.poll)[0], "s", under=0.1)
