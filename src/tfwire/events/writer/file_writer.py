"""The events of one run."""

import time
from collections.abc import Iterable
from typing import Any

from tfwire.events import plugins
from tfwire.events.writer.local import LocalStream
from tfwire.events.writer.stream import EventStream
from tfwire.events.writer.values import (
    WRONG_VALUE,
    Refusing,
    plugin_value,
    refusal,
    summary_event,
    tagged,
    to_float,
    to_message,
    to_step,
    to_wall_time,
)
from tfwire.files import Location, PathArg, StorageOptions, locate
from tfwire.protos import DT_DOUBLE, DT_FLOAT, Event, GraphDef, RunMetadata, Summary, TaggedRunMetadata, TensorProto
from tfwire.wire.records import frame

# How many tags keep their event for reuse, at about a kilobyte each. Further tags get a new one for every point.
MAX_KEPT_EVENTS = 2**15


def _scalar_event(tag: str, as_tensor: bool, double: bool) -> tuple[Event, Any]:
    """An event for one scalar, and the part that takes the number: the value or its tensor's list."""
    if not as_tensor:
        event = Event(summary=Summary(value=[tagged(tag)]))
        return event, event.summary.value[0]
    tensor = TensorProto(dtype=DT_DOUBLE, double_val=[0]) if double else TensorProto(dtype=DT_FLOAT, float_val=[0])
    event = Event(summary=Summary(value=[plugin_value(tag, plugins.SCALARS, tensor)]))
    tensor = event.summary.value[0].tensor
    return event, tensor.double_val if double else tensor.float_val


class FileWriter:
    """Writes events into one folder. This is what `SummaryWriter.file_writer` holds."""

    def __init__(
        self,
        log_dir: PathArg,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        folder = locate(log_dir, storage_options)
        self._log_dir = str(folder)
        self._stream: EventStream
        if folder.is_local:
            self._stream = LocalStream(folder.absolute(), filename_suffix)
        else:
            from tfwire.events.writer.remote import RemoteStream

            self._stream = RemoteStream(folder, filename_suffix, max_queue * 2**20, flush_secs)
        self._scalar_events: dict[object, tuple[Event, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_scalar_events": {}}

    @property
    def folder(self) -> Location:
        """Where the files go, whatever the working directory is by now."""
        return self._stream.folder

    def get_logdir(self) -> str:
        """The folder's name, without any credentials."""
        return self._log_dir

    def add_scalar(self, tag: str, value: Any, step: Any, walltime: Any, as_tensor: bool, double: bool) -> None:
        """Write one number. Refilling a tag's last event is ten times as fast as building one."""
        kept = self._scalar_events
        key = (tag, double) if as_tensor else tag
        try:
            # While the event is out of the dictionary, no other thread or signal handler can change it.
            event, holder = entry = kept.pop(key, None) or _scalar_event(tag, as_tensor, double)
            number = value if type(value) is float else to_float(value)
            if as_tensor:
                holder[0] = number
            else:
                holder.simple_value = number
            event.step = step if type(step) is int else to_step(step)
            event.wall_time = time.time() if walltime is None else to_wall_time(walltime)
        except WRONG_VALUE as error:
            raise refusal(tag, error) from error
        self._stream.write(frame(event.SerializeToString()))
        if len(kept) < MAX_KEPT_EVENTS:
            kept[key] = entry

    def add_events(self, events: Iterable[Event], step: Any = None, walltime: Any = None) -> None:
        """Set the step and time of these events, in place, and write all of them or none."""
        records = []
        for event in events:
            if step is not None:
                event.step = to_step(step)
            event.wall_time = to_wall_time((event.wall_time or time.time()) if walltime is None else walltime)
            records.append(frame(event.SerializeToString()))
        self._stream.write(b"".join(records))

    def add_values(self, values: Iterable[Summary.Value], step: Any = None, walltime: Any = None) -> None:
        """Write an event for each value."""
        self.add_events(map(summary_event, values), step, walltime)

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        """Write an `Event` of any library, or its bytes. Its own step and time hold unless others are given."""
        with Refusing("event"):
            self.add_events([to_message(Event, event)], step, walltime)

    def add_summary(self, summary: Any, global_step: Any = None, walltime: float | None = None) -> None:
        """Write a `Summary` of any library, or its bytes."""
        with Refusing("summary"):
            self.add_events([Event(summary=to_message(Summary, summary))], global_step, walltime)

    def add_graph(self, graph_profile: tuple[Any, Any], walltime: float | None = None) -> None:
        """Write a pair of a `GraphDef` and its `RunMetadata`, which may be None."""
        with Refusing("graph"):
            graph, profile = graph_profile
            events = [Event(graph_def=to_message(GraphDef, graph).SerializeToString())]
            if profile is not None:
                metadata = to_message(RunMetadata, profile).SerializeToString()
                events.append(Event(tagged_run_metadata=TaggedRunMetadata(tag="step1", run_metadata=metadata)))
            self.add_events(events, None, walltime)

    def add_onnx_graph(self, graph: Any, walltime: float | None = None) -> None:
        """Write a `GraphDef` that was made from an ONNX model."""
        self.add_graph((graph, None), walltime)

    def reopen(self) -> None:
        """Make the file now, and not with the first event."""
        self._stream.start()

    def flush(self) -> None:
        """Make all that was logged visible to readers on other machines."""
        self._stream.flush()

    def close(self) -> None:
        """Flush and end the file. A later event starts a new one."""
        self._stream.close()
