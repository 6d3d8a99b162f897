"""Seeded logs of many shapes. The protobuf runtime encodes every event, so they do not depend on our scanner."""

import random
import shutil
import struct
import time

import numpy as np

from tfwire.protos import Event
from tfwire.protos.tensors import to_tensor_proto
from tfwire.wire.records import frame

START = 1.7e9


def tag_names(count, seed=0):
    rng = random.Random(seed)
    return [
        f"{rng.choice(['train', 'eval', 'gradients/layer'])}/{'metric'[: rng.randint(1, 6)]}_{n}" for n in range(count)
    ]


def open_log(folder):
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / f"events.out.tfevents.{int(START)}.bench").open("wb")
    file.write(frame(Event(wall_time=START, file_version="brain.Event:2").SerializeToString()))
    return file


def scalar_events(points, tags, seed, *, tensor=False, per_event=1, shuffle=False):
    """Serialised events that log each tag once a step."""
    rng = random.Random(seed)
    templates = []
    for first in range(0, len(tags), per_event):
        event = Event()
        for tag in tags[first : first + per_event]:
            value = event.summary.value.add(tag=tag)
            if tensor:
                value.metadata.plugin_data.plugin_name = "scalars"
                value.tensor.CopyFrom(to_tensor_proto(np.float32(0)))
        templates.append((event, list(event.summary.value)))
    for step in range(points // len(tags)):
        if shuffle:
            rng.shuffle(templates)
        for event, values in templates:
            event.step, event.wall_time = step, START + step + rng.random()
            for value in values:
                if tensor:
                    value.tensor.tensor_content = struct.pack("<f", rng.random())
                else:
                    value.simple_value = rng.random()
            yield event.SerializeToString()


def write_scalars(folder, runs, points, tags, **shape):
    for run in range(runs):
        with open_log(folder / f"lr{run // 4}" / f"seed{run % 4}") as file:
            file.writelines(map(frame, scalar_events(points // runs, tags, run, **shape)))
    return folder


def write_copies(folder, runs, points, tags, **shape):
    """As `write_scalars`, in a fraction of the time, as every run is a copy of the first."""
    first = write_scalars(folder, 1, points // runs, tags, **shape) / "lr0" / "seed0"
    for run in range(1, runs):
        shutil.copytree(first, folder / f"lr{run // 4}" / f"seed{run % 4}")
    return folder


def histogram_event(tag, step, rng, buckets=300):
    event = Event(step=step, wall_time=time.time())
    histogram = event.summary.value.add(tag=tag).histo
    histogram.bucket_limit.extend(np.sort(rng.normal(size=buckets)).tolist())
    histogram.bucket.extend(rng.integers(1, 900, buckets).tolist())
    histogram.min, histogram.max, histogram.num = -9, 9, sum(histogram.bucket)
    return event.SerializeToString()


def image_event(tag, step, rng, size):
    event = Event(step=step, wall_time=time.time())
    image = event.summary.value.add(tag=tag).image
    image.height = image.width = 256
    image.encoded_image_string = b"\x89PNG\r\n\x1a\n" + rng.bytes(int(size * rng.uniform(0.5, 1.5)))
    return event.SerializeToString()


def write_media(folder, runs=4, points=200_000, megabytes=490):
    """Scalars with, after every fifty, an image and three histograms."""
    size = megabytes * 1e6 / (points / 50) - 17_500
    for run in range(runs):
        rng = np.random.default_rng(run)
        with open_log(folder / f"run{run}") as file:
            for index, event in enumerate(scalar_events(points // runs, tag_names(50), run)):
                file.write(frame(event))
                if index % 50 == 49:
                    file.write(frame(image_event("samples", index // 50, rng, size)))
                    file.writelines(frame(histogram_event(f"weights/{n}", index // 50, rng)) for n in range(3))
    return folder


def long_tags(count):
    rng = random.Random(1)
    return [f"{'scope/' * rng.randint(0, 60)}t{n}" for n in range(count)]


# Name, the ratio required over TensorBoard's Rust loader, and how to write it.
SHAPES = [
    ("8 runs, 4M simple_value points", 4, lambda to: write_copies(to, 8, 4_000_000, tag_names(50))),
    ("8 runs, 2M tensor points", 4, lambda to: write_copies(to, 8, 2_000_000, tag_names(50), tensor=True)),
    ("8 runs, 4M points, 50 an event", 4, lambda to: write_copies(to, 8, 4_000_000, tag_names(50), per_event=50)),
    ("one file of 2M points", 4, lambda to: write_scalars(to, 1, 2_000_000, tag_names(50))),
    ("200k points among 490 MB of media", 4, write_media),
    ("2,000 runs of 300 points", 2, lambda to: write_scalars(to, 2000, 600_000, tag_names(5))),
    ("4M points, 20,000 shuffled tags", 4, lambda to: write_copies(to, 8, 4_000_000, tag_names(20_000), shuffle=True)),
    ("2M points, tags of 2 to 360 bytes", 4, lambda to: write_copies(to, 8, 2_000_000, long_tags(200), shuffle=True)),
    ("4M points, 10,000 an event", 4, lambda to: write_copies(to, 8, 4_000_000, tag_names(10_000), per_event=10_000)),
]
