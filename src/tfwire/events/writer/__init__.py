"""Writing TensorBoard logs with the calls of `torch.utils.tensorboard`.

    summary_writer.py  the methods that users call
    runs.py            the log directory and its sub-runs
    file_writer.py     one run's events
    stream.py          what the two ways of storing records share
    local.py           records into a file on this machine, as they come
    remote.py          records into a store that cannot append, in batches

The other modules each turn one kind of value into a message. Those that need NumPy or Pillow load on first use.
"""

from tfwire.events.writer.file_writer import FileWriter
from tfwire.events.writer.summary_writer import SummaryWriter

__all__ = ["FileWriter", "SummaryWriter"]
