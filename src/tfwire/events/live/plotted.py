"""Reading what `tfwire plot` draws, once or as the logs grow."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from tfwire.errors import TfwireWarning
from tfwire.events.analysis.columns import ScalarColumns
from tfwire.events.analysis.experiment import experiment_of, read_experiment, without_superseded
from tfwire.events.analysis.groups import Groups
from tfwire.events.analysis.hparams import read_hparams, sets_of_table
from tfwire.events.scalars import read_scalars

if TYPE_CHECKING:
    from tfwire.events.runs import Logs
    from tfwire.events.steps import Steps
    from tfwire.names import Names


class Plotted(NamedTuple):
    scalars: pa.Table
    # None for a line for each folder, with the names of a plain read.
    groups: Groups | None


@dataclass(frozen=True)
class PlotReader:
    """With `seeds`, parts are joined, what a restart superseded is left out, and runs are grouped."""

    runs: Names = None
    tags: Names = None
    steps: Steps = None
    latest: bool = False
    strict: bool = False
    seeds: bool = False
    by: Names = None
    group: str | None = None
    apart: bool = False

    @property
    def _choice(self) -> dict[str, Any]:
        return {"runs": self.runs, "tags": self.tags, "steps": self.steps, "strict": self.strict}

    def read(self, path: Logs) -> Plotted:
        if not self.seeds:
            return Plotted(read_scalars(path, latest=self.latest, **self._choice), None)
        experiment = read_experiment(path, apart=self.apart, **self._choice)
        return Plotted(experiment.scalars, experiment.groups(self.by, self.group))

    def follow(self, path: Logs, idle_timeout: float | None) -> Iterator[Plotted]:
        """All that is there, after each look at the logs. It is the same object while nothing has changed."""
        from tfwire.events.live.follow import watch_scalars

        known, folders, sets = None, None, {}
        for table in watch_scalars(path, idle_timeout=idle_timeout, **self._choice):
            if table is not known:
                known, plotted = table, Plotted(table, None)
                if self.seeds and len(table):
                    # Notes would land in the middle of the picture, and change with each one.
                    with warnings.catch_warnings(action="ignore", category=TfwireWarning):
                        if folders != (folders := set(ScalarColumns(table).owners.to_pylist())):
                            sets = sets_of_table(read_hparams(path))
                        experiment = experiment_of(without_superseded(table), sets, self.apart)
                        plotted = Plotted(experiment.scalars, experiment.groups(self.by, self.group))
            yield plotted
