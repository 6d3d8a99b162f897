"""Runs whose points have real times, which is what tells a resume from a seed."""

import warnings
from contextlib import contextmanager

from tests import logs
from tfwire import TfwireWarning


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
        warnings.simplefilter("always", TfwireWarning)
        yield texts
    texts += [str(warning.message) for warning in caught]
