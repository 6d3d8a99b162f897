"""Checking everything in and below a path."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tfwire.detect import NOUNS, Finding, search
from tfwire.errors import AccessError, DamagedFileError, LimitError, TfwireError
from tfwire.files import PathArg, StorageOptions, locate
from tfwire.units import plural

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Verdict(NamedTuple):
    # What was checked, such as "2 checkpoints".
    checked: list[str]
    # One for each fault, with its "message". A range of bytes also has "file", "start", "stop" and "cause".
    damage: list[dict[str, Any]]

    @property
    def ok(self) -> bool:
        return not self.damage


def _faults(finding: Finding, executor: Executor | None) -> Iterator[Any]:
    """Messages, or ranges of damage. A file that cannot be checked is a fault too, and the others are still checked."""
    try:
        if finding.kind == "checkpoint":
            from tfwire.checkpoints.ops.verify import verify_checkpoint

            yield from verify_checkpoint(finding.location)
        elif finding.dataset:
            from tfwire.datasets.summary import verify_examples

            yield from verify_examples(finding.dataset, executor=executor)
        else:
            from tfwire.memory.reader import read_memory

            # A memory record has no checksums but those of gzip, so reading it is the check.
            read_memory(finding.location)
    except (AccessError, DamagedFileError, LimitError) as error:
        yield str(error)
    except TfwireError as error:
        # A sound profile or log may have nothing to say about memory.
        if finding.kind != "memory":
            yield str(error)


def verify_path(path: PathArg, *, executor: Executor | None = None, storage_options: StorageOptions = None) -> Verdict:
    """Check all logs, checkpoints, data sets and memory records in and below a path.

    Whatever could not be read counts as a fault. An executor checks the logs and the data sets.
    """
    inventory = search([locate(path, storage_options)], thorough=True)
    checked, faults = list[str](), list[Any]()
    if inventory.logs:
        from tfwire.events.verify import verify_logs

        faults += verify_logs(inventory.logs, executor=executor)
        checked.append(plural(len(inventory.logs.files), "event file"))
    for kind, noun in NOUNS.items():
        if findings := inventory.of(kind, superseded=True):
            faults += [fault for finding in findings for fault in _faults(finding, executor)]
            checked.append(plural(len(findings), noun))
    faults += inventory.problems
    return Verdict(
        checked, [{"message": str(one), **({} if isinstance(one, str) else one._asdict())} for one in faults]
    )
