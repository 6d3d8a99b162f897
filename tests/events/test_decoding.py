import random

import ml_dtypes
import numpy as np
import pytest

import tfwire
from tests import logs
from tests.events.arbitrary import Encoder, scalars_by_runtime, scalars_in
from tests.logs import points
from tfwire.protos import Summary


@pytest.mark.parametrize("seed", range(40))
def test_the_columns_equal_the_protobuf_runtime(seed, tmp_path, chunking):
    rng = random.Random(seed)
    encoder, expected = Encoder(rng, oddness=rng.choice([0, 0.03, 0.3])), []
    for run in "abc":
        files = [[encoder.event() for _ in range(rng.choice([0, 3, 12]))] for _ in range(2)]
        for number, payloads in enumerate(files):
            logs.write(tmp_path / run, payloads, f"{logs.NAME}.{number}")
        expected += [(run, *row) for row in scalars_by_runtime(files[0] + files[1])]
    for size, workers in [(1 << 20, 1), (rng.randint(2000, 9000), rng.randint(1, 4))]:
        chunking(size, workers)
        assert scalars_in(tfwire.read_scalars(tmp_path)) == expected


@pytest.mark.parametrize("size", [1, 13, 50, 51])
def test_chunks_smaller_than_a_record(size, tmp_path, chunking):
    logs.write(tmp_path, logs.curve("loss", range(6)))
    chunking(size, 3)
    assert points(tfwire.read_scalars(tmp_path)) == [("loss", step, step) for step in range(6)]


@pytest.mark.parametrize(
    "number",
    [np.float64(1 / 3), np.int64(-(2**40)), np.uint8(200), np.bool_(True), np.float16(0.5), ml_dtypes.bfloat16(99840)],
)
def test_a_tensor_of_any_numeric_dtype_keeps_its_digits(number, tmp_path):
    logs.write(tmp_path, [logs.tensor("t", 1, number)])
    assert points(tfwire.read_scalars(tmp_path)) == [("t", 1, float(number))]


def test_metadata_carries_over_files_but_not_over_runs(tmp_path):
    logs.write(tmp_path / "a", [logs.tensor("t", 0, 0.0, None), logs.tensor("t", 1, 1.0)], logs.NAME + ".1")
    logs.write(tmp_path / "a", [logs.tensor("t", 2, 2.0, None)], logs.NAME + ".2")
    logs.write(tmp_path / "b", [logs.tensor("t", 3, 3.0, None)])
    assert points(tfwire.read_scalars(tmp_path), "run", "step") == [("a", 1), ("a", 2)]
    assert points(tfwire.read_tensors(tmp_path), "run", "step") == [("a", 0), ("b", 3)]


def test_extreme_steps_and_values(tmp_path):
    steps, numbers = [-(2**63), -1, 0, 2**63 - 1], [np.nan, np.inf, -np.inf, 0.0]
    logs.write(tmp_path, [logs.scalar("x", step, number) for step, number in zip(steps, numbers, strict=True)])
    table = tfwire.read_scalars(tmp_path)
    assert table["step"].to_pylist() == steps
    np.testing.assert_equal(table["value"].to_pylist(), numbers)
    assert tfwire.read_scalars(tmp_path, latest=True)["step"].to_pylist() == steps


def test_one_event_with_many_values(tmp_path):
    logs.write(tmp_path, [logs.event(7, *(Summary.Value(tag=f"t{n}", simple_value=n) for n in range(10_000)))])
    assert points(tfwire.read_scalars(tmp_path)) == [(f"t{n}", 7, n) for n in range(10_000)]


def test_every_length_of_record_is_found(tmp_path):
    # The search depends on the bytes of the length and of its checksum.
    sizes = [*range(1, 1500), 65_500, 65_536, 70_000]
    logs.write(tmp_path, [b"", *(logs.scalar("x" * size, size) for size in sizes)])
    assert tfwire.read_scalars(tmp_path)["step"].to_pylist() == sizes


def test_a_tag_that_is_not_utf8_keeps_its_points(tmp_path):
    logs.write(tmp_path, [logs.scalar("caf?", 1).SerializeToString().replace(b"?", b"\xe9", 1)])
    assert points(tfwire.read_scalars(tmp_path)) == [("caf\\xe9", 1, 1)]
