"""Events that are recognised by comparison must give what the scanner gives."""

import random
from pathlib import Path

import numpy as np
import pytest

from tests import logs
from tests.events.arbitrary import Encoder, assert_decoded_as_scanned
from tfwire.events.decode.shortest import shortest_scalars
from tfwire.protos import Event, SessionLog
from tfwire.wire.framing import frame_bytes

STEPS = [0, 1, 127, 128, 16_383, 16_384, 2**28 - 1, 2**28, 2**56 - 1, 2**56, 2**63 - 1, -1, -(2**63)]


@pytest.fixture(params=["simple_value", "tensor"])
def scalar(request):
    def serialised(tag, step, number=0.25):
        if request.param == "tensor":
            return logs.tensor(tag, step, np.float32(number)).SerializeToString()
        return logs.scalar(tag, step, number).SerializeToString()

    return serialised


def recognised(data):
    scalars = shortest_scalars(frame_bytes(data).records.payloads)
    return [] if scalars is None else scalars.record.tolist()


@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_what_the_frameworks_write_is_recognised(framework):
    files = (Path(__file__).parents[1] / "fixtures" / "logs" / framework).glob("*tfevents*")
    payloads = [bytes(payload) for file in files for payload in frame_bytes(file.read_bytes()).records.payloads]
    values = [(payload, value) for payload in payloads for value in Event.FromString(payload).summary.value]
    scalars = [one for one, value in values if value.HasField("simple_value") or one.endswith(b"scalars")]
    assert scalars and recognised(logs.records(scalars)) == list(range(len(scalars)))


def test_every_size_of_tag_and_step(scalar):
    data = logs.records(scalar("x" * size, STEPS[size % len(STEPS)]) for size in range(450))
    assert recognised(data) == list(range(1, 401))
    assert_decoded_as_scanned(data)


@pytest.mark.parametrize("step", STEPS)
def test_each_size_of_step_alone(scalar, step):
    data = logs.records([scalar("loss", step), scalar("loss", 0)])
    assert recognised(data) == [0, 1]
    assert_decoded_as_scanned(data)


def test_a_step_that_does_not_end_is_not_recognised(scalar):
    event = scalar("loss", -1)
    data = logs.records([event, event.replace(b"\xff\x01", b"\xff\xff\x01"), event])
    assert recognised(data) == [0, 2]
    assert_decoded_as_scanned(data)


@pytest.mark.parametrize(("tag", "step"), [("loss", 0), ("loss", 300), ("loss", -1), ("x" * 120, 1), ("x" * 200, 1)])
def test_no_changed_missing_or_added_byte_is_overlooked(scalar, tag, step):
    event, changed = scalar(tag, step), []
    for at in range(len(event) + 1):
        before, byte, after = event[:at], event[at : at + 1], event[at + 1 :]
        changed += [before, before + after, before + b"\0" + byte + after]
        changed += [before + bytes([value ^ 1 << bit]) + after for value in byte for bit in range(8)]
    data = logs.records([*changed, *[event] * len(changed), event])
    assert len(recognised(data)) > len(changed)
    assert_decoded_as_scanned(data)


@pytest.mark.parametrize("seed", range(25))
def test_other_events_keep_their_places_among_the_scalars(scalar, seed):
    rng = random.Random(seed)
    makers = [
        Encoder(rng, rng.choice([0, 0.3])).event,
        lambda: logs.VERSION,
        lambda: Event(wall_time=rng.random(), step=rng.choice(STEPS), session_log={"status": SessionLog.START}),
        lambda: logs.tensor("loss", 1, 0.5, rng.choice([None, "scalars", "text"])),
        lambda: logs.scalar("loss", 2),
        lambda: logs.scalar("loss", 3).SerializeToString() + b"\xff",
        lambda: logs.image("picture", 4),
        lambda: b"",
    ]
    makers = rng.sample(makers, rng.randint(1, 3))
    events = [scalar(rng.choice(["loss", "a/b", "損失"]), rng.choice(STEPS), rng.random()) for _ in range(30)]
    events += [rng.choice(makers)() for _ in range(rng.randint(1, 20))]
    rng.shuffle(events)
    data = logs.records(events)
    assert len(recognised(data)) >= 30
    assert_decoded_as_scanned(data)
