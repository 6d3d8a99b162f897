import pickle
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import tfwire
from tfwire.datasets import epoch, index
from tfwire.errors import DamagedFileError, UsageError
from tfwire.files.system import THREADS


def opened(tmp_path, rows, **options):
    return tfwire.open_examples(tfwire.write_examples(rows, tmp_path / "data"), **options)


def lists(batch):
    return {name: values.tolist() for name, values in batch.items()}


def order(batches):
    return [number for batch in batches for number in batch["id"].tolist()]


def test_the_tightest_schema(tmp_path):
    rows = {
        "fixed": [[1.0, 2.0], [3.0, 4.0]],
        "optional": [1, None],
        "pixels": [b"\x00\x01", b"ab"],
        "ragged": [[1], [1, 2]],
        "steps": [[[1, 2]], [[3, 4], [5, 6]]],
        "text": ["é\n", ""],
        "uncommon": [[1, 2], None],
    }
    assert [(field.type, field.nullable) for field in opened(tmp_path, rows).schema] == [
        (pa.list_(pa.float32(), 2), False),
        (pa.int64(), True),
        (pa.large_binary(), False),
        (pa.list_(pa.int64()), False),
        (pa.list_(pa.list_(pa.int64(), 2)), False),
        (pa.string(), False),
        (pa.list_(pa.int64()), True),
    ]


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_random_access(numbered, compression, monkeypatch):
    monkeypatch.setattr(index, "_LEAST_SPACING", 300)
    folder, files = numbered(200, compression=compression)
    data = tfwire.open_examples(folder)
    numbers = random.Random(0).choices(range(200), k=40)
    assert len(data) == 200
    assert [data[number]["tokens"].tolist() for number in numbers] == [[n] * (n % 4) for n in numbers]
    assert [row["id"] for row in data] == list(range(200))
    assert pickle.loads(pickle.dumps(data))[-1]["id"] == 199
    assert data[numbers]["id"].tolist() == data.take(np.array(numbers))["id"].to_pylist() == numbers
    assert (data[48:53]["id"].tolist(), data[[]]["id"].tolist()) == ([48, 49, 50, 51, 52], [])
    for beyond in (200, -201, [0, 200]):
        with pytest.raises(IndexError, match="has 200 records"):
            data[beyond]
    assert sorted(folder.iterdir()) == files


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_file_that_changes_after_opening(numbered, compression):
    _, (file,) = numbered(100, 1, compression)
    data, content = tfwire.open_examples(file), bytearray(file.read_bytes())
    content[len(content) // 2 :] = bytes(len(content) - len(content) // 2)
    file.write_bytes(content)
    for read in (lambda: data[99], lambda: data[[99]], lambda: list(data.batches(10))):
        with pytest.raises(DamagedFileError):
            read()


def test_ragged_and_absent_features(tmp_path):
    rows = {"n": [7, None, 9], "steps": [[[1, 2], [3]], [], [[4]]], "words": [["a", "b"], [], ["c"]]}
    data = opened(tmp_path, rows)
    (padded,), (flat,) = data.batches(3, fill=-1), data.batches(3, ragged="offsets", fill={"n": 5})
    assert lists(padded) == {
        "n": [7, -1, 9],
        "n.present": [True, False, True],
        "steps": [[[1, 2], [3, -1]], [[-1, -1], [-1, -1]], [[4, -1], [-1, -1]]],
        "steps.lengths": [2, 0, 1],
        "steps.lengths_1": [[2, 1], [0, 0], [1, 0]],
        "words": [["a", "b"], ["", ""], ["c", ""]],
        "words.lengths": [2, 0, 1],
    }
    assert lists(flat) == {
        "n": [7, 5, 9],
        "n.present": [True, False, True],
        "steps": [1, 2, 3, 4],
        "steps.offsets": [0, 2, 2, 3],
        "steps.offsets_1": [0, 2, 3, 4],
        "words": ["a", "b", "c"],
        "words.offsets": [0, 2, 2, 3],
    }
    assert lists(list(data.batches(2, ragged="offsets"))[1])["steps.offsets_1"] == [0, 1]
    assert all(array.flags.writeable for array in (*padded.values(), *flat.values()))


def test_a_schema_shapes_the_batches(tmp_path):
    rows = {"image": np.arange(12).reshape(2, 2, 3), "box": [[1.0, 2.0], None]}
    data = opened(tmp_path, rows, schema={"image": ("uint8", [2, 3]), "box": ("float16", [2])})
    (batch,) = data.batches(2)
    assert (batch["image"].dtype, batch["box"].dtype, data[1]["image"].dtype) == (np.uint8, np.float16, np.uint8)
    assert lists(batch) == {"image": rows["image"].tolist(), "box": [[1, 2], [0, 0]], "box.present": [True, False]}
    with pytest.raises(KeyError, match="no feature matches 'imgae'; closest: 'image'"):
        tfwire.open_examples(tmp_path, schema={"imgae": "int64"})


@pytest.mark.parametrize("seed", range(30))
def test_each_record_comes_once_and_ranks_keep_step(numbered, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(epoch, "_LOCAL_RUN_BYTES", chance.choice([1, 200, 200]))
    count, ranks, size = chance.randint(20, 130), chance.randint(1, 4), chance.choice([2, 5, 16, 200])
    data = tfwire.open_examples(numbered(count, chance.randint(1, 5), chance.choice([None, "gzip"]))[0])
    options = {
        "shuffle": seed % 4 > 0,
        "seed": seed,
        "world_size": ranks,
        "buffer_bytes": chance.choice([1, 900, 10**6]),
    }
    shares = [data.batches(size, rank=rank, **options) for rank in range(ranks)]
    numbers = [number for share in shares for number in order(share)]
    assert (sorted(numbers) if options["shuffle"] else numbers) == list(range(count))
    assert len({len(share) for share in shares} | {len(list(share)) for share in shares}) == 1
    whole = [list(data.batches(size, rank=rank, drop_last=True, **options)) for rank in range(ranks)]
    assert [[len(batch["id"]) for batch in share] for share in whole] == [[size] * (count // ranks // size)] * ranks


def test_the_shuffle_goes_by_seed_and_epoch_and_mixes_all_shards(numbered):
    data = tfwire.open_examples(numbered(50_000)[0], columns="id")
    batches = data.batches(500, shuffle=True, seed=1, buffer_bytes=1 << 20)
    first = order(batches)
    assert order(batches) == first != order(data.batches(500, shuffle=True, seed=2, buffer_bytes=1 << 20))
    batches.set_epoch(1)
    assert first != order(batches) == order(data.batches(500, shuffle=True, seed=1, epoch=1, buffer_bytes=1 << 20))
    assert {number // 12_500 for number in first[:500]} == {0, 1, 2, 3}
    assert np.count_nonzero(np.diff(first) == 1) < 50


def test_the_shuffle_is_bounded_in_memory(tmp_path):
    data = opened(tmp_path, {"id": range(10_000), "blob": [bytes(10_000)] * 10_000})
    tracemalloc.start()
    try:
        peak = max(pa.total_allocated_bytes() for _ in data.batches(40, shuffle=True, buffer_bytes=1 << 20))
        assert peak + tracemalloc.get_traced_memory()[1] < 50_000_000 * max(1, THREADS / 2)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"rank": 1}, {"seed": -1}, {"ragged": "pad"}, {"fill": {"other": 1}}, {"fill": "x"}]
)
def test_wrong_arguments(numbered, options):
    with pytest.raises(UsageError):
        list(tfwire.open_examples(numbered()[0]).batches(**{"batch_size": 4, **options}))
