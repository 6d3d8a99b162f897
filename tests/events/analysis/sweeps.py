"""Runs whose points have real times, which is what tells a resume from a seed."""

import warnings
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

import tfwire
from tests import logs


def timed(tags, start):
    """`tags` has each tag's {step: value}. The first step is logged at `start`, and each step takes a second."""
    points = sorted(
        ((step, tag, value) for tag, own in tags.items() for step, value in own.items()), key=lambda p: p[0]
    )
    events = [logs.scalar(tag, step, value) for step, tag, value in points]
    for event in events:
        event.wall_time = start + event.step - points[0][0]
    return events


def write_run(folder, tags, start=1000, **hparams):
    """A tag is given as {step: value}, or as a list of values for the steps from 0."""
    tags = {tag: own if isinstance(own, dict) else dict(enumerate(own)) for tag, own in tags.items()}
    events = [*[logs.hparams(**hparams)] * bool(hparams), *timed(tags, start)]
    for event in events[: bool(hparams)]:
        event.wall_time = start
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"events.out.tfevents.{start}.host").write_bytes(logs.records(events))


def flat(steps, value=1.0):
    return dict.fromkeys(steps, value)


@contextmanager
def notes():
    """Gives a list that holds the text of each warning once the block has ended."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tfwire.TfwireWarning)
        yield texts
    texts += [str(warning.message) for warning in caught]


def check_frames(cases, convert):
    """Each function on tables gives the same for the frame that `convert` makes of one."""
    folder = cases / "frameworks/lightning-sweep"
    rows, hparams = tfwire.read_scalars(folder, runs="*_[0-5]"), tfwire.read_hparams(folder)
    as_text = rows.cast(rows.schema.set(0, pa.field("run", pa.string())))
    transforms = [
        tfwire.to_wide,
        tfwire.keep_latest,
        partial(tfwire.smooth, weight=0.5),
        partial(tfwire.group_runs, by="lr", hparams=convert(hparams)),
        partial(tfwire.rank_runs, tag="val_loss", hparams=convert(hparams)),
        partial(tfwire.join_hparams, hparams=convert(hparams)),
    ]
    for transform in transforms:
        for given in (convert(rows), convert(as_text), pa.table(convert(rows)), pa.table(convert(as_text))):
            assert transform(given).to_pylist() == transform(rows).to_pylist()
