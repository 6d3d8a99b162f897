"""A log directory's own run, and the sub-runs that `add_scalars` and `add_hparams` make inside it."""

import os
import posixpath
import time
from collections.abc import Callable
from typing import Self

from tfwire.events.writer.file_writer import FileWriter
from tfwire.events.writer.stream import HOST
from tfwire.files import system
from tfwire.files.workers import map_all


def dated_folder() -> str:
    """The log directory that torch and transformers choose where none is given."""
    return os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{HOST}")


def _refuse_nul(name: str) -> None:
    if "\0" in name:
        raise ValueError(f"{name!r} cannot name a folder")


class RunWriters:
    """The part of `SummaryWriter` that keeps a `FileWriter` for each run, and flushes and closes them together."""

    def __init__(self, file_writer: FileWriter, max_queue: int, flush_secs: float, filename_suffix: str) -> None:
        self.file_writer = file_writer
        self.max_queue, self.flush_secs, self.filename_suffix = max_queue, flush_secs, filename_suffix
        # The writers by folder, as torch keeps them.
        self.all_writers = {file_writer.get_logdir(): file_writer}
        # Those of the sub-runs by the name that the caller used, which is quicker to look up.
        self._sub_runs: dict[str, FileWriter] = {}

    def _get_file_writer(self) -> FileWriter:
        """Private in torch too, but Lightning and others call it."""
        return self.file_writer

    def _new_writer(self, name: str) -> FileWriter:
        """A writer for a folder below the log directory or at an absolute path. For "." it is the run's own."""
        _refuse_nul(name)
        top = self.file_writer.folder
        paths = os.path if top.is_local else posixpath
        path = system.with_slashes(paths.normpath(paths.join(top.path, name)))
        if paths.normpath(path) == paths.normpath(top.path):
            return self.file_writer
        return FileWriter(top.at(path), self.max_queue, self.flush_secs, self.filename_suffix)

    def _sub_run(self, name: str) -> FileWriter:
        """The writer for a key of `add_scalars`. Slashes in the name nest folders, but it cannot lead upwards."""
        if name not in self._sub_runs:
            _refuse_nul(name)
            folder = "/".join(map(system.percent_escaped, name.split("/")))
            key = f"{self.file_writer.get_logdir()}/{folder}"
            self._sub_runs[name] = self.all_writers.setdefault(key, self._new_writer(folder))
        return self._sub_runs[name]

    def _for_each(self, action: Callable[[FileWriter], None]) -> None:
        folder = self.file_writer.folder
        map_all(action, list(self.all_writers.values()), 1 if folder.is_local else folder.concurrency)

    def flush(self) -> None:
        """Make all that was logged visible to readers on other machines."""
        self._for_each(FileWriter.flush)

    def close(self) -> None:
        """Flush and end the files. Logging again starts new ones."""
        self._for_each(FileWriter.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
