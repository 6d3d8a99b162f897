"""A store that takes 30 ms for every request, archives, and the rate of one cluster worker."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
from fsspec.implementations.memory import MemoryFileSystem

import tfwire
from benchmarks._logs import tag_names, write_scalars
from benchmarks._timing import best, figure, versus
from tfwire.files.local import LocalLocation
from tfwire.files.remote.stores import STORES

LATENCY = 0.03
# S3 lists this many keys for each request.
PAGE = 1000


class SlowStore(fsspec.AbstractFileSystem):
    protocol = "slow"
    store = MemoryFileSystem()

    def _request(self, method, path, *arguments, **options):
        time.sleep(LATENCY)
        return getattr(self.store, method)(self._strip_protocol(path), *arguments, **options)

    def info(self, path, **options):
        return self._request("info", path)

    def ls(self, path, detail=True, **options):
        return self._request("ls", path, detail)

    def find(self, path, **options):
        found = self._request("find", path, **options)
        time.sleep(LATENCY * (len(found) // PAGE))
        return found

    def cat_file(self, path, start=None, end=None, **options):
        return self._request("cat_file", path, start, end)


STORES["slow"] = STORES["s3"]


def upload(folder):
    for file in folder.rglob("*"):
        if file.is_file():
            SlowStore.store.pipe_file(str(file), file.read_bytes())
    return f"slow://{folder}"


def unpack_and_read(archive, folder):
    shutil.unpack_archive(archive, folder)
    return tfwire.read_scalars(folder)


def run(folder):
    fsspec.register_implementation("slow", SlowStore)
    for runs, points, under in ((500, 500_000, 5), (5000, 5_000_000, None), (1, 2_000_000, None)):
        local = write_scalars(folder / str(runs), runs, points, tag_names(10))
        url = upload(local)
        seconds, table = best(lambda url=url: tfwire.read_scalars(url), 2)
        assert table == tfwire.read_scalars(local)
        figure(f"30 ms latency: {runs:,} runs, {points:,} points", seconds, "s", under=under)

    tensors = {f"w{number}": np.full(50_000, number, "f4") for number in range(500)}
    tfwire.save_checkpoint(folder / "model" / "ckpt", tensors)
    url = upload(folder / "model")
    seconds, loaded = best(lambda: tfwire.open_checkpoint(url).load(), 2)
    np.testing.assert_equal(loaded, tensors)
    figure("30 ms latency: a checkpoint of 500 tensors, 100 MB", seconds, "s")

    local = write_scalars(folder / "archived", 20, 500_000, tag_names(10))
    for scheme, kind in (("zip", "zip"), ("tar", "tar"), ("tar", "gztar")):
        archive = shutil.make_archive(local, kind, local)
        seconds, table = best(lambda url=f"{scheme}://::{archive}": tfwire.read_scalars(url))
        unpacking, expected = best(lambda archive=archive: unpack_and_read(archive, folder / "unpacked"))
        assert table == expected
        versus(f"500,000 points in a {kind} archive", seconds, "unpacking it first", unpacking)

    logdir, threads = write_scalars(folder / "worker", 8, 4_000_000, tag_names(50)), LocalLocation.concurrency
    LocalLocation.concurrency = 1
    with ThreadPoolExecutor(1) as worker:
        seconds, _ = best(lambda: tfwire.export_dataset(logdir, folder / "dataset", worker, overwrite=True))
    LocalLocation.concurrency = threads
    size = sum(file.stat().st_size for file in logdir.rglob("*tfevents*"))
    figure("one worker thread: logs of scalars to Parquet", size / seconds / 1e6, "MB/s")
