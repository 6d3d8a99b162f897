"""Profiles and RunMetadata."""

import gzip
import os
from pathlib import Path

import pytest

from tests.memory.simulated import ALLOCATOR, Run, leak, train
from tfwire import DamagedFileError, TfwireError, read_memory
from tfwire.files import locate
from tfwire.memory.sources import profile
from tfwire.memory.sources.kinds import looks_like_memory
from tfwire.protos import Event, MemoryDump, RunMetadata
from tfwire.wire.records import frame

RUN = train(Run(), keep=leak)


def test_strings_may_be_inline_and_batches_of_any_size(read, monkeypatch):
    expected = read(RUN.profile(marks=True, threads=1)).to_dict()
    monkeypatch.setattr(profile, "_BATCH", 17)
    assert read(RUN.profile(marks=True, inline=True, threads=3)).to_dict() == expected
    assert read(gzip.compress(RUN.profile(marks=True))).to_dict() == expected
    assert [step["id"] for step in expected["allocators"][ALLOCATOR]["steps"]] == list(range(8))


def test_buffers_older_than_the_profile_have_no_owner(only):
    allocator = only(RUN.profile(skip=25))
    assert (allocator.peak_bytes, allocator.exact) == (RUN.peak, True)
    assert allocator.timeline().total[1:] == [in_use for *_, in_use, _ in RUN.events[25:]]
    assert "(unknown)" in [holder.owner for holder in allocator.holders]


def test_a_higher_peak_before_the_profile_makes_it_a_lower_bound(only):
    run = Run()
    run.free(run.allocate("autotune", 1 << 30))
    allocator = only(train(run).profile(skip=3))
    assert (allocator.peak_bytes, allocator.exact) == (max(in_use for *_, in_use, _ in run.events[3:]), False)
    assert "1,073,741,824 bytes before the profile" in allocator.answer


def test_a_folder_of_profiles(tmp_path):
    folder = tmp_path / "plugins/profile/2027"
    folder.mkdir(parents=True)
    assert not looks_like_memory(locate(tmp_path))
    with pytest.raises(TfwireError, match="no profile"):
        read_memory(tmp_path)
    (folder / "a.xplane.pb").write_bytes(RUN.profile())
    (folder / "._a.xplane.pb").write_bytes(b"\0\5\x16\7")
    assert looks_like_memory(locate(tmp_path))
    assert list(read_memory(tmp_path).allocators) == [ALLOCATOR]
    (folder / "b.xplane.pb").write_bytes(RUN.profile())
    (folder / "idle.xplane.pb").write_bytes(Run().profile())
    trace = read_memory(tmp_path)
    assert list(trace.allocators) == [f"2027/{host} {ALLOCATOR}" for host in "ab"]
    assert "no memory events" in trace.notes[0]


@pytest.mark.parametrize("source", ["profile", "run_metadata", "binary_dump"])
def test_a_file_that_is_cut_short_is_refused(read, source):
    data = getattr(RUN, source)()
    for size in (len(data) // 2, len(data) - 1):
        with pytest.raises(DamagedFileError if source == "profile" else TfwireError, match="input: "):
            read(data[:size])


@pytest.mark.parametrize("chunk", [{}, {"size": -1}, {"size": 256, "requested_size": 257, "in_use": True}])
def test_a_dump_with_an_impossible_chunk_is_refused(read, chunk):
    with pytest.raises(DamagedFileError, match="has a chunk of"):
        read(MemoryDump(allocator_name=ALLOCATOR, chunk=[chunk], stats={}).SerializeToString())


@pytest.mark.parametrize("source", ["text", "profile", "run_metadata", "binary_dump"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_are_known_by_their_content(tmp_path, source, pack):
    (tmp_path / "file").write_bytes(pack(getattr(RUN, source)()))
    assert looks_like_memory(locate(tmp_path / "file"))


def test_a_dump_is_found_at_the_end_of_other_output(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"loss 0.1\n" * 400_000)
    assert not looks_like_memory(locate(path))
    path.write_bytes(path.read_bytes() + b"OOM when allocating tensor with shape[1]\n")
    assert looks_like_memory(locate(path))


def event_file(folder, traces):
    events = [Event(wall_time=1, step=step, tagged_run_metadata={"run_metadata": data}) for step, data in traces]
    folder.mkdir(exist_ok=True)
    (path := folder / "events.out.tfevents.1").write_bytes(b"".join(frame(e.SerializeToString()) for e in events))
    return path


def test_traced_steps_do_not_add_up_and_show_no_leak(tmp_path):
    path = event_file(tmp_path, [(step, RUN.run_metadata()) for step in range(0, 500, 100)])
    assert not looks_like_memory(locate(path))
    allocator = read_memory(path).allocators[ALLOCATOR]
    assert (allocator.peak_bytes, allocator.exact, allocator.growth) == (RUN.peak, False, [])
    assert [(step.id, step.peak_bytes) for step in allocator.steps] == [(step, RUN.peak) for step in range(0, 500, 100)]


def test_runs_are_kept_apart(tmp_path):
    for run in "ab":
        event_file(tmp_path / run, [(0, RUN.run_metadata())])
    assert list(read_memory(tmp_path).allocators) == [f"{run} {ALLOCATOR}" for run in "ab"]


def test_a_trace_with_graphs_only_says_why_it_has_nothing(tmp_path):
    event_file(tmp_path, [(0, RunMetadata(function_graphs=[{}]).SerializeToString())])
    with pytest.raises(TfwireError, match="FULL_TRACE"):
        read_memory(tmp_path)


def test_a_folder_that_cannot_be_listed_is_named_and_the_rest_is_read(tmp_path, monkeypatch):
    def scandir(path):
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return real(path)

    (tmp_path / "locked").mkdir()
    (tmp_path / "host.xplane.pb").write_bytes((run := train(Run())).profile())
    real = os.scandir
    monkeypatch.setattr(os, "scandir", scandir)
    trace = read_memory(tmp_path)
    assert trace.allocators[ALLOCATOR].peak_bytes == run.peak
    assert ["locked: Permission denied" in note for note in trace.notes] == [True]
