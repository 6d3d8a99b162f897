"""Nothing that a call logged is lost, whatever happens to the process."""

import errno
import itertools
import os
import pickle
import shutil
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfwire
from tfwire import SummaryWriter
from tfwire.errors import AccessError
from tfwire.events.writer import stream

HUNDRED = "writer = SummaryWriter(LOGS)\nfor step in range(100): writer.add_scalar('loss', 0.5, step)\n"


ABORT = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()"
ENDINGS = [("pass", 0), ("raise RuntimeError", 1), ("os._exit(0)", 0)]


@pytest.mark.parametrize(
    ("ending", "status"), [*ENDINGS, pytest.param(ABORT, -signal.SIGABRT, marks=pytest.mark.posix)]
)
def test_points_survive_an_end_without_close(finish, steps, tmp_path, ending, status):
    finish(HUNDRED + ending, status)
    assert steps(tmp_path) == list(range(100))


# On Windows, SIGTERM ends the process as SIGKILL would.
@pytest.mark.parametrize(
    "name", ["SIGTERM", *(pytest.param(n, marks=pytest.mark.posix) for n in ("SIGKILL", "SIGINT"))]
)
def test_every_point_whose_call_returned_survives_a_signal(program, tmp_path, name):
    process = program("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        writer = SummaryWriter(LOGS)
        for step in range(10**8):
            writer.add_scalar("loss", 0.5, step)
            os.write(1, b"%d\\n" % step)
    """)
    while int(process.stdout.readline()) < 2000:
        pass
    process.send_signal(getattr(signal, name))
    last = int(["2000", *process.stdout.read().split()][-1])
    assert process.wait() != 0
    # The kill may cut off the record of the call that had not returned.
    with warnings.catch_warnings(action="ignore", category=tfwire.DamageWarning):
        found = tfwire.read_scalars(tmp_path)["step"].to_pylist()
    assert found in (list(range(last + 1)), list(range(last + 2)))


def test_a_live_reader_sees_points_while_the_writer_holds_the_gil(program, steps, tmp_path):
    process = program(HUNDRED + "print(flush=True)\nsum(range(10**11))")
    process.stdout.readline()
    assert steps(tmp_path) == list(range(100))
    assert process.poll() is None


@pytest.mark.parametrize(
    "method", ["spawn", *(pytest.param(n, marks=pytest.mark.posix) for n in ("fork", "forkserver"))]
)
def test_pool_workers_lose_nothing_and_write_one_file_each(finish, steps, tmp_path, method):
    finish(f"""
        import multiprocessing
        def task(writer, step):
            writer.add_scalar("loss", 0.5, step)
        if __name__ == "__main__":
            writer = SummaryWriter(LOGS, purge_step=0)
            writer.add_scalar("loss", 0.5, 50)
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                pool.starmap(task, [(writer, step) for step in range(50)], chunksize=1)
    """)
    assert sorted(steps(tmp_path)) == list(range(51))
    assert len(os.listdir(tmp_path)) in (2, 3)
    assert sum(event.HasField("session_log") for event in tfwire.read_events(tmp_path)) == 1


@pytest.mark.posix
def test_a_child_forked_amid_another_threads_writes_has_its_own_file(finish, steps, tmp_path):
    out = finish("""
        import threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        writer, done = SummaryWriter(LOGS), threading.Event()
        def busy():
            while not done.is_set():
                writer.add_scalar("parent", 0.5)
        threading.Thread(target=busy).start()
        for _ in range(5):
            if not (child := os.fork()):
                signal.alarm(20)
                for step in range(100):
                    writer.add_scalar("loss", 0.5, step)
                writer.close()
                os._exit(0)
            os.waitpid(child, 0)
            print(child)
        done.set()
        writer.add_scalar("last", 0.5, 7)
    """)
    for child in out.split():
        (file,) = tmp_path.glob(f"*.{child}.??????")
        assert steps(file) == list(range(100))
        assert steps(file, "parent") == []
    assert len(os.listdir(tmp_path)) == 6
    assert steps(tmp_path, "last") == [7]


def test_threads_share_a_writer_even_while_it_is_closed(writer, tmp_path):
    def work(first):
        for step in range(first, first + 1000):
            writer.add_scalar("loss", float(step), step)
            if step % 400 == 0:
                writer.close()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(0, 4000, 1000)))
    finally:
        sys.setswitchinterval(interval)
    table = tfwire.read_scalars(tmp_path, strict=True).to_pydict()
    assert table["step"] == table["value"]
    assert sorted(table["step"]) == list(range(4000))


@pytest.mark.posix
def test_a_signal_handler_may_log_and_close(finish, steps, tmp_path):
    out = finish("""
        writer, calls = SummaryWriter(LOGS), 0
        writer.add_scalars("other", {"a": 1})
        def handler(*_):
            global calls
            calls += 1
            writer.add_scalar("loss", 0.5, -1)
            writer.close() if calls % 3 else writer.flush()
            signal.setitimer(signal.ITIMER_REAL, (calls < 500) * (10 + calls % 70) * 1e-6)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 1e-4)
        step = 0
        while calls < 500:
            writer.add_scalar("loss", 0.5, step)
            step += 1
        print(step)
    """)
    assert sorted(steps(tmp_path)) == [-1] * 500 + list(range(int(out)))


def test_writers_with_the_same_host_process_and_second_keep_apart(monkeypatch, steps, tmp_path):
    monkeypatch.setattr(stream.time, "time", lambda: 1.8e9)
    for step in range(12):
        monkeypatch.setattr(stream, "_file_numbers", itertools.count())
        SummaryWriter(tmp_path).add_scalar("loss", 0.5, step)
    assert steps(tmp_path) == list(range(12))


def test_processes_started_together_keep_apart(program, steps, tmp_path):
    assert [process.wait() for process in [program(HUNDRED) for _ in range(4)]] == [0] * 4
    assert steps(tmp_path) == list(range(100)) * 4


def test_names_keep_their_order_when_the_clock_goes_back(monkeypatch, writer, steps, tmp_path):
    for step in range(3):
        monkeypatch.setattr(stream.time, "time", lambda step=step: 1e9 - step)
        writer.add_scalar("loss", 0.5, step)
        writer.close()
    assert steps(tmp_path) == [0, 1, 2]


@pytest.mark.posix
def test_a_full_disk_raises_each_time_and_leaves_whole_files(finish, steps, tmp_path):
    out = finish("""
        import resource
        writer = SummaryWriter(LOGS)
        def attempt(step):
            try:
                writer.add_scalar("loss", 0.5, step)
                return True
            except OSError as error:
                assert LOGS in str(error)
                print(step, error.errno)
        # The kernel cuts one write short and refuses the next, as it does on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        step = 0
        while attempt(step):
            step += 1
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, resource.RLIM_INFINITY))
        attempt(100), attempt(101)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        attempt(102)
    """)
    failed, numbers = zip(*(map(int, line.split()) for line in out.splitlines()), strict=True)
    assert (failed[1:], set(numbers)) == ((100, 101), {errno.EFBIG})
    assert steps(tmp_path) == [*range(failed[0]), 102]
    assert len(os.listdir(tmp_path)) == 2


def test_a_folder_that_cannot_be_made_raises_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AccessError, match="file"):
        SummaryWriter(tmp_path / "file")


def test_a_deleted_folder_is_made_again_after_a_flush(writer, steps, tmp_path):
    writer.flush()
    shutil.rmtree(tmp_path)
    writer.add_scalar("loss", 0.5, 1)
    assert steps(tmp_path) == [1]


def test_the_folder_stays_put_when_the_working_directory_changes(monkeypatch, steps, tmp_path):
    monkeypatch.chdir(tmp_path)
    writer = SummaryWriter("logs")
    monkeypatch.chdir("logs")
    pickle.loads(pickle.dumps(writer)).add_scalars("loss", {"a": 1}, 2)
    assert steps(tmp_path / "logs/loss_a") == [2]


@pytest.mark.posix
def test_more_sub_runs_than_descriptors(finish, tmp_path):
    finish("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        writer = SummaryWriter(LOGS)
        for step in range(2):
            writer.add_scalars("loss", dict.fromkeys(range(300), 0.5), step)
        for run in range(300):
            SummaryWriter(f"{LOGS}/dropped")
    """)
    assert tfwire.read_scalars(tmp_path).num_rows == 600
    assert len(list(tmp_path.glob("loss_*/*"))) == 300


def test_logging_at_exit(finish, steps, logged, tmp_path):
    finish("""
        import atexit, numpy
        writer = SummaryWriter(LOGS)
        atexit.register(writer.add_scalar, "loss", 0.5, 1)
        atexit.register(writer.add_histogram, "weights", numpy.ones(10**6))
    """)
    assert steps(tmp_path) == [1]
    assert logged()[0].histo.num == 10**6


def test_numbers_and_text_load_no_heavy_library(finish):
    out = finish(HUNDRED + "writer.add_text('a', 'b')\nwriter.add_hparams({'a': 1}, {'b': 2})\nprint(*sys.modules)")
    assert not {"numpy", "pyarrow", "PIL", "fsspec", "torch"} & set(out.split())
