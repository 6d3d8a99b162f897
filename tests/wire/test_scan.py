import random

import numpy as np
import pytest

from tests.logs import delimited
from tfwire.protos import Event
from tfwire.wire import scan as scan_module
from tfwire.wire.scan import I32, I64, LEN, VARINT, key, scan
from tfwire.wire.spans import Spans
from tfwire.wire.varint import encode_varint


def test_last_value_wins_and_absent_fields_read_as_zero():
    fields = scan(Spans.of(Event(step=1).SerializeToString() + Event(step=-7, wall_time=2.5).SerializeToString(), b""))
    assert fields.last(key(2, VARINT)).varint().tolist() == [-7, 0]
    assert fields.last(key(1, I64)).fixed("<f8").tolist() == [2.5, 0]
    assert fields.last(key(3, LEN)).present.tolist() == [False, False]
    assert fields.last(key(3, LEN)).to_arrow().to_pylist() == [b"", b""]


@pytest.mark.parametrize("window", [64, 1 << 20])
@pytest.mark.parametrize("seed", range(4))
def test_few_long_messages_whose_payloads_look_like_fields(seed, window, monkeypatch):
    monkeypatch.setattr(scan_module, "_DOUBLING_BYTES", window)
    rng = random.Random(seed)
    expected, messages = [], []
    for row in range(5):
        parts = []
        for _ in range(rng.choice([0, 3, 900])):
            item = bytes(rng.choices([0x0A, 0x02, 0x00, 0x10, 0x80], k=rng.choice([0, 2, 9, 200])))
            parts += [delimited(1, item), rng.choice([b"", b"", b"\x10\x0a", delimited(4000, item)])]
            expected.append((row, item))
        messages.append(b"".join(parts))
    fields = scan(Spans.of(*messages))
    rows, items = fields.every(key(1, LEN))
    assert list(zip(rows.tolist(), map(bytes, items), strict=True)) == expected
    assert not len(fields.malformed)


@pytest.mark.parametrize(
    "bad",
    [
        b"\x0a\x05abc",
        b"\x0a" + b"\xff" * 9 + b"\x01",
        b"\x10" + b"\xff" * 10 + b"\x01",
        b"\x10\x80",
        b"\x00\x00",
        b"\x0e",
        b"\x0b",
        b"\x0c",
        b"\x0b\x14",
        b"\x0d\x00",
        b"\x80\x80\x80\x80\x80\x01\x00",
        b"\x10\x01" * 500 + b"\x0a\x7f",
    ],
)
def test_a_malformed_message_is_named_and_spares_its_neighbours(bad):
    fields = scan(Spans.of(b"\x10\x05", bad, b"\x10\x06"))
    assert np.unique(fields.malformed).tolist() == [1]
    assert fields.last(key(2, VARINT)).varint()[[0, 2]].tolist() == [5, 6]


def test_fields_inside_a_group_belong_to_the_group():
    assert scan(Spans.of(b"\x10\x05\x7b\x10\x09\x0b\x0c\x7c")).last(key(2, VARINT)).varint().tolist() == [5]


def test_whole_fields_start_at_their_keys():
    fields = scan(Spans.of(b"\x10\x05\x0d1234\x90\x00\x06\x18\x01", b"\x0d5678", b"\x10\x07"))
    rows, whole = fields.whole(key(2, VARINT))
    assert (rows.tolist(), list(map(bytes, whole))) == ([0, 0, 2], [b"\x10\x05", b"\x90\x00\x06", b"\x10\x07"])
    assert fields.last(key(1, I32)).to_arrow().to_pylist() == [b"1234", b"5678", b""]


def test_intern_numbers_distinct_values_in_order_of_appearance():
    codes, names = Spans.of(b"b", b"", b"a", b"b").intern()
    assert (codes.tolist(), names.to_pylist()) == ([0, 1, 2, 0], [b"b", b"", b"a"])


def test_many_kinds_of_key_take_few_rounds(monkeypatch):
    rounds, many_steps = [], scan_module._many_steps
    monkeypatch.setattr(scan_module, "_many_steps", lambda *given: rounds.append(1) or many_steps(*given))
    message = b"".join(encode_varint(key(number, VARINT)) + b"\x07" + delimited(1, b"") * 9 for number in range(2, 500))
    fields = scan(Spans.of(message))
    assert (len(fields.every(key(1, LEN))[0]), fields.last(key(499, VARINT)).varint()) == (498 * 9, [7])
    assert len(rounds) <= 12
