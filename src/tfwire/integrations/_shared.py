"""What the frameworks' loggers have in common."""

import sys
import warnings

from tfwire.errors import TfwireWarning
from tfwire.events.writer import SummaryWriter


def flush_if_local(writer: SummaryWriter) -> None:
    """Show each report to other hosts at once. A store would get a file for each, so it keeps to `flush_secs`."""
    if writer.file_writer.folder.is_local:
        writer.flush()


def torch_rank() -> int:
    """This process's rank in torch's process group, or 0 without one."""
    distributed = sys.modules.get("torch.distributed")
    return distributed.get_rank() if distributed and distributed.is_available() and distributed.is_initialized() else 0


def leave_out(tag: str, why: str) -> None:
    """One value that cannot be logged is no reason to end a training run."""
    warnings.warn(f"{tag!r} is not logged: {why}", TfwireWarning, 2)
