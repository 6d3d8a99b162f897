"""SummaryWriter against torch's and tensorboardX's: the same calls, from the constructor to the end of `close`."""

import contextlib
import importlib.util
import io
import itertools
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import tfwire
from benchmarks._timing import best, command, figure

# Both peers wait for their writing thread when the queue is full, so they are quickest with one that never fills.
ENDLESS_QUEUE = 10**6
# tensorboardX lacks these calls or their arguments.
NOT_IN_TENSORBOARDX = ("add_scalar, new_style", "add_tensor")
FIRST_POINT = """
import sys
from tfwire import SummaryWriter
with SummaryWriter(sys.argv[1]) as writer:
    writer.add_scalar("loss", 0.5, 1)
assert not {"numpy", "pyarrow", "PIL"} & set(sys.modules)
"""


def cases():
    """The name, the number of calls, the least ratio and the call."""
    import torch
    from matplotlib import cbook
    from matplotlib.figure import Figure
    from PIL import Image

    torch.manual_seed(0)
    tags = [f"train/metric_{index}" for index in range(20)]
    loss, weights, few = torch.rand((), requires_grad=True) * 2, torch.randn(10**6), torch.randn(100)
    photo = torch.tensor(np.array(Image.open(cbook.get_sample_data("grace_hopper.jpg")))).permute(2, 0, 1) / 255
    crop, digits = photo[:, 100:324, 150:374], torch.rand(64, 1, 28, 28)
    clip = torch.stack([photo[:, 100 + shift : 228 + shift, 200:328] for shift in range(16)])[None]
    boxes, sound, points = torch.tensor([[10, 20, 100, 120.0]] * 5), torch.rand(44100) * 2 - 1, torch.rand(1, 5000, 3)
    truth, scores, row = torch.rand(10**5) < 0.5, torch.rand(10**5), np.linspace(0, 1, 127)
    vectors, words = torch.randn(2000, 64), [f"word {index}" for index in range(2000)]
    limits, layout = list(range(30)), {"losses": {"both": ["Multiline", tags]}}
    chart, model = Figure(), torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())
    chart.subplots().plot(few)
    return [
        ("add_scalar, Python float", 20_000, 5, lambda w, n: w.add_scalar(tags[n % 20], n * 0.5, n // 20)),
        ("add_scalar, tensor with gradient", 20_000, 5, lambda w, n: w.add_scalar(tags[n % 20], loss, n // 20)),
        ("add_scalar, new_style", 10_000, 5, lambda w, n: w.add_scalar("loss", n * 0.5, n, new_style=True)),
        ("add_scalar, a new tag each time", 10_000, 1, lambda w, n: w.add_scalar(f"tag_{n}", 0.5, n)),
        ("add_scalar, then flush", 5000, 1, lambda w, n: (w.add_scalar("loss", 0.5, n), w.flush())),
        ("add_scalars, 3 keys", 5000, 1, lambda w, n: w.add_scalars("loss", {"a": 0.5, "b": 1.5, "c": 2.5}, n)),
        ("add_histogram, a million float32", 40, 2, lambda w, n: w.add_histogram("weights", weights, n)),
        ("add_histogram, 100 values", 2000, 1, lambda w, n: w.add_histogram("bias", few, n)),
        ("add_histogram, a million in 64 bins", 20, 1, lambda w, n: w.add_histogram("weights", weights, n, bins=64)),
        ("add_histogram_raw", 5000, 1, lambda w, n: w.add_histogram_raw("raw", 0, 1, 2, 3, 4, limits, limits, n)),
        ("add_image, 224 x 224", 20, 1, lambda w, n: w.add_image("photo", crop, n)),
        ("add_images, 64 of 28 x 28", 20, 1, lambda w, n: w.add_images("digits", digits, n)),
        ("add_image_with_boxes", 20, 1, lambda w, n: w.add_image_with_boxes("boxes", crop, boxes, n)),
        ("add_figure", 8, 1, lambda w, n: w.add_figure("chart", chart, n, close=False)),
        ("add_video, 16 frames", 2, 1, lambda w, n: w.add_video("clip", clip, n)),
        ("add_audio, one second", 300, 1, lambda w, n: w.add_audio("sound", sound, n)),
        ("add_text", 5000, 1, lambda w, n: w.add_text("note", "A line of **Markdown**.", n)),
        ("add_pr_curve, 100,000 examples", 50, 1, lambda w, n: w.add_pr_curve("pr", truth, scores, n)),
        ("add_pr_curve_raw", 2000, 1, lambda w, n: w.add_pr_curve_raw("pr", *[row] * 6, n)),
        ("add_mesh, 5,000 points", 50, 1, lambda w, n: w.add_mesh("cloud", points, points, global_step=n)),
        ("add_tensor, 15,000 values", 100, 1, lambda w, n: w.add_tensor("tensor", points, n)),
        ("add_custom_scalars", 2000, 1, lambda w, n: w.add_custom_scalars(layout)),
        ("add_hparams", 200, 1, lambda w, n: w.add_hparams({"lr": 0.1, "net": "a"}, {"loss": 1})),
        ("add_embedding, 2,000 x 64", 3, 1, lambda w, n: w.add_embedding(vectors, words, global_step=n)),
        # Both spend their time in torch's tracer.
        ("add_graph", 10, None, lambda w, n: w.add_graph(model, few[:8])),
    ]


def logged(folder):
    """Which values a log holds, with the numbers of the plain scalars."""
    events = tfwire.read_events(folder)
    return [(event.step, value.tag, value.simple_value) for event in events for value in event.summary.value]


def compare(folder, writers, name, calls, required, call):
    numbers = itertools.count()

    def work(writer_class):
        path = folder / str(next(numbers))
        with contextlib.redirect_stdout(io.StringIO()), writer_class(str(path)) as writer:
            for index in range(calls):
                call(writer, index)
        return path

    # In turns, so that a slow spell of the machine falls on all.
    rounds = [[best(partial(work, kind), repeat=1) for kind in writers.values()] for _ in range(3)]
    times, paths = zip(*map(min, zip(*rounds, strict=True)), strict=True)
    ours, torch, *others = map(logged, paths)
    # tensorboardX names some tags differently.
    assert ours == torch and all(len(other) == len(ours) for other in others), name
    shutil.rmtree(folder)
    each = ", ".join(f"{writer} {seconds / calls * 1e6:,.1f}" for writer, seconds in zip(writers, times, strict=True))
    figure(f"{f'{name}, µs: {each}':<100}", min(times[1:]) / times[0], "x the quicker", over=required)


def against_peers(folder):
    # torch's writer is faster with TensorBoard's own file code than with TensorFlow's, which it takes if it can.
    sys.modules["tensorflow"] = None
    # With this package tensorboardX checksums in C. Without it, it does so in Python, as torch's writer always does.
    import crc32c  # noqa: F401
    import tensorboardX
    from torch.utils.tensorboard import SummaryWriter

    for name, *case in cases():
        writers = {"tfwire": tfwire.SummaryWriter, "torch": partial(SummaryWriter, max_queue=ENDLESS_QUEUE)}
        if not name.startswith(NOT_IN_TENSORBOARDX):
            writers["tensorboardX"] = partial(tensorboardX.SummaryWriter, max_queue=ENDLESS_QUEUE)
        if "add_video" in name and not importlib.util.find_spec("moviepy"):
            print(f"{name}: not compared, since the peers need moviepy")
        else:
            compare(folder / "logs", writers, name, *case)


def run(folder):
    # In a process of its own, since other suites import TensorFlow.
    subprocess.run([sys.executable, "-m", __name__, folder], check=True)
    seconds, _ = command(sys.executable, "-c", FIRST_POINT, folder / "first", repeat=5)
    figure("start Python, import the writer, log a float", seconds, "s", under=0.1)


if __name__ == "__main__":
    against_peers(Path(sys.argv[1]))
