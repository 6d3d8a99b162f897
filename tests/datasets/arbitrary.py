"""Arbitrary valid Examples in all the ways that they can be encoded, and what the protobuf runtime reads in them."""

import struct

from tfwire.protos import SequenceExample
from tfwire.wire.records import frame
from tfwire.wire.varint import encode_varint

NAMES = ["a", "b", "", "label", "é/ü", "exactly8", "image/object/bbox/xmin", "n" * 130]
KINDS = {"bytes_list": 1, "float_list": 2, "int64_list": 3}


def field(number, content, slack=False):
    """With `slack`, the length takes a byte more than it needs."""
    length = encode_varint(len(content))
    length = length[:-1] + bytes([length[-1] | 0x80, 0]) if slack else length
    return encode_varint(number << 3 | 2) + length + content


def write(path, messages):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(frame(m if isinstance(m, bytes) else m.SerializeToString()) for m in messages))
    return path


class Encoder:
    """`oddity` is the chance of each unusual encoding, and `disorder` that of a record with other features."""

    def __init__(self, random, oddity, disorder, steps=False):
        self.random, self.oddity, self.disorder = random, oddity, disorder
        self.context, self.lists = self._plan(), self._plan() if steps else {}

    def _plan(self):
        """For each feature: its kind, the lengths to choose from, and the size of a value."""
        choice, names = self.random.choice, self.random.sample(NAMES, self.random.randint(1, 5))
        lengths = [[1], [1], [2], [40], [0, 1, 2], [30, 31, 32, 33], [1, 200]]
        return {
            name: (choice(list(KINDS)), choice(lengths), choice([1, 2, 4, 7, 8, 14, 28, 29, 56, 57, 64]))
            for name in names
        }

    def odd(self):
        return self.random.random() < self.oddity

    def wrap(self, number, content):
        return field(number, content, self.odd())

    def unknown(self):
        return self.random.choice([b"\x78\x05", b"\x7a\x02\x0a\x00", b"\x7b\x0a\x00\x7c"]) if self.odd() else b""

    def values(self, kind, count, size):
        random = self.random
        if kind == "bytes_list":
            sizes = [size if size <= 8 else random.randint(0, 3 * size) for _ in range(count)]
            return b"".join(self.wrap(1, random.randbytes(length)) for length in sizes)
        if kind == "float_list":
            key, numbers = b"\x0d", [struct.pack("<f", random.uniform(-9, 9)) for _ in range(count)]
        else:
            key, numbers = b"\x08", [encode_varint(random.getrandbits(random.randint(1, size))) for _ in range(count)]
        if not self.odd():
            return self.wrap(1, b"".join(numbers)) if numbers else b""
        cut = random.randint(0, count)
        return self.wrap(1, b"".join(numbers[:cut])) + b"".join(key + number for number in numbers[cut:])

    def feature(self, kind, lengths, size):
        if self.odd():
            return self.unknown()
        lists = [self.wrap(KINDS[kind], self.values(kind, self.random.choice(lengths), size) + self.unknown())]
        if self.odd():
            # Another kind is cleared by the later one, and the same kind is merged with it.
            other = self.random.choice(list(KINDS))
            lists.insert(0, self.wrap(KINDS[other], self.values(other, 2, size)))
        return b"".join(lists) + self.unknown()

    def feature_list(self, *plan):
        return b"".join(self.wrap(1, self.feature(*plan)) for _ in range(self.random.randint(0, 3))) + self.unknown()

    def map(self, number, plan, content):
        names, entries = list(plan), []
        if self.random.random() < self.disorder:
            names = self.random.sample(names, self.random.randint(0, len(names)))
        for name in names + names[: self.odd()]:
            parts = [self.wrap(1, name.encode()) if name or self.odd() else b"", self.wrap(2, content(*plan[name]))]
            parts = parts[::-1] if self.odd() else parts
            decoy = self.wrap(1, b"b") if name and self.odd() else b""
            entries.append(self.wrap(1, decoy + b"".join(parts)) + self.unknown())
        cut = self.random.randint(0, len(entries)) if self.odd() else len(entries)
        return b"".join(self.wrap(number, b"".join(some)) for some in (entries[:cut], entries[cut:]) if some)

    def message(self):
        return self.map(1, self.context, self.feature) + self.unknown() + self.map(2, self.lists, self.feature_list)


def _values(feature):
    return list(getattr(feature, kind).value) if (kind := feature.WhichOneof("kind")) else None


def runtime_features(message):
    """By name and whether it has steps. A feature of no kind is left out."""
    example = SequenceExample.FromString(message)
    found = {(name, False): _values(feature) for name, feature in example.context.feature.items()}
    lists = example.feature_lists.feature_list
    found |= {(name, True): list(map(_values, steps.feature)) for name, steps in lists.items()}
    return {key: values for key, values in found.items() if values is not None}


def runtime_rows(messages):
    """As `read_examples` gives them, without the nulls."""
    records = list(map(runtime_features, messages))
    context = {name for record in records for name, has_steps in record if not has_steps}
    return [
        {
            "feature_lists/" * (has_steps and name in context) + name: value
            for (name, has_steps), value in record.items()
        }
        for record in records
    ]


def present(table):
    return [{name: value for name, value in row.items() if value is not None} for row in table.to_pylist()]
