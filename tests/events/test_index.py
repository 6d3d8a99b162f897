import errno
import gc
import os
import random
import shutil
import threading
import tracemalloc

import numpy as np
import pytest

import tfwire
from tests import logs
from tests.logs import points, records
from tfwire.events.kinds import Kind
from tfwire.events.live import changes, index, polling, store
from tfwire.events.live.changes import Watcher
from tfwire.events.live.follow import watch_scalars
from tfwire.events.live.index import LiveIndex
from tfwire.events.steps import StepRange
from tfwire.files import locate
from tfwire.files.local import LocalLocation

COLUMNS = ("tag", "run", "step", "wall_time", "value")


def index_of(*paths, **options):
    return LiveIndex(Watcher(list(map(locate, paths)), lenient=True), **options)


def held(live, **options):
    live.update(**options)
    return points(live.snapshot.scalar_table(StepRange(None)), *COLUMNS)


def steps(live, **options):
    return [(run, step) for _, run, step, *_ in held(live, **options)]


def problems(live):
    live.update()
    return [f"{one.start}-{one.stop} {one.cause}" for one in live.snapshot.extras.damage]


def append(file, data):
    with file.open("ab") as stream:
        stream.write(data)


@pytest.mark.filterwarnings("ignore::tfwire.DamageWarning")
@pytest.mark.parametrize("seed", range(6))
def test_it_always_holds_what_a_fresh_read_gives(seed, tmp_path, chunking, monkeypatch):
    chunking(700 + seed, 1 + seed % 2)
    monkeypatch.setattr(store, "_BLOCK_ROWS", 40)
    rng, live, clock, unwritten = random.Random(seed), index_of(tmp_path), iter(range(10**6)), {}
    logs.write(tmp_path / "always", logs.curve("a", [0]))

    def new_bytes():
        first, events = rng.randrange(30), []
        for step in range(first, first + rng.randrange(1, 30)):
            events.append(logs.scalar(rng.choice("abc"), step, rng.random()))
            events[-1].wall_time = next(clock)
        return records(events)

    for _ in range(40):
        file = tmp_path / f"run{rng.randrange(3)}" / f"{logs.NAME}.{rng.randrange(2)}"
        action = rng.choice(["append"] * 5 + ["rsync", "rewrite", "delete", "rename"]) if file.exists() else "rewrite"
        if action == "append":
            data = unwritten.pop(file, b"") + new_bytes()
            append(file, data[: (cut := len(data) - rng.choice([0, 0, 7]))])
            unwritten[file] = data[cut:]
        elif action in ("rsync", "rewrite"):
            file.parent.mkdir(exist_ok=True)
            kept = file.read_bytes() + unwritten.get(file, b"") if action == "rsync" else b""
            (aside := file.with_name(f".{file.name}.aB3dEf")).write_bytes(kept + new_bytes())
            unwritten.pop(file, None)
            aside.replace(file)
        elif action == "delete":
            file.unlink()
        else:
            file.parent.rename(tmp_path / f"moved{next(clock)}")
        assert held(live) == sorted(points(tfwire.read_scalars(tmp_path), *COLUMNS), key=lambda row: row[0])
        assert list(live.snapshot.roster.runs) == list(tfwire.list_runs(tmp_path))
    latest = tfwire.read_scalars(tmp_path, tags="a", latest=True)["step"].to_pylist()
    series = live.snapshot.series(Kind.SCALARS, "a")
    assert series.columns["step"][live.snapshot.latest(series)].tolist() == latest


def test_narrow_storage_loses_no_digit(tmp_path):
    file, live = logs.write(tmp_path, logs.curve("x", [1, 2])), index_of(tmp_path)
    held(live)
    assert sum(column.nbytes for column in live.snapshot.scalars.blocks[0].columns.values()) <= 2 * 16
    for step, number in [(2**31, 0.5), (3, 1 / 3), (-(2**31) - 1, 1e300), (4, 1e-300), (2**63 - 1, 2.0)]:
        append(file, records([logs.tensor("x", step, np.float64(number))]))
        assert held(live) == points(tfwire.read_scalars(tmp_path), *COLUMNS)


def test_a_snapshot_never_changes(tmp_path):
    file, live = logs.write(tmp_path, logs.curve("x", [0, 1, 2])), index_of(tmp_path)
    live.update()
    before = live.snapshot
    append(file, records(logs.curve("x", [3])))
    live.update()
    assert (live.snapshot.version, live.snapshot.outline) == (before.version + 1, before.outline)
    file.unlink()
    assert held(live) == [] and live.snapshot.outline > before.outline
    assert before.series(Kind.SCALARS, "x").columns["step"].tolist() == [0, 1, 2]


def test_an_idle_poll_opens_no_file_and_makes_no_snapshot(tmp_path, monkeypatch):
    append(logs.write(tmp_path, logs.curve("x", [1])), b"cut")
    (live := index_of(tmp_path)).update()
    before = live.snapshot
    for name in ("open", "read_into"):
        monkeypatch.delattr(LocalLocation, name)
    live.update()
    assert live.snapshot is before


def test_between_listings_known_files_are_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_LISTING_SHARE", 1e-12)
    monkeypatch.setattr(changes, "_CHECKING_SHARE", np.inf)
    monkeypatch.setattr(polling, "_PAUSE_PER_WAIT", 0)
    monkeypatch.setattr(polling.time, "thread_time", iter(range(99)).__next__)
    file, live = logs.write(tmp_path / "a", logs.curve("x", [1])), index_of(tmp_path)
    live.update()
    append(file, records(logs.curve("x", [2])))
    logs.write(tmp_path / "b", logs.curve("x", [5]))
    assert steps(live, sparing=True) == [("a", 1), ("a", 2)]
    file.parent.rename(tmp_path / "c")
    assert steps(live, sparing=True) == [("b", 5), ("c", 1), ("c", 2)]


def test_a_long_read_publishes_on_the_way_and_can_be_stopped(tmp_path, chunking, monkeypatch):
    chunking(2000)
    monkeypatch.setattr(index, "_FIRST_PAUSE", 0)
    size, stop, seen = logs.write(tmp_path, logs.curve("x", range(1000))).stat().st_size, threading.Event(), []

    def note():
        seen.append((live.snapshot.loading, live.snapshot.series(Kind.SCALARS, "x").sizes.sum()))
        if len(seen) == 3:
            stop.set()

    (live := index_of(tmp_path, on_change=note)).watch(stop)
    assert [total for (_, total), _ in seen[:3]] == [size] * 3 and 0 < seen[0][1] < seen[2][1] <= seen[-1][1] < 1000


def test_a_scalar_takes_under_20_bytes_and_an_image_is_not_kept(tmp_path):
    data = records(logs.scalar(f"tag{tag}", step) for step in range(100) for tag in range(100))
    for run in range(20):
        append(logs.write(tmp_path / str(run), [logs.image("i", 0, bytes(500_000))]), data)
    index_of(tmp_path / "0").update()
    tracemalloc.start()
    try:
        (live := index_of(tmp_path)).update()
        gc.collect()
        assert 12 < tracemalloc.get_traced_memory()[0] / 200_000 < 20
    finally:
        tracemalloc.stop()
    assert live.snapshot.series(Kind.IMAGES, "i").sizes.tolist() == [1] * 20


def test_many_small_additions_leave_few_blocks(tmp_path):
    file, live = logs.write(tmp_path, []), index_of(tmp_path)
    for step in range(100):
        append(file, records(logs.curve("x", [step])))
        live.update()
    assert steps(live) == [(".", step) for step in range(100)] and len(live.snapshot.scalars.blocks) <= 7


def test_damage_is_held_for_as_long_as_it_is_there(tmp_path):
    file, record = logs.write(tmp_path, logs.curve("x", [1])), records(logs.curve("x", [2]))
    append(file, record[:20])
    live = index_of(tmp_path)
    assert problems(live) == ["79-99 cut off, unless they are still being written"]
    append(file, record[20:] + record[:20])
    assert problems(live) == []
    append(file, record[20:] + b"garbage" * 5)
    assert problems(live) == ["157-192 damaged"]
    append(file, record)
    assert problems(live) == ["157-192 damaged"] and len(held(live)) == 4
    logs.write(tmp_path, logs.curve("x", [7]))
    assert problems(live) == [] and steps(live) == [(".", 7)]


def test_a_folder_that_cannot_be_listed_keeps_its_runs(tmp_path, monkeypatch):
    logs.write(tmp_path / "a", logs.curve("x", [1]))
    (live := index_of(tmp_path)).update()
    scandir = os.scandir

    def refuse(path):
        if str(path).endswith("/a"):
            raise OSError(5, "Input/output error")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        assert problems(live) == ["0-0 unreadable: Input/output error"] and steps(live) == [("a", 1)]
    assert problems(live) == []


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
@pytest.mark.parametrize("known", [False, True])
def test_a_file_that_fails_is_named_and_tried_again_and_hides_no_other(tmp_path, monkeypatch, number, known):
    monkeypatch.setattr(changes, "_RETRY_SECONDS", 0)
    live, files = index_of(tmp_path), [logs.write(tmp_path / run, []) for run in ("bad", "good")]
    if known:
        live.update()
    for file in files:
        append(file, records(logs.curve("x", [1])))

    def refusing(method):
        def refuse(self, *arguments):
            if "/bad/" in self.path:
                raise self.failure(OSError(number, "refused"))
            return method(self, *arguments)

        return refuse

    with monkeypatch.context() as patch:
        for name in ("open", "read_into"):
            patch.setattr(LocalLocation, name, refusing(getattr(LocalLocation, name)))
        assert problems(live) == problems(live) == [f"{40 * known}-79 unreadable: refused"]
        assert steps(live) == [("good", 1)]
    assert problems(live) == [] and steps(live) == [("bad", 1), ("good", 1)]
    os.utime(files[0], (1, 1))
    assert steps(live) == [("bad", 1), ("good", 1)]


def test_hyperparameters_come_and_go_with_their_files(tmp_path):
    first = logs.write(tmp_path, [logs.hparams(lr=1)], logs.NAME + "1")
    second, live = logs.write(tmp_path, logs.curve("y", [1]), logs.NAME + "2"), index_of(tmp_path, tags="x")

    def sets():
        live.update()
        return live.snapshot.extras.hparams

    assert sets() == {".": [{"lr": 1}]}
    (tmp_path / "hparams.yaml").write_text("size: 2")
    append(second, records(logs.curve("x", [2])))
    assert sets() == {".": [{"lr": 1, "size": 2}]} and steps(live) == [(".", 2)]
    first.unlink()
    assert sets() == {".": [{"size": 2}]}


def test_paths_of_other_kinds_and_stores(tmp_path):
    import fsspec

    file = logs.write(tmp_path / "run", logs.curve("x", [1]))
    (tmp_path / "notes.txt").write_text("no log")
    assert steps(index_of(tmp_path / "notes.txt", file.parent)) == [(".", 1)]
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/run/{logs.NAME}", records(logs.curve("x", [2])))
    found = steps(index_of(file.parent, url := f"memory://{tmp_path.name}/run"))
    assert dict(found) == {str(file.parent): 1, str(locate(url)): 2}


def test_watching_gives_the_whole_table_without_what_has_gone(tmp_path):
    file = logs.write(tmp_path / "a", logs.curve("x", [1, 9]))
    tables = watch_scalars(tmp_path, steps=(0, 5), interval=0)
    assert points(first := next(tables), "run", "step") == [("a", 1)] and next(tables) is first
    shutil.copytree(file.parent, tmp_path / "b")
    assert points(next(tables), "run", "step") == [("a", 1), ("b", 1)]
    file.unlink()
    assert points(next(tables), "run", "step") == [("b", 1)]


def test_many_series_that_grow_by_one_point_are_merged_into_long_segments(monkeypatch):
    monkeypatch.setattr(store, "_BLOCK_ROWS", 10)
    held, tags = store.Store({"step": np.int64}), np.arange(100)
    for step in range(64):
        held = held.adding(tags, np.zeros(100, int), {"step": np.full(100, step)})
    assert sum(len(block.keys) for block in held.blocks) <= 6400 / 8
    assert held.gather(7, np.zeros(1, int), ["step"]).columns["step"].tolist() == list(range(64))
