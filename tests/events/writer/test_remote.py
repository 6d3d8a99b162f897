"""Stores that cannot append."""

import os
import threading
import time

import fsspec
import numpy as np
import pytest

import tfwire
from tests.events.writer.store import Store
from tfwire import SummaryWriter
from tfwire.errors import AccessError

START = """
        import tests.events.writer.store
        def start(**options):
            return SummaryWriter(f"store://{LOGS}", storage_options={"key": "right"}, **options)
"""


@pytest.fixture
def start(tmp_path):
    yield lambda **options: SummaryWriter(f"store://{tmp_path}", storage_options={"key": "right"}, **options)
    Store.clear_instance_cache()


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def points(path):
    return [event.step for event in tfwire.read_events(path, strict=True) if event.HasField("summary")]


def fail():
    raise ConnectionError("the store is down")


def test_every_kind_of_output_reaches_a_url(steps, tmp_path):
    url = f"memory://{tmp_path.name}"
    with SummaryWriter(url) as writer:
        writer.add_scalars("loss", {"a": 1, "b": 2}, 3)
        writer.add_hparams({"lr": 1}, {"loss": 2}, run_name="trial", global_step=4)
        for step in range(2):
            writer.add_embedding(np.eye(2), ["x", "y"], global_step=step)
    assert list(tfwire.list_runs(url)) == [".", "loss_a", "loss_b", "trial"]
    assert steps(url) == [3, 3, 4]
    memory = fsspec.filesystem("memory")
    assert memory.cat(f"{url}/00001/default/tensors.tsv") == b"1.0\t0.0\n0.0\t1.0\n"
    assert memory.cat(f"{url}/projector_config.pbtxt").count(b"tensor_name") == 2
    assert os.listdir(tmp_path) == []


def test_each_flush_publishes_a_file_and_names_sort_as_written(start, tmp_path):
    with start() as writer:
        for step in range(120):
            writer.add_scalar("loss", 0.5, step)
            if step == 0:
                assert points(tmp_path) == []
            writer.flush()
            writer.flush()
    assert points(tmp_path) == list(range(120))
    assert len(os.listdir(tmp_path)) == 121
    assert all(next(tfwire.read_events(file)).file_version for file in tmp_path.iterdir())


@pytest.mark.parametrize("flush_secs", [0, 0.02])
def test_an_idle_writer_publishes_after_flush_secs(start, tmp_path, flush_secs):
    writer = start(flush_secs=flush_secs)
    for step in range(3):
        writer.add_scalar("loss", 0.5, step)
        until(lambda step=step: points(tmp_path) == list(range(step + 1)))


def test_max_queue_bounds_the_waiting_bytes(start, tmp_path):
    with start(max_queue=1) as writer:
        for step in range(5):
            writer.add_text("note", "x" * 2**19, step)
        assert points(tmp_path) == [0, 1, 2, 3]


def test_wrong_credentials_raise_at_once_and_stay_out_of_the_message(finish):
    out = finish("""
        import tests.events.writer.store
        try:
            SummaryWriter("store://user:secret@bucket/logs")
        except OSError as error:
            print(error)
    """)
    assert "access denied" in out
    assert "secret" not in out


@pytest.mark.parametrize("moment", ["before_put", "after_put"])
def test_a_failed_upload_raises_and_its_retry_neither_loses_nor_doubles(start, tmp_path, moment):
    writer = start()
    store = writer.file_writer.folder.fs
    setattr(store, moment, fail)
    for step in range(2):
        writer.add_scalar("loss", 0.5, step)
        with pytest.raises(AccessError, match="the store is down"):
            writer.close()
    setattr(store, moment, lambda: None)
    writer.close()
    assert points(tmp_path) == [0, 1]


def test_a_failure_in_the_background_reaches_a_caller_and_is_retried(start, tmp_path):
    writer, attempts = start(flush_secs=0.01), []
    store = writer.file_writer.folder.fs
    store.before_put = lambda: attempts.append(1) or fail()
    writer.add_scalar("loss", 0.5, 0)
    until(lambda: len(attempts) > 1)
    with pytest.raises(AccessError, match="the store is down"):
        writer.add_scalar("loss", 0.5, 1)
    store.before_put = lambda: None
    until(lambda: points(tmp_path) == [0, 1])


def test_one_runs_failure_does_not_hold_back_the_others(start, tmp_path):
    writer = start()
    writer.add_scalars("loss", {"a": 1, "b": 2}, 1)
    (tmp_path / "loss_a").touch()
    with pytest.raises(AccessError, match="loss_a"):
        writer.close()
    assert points(tmp_path) == [1]
    (tmp_path / "loss_a").unlink()
    writer.close()
    assert points(tmp_path) == [1, 1]


def test_a_call_that_raises_keeps_all_its_points(start, tmp_path):
    writer = start(flush_secs=0)
    store = writer.file_writer.folder.fs
    store.before_put = fail
    with pytest.raises(AccessError):
        writer.add_scalars("loss", {"a": 1, "b": 2}, 1)
    store.before_put = lambda: None
    writer.close()
    assert points(tmp_path) == [1, 1]


def test_logging_goes_on_during_an_upload(start, tmp_path):
    began, may_end = threading.Event(), threading.Event()
    with start(flush_secs=0.01) as writer:
        writer.file_writer.folder.fs.before_put = lambda: (began.set(), may_end.wait(20))
        writer.add_scalar("loss", 0.5, 0)
        assert began.wait(20)
        writer.add_scalar("loss", 0.5, 1)
        assert points(tmp_path) == []
        may_end.set()
    assert points(tmp_path) == [0, 1]


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("1 / 0", 1), ("signal.raise_signal(signal.SIGTERM)", 3)])
def test_exit_publishes_even_for_a_dropped_writer(finish, tmp_path, ending, status):
    source = f"""{START}
        os.environ["STORE_NEEDS_POOL"] = "1"
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
        start().add_scalar("loss", 0.5, 1)
        {ending}
    """
    finish(source, status)
    assert points(tmp_path) == [1]


def test_points_logged_during_exit_are_published(finish, tmp_path):
    finish(f"""{START}
        import atexit, threading
        atexit.register(lambda: writer.add_scalar("loss", 0.5, 2))
        writer = start()
        threading.Thread(target=lambda: (threading.main_thread().join(), writer.add_scalar("loss", 0.5, 1))).start()
    """)
    assert points(tmp_path) == [1, 2]


def test_without_the_private_exit_hook_the_public_one_publishes(finish, tmp_path):
    finish(f"""
        import concurrent.futures.thread, threading
        del threading._register_atexit
        {START}
        start().add_scalar("loss", 0.5, 1)
    """)
    assert points(tmp_path) == [1]


def test_a_failure_at_exit_is_reported(program):
    process = program(f"""{START}
        writer = start()
        writer.add_scalar("loss", 0.5)
        writer.file_writer.folder.fs.key = "expired"
    """)
    assert "could not be published at exit" in process.communicate()[1]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.posix), "spawn"])
def test_a_worker_publishes_its_own_points_and_not_its_parents(finish, tmp_path, method):
    finish(f"""{START}
        import multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def task(writer):
            writer.add_scalar("loss", 0.5, 2)
        if __name__ == "__main__":
            writer = start()
            writer.add_scalar("loss", 0.5, 1)
            (worker := multiprocessing.get_context("{method}").Process(target=task, args=[writer])).start()
            worker.join()
    """)
    assert sorted(points(tmp_path)) == [1, 2]


@pytest.mark.posix
def test_a_signal_handler_may_log_and_flush_amid_uploads(finish, tmp_path):
    out = finish(f"""{START}
        writer, calls = start(flush_secs=0.001), 0
        def handler(*_):
            global calls
            calls += 1
            writer.add_scalar("loss", 0.5, -1)
            writer.flush()
            signal.setitimer(signal.ITIMER_REAL, (calls < 200) * (10 + calls % 37 * 40) * 1e-6)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 1e-4)
        step = 0
        while calls < 200:
            writer.add_scalar("loss", 0.5, step)
            step += 1
        print(step)
    """)
    assert sorted(points(tmp_path)) == [-1] * 200 + list(range(int(out)))
