import csv
import errno
import threading

import pyarrow as pa
import pytest

import tfwire
from tests import logs
from tfwire.events.summaries import scan_media
from tfwire.files.local import LocalLocation
from tfwire.records import chunks

IMAGES = [(f"tag{step % 3}", step, b"\x89PNG" * (step % 5) * 200) for step in range(60)]


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(LocalLocation, "concurrency", 4)
    for run in "ab":
        logs.write(tmp_path / "in" / run, [logs.image(*image) for image in IMAGES])
    return tmp_path / "in"


def with_data(source, change):
    table = tfwire.read_images(source)
    return table.drop_columns("data").append_column("data", change(table["data"]))


@pytest.mark.parametrize(
    ("rows_of", "first"),
    [
        (lambda source: scan_media(source, "images"), 0),
        (lambda source: tfwire.scan_summaries(source, "images"), 0),
        (lambda source: tfwire.read_images(source).slice(7), 7),
        (lambda source: with_data(source, lambda data: data.cast(pa.binary())), 0),
        (lambda source: with_data(source, lambda data: data.dictionary_encode()).slice(7), 7),
    ],
)
def test_the_index_names_each_file_in_order(rows_of, first, source, tmp_path):
    expected = [(run, *image) for run in "ab" for image in IMAGES][first:]
    out = tmp_path / "out"
    assert tfwire.write_media(rows_of(source), out) == len(expected)
    rows = csv.DictReader((out / "index.csv").read_text().splitlines())
    assert [(row["run"], row["tag"], int(row["step"]), (out / row["path"]).read_bytes()) for row in rows] == expected


def test_a_failure_in_another_thread_leaves_no_output(source, tmp_path, monkeypatch):
    failed = threading.Event()

    def write(self, data):
        if threading.current_thread() is threading.main_thread():
            failed.wait(10)
        else:
            failed.set()
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(LocalLocation, "write", write)
    with pytest.raises(tfwire.TfwireError, match="out: No space left"):
        tfwire.write_media(tfwire.read_images(source).combine_chunks(), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_table_of_images_holds_nothing_else_of_the_log(tmp_path):
    logs.write(tmp_path, [logs.image("i", 1), *logs.curve("x", range(10_000)), logs.image("i", 2)])
    assert tfwire.read_images(tmp_path).get_total_buffer_size() < 1000
