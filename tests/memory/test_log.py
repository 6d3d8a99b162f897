"""Text as people have it."""

import csv
import gzip
import io
import json
import re
from pathlib import Path

import fsspec
import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

from tests.memory.simulated import ALLOCATOR, BASE, Run, leak, train
from tfwire import DamagedFileError, DamageWarning, LimitError, TfwireError, protos, read_memory, read_memory_records
from tfwire.memory.sources import log, streams
from tfwire.memory.sources.blocks import integers
from tfwire.wire.spans import Spans

RUN = train(Run(limit=1 << 20), keep=leak, marked=True)
RUN.fail("conv", 900_096)
TEXT = RUN.text().decode()
PREFIX = re.compile(r"^[IW]0000 00:00:(\d+)\.(\d+) +\d+ (\S+) ", re.MULTILINE)


def each(change):
    return "".join(change(line) for line in RUN.lines)


def as_csv(lines):
    file = io.StringIO()
    csv.writer(file).writerows(["Jan 2, 2027, 7:00:25 AM", "WARNING", line.rstrip("\n")] for line in lines)
    return file.getvalue()


FORMS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "no last line break": TEXT.rstrip(),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip members": gzip.compress(TEXT[:5000].encode()) + gzip.compress(TEXT[5000:].encode()) + bytes(9),
    "other output": each(lambda line: "loss: 0.25 \xe9 Limit reached\n\n" + line).encode("latin-1"),
    "progress bar": each(lambda line: f"\rloss | {len(line)}/64 [=>..] \x1b[1m0s" * (len(line) % 2) + line),
    "mpi": each(lambda line: "[1,1]<stderr>:" + line),
    "compose": each(lambda line: "\x1b[36mtrainer-1  |\x1b[0m " + line),
    "docker -t": each(lambda line: "2027-01-02T07:00:25.116528123Z " + line),
    "docker json": each(lambda line: json.dumps({"log": line, "stream": "stderr", "attrs": {}}) + "\n"),
    "wrapper": each(lambda line: "I0623 18:20:12.602631 1400 run.py:12] " + line),
    "quoted": each(lambda line: "> " + line),
    "colab": "".join("Jan 2, 2027, 7:00:25 AM | WARNING | " + line for line in reversed(RUN.lines)),
    "colab csv": as_csv(reversed(RUN.lines)),
    "colab without times": "".join(reversed(PREFIX.sub(r"\3 ", TEXT).splitlines(keepends=True))),
    "1.15": PREFIX.sub(r"2019-01-02 06:58:44.\2: I tensorflow/core/\3 ", TEXT).replace("goo.gle/debugonly   ", ""),
    "windows": PREFIX.sub(r"2017-01-02 06:58:44: I c:\\tf\\\3 ", TEXT).replace("0x7f3c", "00007F3C"),
    "0.x": PREFIX.sub(r"I tensorflow/core/\3 ", TEXT),
    "float time": PREFIX.sub(r"I \1.\2 file tensorflow/\3 ", TEXT),
}


def findings(trace):
    allocator, (event,) = trace.allocators[ALLOCATOR], trace.oom
    return allocator.peak_bytes, allocator.exact, allocator.holders, allocator.growth, event.answer, event.chunks


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(read, form):
    assert findings(read(FORMS[form])) == findings(read(TEXT))
    assert findings(read(TEXT))[:2] == (RUN.peak, True)


@pytest.mark.parametrize("form", ["1.15", "float time", "wrapper", "docker -t", "colab"])
def test_times_are_tensorflows_own(read, form):
    times = [read(text).allocations["start_time"].to_pylist() for text in (FORMS[form], TEXT)]
    assert times[0] == pytest.approx(times[1], abs=2e-6)
    assert times[0][-1] > 0.005


def test_times_run_on_over_midnight(only):
    first, *rest = train(Run(allocator_lines=False)).lines
    text = PREFIX.sub("2019-01-31 23:59:59.5: I ", first) + PREFIX.sub("2019-02-01 00:00:01.0: I ", "".join(rest))
    assert only(text).peak_time == 1.5


def test_the_size_of_the_blocks_makes_no_difference(read, monkeypatch):
    whole = read(TEXT)
    monkeypatch.setattr(streams, "BLOCK_SIZE", 3001)
    monkeypatch.setattr(log, "_MOST_REPEATS", 5)
    assert read(TEXT).to_dict() == whole.to_dict()
    assert read(TEXT).allocations == whole.allocations


def test_records_whose_line_break_was_lost(read):
    text = re.sub(r"(MemoryLogTensorAllocation.*)\n", r"\1", TEXT)
    assert findings(read(text)) == findings(read(TEXT))


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1), st.sampled_from(["d", "x", "016X"]))
def test_integers(values, form):
    spans = Spans.of(b"9" * 24, *(format(value, form).encode() for value in values))[1:]
    assert np.array_equal(integers(spans, 10 if form == "d" else 16), np.array(values, np.uint64))


@pytest.mark.parametrize(
    "label", ["[1,{}]<stderr>:", "worker_{}  | ", "{}: ", "[rank{}]:", "(Trainer pid=7{}) ", "[pod/job-{}/main] "]
)
def test_processes_are_kept_apart(read, label):
    runs = [train(Run(limit=1 << 20, base=BASE + (rank << 32)), layers=2 + rank) for rank in range(2)]
    for run in runs:
        run.fail("conv", 2 << 20)
    lines = sorted(
        (index, label.format(rank) + line) for rank in range(2) for index, line in enumerate(runs[rank].lines)
    )
    trace = read("".join(line for _, line in lines))
    assert [allocator.peak_bytes for allocator in trace.allocators.values()] == [runs[1].peak, runs[0].peak]
    assert {event.allocator for event in trace.oom} == set(trace.allocators)


def test_a_driver_without_a_label_is_a_process_too(read):
    other = train(Run(base=BASE * 2 // 3 >> 8 << 8), layers=2)
    trace = read(TEXT + "".join("(Worker pid=1) " + line for line in other.lines))
    assert list(trace.allocators) == [ALLOCATOR, f"(Worker pid=1) {ALLOCATOR}"]


@pytest.mark.parametrize("base", [BASE, BASE + (1 << 32)])
def test_processes_without_labels_are_refused(read, base):
    with pytest.raises(TfwireError, match=r"input: allocation id \d+ is given out twice"):
        read(TEXT + train(Run(base=base)).text().decode())


def test_several_files_are_several_processes(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(TEXT)
    trace = read_memory([tmp_path / "a", tmp_path / "b"])
    assert list(trace.allocators) == [f"{tmp_path / name} {ALLOCATOR}" for name in "ab"]
    assert [event.holders for event in trace.oom] == [read_memory(tmp_path / "a").oom[0].holders] * 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "TF_CPP_MIN_LOG_LEVEL"),
        (b"tfwire record: started\ntfwire record: ended with status 0\n", "the program logged none"),
        (TEXT.encode("utf-16"), "read as UTF-8"),
        ("".join(line[:120] + "\n" for line in train(Run(allocator_lines=False)).lines), "cut short or wrapped"),
        (re.sub(r"allocation_id: \d+ ", "", train(Run(allocator_lines=False)).text().decode()), "no allocation ids"),
    ],
    ids=lambda value: value[:20] if len(value) < 30 else "",
)
def test_a_text_without_records_says_why(read, data, cause):
    with pytest.raises(TfwireError, match=f"input: no memory records: .*{cause}"):
        read(data)


def test_gzip_that_is_cut_short_is_read_up_to_the_cut(read):
    with pytest.warns(DamageWarning, match="cut short"):
        allocator = read(FORMS["gzip"][:-900]).allocators[ALLOCATOR]
    assert 0 < allocator.peak_bytes < RUN.peak
    assert not allocator.exact


def test_gzip_that_fails_its_checksum_is_refused(read):
    with pytest.raises(DamagedFileError, match="gzip"):
        read(FORMS["gzip"][:-8] + bytes(8))


@pytest.mark.parametrize(
    ("data", "cause"),
    [(bytes(9 << 20), "has a line of more than"), (gzip.compress(b"\n" * (16 << 20)), "expands more than")],
    ids=["line", "expansion"],
)
def test_limits(read, data, cause):
    with pytest.raises(LimitError, match=cause):
        read(data)


def test_too_many_allocators_are_refused(read):
    with pytest.raises(LimitError, match="allocators"):
        read("".join(f"New Peak memory usage of 1 bytes for a{number}_\n" for number in range(10_002)))


def test_too_many_failures_are_refused(read):
    with pytest.raises(LimitError, match="failed allocations"):
        read("Allocator (a) ran out of memory trying to allocate 1B\n" * 10_001)


def test_a_progress_bar_may_redraw_for_longer_than_a_line(read):
    assert findings(read("\r 50%|#####     | 5/10" * 400_000 + TEXT)) == findings(read(TEXT))


def test_urls(read, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_SIZE", 9000)
    for name, data in {"a.log": TEXT.encode(), "p/host.xplane.pb": RUN.profile()}.items():
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{name}", data)
    assert read_memory(f"memory://{tmp_path.name}/a.log").to_dict() == read(TEXT).to_dict()
    assert read_memory(f"memory://{tmp_path.name}").allocators[ALLOCATOR].peak_bytes == RUN.peak


@pytest.mark.parametrize("form", ["crlf", "gzip", "docker json", "1.15", "colab csv"])
def test_typed_records_are_what_protobuf_parses(tmp_path, form):
    found = re.findall(r"__LOG_MEMORY__ (\w+) \{ \S+ (.*) \}", TEXT)
    expected = [text_format.Parse(body, getattr(protos, name)()) for name, body in found]
    data = FORMS[form]
    (tmp_path / "log").write_bytes(data.encode() if isinstance(data, str) else data)
    assert list(read_memory_records(tmp_path / "log")) == (expected[::-1] if "colab" in form else expected)


def test_a_log_of_the_first_release_opens():
    """TensorFlow 2.22 wrote it, for six calls of a function whose results were kept, and gave this peak."""
    (allocator,) = read_memory(Path(__file__).with_name("recorded-by-0.1.0.log.gz")).allocators.values()
    assert (allocator.peak_bytes, allocator.exact) == (1_573_376, True)
    assert [growth[:3] for growth in allocator.growth] == [("features", 256 * 256 * 4, 6)]
