"""Safetensors in several files, and the search of a folder for checkpoints of every kind."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.checkpoints.support import contents, listing
from tfwire import DamagedFileError, convert_checkpoint, open_checkpoint, save_checkpoint, verify_checkpoint
from tfwire.checkpoints.search import find_checkpoints
from tfwire.files import locate

TENSORS = {"a": np.arange(100.0), "b": np.ones(3, "i1"), "c": np.zeros(2, "f4"), "d": np.arange(5)}
SHARDS = [f"m-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
INDEX = "m.safetensors.index.json"


@pytest.fixture
def folder(tmp_path):
    save_checkpoint(tmp_path / "run/m.safetensors", TENSORS, shards=3)
    return tmp_path / "run"


def test_the_library_reads_what_the_index_lists(folder):
    index = json.loads((folder / INDEX).read_bytes())
    assert listing(folder) == [*SHARDS, INDEX]
    assert contents({name: load_file(folder / file)[name] for name, file in index["weight_map"].items()}) == contents(
        TENSORS
    )
    assert index["metadata"]["total_size"] == 851


@pytest.mark.parametrize("name", ["", "m.safetensors", INDEX, SHARDS[1]])
def test_any_path_opens_all_shards_or_none(folder, cli, name):
    assert contents(open_checkpoint(folder / name)) == contents(TENSORS)
    for shard in SHARDS[::2]:
        (folder / shard).unlink()
    status, out, _ = cli("verify", folder / name)
    assert (status, f"2 of 3 shards are missing: {SHARDS[0]}, {SHARDS[2]}" in out) == (1, True)
    with pytest.raises(DamagedFileError):
        convert_checkpoint(folder / name, folder / "out.npz")


def test_without_the_index_the_names_tell_what_is_missing(folder, cli):
    (folder / INDEX).unlink()
    assert contents(open_checkpoint(folder / SHARDS[0])) == contents(TENSORS)
    (folder / SHARDS[1]).unlink()
    assert "not one whole set" in verify_checkpoint(folder / SHARDS[0])[0]
    assert cli("verify", folder).status == 1


@pytest.mark.parametrize(
    ("listed", "message"),
    [({"z": SHARDS[0]}, "lacks z"), ({"a": "../other.safetensors"}, "not a file in its own folder")],
)
def test_an_index_that_is_wrong(folder, listed, message):
    index = json.loads((folder / INDEX).read_bytes())
    (folder / INDEX).write_text(json.dumps({"weight_map": index["weight_map"] | listed}))
    with pytest.raises(DamagedFileError, match=message):
        open_checkpoint(folder / INDEX)


def test_replacing_leaves_nothing_of_the_old_set(folder):
    with pytest.raises(FileExistsError):
        save_checkpoint(folder / "m.safetensors", TENSORS)
    for shards, count in ((2, 3), (1, 1), (9, 5)):
        save_checkpoint(folder / "m.safetensors", TENSORS, shards=shards, overwrite=True)
        assert (len(listing(folder)), contents(open_checkpoint(folder))) == (count, contents(TENSORS))
    with pytest.raises(ValueError, match="would replace the input"):
        convert_checkpoint(folder, folder / "m.safetensors", overwrite=True)


def test_a_search(folder):
    for step in (9, 10):
        save_checkpoint(folder / f"ckpt-{step}", TENSORS, shards=2, state_file=True)
    save_checkpoint(folder / "old/model-3", TENSORS, version=1)
    save_checkpoint(folder / "results.npz", TENSORS)
    shutil.copy(folder / "ckpt-9.data-00000-of-00002", folder / "old/lost.data-00000-of-00002")
    (folder / "old/checkpoint").write_text('model_checkpoint_path: "model-4"')
    (folder / "old/last.ckpt").write_bytes(b"PK\3\4....archive/data.pkl")
    (folder / "train-00000-of-00001").write_bytes(bytes(100))
    found = [
        (one.location.below(locate(folder)), one.superseded, bool(one.problem))
        for one in find_checkpoints(locate(folder).walk())
    ]
    assert found == [
        ("ckpt-9", True, False),
        ("ckpt-10", False, False),
        (INDEX, False, False),
        ("old/lost", False, False),
        ("old/model-3", False, False),
        ("old/checkpoint", False, True),
    ]
    assert [("lost.index is missing" in one, "'model-4'" in one) for one in verify_checkpoint(folder / "old")] == [
        (True, False),
        (False, True),
    ]
