import gzip
import os
import random
import re
import warnings

import pytest

import tfwire
from tests import logs
from tests.logs import points, records
from tfwire.files.local import LocalLocation
from tfwire.records import chunks
from tfwire.wire import salvage as salvage_module
from tfwire.wire.records import header


def salvage(path):
    """The steps read, and the byte ranges reported."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        steps = tfwire.read_scalars(path)["step"].to_pylist()
    assert len(caught) <= 1
    return steps, [damage[1:] for warning in caught for damage in warning.message.damage]


def store(folder, data):
    (folder / logs.NAME).write_bytes(data)
    return folder


@pytest.mark.parametrize("seed", range(120))
def test_random_damage_adds_no_row_and_loses_no_intact_record(seed, tmp_path, chunking):
    rng = random.Random(seed)
    stored = [records([logs.scalar("x" * rng.choice([1, 1, 9, 300]), step)]) for step in range(40)]
    data = bytearray(b"".join(stored))
    kind = rng.choice(["flip", "zero", "insert", "mixed", "delete"])
    for _ in range(1 if kind == "delete" else rng.randint(1, 6)):
        at, size = rng.randrange(len(data) - (1200 if kind == "delete" else 0)), rng.choice([1, 5, 40, 700])
        harm = rng.choice(["flip", "zero", "insert"]) if kind == "mixed" else kind
        if harm == "flip":
            data[at] ^= 1 << rng.randrange(8)
        elif harm == "zero":
            data[at : at + size] = bytes(len(data[at : at + size]))
        else:
            part = slice(at, at + size * (harm == "delete"))
            data[part] = rng.randbytes(size * (harm == "insert"))
    data = data[: len(data) - rng.choice([0, 0, 3, 20])]
    starts = {step: bytes(data).find(record) for step, record in enumerate(stored) if record in data}
    sound = {at for step, start in starts.items() for at in range(start, start + len(stored[step]))}

    store(tmp_path, data)
    for size, workers in [(1 << 20, 1), (rng.randint(150, 900), rng.randint(1, 3))]:
        chunking(size, workers)
        steps, ranges = salvage(tmp_path)
        assert steps == list(starts)
        assert {at for start, stop, _ in ranges for at in range(start, stop)} == set(range(len(data))) - sound


QUOTED = records(logs.curve("quoted", range(900, 910)))
QUOTING = [logs.scalar("x", 1), logs.image("copy", 2, QUOTED), logs.scalar("x", 3), logs.image("cut", 4, QUOTED[:-30])]


@pytest.mark.parametrize("size", [1 << 20, 201, 64])
def test_quoted_records_never_become_rows_wherever_the_file_ends(size, tmp_path, chunking):
    chunking(size)
    data = records([*QUOTING, logs.scalar("x", 5)])
    ends = {step: len(records(QUOTING[:step])) for step in (1, 3)} | {5: len(data)}
    for length in range(len(data), 0, -1 if size > 1000 else -37):
        steps, _ = salvage(store(tmp_path, data[:length]))
        assert steps == [step for step, end in ends.items() if end <= length]


@pytest.mark.parametrize("size", [1 << 20, 201, 64])
@pytest.mark.parametrize("quoting", [1, 3])
def test_quoted_records_stay_out_when_their_payload_is_damaged(quoting, size, tmp_path, chunking):
    chunking(size)
    data = bytearray(records([*QUOTING, *logs.curve("x", [5, 6, 7])]))
    start, stop = len(records(QUOTING[:quoting])), len(records(QUOTING[: quoting + 1]))
    data[start + 14] ^= 1
    assert salvage(store(tmp_path, data)) == ([1, 3, 5, 6, 7], [(start, stop, "damaged")])


@pytest.mark.parametrize("seed", range(20))
def test_large_values_that_are_decoded_before_their_check_ends(seed, tmp_path, chunking, monkeypatch):
    rng, unchecked, frame = random.Random(seed), [], chunks.frame_unchecked
    images = [rng.randbytes(rng.choice([600, 900, 9000])) + QUOTED * rng.randrange(2) for _ in range(80)]
    stored = [bytearray(records([logs.image("i", step, data)])) for step, data in enumerate(images)]
    harmed = rng.sample(range(80), 3)
    for step in harmed:
        stored[step][100] ^= 1
    store(tmp_path, b"".join(stored))
    chunking(3002, rng.choice([2, 4]))
    monkeypatch.setattr(chunks, "frame_unchecked", lambda *given: unchecked.append(1) or frame(*given))
    with pytest.warns(tfwire.DamageWarning):
        table = tfwire.read_images(tmp_path)
        tfwire.rewrite_logs(tmp_path / logs.NAME, tmp_path / "out")
    intact = [step for step in range(80) if step not in harmed]
    assert points(table, "step", "data") == [(step, images[step]) for step in intact]
    assert (tmp_path / "out" / logs.NAME).read_bytes() == b"".join(stored[step] for step in intact)
    assert len(unchecked) > 10


def test_a_writer_that_went_on_after_a_half_written_record(tmp_path):
    cut = records([logs.image("big", 1, b"x" * 200)])[:60]
    assert salvage(store(tmp_path, cut + records(logs.curve("x", range(20))))) == ([*range(20)], [(0, 60, "damaged")])


def test_a_cut_off_file_does_not_swallow_the_next(tmp_path, chunking):
    chunking(4001)
    whole = records(logs.curve("x", [1, 2, 3]))
    for run in range(100):
        # This header's record would end just where the next file's second record starts.
        logs.write(tmp_path / f"{run:02}", []).write_bytes(whole + header(len(whole) // 3 - 4))
    assert salvage(tmp_path)[0] == [1, 2, 3] * 100


def test_the_warning_names_file_and_range_and_points_at_the_caller(tmp_path):
    file = logs.write(tmp_path, logs.curve("x", [1, 2]))
    file.write_bytes(file.read_bytes()[:-3])
    with pytest.warns(tfwire.DamageWarning, match=re.escape(f"{file}: bytes 79 to 115 are cut off")) as caught:
        tfwire.read_scalars(tmp_path)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "read",
    [tfwire.read_scalars, tfwire.read_images, tfwire.read_hparams, lambda *a, **k: list(tfwire.read_events(*a, **k))],
)
def test_strict_raises(read, tmp_path):
    with pytest.raises(tfwire.DamagedFileError, match=f"{logs.NAME}: bytes 0 to 30"):
        read(store(tmp_path, bytes(30) + records(logs.curve("x", [1]))), strict=True)


def test_an_intact_record_that_is_no_event_is_reported(tmp_path):
    logs.write(tmp_path, [logs.scalar("x", 1), logs.scalar("x", 2).SerializeToString() + b"\x0f", logs.scalar("x", 3)])
    assert salvage(tmp_path) == ([1, 3], [(79, 119, "not a valid Event")])
    with pytest.warns(tfwire.DamageWarning, match="79 to 119"):
        assert [event.step for event in tfwire.read_events(tmp_path)] == [0, 1, 3]
    assert [damage[1:] for damage in tfwire.verify_logs(tmp_path)] == [(79, 119, "not a valid Event")]


@pytest.mark.parametrize(
    ("data", "cause"), [(gzip.compress(QUOTED), "gzip"), (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS")]
)
def test_another_format_under_a_logs_name_is_named(data, cause, tmp_path):
    with pytest.warns(tfwire.DamageWarning, match=cause):
        assert points(tfwire.read_scalars(store(tmp_path, data))) == []


@pytest.mark.parametrize(
    "unit", [b"\0", header(40), header(40)[:-1] + b"x", header(20) + header(200_000) + bytes(12), header(2**31 - 1)]
)
def test_files_of_near_misses_cost_a_bounded_number_of_reads(unit, tmp_path, monkeypatch):
    data, sizes, read_into = unit * (400_000 // len(unit)), [], LocalLocation.read_into
    monkeypatch.setattr(
        LocalLocation, "read_into", lambda self, to, at: sizes.append(len(to)) or read_into(self, to, at)
    )
    assert salvage(store(tmp_path, data))[0] == []
    assert sum(sizes) < 10 * len(data)


@pytest.mark.parametrize("length", [0, 40, 3000, 30_000])
def test_back_to_back_headers_take_linear_work_across_chunks(length, tmp_path, monkeypatch, chunking):
    chunking(10_000, 2)
    monkeypatch.setattr(salvage_module, "_WINDOW_BYTES", 2000)
    data, sizes, read_into = header(length) * 50_000, [], LocalLocation.read_into
    monkeypatch.setattr(
        LocalLocation, "read_into", lambda self, to, at: sizes.append(len(to)) or read_into(self, to, at)
    )
    assert salvage(store(tmp_path, data + records(logs.curve("x", range(2000)))))[0] == [*range(2000)]
    assert sum(sizes) < 8 * len(data) and len(sizes) < 1000


def forbid(monkeypatch, name, error):
    def read_into(self, *arguments):
        if f"/{name}/" in self.path:
            raise self.failure(error)
        return allowed(self, *arguments)

    allowed = LocalLocation.read_into
    monkeypatch.setattr(LocalLocation, "read_into", read_into)


@pytest.mark.parametrize("size", [1 << 20, 200])
@pytest.mark.parametrize("error", [PermissionError(13, "Permission denied"), FileNotFoundError(2, "gone")])
def test_a_file_that_cannot_be_read_is_named_and_the_rest_is_read(error, size, tmp_path, monkeypatch, chunking):
    chunking(size, 2)
    files = [logs.write(tmp_path / "in" / run, logs.curve("x", range(20))) for run in ("a", "locked", "z")]
    forbid(monkeypatch, "locked", error)
    steps, ((start, stop, cause),) = salvage(tmp_path / "in")
    assert (steps, start, stop) == ([*range(20)] * 2, 0, files[1].stat().st_size) and cause.startswith("unreadable: ")
    assert [damage.file for damage in tfwire.verify_logs(tmp_path / "in")] == [str(files[1])]
    with pytest.warns(tfwire.DamageWarning, match="locked"):
        tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", every=2)
    assert list(tfwire.list_runs(tmp_path / "out")) == ["a", "z"]
    with pytest.raises(OSError, match="locked"):
        tfwire.read_scalars(tmp_path / "in", strict=True)
    with pytest.raises(OSError, match="locked"):
        tfwire.read_scalars(files[1])


def test_a_failure_that_may_pass_is_not_read_around(tmp_path, monkeypatch):
    for run in ("a", "flaky"):
        logs.write(tmp_path / run, logs.curve("x", [1]))
    forbid(monkeypatch, "flaky", ConnectionResetError(104, "reset"))
    with pytest.raises(OSError, match="flaky"):
        tfwire.read_scalars(tmp_path)


@pytest.mark.parametrize("read", [tfwire.read_scalars, tfwire.summarize_logs, tfwire.read_graphs])
def test_a_folder_that_cannot_be_listed_is_named_and_the_rest_is_read(read, tmp_path, monkeypatch):
    for run in ("a", "locked"):
        logs.write(tmp_path / run, logs.curve("x", [1]))
    expected, scandir = read(tmp_path, runs="a"), os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.warns(tfwire.DamageWarning, match="locked: is unreadable: Permission denied"):
        assert read(tmp_path) == expected
    assert [damage.cause for damage in tfwire.verify_logs(tmp_path)] == ["unreadable: Permission denied"]
    with pytest.raises(OSError, match="locked"):
        read(tmp_path, strict=True)
