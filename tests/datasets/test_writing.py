import gzip
import zlib

import numpy as np
import pyarrow as pa
import pytest

import tfwire
from tests.datasets.arbitrary import present, runtime_rows
from tfwire.datasets import writer
from tfwire.errors import OutputExistsError, UsageError
from tfwire.wire.framing import frame_bytes


def stored(*files, unpack=bytes):
    """What the protobuf runtime reads in the files."""
    contents = [unpack(file.read_bytes()) for file in files]
    return runtime_rows([bytes(message) for data in contents for message in frame_bytes(data).records.payloads])


ROWS = [{"a": [1, -2], "b": [0.5], "c": [b"x"]}, {"a": [], "b": [1.5]}]
TABLE = pa.table({"a": [[1, -2], []], "b": [0.5, 1.5], "c": ["x", None]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: TABLE,
        lambda: TABLE.to_batches()[0],
        lambda: TABLE.to_reader(1),
        lambda: TABLE.to_batches(1),
        lambda: TABLE.to_pydict(),
        lambda: TABLE.to_pylist(),
        lambda: iter(TABLE.to_pylist()),
        lambda: pa.concat_tables([TABLE, TABLE]).combine_chunks()[2:],
        lambda: [{"a": np.array([[1], [-2]]), "b": np.float32(0.5), "c": b"x"}, {"a": np.zeros(0, int), "b": 1.5}],
        lambda: TABLE.set_column(2, "c", TABLE["c"].dictionary_encode()),
        lambda: TABLE.cast(pa.schema({"a": pa.large_list(pa.int8()), "b": pa.float32(), "c": pa.string_view()})),
    ],
)
def test_each_kind_of_input(tmp_path, make):
    assert tfwire.write_examples(make(), tmp_path / "x") == [str(tmp_path / "x")]
    assert stored(tmp_path / "x") == ROWS


def test_tensors_structs_and_steps(tmp_path):
    rows = {
        "flags": np.array([[[True, False]], [[False, False]]]),
        "big": np.array([2**64 - 1, 1], ">u8"),
        "point": [{"x": 1, "y": None}, None],
        "words": [[["a", ""], None, []], []],
    }
    tfwire.write_examples(rows, tmp_path / "x")
    assert stored(tmp_path / "x") == [
        {"flags": [1, 0], "big": [-1], "point/x": [1], "words": [[b"a", b""], None, []]},
        {"flags": [0, 0], "big": [1], "words": []},
    ]


@pytest.mark.parametrize(
    ("compression", "unpack"), [(None, bytes), ("GZIP", gzip.decompress), ("zlib", zlib.decompress)]
)
@pytest.mark.parametrize("count", [2, 103])
def test_shards_are_even(tmp_path, monkeypatch, compression, unpack, count):
    monkeypatch.setattr(writer, "_ENCODE_BYTES", 56)
    rows = [{"id": [number]} for number in range(count)]
    for name, given in {"table": rows, "stream": iter(rows)}.items():
        files = tfwire.write_examples(given, tmp_path / name, shards=4, compression=compression)
        shards = [stored(tmp_path / file, unpack=unpack) for file in files]
        assert max(map(len, shards)) - min(map(len, shards)) == 1
        found = [row for shard in shards for row in shard]
        assert (found if name == "table" else sorted(found, key=lambda row: row["id"])) == rows


def test_empty_lists_in_a_stream_keep_their_kind(tmp_path):
    rows = [{"x": [0.5], "steps": [[1]]}] * 16 + [{"x": [], "steps": []}]
    assert present(tfwire.read_examples(tfwire.write_examples(iter(rows), tmp_path / "x"))) == rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"x": [[1, None]]}, "'x' has a null inside a list"),
        ({"x": [1e300]}, "'x' has a number too large"),
        ({"x": [1, "a"]}, "'x' cannot be a feature"),
        ({"x": 1}, "'x' cannot be a feature"),
        ({"x": "text"}, "'x' cannot be a feature"),
        ({"x": [1], "y": [1, 2]}, "differ in length"),
        ({"x": [[[[1]]]]}, "at most two levels"),
        ({"x": pa.array([1], pa.date32())}, "'x' is date32"),
        ([1, 2], "rows must be"),
        (iter([{"x": 1}] * 16 + [{"x": 0.5}]), "'x' is int64 in the first rows and float64 in later ones"),
    ],
)
def test_bad_rows_leave_no_file(tmp_path, rows, message):
    with pytest.raises(UsageError, match=message):
        tfwire.write_examples(rows, tmp_path / "x", shards=2)
    assert not list(tmp_path.iterdir())


def test_nothing_is_replaced_unasked_or_by_a_failed_write(tmp_path):
    def failing():
        yield from [{"id": 5}] * 20
        raise RuntimeError

    files = [tmp_path / file for file in tfwire.write_examples({"id": [1, 2]}, tmp_path / "x", shards=2)]
    for options in ({"shards": 2}, {"shards": 3, "overwrite": True}, {"overwrite": True}):
        with pytest.raises(OutputExistsError):
            tfwire.write_examples({"id": [3]}, tmp_path / "x", **options)
    with pytest.raises(RuntimeError):
        tfwire.write_examples(failing(), tmp_path / "x", shards=2, overwrite=True)
    assert (sorted(tmp_path.iterdir()), stored(*files)) == (files, [{"id": [1]}, {"id": [2]}])
    tfwire.write_examples({"id": [3]}, tmp_path / "x", shards=2, overwrite=True)
    assert stored(*files) == [{"id": [3]}]
