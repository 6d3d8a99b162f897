"""Runs in the order of one tag's value, best first."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.errors import UsageError, unknown_name
from tfwire.events.analysis.columns import ScalarColumns, as_table
from tfwire.events.analysis.experiment import read_experiment, say
from tfwire.events.analysis.hparams import hparams_table, join_hparams
from tfwire.events.analysis.vocabulary import direction, usual_tags

if TYPE_CHECKING:
    from tfwire.events.runs import Logs

type RankBy = Literal["last", "min", "max"]


def _is_descending(tag: str, by: RankBy, descending: bool | None) -> bool:
    return (direction(tag) if by == "last" else by) == "max" if descending is None else descending


def rank_runs(
    table: Any, tag: str, *, by: RankBy = "last", descending: bool | None = None, hparams: Any = None
) -> pa.Table:
    """Each run's last, lowest or highest value of a tag, with its step, best first. NaN ranks last.

    The highest comes first by "max", and by "last" for a well-known name such as "val_acc"; otherwise the lowest does.
    `descending` overrides that. With a table from `read_hparams`, the hyperparameters that differ follow.
    """
    if by not in ("last", "min", "max"):
        raise UsageError(f"by is 'last', 'min' or 'max', not {by!r}")
    given = ScalarColumns(as_table(table, "rank_runs"))
    if tag not in (tags := given.tags.to_pylist()):
        raise unknown_name("tag", tag, tags, "the table")
    given = given.of_tag(tags.index(tag))
    values = given.value
    if by == "last":
        # Neither the end of an attempt that was restarted nor a later evaluation at step 0 is the run's last value.
        rows = np.flatnonzero(given.survivors())
        rows = rows[np.argsort(given.step[rows], kind="stable")[::-1]]
    else:
        rows = np.argsort(values * (1 if by == "min" else -1), kind="stable")
    rows = rows[np.unique(given.owner[rows], return_index=True)[1]]
    rows = rows[np.argsort(values[rows] * (-1 if _is_descending(tag, by, descending) else 1), kind="stable")]
    numbers = {"step": arrow.from_numpy(given.step[rows]), "value": arrow.from_numpy(values[rows])}
    ranking = pa.table({"run": arrow.take(given.owners, given.owner[rows]), **numbers})
    if hparams is None:
        return ranking
    joined = join_hparams(ranking, hparams)
    added = joined.column_names[ranking.num_columns :]
    return joined.drop_columns([name for name in added if len(set(map(repr, joined[name].to_pylist()))) < 2])


class Ranking(NamedTuple):
    table: pa.Table
    tag: str
    by: RankBy
    descending: bool


def rank_logs(
    path: Logs, tag: str, by: RankBy | None = None, descending: bool | None = None, **options: Any
) -> Ranking:
    """What `show --best` prints. The options are those of `read_experiment`."""
    experiment = read_experiment(path, tags=tag, **options)
    # Keras has one tag in both of its parts, and runs are chosen by the held-out one.
    tags = experiment.tags_matching(tag)
    tag = (usual_tags(tags) or tags)[-1]
    if descending is None and by in (None, "last") and not direction(tag):
        question = f"its name does not say whether {tag!r} is better high or low; add --highest or --lowest"
        if by is None:
            raise UsageError(question)
        say([question])
    hparams = hparams_table({name: [run.hparams] for name, run in experiment.runs.items()})
    table = rank_runs(experiment.scalars, tag, by=by or "last", descending=descending, hparams=hparams)
    return Ranking(table, tag, by or "last", _is_descending(tag, by or "last", descending))
