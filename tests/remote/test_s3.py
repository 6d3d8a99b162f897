import subprocess
import sys

import numpy as np
import pytest

import tfwire
from tests import logs
from tfwire.events.live.follow import Follower
from tfwire.records import chunks


@pytest.fixture
def stored(s3, tmp_path):
    """The same logs here and in the bucket."""
    fs, bucket = s3
    for run in ("a", "a/b[1]", "c d"):
        file = logs.write(
            tmp_path / "logs" / run, [logs.hparams(lr=1), *logs.curve("x", range(50)), logs.image("i", 1)]
        )
        fs.pipe_file(f"{bucket}/logs/{run}/{logs.NAME}", file.read_bytes())
    # A neighbour whose name starts the same.
    fs.pipe_file(f"{bucket}/logs2/{logs.NAME}", file.read_bytes())
    return tmp_path / "logs", f"{bucket}/logs"


@pytest.fixture
def requests(s3, monkeypatch):
    """The S3 calls made, with their arguments."""
    made, call = [], type(s3[0])._call_s3

    def noting(self, method, *others, **arguments):
        made.append((method, arguments))
        return call(self, method, *others, **arguments)

    monkeypatch.setattr(type(s3[0]), "_call_s3", noting)
    return made


def test_the_same_rows_as_from_disk(stored, s3_endpoint, monkeypatch):
    local, remote = stored
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    for read in (tfwire.read_scalars, tfwire.read_images, tfwire.read_hparams):
        assert read(remote, storage_options={"endpoint_url": s3_endpoint}).to_pylist() == read(local).to_pylist() != []
    assert tfwire.list_runs(f"{remote}/a/b[1]/{logs.NAME}") == {".": [f"{remote}/a/b[1]/{logs.NAME}"]}


def test_requests_do_not_grow_with_folders(stored, s3, requests):
    tfwire.read_scalars(stored[1])
    few = [method for method, _ in requests]
    for run in range(10):
        s3[0].pipe_file(f"{stored[1]}/more/{run}/{logs.NAME}", logs.records([logs.VERSION]))
    requests.clear()
    tfwire.read_scalars(stored[1])
    assert sorted(method for method, _ in requests) == sorted(few + ["get_object"] * 10)


def test_commands_read_and_write_urls(stored, s3, cli):
    local, remote = stored
    fs, bucket = s3
    for force in ([], ["--force"]):
        assert cli("rewrite", remote, "-o", f"{bucket}/copy", *force).status == 0
    assert cli("export", f"{bucket}/copy", "-o", f"{bucket}/all.csv").status == 0
    assert cli("export", remote, "--kind", "images", "-o", f"{bucket}/images").status == 0
    assert cli("export", remote, "-o", f"{bucket}/all.parquet").status == 0
    assert cli("report", remote, "-o", f"{bucket}/report.html").status == 0
    fs.invalidate_cache()
    assert fs.cat_file(f"{bucket}/all.csv").decode() == cli("export", local).out
    assert fs.cat_file(f"{bucket}/images/c_d/i/000000_step1.png") == b"\x89PNG fake"
    assert not [path for path in fs.find(bucket) if "partial" in path]
    assert cli("show", remote).out == cli("show", local).out.replace(str(local), remote)
    assert cli("verify", remote).status == 0
    assert "no such file" in cli("show", f"{bucket}/nothing").err


def test_an_object_that_shrinks_is_an_error_and_not_damage(stored, s3):
    stream = tfwire.scan_scalars(stored[1])
    s3[0].pipe_file(f"{stored[1]}/a/{logs.NAME}", logs.records([logs.VERSION]))
    with pytest.raises(tfwire.errors.AccessError, match="could not read bytes"):
        stream.read_all()


def test_the_writer_publishes_files_that_a_follower_sees(s3):
    follower = Follower(url := f"{s3[1]}/run")
    with tfwire.SummaryWriter(url) as writer:
        writer.add_scalar("x", 1, 1)
        writer.flush()
        assert logs.points(follower.poll()) == [("x", 1, 1)]
        writer.add_scalar("x", 2, 2)
    assert logs.points(follower.poll()) == [("x", 2, 2)]


@pytest.mark.parametrize("version", [1, 2])
def test_the_same_tensors_as_were_saved(s3, version):
    tensors = {"w": np.arange(12.0).reshape(3, 4), "names": np.array([b"a", b""], object)}
    for overwrite in (False, True):
        tfwire.save_checkpoint(f"{s3[1]}/model/ckpt", tensors, version=version, overwrite=overwrite)
    np.testing.assert_equal(tfwire.open_checkpoint(f"{s3[1]}/model").load(), tensors)


def test_only_the_index_and_the_wanted_tensor_are_fetched(s3, requests, cli):
    tfwire.save_checkpoint(prefix := f"{s3[1]}/ckpt", {name: np.ones(100_000, "f4") for name in "abc"})

    def fetched():
        ranges = [given["Range"] for method, given in requests if method == "get_object" and ".data-" in given["Key"]]
        requests.clear()
        return ranges

    assert (cli("show", prefix).status, fetched()) == (0, [])
    assert (tfwire.open_checkpoint(prefix)["b"].sum(), fetched()) == (100_000, ["bytes=400000-799999"])


@pytest.mark.posix
def test_the_writer_publishes_at_exit_and_from_a_forked_child(s3):
    program = """
import multiprocessing, sys, tfwire
writer = tfwire.SummaryWriter(sys.argv[1])
writer.add_scalar("x", 1, 1)
child = multiprocessing.get_context("fork").Process(target=writer.add_scalar, args=("x", 2, 2))
child.start()
child.join()
writer.add_scalar("x", 3, 3)
"""
    subprocess.run([sys.executable, "-c", program, url := f"{s3[1]}/run"], check=True, timeout=120)
    assert sorted(tfwire.read_scalars(url)["step"].to_pylist()) == [1, 2, 3]
