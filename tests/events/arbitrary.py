"""Seeded events in every encoding that protobuf allows, and what the protobuf runtime makes of them."""

import struct

import numpy as np

from tests.logs import bits
from tfwire import TfwireError, to_numpy, to_tensor_proto
from tfwire.events.decode.values import UNKNOWN, decode_values, parse_records
from tfwire.protos import DATA_CLASS_SCALAR, Event, dtypes
from tfwire.wire.framing import frame_bytes

TAGS = ["loss", "", "a/b", "損失", "\x00\x0a\x0a", "x" * 300]
REAL = [dtype for dtype in dtypes.DTYPES if dtype.itemsize and "complex" not in dtype.name]


class Encoder:
    def __init__(self, rng, oddness):
        self.rng, self.oddness = rng, oddness

    def odd(self):
        return self.rng.random() < self.oddness

    def varint(self, value, longest=10):
        value &= 2**64 - 1
        size = max(1, -(-value.bit_length() // 7))
        size = self.rng.randint(size, longest) if self.odd() else size
        return bytes(value >> 7 * index & 0x7F | 0x80 * (index < size - 1) for index in range(size))

    def field(self, number, wire_type, body):
        return self.varint(number << 3 | wire_type, 5) + (self.varint(len(body), 5) if wire_type == 2 else b"") + body

    def unknown(self):
        number = self.rng.choice([15, 99, 2**29 - 1]) if self.rng.random() < 0.8 else 5
        wire_type = self.rng.choice([0, 1, 2, 3, 5]) if number > 15 else 3
        if wire_type == 3:
            return self.field(number, 3, b"\x10\x07\x0a\x01x" + self.field(number, 4, b""))
        size = {1: 8, 5: 4, 2: self.rng.randrange(20)}.get(wire_type)
        return self.field(number, wire_type, self.varint(self.integer()) if size is None else self.rng.randbytes(size))

    def message(self, *makers):
        """Each maker gives a field. Oddly, one is left out, repeated or moved, or an unknown one comes between."""
        fields = [make() for make in makers for _ in range(self.rng.choice([0, 2, 3]) if self.odd() else 1)]
        fields += [self.unknown()] if self.odd() else []
        if self.odd():
            self.rng.shuffle(fields)
        return b"".join(fields)

    def integer(self):
        return self.rng.getrandbits(self.rng.choice([1, 7, 8, 14, 30, 56, 57, 63])) * self.rng.choice([1, 1, -1])

    def listed(self, dtype):
        count, field = self.rng.choice([0, 1, 1, 2]), to_tensor_proto(0).DESCRIPTOR.fields_by_name[dtype.field]
        if dtype.field == "float8_val":
            return self.field(field.number, 2, self.rng.randbytes(count))
        wire_type, width = {"float_val": (5, 4), "double_val": (1, 8)}.get(dtype.field, (0, 0))
        items = [self.rng.randbytes(width) if width else self.varint(self.integer()) for _ in range(count)]
        if self.odd():
            return b"".join(self.field(field.number, wire_type, item) for item in items)
        return self.field(field.number, 2, b"".join(items))

    def tensor(self):
        dtype = self.rng.choice(REAL if self.rng.random() < 0.6 else [dtypes.DTYPES[0], *dtypes.DTYPES[6:8]])

        def dim():
            return self.field(2, 2, self.message(lambda: self.field(1, 0, self.varint(self.rng.choice([1, 1, 2, -1])))))

        def shape():
            return self.field(
                2, 2, (dim() if self.odd() else b"") + (b"\x18\x01" if self.odd() and self.odd() else b"")
            )

        def values():
            if dtype in REAL and self.rng.random() < 0.5:
                return self.listed(dtype)
            return self.field(4, 2, self.rng.randbytes(3 if self.odd() and self.odd() else dtype.itemsize))

        return self.message(lambda: self.field(1, 0, self.varint(dtype.number)), shape, values)

    def metadata(self):
        def plugin():
            name = self.rng.choice([b"scalars"] * 4 + [b"text", b"custom"])
            return self.field(1, 2, self.message(lambda: self.field(1, 2, name)))

        # An empty message counts as no metadata, which the runtime could not tell from one of default values.
        return self.field(2, 2, b"name") + self.message(plugin, lambda: b"\x20\x01" if self.odd() else b"")

    def value(self):
        def tag():
            return self.field(7 if self.odd() else 1, 2, self.rng.choice(TAGS).encode())

        def content():
            choice = self.rng.random()
            if choice < 0.4:
                return self.field(2, 5, self.rng.choice([self.rng.randbytes(4), bytes(4), struct.pack("<f", np.inf)]))
            return (
                self.field(8, 2, self.tensor()) if choice < 0.9 else self.field(self.rng.choice([3, 4, 5, 6]), 2, b"")
            )

        return self.message(tag, content, lambda: self.field(9, 2, self.metadata()) if self.rng.random() < 0.4 else b"")

    def event(self):
        def what():
            if self.rng.random() < 0.1:
                return self.field(self.rng.choice([3, 4, 7]), 2, b"")
            values = [lambda: self.field(1, 2, self.value())] * self.rng.choice([1, 1, 1, 1, 3, 3, 0, 70])
            return self.field(5, 2, self.message(*values))

        return self.message(
            lambda: self.field(1, 1, self.rng.randbytes(8)), lambda: self.field(2, 0, self.varint(self.integer())), what
        )


def _number(value):
    try:
        array = to_numpy(value.tensor) if value.HasField("tensor") else None
    except TfwireError:
        return None
    with np.errstate(invalid="ignore"):
        real = array is not None and array.size == 1 and array.dtype.kind not in "Oc"
        return array.astype(np.float64).item() if real else None


def scalars_by_runtime(payloads):
    """The scalars of one run, an event at a time."""
    first = {}
    for event in map(Event.FromString, payloads):
        for value in event.summary.value:
            tag, metadata = value.tag or value.node_name, value.metadata
            is_scalar = first.get(tag)
            if metadata.ByteSize():
                is_scalar = metadata.plugin_data.plugin_name == "scalars" or metadata.data_class == DATA_CLASS_SCALAR
                first.setdefault(tag, is_scalar)
            number = value.simple_value if value.HasField("simple_value") else _number(value) if is_scalar else None
            if number is not None:
                yield tag, event.step, bits(event.wall_time), bits(number)


def scalars_in(table):
    rows = zip(*(table[name].to_pylist() for name in ("run", "tag", "step", "wall_time", "value")), strict=True)
    return [(run, tag, step, bits(time), bits(value)) for run, tag, step, time, value in rows]


def _comparable(values):
    """What the columns of a chunk mean, without what may differ: the numbering of tags, and unused entries."""
    count, names = len(values.record), values.tag_names.to_pylist()
    assert len(set(names)) == len(names) and None not in names
    return {
        **{name: getattr(values, name).tolist() for name in ("record", "step", "kind", "ignored")},
        "tags": [names[code] for code in values.tag],
        "wall_time": values.wall_time.tobytes(),
        "scalar": list(map(bits, values.scalar)),
        "declared": [UNKNOWN] * count if values.declared is None else values.declared.tolist(),
        "fits": [values.fits[row] for row in np.flatnonzero(values.kind == UNKNOWN)],
        "malformed": values.malformed and values.malformed.starts.tolist(),
        "purges": [column.tobytes() for column in values.purges],
    }


def assert_decoded_as_scanned(data):
    """For a file's bytes: recognising the plain scalars gives the same as scanning every event."""
    records = frame_bytes(data).records
    assert _comparable(decode_values(records)) == _comparable(parse_records(records).columns)
