"""Running tasks side by side. Every thread that tfwire starts for a read or an export comes from here."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, wait
from functools import partial
from itertools import chain, islice
from typing import Any

from tfwire.files.system import THREADS


class Workers(Executor):
    """A pool whose threads end as soon as no task is waiting, so a scan that is paused or forgotten has none.

    Unlike the standard pool, it still works in a forked child and while the interpreter exits.
    """

    def __init__(self, threads: int) -> None:
        self._most = threads
        self._reset()

    def _reset(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        # The threads that may still be alive, and how many of them will look for another task.
        self._threads: list[threading.Thread] = []
        self._working = 0

    def submit[R](self, function: Callable[..., R], /, *arguments: Any, **keywords: Any) -> Future[R]:
        if self._process != os.getpid():
            self._reset()
        future: Future[R] = Future()
        with self._lock:
            self._waiting.append((future, partial(function, *arguments, **keywords)))
            if self._working == self._most:
                return future
            self._working += 1
        try:
            (thread := threading.Thread(target=self._work, name="tfwire")).start()
            with self._lock:
                self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        except RuntimeError:  # Python starts no more threads, so the caller's does the work.
            self._work()
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._working -= 1
                    return
                task = self._waiting.popleft()
            _run(*task)
            del task

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Unlike the standard pool, this drops the tasks that have not started, unless told otherwise."""
        if self._process != os.getpid():
            return
        for future, _ in self._waiting.copy() if cancel_futures else ():
            future.cancel()
        for thread in self._threads if wait else ():
            # The garbage collector may close a forgotten scan on one of that scan's own threads.
            if thread is not threading.current_thread():
                thread.join()


def _run[R](future: Future[R], call: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


def helper_count() -> int:
    return max(1, THREADS // 2)


def helper_threads() -> Workers:
    """For the long reads and writes of a caller that stays busy. More threads would take its core away."""
    return Workers(helper_count())


def in_order[T, R](executor: Executor, function: Callable[[T], R], tasks: Iterable[T], ahead: int) -> Generator[R]:
    """Like `map`, with up to `ahead` further tasks under way while the caller has a result or makes a task."""
    pending: deque[tuple[T, int, Future[R]]] = deque()

    def oldest() -> R:
        task, process, future = pending.popleft()
        # A forked child has none of its parent's threads, so it does their tasks again.
        return future.result() if process == os.getpid() else function(task)

    try:
        for task in tasks:
            pending.append((task, os.getpid(), executor.submit(function, task)))
            if len(pending) > ahead:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for _, process, future in pending:
            if process == os.getpid():
                future.cancel()


def ordered_map[T, R](
    function: Callable[[T], R], tasks: Iterable[T], workers: int, executor: Executor | None = None
) -> Generator[R]:
    """Like `map`, on `workers` threads or on the executor. Few results wait at a time, so memory stays bounded."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if executor is not None:
        yield from in_order(executor, function, chain(first, tasks), workers + 2)
    elif workers == 1 or len(first) < 2:
        yield from map(function, chain(first, tasks))
    else:
        with Workers(workers) as threads:
            yield from in_order(threads, function, chain(first, tasks), workers + 2)


def map_all[T, R](function: Callable[[T], R], items: Sequence[T], workers: int) -> list[R]:
    """The results in order. A failure is raised only after every item has had its turn.

    With one worker or one item, the caller's own thread does the work, so it may hold a lock that the work needs.
    """
    if workers > 1 and len(items) > 1:
        with Workers(workers) as threads:
            wait(futures := [threads.submit(function, item) for item in items])
        return [future.result() for future in futures]
    results, failures = [], []
    for item in items:
        try:
            results.append(function(item))
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return results
