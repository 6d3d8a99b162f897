import gc
import gzip
import json
import os
import threading
import zlib

import fsspec
import pyarrow as pa
import pytest
from google.protobuf.json_format import ParseDict

import tfwire
from tests.datasets.arbitrary import write
from tfwire.datasets import decode, shards
from tfwire.errors import DamagedFileError, LimitError, UsageError
from tfwire.protos import Example, SequenceExample
from tfwire.wire.records import frame, header


def written(tmp_path, *rows):
    """A shard for each record, so that each has its types inferred by itself."""
    return [tfwire.write_examples([row], tmp_path / f"part{number}")[0] for number, row in enumerate(rows)]


def until_error(path, error=DamagedFileError, **options):
    ids = []
    with pytest.raises(error) as caught:
        for batch in tfwire.scan_examples(path, **options):
            ids += batch["id"].flatten().to_pylist()
    return ids, str(caught.value)


def test_absent_and_empty_differ(tmp_path):
    lists = [{"x": {"int64_list": {"value": [1, 2]}}}, {"x": {"int64_list": {}}}, {"x": {}}, {}]
    table = tfwire.read_examples(
        write(tmp_path / "a", [ParseDict({"features": {"feature": one}}, Example()) for one in lists])
    )
    assert table.schema == pa.schema({"x": pa.list_(pa.int64())})
    assert table["x"].to_pylist() == [[1, 2], [], None, None]


def test_records_without_features_are_counted(tmp_path):
    assert tfwire.read_examples(write(tmp_path / "a", [b""] * 3)).shape == (3, 0)
    assert tfwire.scan_examples(write(tmp_path / "b", [])).read_all().shape == (0, 0)


def test_a_schema_gives_scalars_shapes_and_text(tmp_path):
    rows = [{"n": 1, "m": [1.0, 2, 3, 4], "t": "é", "u": -1, "s": [[1], [2]], "other": 0}, {"n": 0, "m": [0.0] * 4}]
    schema = {
        "t": "string",
        "n": "bool",
        "m": ("float64", [None, 2]),
        "u": "uint64",
        "s": ("int8", [None]),
        "no": "int8",
    }
    table = tfwire.read_examples(written(tmp_path, *rows), schema=schema)
    assert table.schema.types[:3] == [pa.string(), pa.bool_(), pa.list_(pa.list_(pa.float64(), 2))]
    assert table.to_pylist() == [
        {"t": "é", "n": True, "m": [[1, 2], [3, 4]], "u": 2**64 - 1, "s": [1, 2], "no": None},
        {"t": None, "n": False, "m": [[0, 0], [0, 0]], "u": None, "s": None, "no": None},
    ]


@pytest.mark.parametrize(
    ("good", "bad", "type_", "cause"),
    [
        ([1], [1, 2], "int64", "has 2 values, which does not fit int64"),
        ([1], [], "int64", "has 0 values"),
        ([1, 2], [1, 2, 3], ("int64", [None, 2]), r"has 3 values, which does not fit int64\[\?, 2\]"),
        ([1, 2], [1, 300], ("uint8", [2]), "holds 300, which does not fit uint8"),
        ([1], [2], "bool", "holds 2"),
        ([b"a"], [b"\xff"], "string", r"holds b'\\xff'"),
        ([1], None, pa.field("x", pa.int64(), nullable=False), "is absent"),
        ([[1]], [[1], [2, 3]], ("int64", [None]), "has 2 values"),
        ([[1]], [[1], [2]], ("int64", [1, 1]), "has 2 steps"),
    ],
)
def test_a_misfit_names_its_file_record_and_feature(tmp_path, good, bad, type_, cause):
    files = tfwire.write_examples({"x": [good] * 5 + [bad]}, tmp_path / "data", shards=2)
    for read in (tfwire.read_examples, tfwire.open_examples):
        with pytest.raises(tfwire.SchemaError, match=f"data-00001-of-00002, record 2: feature 'x' {cause}"):
            read(files, schema={"x": type_})


def test_a_feature_of_two_kinds(tmp_path):
    files = written(tmp_path, {"x": 1, "id": 0}, {"x": 0.5, "id": 1})
    with pytest.raises(
        tfwire.SchemaError, match=r"part1, record 0: feature 'x' is a list of float, but of int64 in .*t0"
    ):
        tfwire.read_examples(files)
    with pytest.raises(tfwire.SchemaError, match="part1, record 0: feature 'x' is a list of float"):
        tfwire.read_examples(files, schema={"x": "int64"})
    with pytest.raises(tfwire.SchemaError, match="part0, record 0: feature 'x' holds integers"):
        tfwire.read_examples(files[0], schema={"x": "float32"})
    assert len(tfwire.read_examples(files, columns="id")) == 2


@pytest.mark.parametrize("schema", [{"x": "int65"}, {"x": pa.date32()}, {"x": ("int64", [0])}, {"x": object()}])
def test_a_schema_that_no_feature_can_fit(tmp_path, schema):
    with pytest.raises(UsageError, match="'x'"):
        tfwire.read_examples(written(tmp_path, {"x": 1}), schema=schema)


def test_a_feature_that_first_appears_in_the_last_shard(tmp_path, small_chunks):
    small_chunks(40)
    files = written(tmp_path, *({"id": number} for number in range(9)), {"id": 9, "late": "x"})
    expected = [None] * 9 + [[b"x"]]
    assert tfwire.read_examples(files)["late"].to_pylist() == expected
    assert tfwire.scan_examples(files, columns=["late"]).read_all()["late"].to_pylist() == expected
    assert tfwire.scan_examples(files, schema=tfwire.open_examples(files).schema).read_all()["late"][9].as_py() == "x"
    ids, message = until_error(files, tfwire.SchemaError)
    assert ids == list(range(9))
    assert "part9, record 0: feature 'late' is not in the first records" in message


def test_columns_by_name_and_glob(tmp_path):
    files = written(tmp_path, {"a/x": 1, "a/y": 2, "label": 3})
    assert tfwire.read_examples(files, columns=["label", "a/*"]).column_names == ["label", "a/x", "a/y"]
    for read in (tfwire.read_examples, tfwire.scan_examples, tfwire.open_examples):
        with pytest.raises(KeyError, match="no feature matches 'lable'; closest: 'label'"):
            read(files, columns="lable")


def test_a_feature_list_with_the_name_of_a_context_feature(tmp_path):
    one = {"int64_list": {"value": [1]}}
    steps = {"feature_list": {"x": {"feature": [one, {}]}}}
    message = ParseDict({"context": {"feature": {"x": one}}, "feature_lists": steps}, SequenceExample())
    assert tfwire.read_examples(write(tmp_path / "a", [message])).to_pylist() == [
        {"feature_lists/x": [[1], None], "x": [1]}
    ]


@pytest.mark.parametrize("chunk", [100, 1 << 20])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
@pytest.mark.parametrize("fault", ["flipped", "cut", "no example"])
def test_damage_raises_after_the_rows_before_it(tmp_path, small_chunks, chunk, pack, fault):
    small_chunks(chunk)
    files = [tmp_path / file for file in tfwire.write_examples({"id": range(60)}, tmp_path / "x", shards=3)]
    data = bytearray(files[1].read_bytes())
    size = len(data) // 20
    start, lost = 7 * size, range(27, 40 if fault == "cut" else 28)
    if fault == "flipped":
        data[start + size - 5] ^= 1
    else:
        data[start:] = (
            data[start : start + 20] if fault == "cut" else frame(b"\xff" * (size - 16)) + data[start + size :]
        )
    files[1].write_bytes(pack(data))

    ids, message = until_error(files)
    assert ids == list(range(27))
    assert f"x-00001-of-00003: bytes {start} to {start + (20 if fault == 'cut' else size)} are" in message
    with pytest.warns(tfwire.DamageWarning) as caught:
        opened = tfwire.open_examples(files, salvage=True)
    assert [item.start for item in caught[0].message.damage] == [start]
    expected = [number for number in range(60) if number not in lost]
    assert [row["id"] for row in opened] == expected
    assert sorted(number for batch in opened.batches(7, shuffle=True) for number in batch["id"]) == expected


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
@pytest.mark.parametrize(("cut", "cause"), [(True, "cut off"), (False, "damaged")])
def test_a_compressed_stream_that_ends_badly(numbered, compression, cut, cause):
    _, (file,) = numbered(500, 1, compression)
    data = file.read_bytes()
    file.write_bytes(data[:-2] + (b"" if cut else b"xx"))
    ids, message = until_error(file)
    assert ids == list(range(500))
    assert f"is {cause} in its {compression.upper()} stream" in message
    file.write_bytes(data[: len(data) // 2])
    ids, _ = until_error(file)
    assert len(ids) > 100
    assert ids == list(range(len(ids)))


def test_a_file_that_is_something_else(tmp_path):
    (tmp_path / "a.tfrecord").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12345\n")
    assert "LFS" in until_error(tmp_path)[1]


def test_too_many_features_are_refused(tmp_path, monkeypatch):
    files = tfwire.write_examples([{f"x{number}": 1} for number in range(30)], tmp_path / "x")
    for limit, message in (
        ("MOST_CELLS", "30 neighbouring records have 30"),
        ("MOST_FEATURES", "more than 20 features"),
    ):
        monkeypatch.setattr(decode, limit, 20)
        with pytest.raises(LimitError, match=message):
            tfwire.read_examples(files)


def tfds_folder(folder, rows, features):
    tfwire.write_examples(rows, folder / "x-train.tfrecord-00000-of-00001")
    (folder / "features.json").write_text(features if isinstance(features, str) else json.dumps(features))
    (folder / "dataset_info.json").write_text("{}")
    return folder


@pytest.mark.parametrize(("size", "message"), [(3, "does not have 3 bytes"), (2**30, "more than the limit")])
def test_an_encoded_tensor_unpacks_only_to_its_shape(tmp_path, size, message):
    tensor = {"tensor": {"shape": {"dimensions": [size]}, "dtype": "uint8", "encoding": "zlib"}}
    features = {"featuresDict": {"features": {"x": {"sequence": {"feature": tensor}}}}}
    with pytest.raises(tfwire.SchemaError, match=f"record 0: feature 'x' .*{message}"):
        tfwire.read_examples(tfds_folder(tmp_path, {"x": [[zlib.compress(bytes(10**6))] * 3]}, features))


def test_a_description_that_cannot_be_used(tmp_path):
    older = tfds_folder(tmp_path / "a", {"x": [1]}, {"type": "tensorflow_datasets.FeaturesDict", "content": {}})
    assert tfwire.read_examples(older).to_pylist() == [{"x": [1]}]
    assert "left raw" in tfwire.summarize_examples(older)["notes"][0]
    with pytest.raises(DamagedFileError, match=r"features\.json: is not as TFDS writes it"):
        tfwire.read_examples(tfds_folder(tmp_path / "b", {"x": [1]}, "{"))
    assert len(tfwire.read_examples(tmp_path / "b", schema={"x": "int64"})) == 1


def test_decompression_has_a_limit(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(header(shards.MOST_COMPRESSED_RECORD + 1) + bytes(1000)))
    with pytest.raises(LimitError, match="bomb: a record of 536,870,913 bytes"):
        tfwire.read_examples(tmp_path / "bomb")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_another_file_system(compression):
    url = f"memory://examples-{compression}"
    try:
        tfwire.write_examples({"id": range(50)}, f"{url}/x", shards=3, compression=compression)
        for path in (url, f"{url}/x@3", f"{url}/x-*"):
            assert tfwire.read_examples(path, schema={"id": "int64"})["id"].to_pylist() == list(range(50))
        data = tfwire.open_examples(url)
        assert (data[49]["id"], data[[30, 2]]["id"].tolist()) == (49, [30, 2])
        assert sorted(number for batch in data.batches(8, shuffle=True) for number in batch["id"]) == list(range(50))
    finally:
        fsspec.filesystem("memory").rm(url, recursive=True)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_closed_scan_keeps_no_threads_or_buffers(numbered, small_chunks, compression):
    folder, _ = numbered(5000, compression=compression)
    small_chunks(5000)
    gc.collect()
    threads, allocated = set(threading.enumerate()), pa.total_allocated_bytes()
    for batches in (0, 3):
        with tfwire.scan_examples(folder) as scan:
            for _ in range(batches):
                scan.read_next_batch()
        # What other tests left behind may end or be freed at any time.
        assert not set(threading.enumerate()) - threads and pa.total_allocated_bytes() <= allocated


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_scans_and_batches_go_on_after_a_fork(numbered, small_chunks, compression):
    import signal

    folder, _ = numbered(3000, compression=compression)
    small_chunks(5000)
    scan, data = tfwire.scan_examples(folder), tfwire.open_examples(folder)
    batches = iter(data.batches(100, shuffle=True, buffer_bytes=5000))
    scanned, ids = len(scan.read_next_batch()), next(batches)["id"].tolist()

    def finishes():
        rest = [number for batch in batches for number in batch["id"]]
        return scanned + len(scan.read_all()) == 3000 and sorted(ids + rest) == list(range(3000)) and data[7]["id"] == 7

    if not (child := os.fork()):
        signal.alarm(30)
        try:
            os._exit(0 if finishes() else 1)
        finally:
            os._exit(2)
    assert finishes()
    assert os.waitpid(child, 0)[1] == 0
