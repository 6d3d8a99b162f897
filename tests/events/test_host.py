"""What a read leaves behind in the program that called it."""

import gc
import os
import threading
import time
import tracemalloc

import pyarrow as pa
import pyarrow.dataset
import pytest

import tfwire
from tests import logs


@pytest.fixture
def many_chunks(tmp_path, chunking):
    chunking(100_002, 2)
    logs.write(tmp_path / "in", [logs.image("i", step, bytes(20_000)) for step in range(200)])
    logs.write(tmp_path / "in/b", logs.curve("x", range(60_000)))
    return tmp_path / "in"


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name == "tfwire"]


@pytest.mark.parametrize("kind", ["scalars", "images"])
def test_closing_a_scan_releases_its_threads_and_buffers(kind, many_chunks):
    tfwire.scan_summaries(many_chunks, kind).read_all()
    gc.disable()
    tracemalloc.start()
    try:
        with tfwire.scan_summaries(many_chunks, kind) as scan:
            scan.read_next_batch()
            assert tracemalloc.get_traced_memory()[0] > 100_000
        assert tracemalloc.get_traced_memory()[0] < 50_000 and not our_threads()
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_paused_scan_has_no_threads(many_chunks):
    scan = tfwire.scan_scalars(many_chunks)
    rows = len(scan.read_next_batch())
    while our_threads():
        time.sleep(0.01)
    assert rows + len(scan.read_all()) == 60_000


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("kind", "rows"), [("scalars", 60_000), ("images", 200)])
def test_a_scan_goes_on_in_a_forked_child(kind, rows, many_chunks):
    import signal

    scan = tfwire.scan_summaries(many_chunks, kind)
    rest = rows - sum(len(scan.read_next_batch()) for _ in range(3))
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            os._exit(len(scan.read_all()) != rest)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0 and len(scan.read_all()) == rest


def test_every_way_of_reading_a_scan_gives_the_same_rows(many_chunks, tmp_path):
    expected = logs.points(tfwire.read_scalars(many_chunks), "run", "tag", "step")
    for read in (
        lambda scan: pa.Table.from_batches(list(scan)),
        lambda scan: pa.RecordBatchReader.from_stream(scan).read_all(),
        lambda scan: pyarrow.dataset.Scanner.from_batches(scan, use_threads=False).to_table(),
        lambda scan: pa.Table.from_batches([scan.read_next_batch(), *scan.cast(scan.schema)]),
    ):
        assert logs.points(read(tfwire.scan_scalars(many_chunks)), "run", "tag", "step") == expected
    scan = tfwire.scan_scalars(many_chunks, tags="missing")
    with pytest.raises(KeyError, match="missing"):
        scan.cast(scan.schema).read_all()


@pytest.mark.parametrize("name", ["read_scalars", "scan_scalars", "read_images", "read_text", "summarize_logs"])
def test_a_wrong_keyword_names_the_function(name, tmp_path):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'tag'"):
        getattr(tfwire, name)(tmp_path, tag="x")
