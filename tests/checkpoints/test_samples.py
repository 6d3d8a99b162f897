"""Files that other people's training runs wrote."""

import csv
import hashlib
import json
import shutil
from itertools import groupby

import pytest

import tfwire
from tfwire import verify_checkpoint
from tfwire.checkpoints.locate import looks_like_checkpoint
from tfwire.checkpoints.ops.summary import summarize_checkpoint
from tfwire.files import locate


@pytest.fixture
def folder(samples):
    return samples / "checkpoints"


@pytest.mark.parametrize("mmap", [False, True])
def test_every_expected_tensor(folder, mmap):
    with open(folder / "expected.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) > 250
    for path, group in groupby(rows, lambda row: row["checkpoint"]):
        checkpoint = tfwire.open_checkpoint(folder / path, mmap=mmap)
        found = {}
        for name, array in checkpoint.load().items():
            if checkpoint.info[name].dtype != "variant":
                data = b"\0".join(array.flat) if array.dtype == object else array.tobytes()
                found[name] = (array.dtype.name, list(array.shape), hashlib.sha256(data).hexdigest())
        assert found == {row["tensor"]: (row["dtype"], json.loads(row["shape"]), row["sha256"]) for row in group}
        assert verify_checkpoint(folder / path) == []


def test_every_member_file_opens_its_checkpoint(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    members = [path for path in files if path.name not in ("expected.tsv", "foo.txt", "fingerprint.pb")]
    for path in files:
        assert looks_like_checkpoint(locate(path)) == (path in members), path
    assert all(tfwire.open_checkpoint(path).load() for path in members)


def test_logs_and_memory_records_are_not_taken_for_checkpoints(samples):
    paths = [*(samples / "memory").rglob("*"), *(samples / "events").rglob("*")]
    assert [path for path in paths if looks_like_checkpoint(locate(path))] == []


def test_sliced_strings_that_tensorflow_cannot_read_back(folder):
    checkpoint = tfwire.open_checkpoint(folder / "made/v2-max-shard-size")
    (name,) = (name for name, info in checkpoint.info.items() if info.dtype == "string" and info.shape)
    assert {type(item) for item in checkpoint[name].flat} == {bytes}
    assert checkpoint.info[name].nbytes > sum(map(len, checkpoint[name].flat)) > 0


def test_a_frozen_graph(folder):
    checkpoint = tfwire.open_checkpoint(folder / "public/Saafke+FSRCNN_Tensorflow/frozen")
    assert checkpoint["f1"].shape == (5, 5, 1, 56)


@pytest.mark.parametrize(
    ("path", "model", "optimizer"),
    [
        ("made/v2-keras3", 2, 6),
        ("made/v2-table-variant-slots", 6, 4),
        ("public/tensorflow+tfx/savedmodel-keras-small", 6, 17),
        ("public/tensorflow+tfx/estimator-taxi", 20, 39),
        ("public/siemanko+tensorflow-deepq/v1-karpathy", 12, 12),
    ],
)
def test_roles(folder, path, model, optimizer):
    totals = summarize_checkpoint(folder / path)["totals"]
    assert (totals["model"]["tensors"], totals["optimizer"]["tensors"]) == (model, optimizer)


def test_a_saved_model_without_its_variables(folder, tmp_path):
    shutil.copy(folder / "public/yoeo+guesslang/savedmodel-estimator/saved_model.pb", tmp_path)
    with pytest.raises(tfwire.DamagedFileError, match=r"variables\.index is missing"):
        tfwire.open_checkpoint(tmp_path)
