"""A log directory's own run, and the sub-runs that `add_scalars` and `add_hparams` make inside it."""

from __future__ import annotations

import os
import posixpath
import time
from collections.abc import Callable
from typing import Self

from tfwire.events.plugins import FILE_VERSION
from tfwire.events.writer.file_writer import FileWriter
from tfwire.events.writer.stream import HOST
from tfwire.events.writer.threads import map_all
from tfwire.events.writer.values import Refusing
from tfwire.files import PathArg, StorageOptions
from tfwire.protos import Event, SessionLog


class RunWriters:
    """The part of `SummaryWriter` that opens and closes; see there for the arguments."""

    def __init__(
        self,
        log_dir: PathArg | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        self.log_dir = log_dir or os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{HOST}{comment}")
        self.purge_step = purge_step
        self.max_queue, self.flush_secs, self.filename_suffix = max_queue, flush_secs, filename_suffix
        self.file_writer = FileWriter(
            self.log_dir, max_queue, flush_secs, filename_suffix, storage_options=storage_options
        )
        # By folder, as in torch; and by the name that the caller used, which is quicker to look up.
        self.all_writers = {self.file_writer.get_logdir(): self.file_writer}
        self._sub_runs: dict[str, FileWriter] = {}
        self.file_writer.reopen()
        if purge_step is not None:
            with Refusing("purge_step"):
                events = [Event(file_version=FILE_VERSION), Event(session_log=SessionLog(status=SessionLog.START))]
                self.file_writer.add_events(events, purge_step)

    def _get_file_writer(self) -> FileWriter:
        """Private in torch too, but Lightning and others call it."""
        return self.file_writer

    def _new_writer(self, name: str) -> FileWriter:
        """For a folder below the log directory, or at an absolute path. The directory itself has its writer."""
        if "\0" in name:
            raise ValueError(f"{name!r} cannot name a folder")
        top = self.file_writer.folder
        path = posixpath.normpath(posixpath.join(top.path, name))
        if path == posixpath.normpath(top.path):
            return self.file_writer
        return FileWriter(top.at(path), self.max_queue, self.flush_secs, self.filename_suffix)

    def _sub_run(self, name: str) -> FileWriter:
        """The lasting writer for a name made of tags, which may nest folders but never leaves the log directory."""
        if name not in self._sub_runs:
            folder = "/".join("%2e%2e" if part == ".." else part for part in name.split("/"))
            key = f"{self.file_writer.get_logdir()}/{folder}"
            self._sub_runs[name] = self.all_writers.setdefault(key, self._new_writer(folder))
        return self._sub_runs[name]

    def get_logdir(self) -> PathArg:
        """The log directory, as it was given."""
        return self.log_dir

    def _for_each(self, action: Callable[[FileWriter], None]) -> None:
        folder = self.file_writer.folder
        map_all(action, list(self.all_writers.values()), 1 if folder.is_local else folder.concurrency)

    def flush(self) -> None:
        """Publish what is waiting for a remote store. Local files have nothing waiting."""
        self._for_each(FileWriter.flush)

    def close(self) -> None:
        """Flush and end the files. Logging again starts new ones."""
        self._for_each(FileWriter.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
