from __future__ import annotations

from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import json_option, note
from tfwire.text import strict_json

_LOG_OPTIONS = ("runs", "tags", "steps", "latest", "strict")


@click.command("show")
@click.argument("path")
@click.option("--as", "kind", type=click.Choice(["logs", "checkpoint", "memory"]), help="Where PATH holds several.")
@shared.run_option
@shared.tag_option
@shared.steps_option
@shared.latest_option
@click.option("--best", metavar="TAG", help="Rank the runs by this tag, beside the hyperparameters that differ.")
@click.option("--by", type=click.Choice(["last", "min", "max"]), help="With --best: which value.  [default: last]")
@click.option("--highest/--lowest", "descending", default=None, help="With --best: which is best.  [default: by --by]")
@click.option("--all", "everything", is_flag=True, help="List every series or run, however many.")
@click.option("--stats", is_flag=True, help="For a checkpoint: add each tensor's range, mean and NaN count.")
@shared.strict_option
@json_option
def command(path: str, kind: Any, stats: bool, as_json: bool, **given: Any) -> None:
    """Say what PATH is and summarise it: runs and tags, tensors, or memory."""
    from tfwire.detect import DESCRIPTIONS, detect
    from tfwire.files import locate

    location, for_logs = locate(path), any(given[name] for name in ("runs", "tags", "steps", "latest", "best"))
    if stats and for_logs:
        raise click.UsageError("--stats is for checkpoints, and the other options given are for logs")
    if not given["best"] and (given["by"] or given["descending"] is not None):
        raise click.UsageError("--by, --highest and --lowest need --best")
    kind = kind or ("checkpoint" if stats else "logs" if for_logs else None)
    found = {kind: location} if kind else detect(location)
    (kind, source), *others = found.items()
    with shared.naming_other_kinds():
        show = {"logs": _ranking if given["best"] else _logs, "checkpoint": _checkpoint, "memory": _memory}[kind]
        shown = show(source, as_json, stats=stats, **given)
    click.echo(strict_json(shown) if as_json else shown)
    for other, _ in others:
        note(f"{location} also holds {DESCRIPTIONS[other]}; see --as {other}")


def _logs(logs: Any, as_json: bool, everything: bool, **given: Any) -> Any:
    from tfwire.events.analysis.overview import summarize_logs
    from tfwire.views.terminal.logs import render_overview

    overview = summarize_logs(logs, **{name: given[name] for name in _LOG_OPTIONS})
    return overview.to_dict() if as_json else render_overview(overview, everything)


def _ranking(logs: Any, as_json: bool, best: str, everything: bool, **given: Any) -> Any:
    import tfwire
    from tfwire.events.runs import list_logs
    from tfwire.views.terminal.logs import render_ranking

    given.update(by=given["by"] or "last", tags=best)
    logs, by = list_logs(logs), given["by"]
    table, hparams = (
        tfwire.read_scalars(logs, **{name: given[name] for name in _LOG_OPTIONS}),
        tfwire.read_hparams(logs),
    )
    ranking = tfwire.rank_runs(table, best, by=by, descending=given["descending"], hparams=hparams)
    return ranking.to_pylist() if as_json else render_ranking(ranking, f"{by} {best}", everything)


def _checkpoint(location: Any, as_json: bool, stats: bool, **_: Any) -> Any:
    from tfwire.checkpoints.ops.summary import summarize_checkpoint
    from tfwire.views.terminal.checkpoints import render_summary

    summary = summarize_checkpoint(location, stats=stats)
    return summary if as_json else render_summary(summary)


def _memory(location: Any, as_json: bool, **_: Any) -> Any:
    from tfwire import read_memory
    from tfwire.views.terminal.memory import render_trace

    trace = read_memory(location)
    return trace.to_dict() if as_json else render_trace(trace)
