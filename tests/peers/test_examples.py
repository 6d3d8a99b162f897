"""Data sets against TensorFlow, TensorFlow Datasets and PyTorch's DataLoader."""

import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import torch
from PIL import Image
from torch.utils.data import DataLoader

import tfwire
from tfwire.errors import DamagedFileError, UsageError

FEATURES = {
    "id": tf.io.FixedLenFeature([], tf.int64),
    "box": tf.io.FixedLenFeature([2, 2], tf.float32),
    "name": tf.io.FixedLenFeature([], tf.string, b"absent"),
    "tokens": tf.io.RaggedFeature(tf.int64),
    "words": tf.io.RaggedFeature(tf.string),
}


def rows(count=300):
    random = np.random.default_rng(0)
    return [
        {
            "id": number,
            "box": random.random((2, 2), np.float32),
            "name": f"é{number}" if number % 7 else None,
            "tokens": random.integers(-(2**63), 2**63 - 1, number % 40) >> number % 64,
            "words": ["w" * length for length in range(number % 3)],
        }
        for number in range(count)
    ]


def parsed(files, compression):
    (batch,) = tf.data.TFRecordDataset(files, compression).batch(1000).map(lambda x: tf.io.parse_example(x, FEATURES))
    return {
        name: one.to_list() if isinstance(one, tf.RaggedTensor) else one.numpy().tolist() for name, one in batch.items()
    }


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
def test_round_trip_with_tf_data(tmp_path, compression):
    files = tfwire.write_examples(rows(), tmp_path / "ours", shards=3, compression=compression)
    theirs = parsed(files, compression)
    assert theirs["tokens"] == [row["tokens"].tolist() for row in rows()]
    assert theirs["box"] == [row["box"].tolist() for row in rows()]
    assert theirs["name"][6:8] == ["é6".encode(), b"absent"]

    # TensorFlow's own messages and writer give the features another order.
    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), compression) as writer:
        for record in tf.data.TFRecordDataset(files, compression).as_numpy_iterator():
            writer.write(tf.train.Example.FromString(record).SerializeToString())
    schema = {
        "id": "int64",
        "box": ("float32", [2, 2]),
        "name": "bytes",
        "tokens": ("int64", [None]),
        "words": ("bytes", [None]),
    }
    ours = tfwire.read_examples(tmp_path / "theirs", schema=schema).to_pydict()
    assert {**ours, "name": [name or b"absent" for name in ours["name"]]} == theirs


def test_sequence_examples_round_trip(tmp_path):
    table = {"speaker": [1, 2], "frames": [[[1.0, 2.0], [3.0]], []]}
    files = tfwire.write_examples(table, tmp_path / "ours")
    (records,) = tf.data.TFRecordDataset(files).batch(2)
    context, lists, _ = tf.io.parse_sequence_example(
        records, {"speaker": tf.io.FixedLenFeature([], tf.int64)}, {"frames": tf.io.RaggedFeature(tf.float32)}
    )
    assert {"speaker": context["speaker"].numpy().tolist(), "frames": lists["frames"].to_list()} == table
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for record in records.numpy():
            writer.write(tf.train.SequenceExample.FromString(record).SerializeToString())
    assert tfwire.open_examples(tmp_path / "theirs").take([0, 1]).to_pydict() == table


def test_a_pandas_frame(tmp_path):
    columns = {"x": [0.5, np.nan], "n": pd.array([1, None], "Int64"), "s": ["a", None], "v": [np.ones((1, 2)), None]}
    frame = pd.DataFrame({**columns, "c": pd.Categorical(["u", "v"])}, pd.Index([7, 8], name="id"))
    first, second = tfwire.read_examples(tfwire.write_examples(frame, tmp_path / "x")).to_pylist()
    assert first == {"c": [b"u"], "id": [7], "n": [1], "s": [b"a"], "v": [1, 1], "x": [0.5]}
    assert np.isnan(second.pop("x")[0])
    assert second == {"c": [b"v"], "id": [8], "n": None, "s": None, "v": None}


@pytest.mark.filterwarnings("error:The given NumPy array is not writable")
@pytest.mark.parametrize(("start", "compression"), [("fork", None), ("fork", "gzip"), ("spawn", None)])
def test_a_data_loader_gives_each_record_once(tmp_path, start, compression):
    data = tfwire.open_examples(tfwire.write_examples(rows(), tmp_path / "x", shards=3, compression=compression))
    epochs = [[], []]
    for rank in range(ranks := 1 if start == "spawn" else 2):
        batches = data.batches(16, shuffle=True, rank=rank, world_size=ranks)
        loader = DataLoader(batches, None, num_workers=2, multiprocessing_context=start, persistent_workers=True)
        for ids in epochs:
            found = list(loader)
            assert len(found) == len(loader)
            assert found[0]["box"].shape == (16, 4)
            assert found[0]["tokens"].dtype == torch.int64
            ids += [number for batch in found for number in batch["id"].tolist()]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(300))
    assert epochs[0] != epochs[1]


def test_a_data_loader_with_its_own_sampler(tmp_path):
    data = tfwire.open_examples(tfwire.write_examples(rows(), tmp_path / "x"), columns=["id", "box"])
    batches = list(DataLoader(data, 32, shuffle=True, num_workers=2))
    assert sorted(torch.cat([batch["id"] for batch in batches]).tolist()) == list(range(300))
    assert batches[0]["box"].shape == (32, 4)


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    """The folder that TFDS built, and what TFDS itself reads there."""
    root = tmp_path_factory.mktemp("tfds")
    program = os.path.join(os.path.dirname(__file__), "tfds_episodes.py")
    done = subprocess.run([sys.executable, program, root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return root / "episodes" / "1.0.0", json.loads((root / "expected.json").read_text())


def plain(value):
    if isinstance(value, bytes):
        return np.asarray(Image.open(io.BytesIO(value))).tolist() if value.startswith(b"\x89PNG") else value.decode()
    return list(map(plain, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("split", ["train", "holdout"])
def test_nested_episodes_equal_what_tfds_reads(episodes, split):
    folder, expected = episodes
    table, data = tfwire.read_examples(folder.parent, split=split), tfwire.open_examples(folder, split=split)
    assert len(table) == len(data) == len(expected[split])
    for row, single, theirs in zip(table.to_pylist(), data, expected[split], strict=True):
        assert {name: plain(row[name]) for name in theirs} == theirs
        assert {name: plain(np.asarray(single[name], object).tolist()) for name in theirs} == theirs
    ids = [number for batch in data.batches(2, shuffle=True) for number in batch["id"].tolist()]
    assert sorted(ids) == sorted(theirs["id"] for theirs in expected[split])


def test_types_labels_and_what_stays_raw(episodes, cli, tmp_path):
    folder, _ = episodes
    data = tfwire.open_examples(folder / "episodes-train.tfrecord@2")
    batch = data[:3]
    steps = batch["steps/reward.lengths"].max()
    assert (batch["steps/observation/state"].shape, batch["steps/is_last"].dtype) == ((3, steps, 2, 3), bool)
    assert (batch["steps/observation/depth"].dtype, batch["id"].dtype) == (np.float64, np.uint64)
    assert data.labels == {"steps/phase": ["reach", "grasp"], "task": ["push", "lift", "pour"]}
    out = cli("show", folder).out
    for expected in (
        "train (7)",
        "task: push, lift, pour",
        "float64[?, 2, 2]",
        "grid is left raw",
        "sound is left raw",
    ):
        assert expected in out
    assert {"grid/ragged_flat_values", "map/shape", "map/value", "sound"} < set(data.schema.names)
    with pytest.raises(UsageError, match="holds holdout, train; choose one"):
        tfwire.read_examples(folder)
    assert cli("export", folder, "--split", "train", "-o", tmp_path / "a.parquet").status == 0
    described = [name for name in data.schema.names if not name.startswith("map/")]
    exported = pq.read_table(tmp_path / "a.parquet", columns=described)
    assert exported.to_pylist() == data.take(slice(None)).select(described).to_pylist()
    assert (
        cli("export", folder, "--split", "train", "--files", "*image", "--format", "jsonl", "-o", tmp_path / "b").status
        == 0
    )
    assert Image.open(next((tmp_path / "b").rglob("*.png"))).size == (4, 4)


def test_a_shard_that_lost_whole_records(episodes, cli, tmp_path):
    folder = shutil.copytree(episodes[0], tmp_path / "copy")
    assert cli("verify", folder).status == 0
    shard = folder / "episodes-train.tfrecord-00001-of-00002"
    content = shard.read_bytes()
    shard.write_bytes(content[: int.from_bytes(content[:8], "little") + 16])
    assert "where dataset_info.json says" in cli("verify", folder).out
    for read in (
        lambda: tfwire.read_examples(shard),
        lambda: list(tfwire.open_examples(folder, split="train").batches(2)),
    ):
        with pytest.raises(DamagedFileError, match=shard.name):
            read()
