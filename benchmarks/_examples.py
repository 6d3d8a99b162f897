"""The made-up data sets that the suites read."""

import numpy as np
import pyarrow as pa


def _lists(values, lengths):
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), values)


def _strings(data):
    """A row for each row of a matrix of bytes."""
    fixed = pa.Array.from_buffers(pa.binary(data.shape[1]), len(data), [None, pa.py_buffer(data)])
    return fixed.cast(pa.large_binary())


def clicks(rows, absent=0.0, seed=0):
    """A label, 13 floats, 13 counts with a long tail, and 13 categories as hexadecimal text."""
    random = np.random.default_rng(seed)
    words = _strings(random.choice(np.frombuffer(b"0123456789abcdef", np.uint8), (5000, 8)))
    columns = {"label": pa.array(random.integers(0, 2, rows))}
    for number in range(13):
        masks = random.random((3, rows)) < absent
        columns[f"dense_{number}"] = pa.array(random.random(rows, np.float32), mask=masks[0])
        columns[f"count_{number}"] = pa.array(random.lognormal(3, 3, rows).astype(np.int64), mask=masks[1])
        columns[f"category_{number}"] = words.take(pa.array(random.zipf(1.3, rows) % len(words), mask=masks[2]))
    return pa.table(columns)


def tokens(rows, seed=0):
    random = np.random.default_rng(seed)
    lengths = random.integers(100, 513, rows)
    ids = random.integers(0, 50_000, lengths.sum(), np.int32)
    return pa.table({"tokens": _lists(ids, lengths), "mask": _lists(np.ones(len(ids), np.int8), lengths)})


def floats(rows, seed=0):
    values = np.random.default_rng(seed).random(rows * 1024, np.float32)
    return pa.table({"vector": _lists(values, np.full(rows, 1024)), "id": np.arange(rows)})


def images(rows, seed=0):
    random = np.random.default_rng(seed)
    offsets = np.append(0, random.integers(90_000, 110_000, rows).cumsum())
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(random.bytes(int(offsets[-1])))]
    return pa.table({"image": pa.Array.from_buffers(pa.large_binary(), rows, buffers), "label": np.arange(rows) % 1000})


# The maker of each data set, its number of records, and what to call it.
SHAPES = {
    "clicks": (clicks, 400_000, "400,000 rows of 40 single values"),
    "tokens": (tokens, 200_000, "200,000 rows of 100 to 512 tokens and a mask"),
    "floats": (floats, 100_000, "100,000 rows of 1,024 floats"),
    "images": (images, 5_000, "5,000 images of 100 KB"),
}
