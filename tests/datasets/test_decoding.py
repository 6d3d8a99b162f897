"""The columns equal what the protobuf runtime reads, however the records are encoded and cut into chunks."""

import gzip
import random

import numpy as np
import pytest
from google.protobuf.message import DecodeError

import tfwire
from fuzz import examples as fuzz_target
from tests.datasets.arbitrary import Encoder, field, present, runtime_rows, write
from tfwire.datasets import decode, keys
from tfwire.datasets.decode import decode_examples
from tfwire.protos import BytesList, Feature, FeatureList, Features, FloatList, Int64List, SequenceExample
from tfwire.wire import packed
from tfwire.wire.scan import key_of
from tfwire.wire.spans import Spans
from tfwire.wire.varint import encode_varint


def arbitrary(seed):
    chance = random.Random(seed)
    encoder = Encoder(chance, chance.choice([0, 0, 0.003, 0.1]), chance.choice([0, 0, 0.3]), steps=seed % 3 == 0)
    return [encoder.message() for _ in range(chance.choice([1, 7, 40, 300] if seed % 3 else [1, 7, 40]))]


@pytest.mark.parametrize("seed", range(100))
def test_arbitrary_examples_equal_the_runtime(seed, tmp_path, small_chunks):
    messages = arbitrary(seed)
    file = write(tmp_path / "data", messages)
    if seed % 5 == 0:
        file.write_bytes(gzip.compress(file.read_bytes()))
    if seed % 2:
        small_chunks(file.stat().st_size // random.Random(seed).randint(2, 12) + 1)
    expected, table = runtime_rows(messages), tfwire.read_examples(file)
    table.validate(full=True)
    assert present(table) == expected
    for name in table.column_names[:1]:
        assert tfwire.scan_examples(file, columns=name).read_all()[name].equals(table[name])


@pytest.mark.parametrize("seed", range(30))
def test_every_way_to_read_or_write_agrees(seed, tmp_path):
    """The tightest schema loses nothing, a single record equals its row, and writing gives the same features."""
    messages = arbitrary(seed)[:40]
    data = tfwire.open_examples(write(tmp_path / "data", messages))
    tight = data.take(slice(None))
    tight.validate(full=True)

    def plain(value):
        return value.tolist() if hasattr(value, "tolist") else list(map(plain, value)) if type(value) is list else value

    assert [{name: plain(value) for name, value in row.items()} for row in data] == tight.to_pylist()
    assert sum(len(batch[data.schema.names[0]]) for batch in data.batches(3) if batch) == len(data) * bool(data.schema)
    (again,) = tfwire.write_examples(tight, tmp_path / "again")
    assert present(tfwire.read_examples(again)) == runtime_rows(messages)


@pytest.mark.parametrize("seed", range(30))
def test_a_changed_byte_never_gives_other_values_than_the_runtime(seed):
    chance, original = random.Random(seed), arbitrary(seed)[0][:2000]
    for _ in range(15 * bool(original)):
        changed = bytearray(original)
        changed[chance.randrange(min(len(changed), 60))] = chance.choice([0, 1, 8, 10, 18, 26, 127, 128, 255])
        fuzz_target.check(bytes(changed))


def example(name, kind, content):
    return field(1, field(1, field(1, name) + field(2, field(kind, field(1, content)))))


@pytest.mark.parametrize(
    "message",
    [
        example(b"x", 3, b"\x01\x80"),
        example(b"x", 3, b"\x80" * 10 + b"\x01"),
        example(b"y", 2, b"abc"),
        example(b"\xff", 3, b"\x01"),
        example(b"x", 3, b"\x01")[:-1],
    ],
)
def test_what_the_runtime_refuses_is_left_out(message):
    with pytest.raises(DecodeError):
        SequenceExample.FromString(message)
    good = example(b"x", 3, b"\x07")
    decoded = decode_examples(Spans.of(good, message, good), lambda _: True)
    assert decoded.invalid.tolist() == [1]
    assert [column.to_pylist() for column in decoded.columns.values()] == [[[7], [7]]]


def test_usual_records_need_no_scanning_of_their_entries(tmp_path, monkeypatch):
    """Otherwise a fault in the quick way would only make reading slow."""
    rows = [
        {"n": 5**number, "x": [0.5] * 99, "text": "é" * number, "image": bytes(200 + number)} for number in range(25)
    ]
    del rows[3]["n"]
    (file,) = tfwire.write_examples(rows, tmp_path / "data")
    monkeypatch.delattr(decode, "_scanned_lists")
    assert tfwire.open_examples(file).take(slice(None)).to_pylist() == [{"n": None, **row} for row in rows]


@pytest.mark.parametrize("bits", [7, 21, 28, 29, 64])
def test_packed_varints_across_blocks(bits, monkeypatch):
    monkeypatch.setattr(packed, "_BLOCK_BYTES", 37)
    chance = random.Random(bits)
    lists = [[chance.getrandbits(chance.randint(1, bits)) for _ in range(chance.randrange(30))] for _ in range(50)]
    lists += [[], []]
    values, counts, invalid = packed.unpack_varints(Spans.of(*(b"".join(map(encode_varint, one)) for one in lists)))
    assert values.view(np.uint64).tolist() == [number for one in lists for number in one]
    assert (counts.tolist(), invalid.tolist()) == (list(map(len, lists)), [])


def test_the_keys_are_those_of_the_messages():
    assert (key_of(SequenceExample, "context"), key_of(SequenceExample, "feature_lists")) == (
        keys.CONTEXT,
        keys.FEATURE_LISTS,
    )
    assert (key_of(Features, "feature"), key_of(FeatureList, "feature")) == (keys.ENTRY, keys.STEP)
    for kind, message in {"bytes": BytesList, "float": FloatList, "int64": Int64List}.items():
        assert key_of(Feature, f"{kind}_list") == keys.KIND_KEYS[kind]
        assert key_of(message, "value") == keys.UNPACKED_KEYS[kind]
