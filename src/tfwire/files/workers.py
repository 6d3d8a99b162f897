"""Running tasks side by side while taking their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(
    function: Callable[[T], R], tasks: Iterable[T], workers: int, executor: Executor | None = None
) -> Iterator[R]:
    """Like `map`, on `workers` threads or on the executor. Few results wait at a time, so memory stays bounded."""
    tasks = iter(tasks)
    ahead = list(islice(tasks, 2))
    if executor is None and (workers == 1 or len(ahead) < 2):
        yield from map(function, chain(ahead, tasks))
        return
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(workers, "tfwire"))
        pending: deque[Future[R]] = deque()
        stack.callback(lambda: [future.cancel() for future in pending])
        for task in chain(ahead, tasks):
            pending.append(executor.submit(function, task))
            if len(pending) > workers + 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
