import random
import shutil
import time

import pytest

import tfwire
from tests import logs
from tests.logs import points, records
from tfwire.events.live.follow import Follower
from tfwire.files.local import LocalLocation


def steps(follower):
    return follower.poll()["step"].to_pylist()


def append(file, data):
    with file.open("ab") as stream:
        stream.write(data)


@pytest.mark.parametrize("seed", range(5))
def test_each_point_comes_once_however_the_bytes_arrive(seed, tmp_path, chunking):
    chunking(333)
    rng, follower, found = random.Random(seed), Follower(tmp_path), []
    quoting = logs.image("quote", 0, records(logs.curve("x", [98, 99])))
    data = records([logs.tensor("x", 0, 0.0), quoting, *(logs.tensor("x", step, 1.0, None) for step in range(1, 30))])
    while data:
        size = rng.choice([1, 11, 60, 500])
        append(tmp_path / logs.NAME, data[:size])
        data, found = data[size:], found + steps(follower)
    assert found == list(range(30))


def test_new_runs_new_files_and_all_files_of_a_run(tmp_path):
    follower = Follower(tmp_path / "logs", runs="r*", tags="x")
    assert steps(follower) == []
    old = logs.write(tmp_path / "logs" / "r1", [logs.scalar("y", 0)], logs.NAME + ".1")
    assert steps(follower) == []
    logs.write(old.parent, logs.curve("x", [2]), logs.NAME + ".2")
    logs.write(tmp_path / "logs" / "other", logs.curve("x", [9]))
    assert steps(follower) == [2]
    append(old, records(logs.curve("x", [1])))
    logs.write(tmp_path / "logs" / "r2", logs.curve("x", [3]))
    assert points(follower.poll(), "run", "step") == [("r1", 1), ("r2", 3)]


def test_only_new_bytes_are_read(tmp_path, monkeypatch):
    file, follower = logs.write(tmp_path, logs.curve("x", range(100))), Follower(tmp_path)
    follower.poll()
    sizes, read_into = [], LocalLocation.read_into
    monkeypatch.setattr(
        LocalLocation, "read_into", lambda self, to, at: sizes.append(len(to)) or read_into(self, to, at)
    )
    assert steps(follower) == sizes == []
    append(file, new := records(logs.curve("x", [100])))
    assert (steps(follower), sizes) == ([100], [len(new)])


def test_a_file_that_is_replaced_or_shortened(tmp_path):
    follower = Follower(tmp_path)

    def replace(numbers):
        logs.write(tmp_path, logs.curve("x", numbers), "aside").replace(tmp_path / logs.NAME)
        return steps(follower)

    assert replace([1, 2, 3]) == [1, 2, 3]
    assert replace([1, 2, 3, 4]) == [4]
    assert replace([1]) == []
    assert replace([1, 2, 3, 4, 5]) == [5]
    assert replace([11, 12, 13, 14, 15]) == [11, 12, 13, 14, 15]
    assert replace([11, 22]) == [22]
    (tmp_path / logs.NAME).unlink()
    assert steps(follower) == []
    assert replace([11, 22, 23]) == [23]


def test_a_file_that_shrinks_during_the_read_is_read_again(tmp_path, monkeypatch):
    logs.write(tmp_path, logs.curve("x", [1, 2, 3]))
    read_into = LocalLocation.read_into

    def shrink_first(self, buffer, offset):
        monkeypatch.undo()
        logs.write(tmp_path, logs.curve("x", [1]))
        read_into(self, buffer, offset)

    monkeypatch.setattr(LocalLocation, "read_into", shrink_first)
    assert steps(Follower(tmp_path)) == [1]


def test_damage_is_reported_once_when_records_follow_it(tmp_path):
    file, follower = logs.write(tmp_path, logs.curve("x", [1])), Follower(tmp_path)
    append(file, b"garbage" * 5)
    assert steps(follower) == [1]
    append(file, records(logs.curve("x", [2])))
    with pytest.warns(tfwire.DamageWarning, match="79 to 114"):
        assert steps(follower) == [2]
    append(file, records(logs.curve("x", [3])))
    assert steps(follower) == [3]


def test_the_iterator_ends_when_idle(tmp_path):
    file = logs.write(tmp_path, logs.curve("x", [1]))
    tables = tfwire.follow_scalars(tmp_path, interval=0, idle_timeout=0)
    assert points(next(tables)) == [("x", 1, 1)]
    append(file, records(logs.curve("x", [2])))
    assert [points(table) for table in tables] == [[("x", 2, 2)]]


def test_a_renamed_run_or_file_is_not_repeated_but_a_copy_is_new(tmp_path):
    follower = Follower(tmp_path)
    logs.write(tmp_path / "a", [logs.tensor("x", 1, 1.0)])
    assert steps(follower) == [1]
    (tmp_path / "a").rename(tmp_path / "b")
    append(tmp_path / "b" / logs.NAME, records([logs.tensor("x", 2, 1.0, None)]))
    assert points(follower.poll(), "run", "step") == [("b", 2)]
    (tmp_path / "b" / logs.NAME).rename(tmp_path / "aside")
    assert steps(follower) == []
    (tmp_path / "aside").rename(tmp_path / "b" / f"{logs.NAME}.renamed")
    assert steps(follower) == []
    shutil.copytree(tmp_path / "b", tmp_path / "a")
    assert points(follower.poll(), "run", "step") == [("a", 1), ("a", 2)]


def test_a_store_is_polled_no_oftener_than_it_asks_unless_the_user_chooses(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(LocalLocation, "poll_interval", 30)
    monkeypatch.setattr(time, "sleep", pauses.append)
    for number, interval in enumerate([None, 2]):
        file = logs.write(tmp_path / str(number), logs.curve("x", [1]))
        next(tables := tfwire.follow_scalars(file.parent, interval=interval))
        append(file, records(logs.curve("x", [2])))
        next(tables)
    assert pauses == [30, 2]
