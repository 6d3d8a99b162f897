from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import answer, json_option, note
from tfwire.errors import DamagedFileError, TfwireError
from tfwire.text import printable, strict_json
from tfwire.units import and_more, first_few

if TYPE_CHECKING:
    from tfwire.detect import Finding, Holding
    from tfwire.files import Location

_LOG_OPTIONS = ("runs", "tags", "steps", "latest", "strict")
_MOST_LISTED = 40
# A folder has a data set for each split, and so few are all shown.
_MOST_DATASETS = 4


@click.command("show")
@click.argument("path")
@click.option("--as", "kind", type=click.Choice(["logs", "checkpoint", "memory", "dataset"]), help="Of several kinds.")
@shared.run_option
@shared.tag_option
@shared.steps_option
@shared.latest_option
@click.option("--best", metavar="TAG", help="Rank the runs by this tag, beside the hyperparameters that differ.")
@click.option("--by", type=click.Choice(["last", "min", "max"]), help="With --best: which value.  [default: last]")
@click.option("--highest/--lowest", "descending", default=None, help="With --best: which end is best.")
@shared.apart_option
@click.option("--all", "everything", is_flag=True, help="List everything, and read all of a large data set.")
@click.option("--stats", is_flag=True, help="For a checkpoint: add each tensor's range, mean and NaN count.")
@shared.strict_option
@json_option
def command(path: str, kind: Any, stats: bool, as_json: bool, **given: Any) -> None:
    """Say what PATH is and summarise it: runs and tags, tensors, features, or memory."""
    from tfwire.files import locate

    location, for_logs = locate(path), any(given[name] for name in ("runs", "tags", "steps", "latest", "best"))
    if stats and for_logs:
        raise click.UsageError("--stats is for checkpoints, and the other options given are for logs")
    shared.require("--best", given["best"], "by descending apart")
    kind = kind or ("checkpoint" if stats else "logs" if for_logs else None)
    logs = _ranking if given["best"] else _logs
    show = {"logs": logs, "checkpoint": _checkpoint, "memory": _memory, "dataset": _datasets, None: _folder}
    # Asked for logs, there is no need to look into any other file.
    kind, source, notes = ("logs", location, []) if kind == "logs" else _choose(location, kind, given["strict"])
    with shared.naming_other_kinds():
        shown = show[kind](source, as_json, stats=stats, **given)
    answer(strict_json(shown) if as_json else shown)
    for message in notes:
        note(message)


def _choose(location: Location, wanted: Holding | None, strict: bool) -> tuple[Holding | None, Any, list[str]]:
    """The kind to show, what to give its reader, and notes on all else there. No kind stands for a list of several."""
    from tfwire.detect import NOUNS, describe, search

    is_folder = (entry := location.find()) and entry.is_dir
    if wanted and not is_folder:
        return wanted, location, []
    inventory = search([location], waiting=wanted is not None)
    if inventory.problems and (strict or not (inventory.logs or inventory.findings)):
        raise TfwireError("\n".join(inventory.problems))
    notes = [*inventory.problems, *inventory.unsearched]
    if inventory.logs and not wanted:
        for kind in NOUNS:
            if found := inventory.of(kind):
                labels = first_few([finding.label for finding in found], 3)
                notes.append(f"{location} also holds {describe(found)} ({labels}); see --as {kind}")
        return "logs", inventory.logs, notes
    found = [finding for finding in inventory.findings if wanted in (None, finding.kind)]
    kinds: set[Holding | None] = {finding.kind for finding in found} or {wanted}
    if kinds == {"dataset"} and 0 < len(found) <= _MOST_DATASETS:
        return "dataset", [finding.dataset for finding in found], notes
    if len(kinds) == 1 and (not (found and is_folder) or _opens_as_one(location, found)):
        return kinds.pop(), location, notes
    if len(latest := [finding for finding in found if not finding.superseded]) == 1:
        return latest[0].kind, latest[0].location, notes
    return None, (location, latest), notes


def _opens_as_one(folder: Location, found: list[Finding]) -> bool:
    """Whether the reader of their kind takes the folder itself, such as by its state file, or as a set of profiles."""
    from tfwire.memory.sources.kinds import PROFILE_SUFFIX

    if found[0].kind == "checkpoint":
        return bool((state := (folder / "checkpoint").find()) and not state.is_dir)
    return all(finding.location.name.endswith(PROFILE_SUFFIX) for finding in found)


def _folder(source: Any, as_json: bool, everything: bool, **_: Any) -> Any:
    from tfwire.detect import NOUNS, describe

    folder, found = source
    if as_json:
        return {"type": "folder", "holds": [{"type": one.kind, "path": str(one.location)} for one in found]}
    lines = [f"  {NOUNS[one.kind]:<13}  {one.location}" for one in (found if everything else found[:_MOST_LISTED])]
    if len(lines) < len(found):
        lines.append(f"  {and_more(len(found) - len(lines))}; see --all")
    return "\n".join(map(printable, [f"{folder}: {describe(found)}; name one to see it", *lines]))


def _logs(logs: Any, as_json: bool, everything: bool, **given: Any) -> Any:
    from tfwire.events.analysis.overview import summarize_logs
    from tfwire.views.terminal.logs import render_overview

    overview = summarize_logs(logs, **{name: given[name] for name in _LOG_OPTIONS})
    return overview.to_dict() if as_json else render_overview(overview, everything)


def _ranking(logs: Any, as_json: bool, best: str, everything: bool, **given: Any) -> Any:
    from tfwire.events.analysis.ranking import rank_logs
    from tfwire.views.terminal.logs import render_ranking

    options = {name: given[name] for name in ("runs", "steps", "latest", "strict", "apart")}
    ranking = rank_logs(logs, best, given["by"], given["descending"], **options)
    return ranking.table.to_pylist() if as_json else render_ranking(ranking, everything)


def _checkpoint(location: Any, as_json: bool, stats: bool, **_: Any) -> Any:
    from tfwire.checkpoints.ops.summary import summarize_checkpoint
    from tfwire.views.terminal.checkpoints import render_summary

    summary = summarize_checkpoint(location, stats=stats)
    return summary if as_json else render_summary(summary)


def _datasets(source: Any, as_json: bool, everything: bool, strict: bool, **_: Any) -> Any:
    from tfwire.datasets.summary import summarize_examples
    from tfwire.views.terminal.datasets import render_dataset

    summaries = [
        summarize_examples(one, whole=everything) for one in (source if isinstance(source, list) else [source])
    ]
    if strict and (damage := [fault for summary in summaries for fault in summary["damage"]]):
        raise DamagedFileError(damage[0])
    if as_json:
        return summaries[0] if len(summaries) == 1 else {"type": "folder", "holds": summaries}
    return "\n\n".join(render_dataset(summary, everything) for summary in summaries)


def _memory(location: Any, as_json: bool, **_: Any) -> Any:
    from tfwire import read_memory
    from tfwire.views.terminal.memory import render_trace

    trace = read_memory(location)
    return trace.to_dict() if as_json else render_trace(trace)
