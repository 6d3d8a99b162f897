import gzip
import subprocess
import sys
import zlib

import pytest

import tfwire
from tests import logs
from tfwire.datasets import find
from tfwire.errors import MissingFileError, TfwireError, UsageError
from tfwire.files import locate


def write(path, ids, **options):
    return tfwire.write_examples({"id": list(ids)}, path, **options)


def ids(path, **options):
    return [value for (value,) in tfwire.read_examples(path, **options)["id"].to_pylist()]


def found(folder, unopened):
    return find.find_datasets(locate(folder), locate(folder).walk(), unopened=unopened)


def test_each_way_to_name_the_shards(numbered):
    folder, files = numbered(12, shards=3)
    (folder / "README.md").write_text("notes")
    (folder / "train.stats").write_text("no records")
    for path in (folder, folder / "train@3", folder / "tr*", folder.parent / "**" / "train-*", files, iter(files)):
        assert ids(path) == list(range(12))
    assert ids(files[1]) == [4, 5, 6, 7]
    assert ids(files[::-2]) == [8, 9, 10, 11, 0, 1, 2, 3]
    assert ids(folder / "train-0000[02]-of-*") == [0, 1, 2, 3, 8, 9, 10, 11]


def test_a_suffix_after_the_shard_number(tmp_path):
    for number in (1, 2):
        write(tmp_path / f"x-{number}-of-2.tfrecord.gz", [number])
    assert ids(tmp_path / "x@2") == ids(tmp_path / "x@2.tfrecord.gz") == ids(tmp_path) == [1, 2]


def test_any_name_and_any_compression_in_one_folder(tmp_path):
    for number, (name, pack) in enumerate({"part2": gzip.compress, "part9": bytes, "part10": zlib.compress}.items()):
        write(tmp_path / name, [number])
        (tmp_path / name).write_bytes(pack((tmp_path / name).read_bytes()))
    (tmp_path / "part11").touch()
    (tmp_path / "part12").write_bytes(gzip.compress(b"") + (tmp_path / "part2").read_bytes() * 2)
    write(tmp_path / ".cache" / "old", [7])
    logs.write(tmp_path, logs.curve("x", [1])).rename(tmp_path / "renamed_log")
    assert ids(tmp_path) == [0, 1, 2, 0, 0]
    with pytest.raises(TfwireError, match="renamed_log: is an event file"):
        ids(tmp_path / "renamed_log")


def test_a_shard_with_a_damaged_start_is_not_taken_for_another_file(tmp_path):
    write(tmp_path / "cats.record", [1])
    (tmp_path / "dogs.record").write_bytes(bytes(4) + (tmp_path / "cats.record").read_bytes()[4:])
    with pytest.raises(tfwire.DamagedFileError, match=r"dogs\.record"):
        ids(tmp_path)


def test_a_name_with_brackets_is_itself(tmp_path):
    write(tmp_path / "a[1]" / "x@2", [5])
    assert ids(tmp_path / "a[1]" / "x@2") == ids(tmp_path / "a[1]" / "x*") == [5]


@pytest.mark.parametrize("name", ["", "train@4", "train-*"])
def test_a_missing_shard_is_an_error(numbered, name):
    folder, files = numbered(8)
    files[2].unlink()
    with pytest.raises(MissingFileError, match=r"1 of 4 shards missing: .*train-00002-of-00004"):
        ids(folder / name)
    with pytest.warns(tfwire.DamageWarning, match="train-00002-of-00004: is missing"):
        assert ids(folder / name, salvage=True) == [0, 1, 2, 3, 6, 7]


@pytest.mark.parametrize("names", [("train.tfrecord", "test.tfrecord"), ("train/0", "test/0"), ("a_train", "b_test")])
def test_splits_are_never_mixed_unasked(tmp_path, names):
    for number, name in enumerate(names):
        write(tmp_path / name, [number])
    with pytest.raises(UsageError, match="choose one with split="):
        ids(tmp_path)
    assert (ids(tmp_path, split="train"), ids(tmp_path, split="test")) == ([0], [1])
    with pytest.raises(KeyError, match="no split matches 'trian'; closest: 'train'"):
        ids(tmp_path, split="trian")


def test_a_data_set_that_was_written_twice_is_not_read_twice(tmp_path):
    write(tmp_path / "x", range(6), shards=2)
    for file in write(tmp_path / "new" / "x", range(6), shards=3):
        (tmp_path / file).rename(tmp_path / locate(file).name)
    with pytest.raises(UsageError, match="x@N with 2 different N"):
        ids(tmp_path)


def test_paths_that_hold_nothing(tmp_path):
    for name in ("nothing", "nothing@3", "no/thing*"):
        with pytest.raises(MissingFileError):
            ids(tmp_path / name)
    with pytest.raises(TfwireError, match="holds no TFRecord files"):
        ids(tmp_path)


def test_a_search_opens_few_files(tmp_path, monkeypatch):
    write(tmp_path / "z" / "known.tfrecord", [1])
    write(tmp_path / "a" / "part", range(30), shards=30)
    for number in range(200):
        (tmp_path / f"m{number % 20}").mkdir(exist_ok=True)
        (tmp_path / f"m{number % 20}" / ("x" * (1 + number // 20))).write_text("no records")
    opened, unopened, probe = [], [], find.probe
    monkeypatch.setattr(find, "probe", lambda location: opened.append(location) or probe(location))
    assert [(locate(one.path).name, len(one.shards)) for one in found(tmp_path, unopened)] == [
        ("part@30", 30),
        ("known.tfrecord", 1),
    ]
    assert (len(opened), len(unopened)) == (find.MOST_MISSES + 1, 200 - find.MOST_MISSES)


def test_a_search_loads_no_heavy_library(numbered):
    code = """
import sys
from tfwire.datasets.find import named_datasets
from tfwire.files import locate
assert len(named_datasets(locate(sys.argv[1]))[0].shards) == 4
assert not {"numpy", "pyarrow", "google.protobuf"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, numbered(compression="gzip")[0] / "tr*"], check=True)
