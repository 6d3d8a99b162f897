"""One event through both ways of decoding, compared with the protobuf runtime where that accepts it."""

import random

import numpy as np
from google.protobuf.message import DecodeError

from tests import logs
from tests.events.arbitrary import Encoder, assert_decoded_as_scanned
from tfwire.events.decode.values import decode_values
from tfwire.protos import Event
from tfwire.wire.framing import frame_bytes
from tfwire.wire.records import frame


def seeds():
    for seed in range(40):
        yield Encoder(random.Random(seed), 0.1).event()
    arrays = {"histograms": np.ones((2, 3)), "images": [b"1", b"1", b"x"], "audio": [[b"RIFF", b""]], "text": [["a"]]}
    for plugin, array in {**arrays, "pr_curves": np.ones((6, 2), "f4")}.items():
        yield logs.tensor("t", 1, array, plugin).SerializeToString()
    for value in ({"histo": {"bucket": [0, 2], "bucket_limit": [1, 2]}}, {"image": {"width": 1}}, {"audio": {}}):
        yield logs.event(1, value).SerializeToString()
    yield logs.hparams(a=1, b="x").SerializeToString()
    for tag, step in (("t", 0), ("t" * 130, 300), ("t", -1)):
        yield logs.scalar(tag, step).SerializeToString()
        yield logs.tensor(tag, step, np.float32(1)).SerializeToString()


def check(data):
    for usual in (logs.scalar("t", 1), logs.tensor("t", 1, np.float32(1))):
        assert_decoded_as_scanned(logs.records([usual, data, usual]))
    values = decode_values(frame_bytes(frame(data)).records)
    try:
        event = Event.FromString(data)
    except DecodeError:
        return
    assert not values.malformed
    tags = [(value.tag or value.node_name).encode() for value in event.summary.value]
    assert [values.tag_names[code].as_py() for code in values.tag] == tags
    assert values.step.tolist() == [event.step] * len(tags)
    for value, number in zip(event.summary.value, values.scalar, strict=True):
        assert not value.HasField("simple_value") or logs.bits(value.simple_value) == logs.bits(number)
