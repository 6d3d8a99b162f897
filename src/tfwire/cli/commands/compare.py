from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import answer, force_option, json_option, note
from tfwire.options import chosen_flags, refuse_together


@click.command("compare")
@shared.logs_argument
@shared.by_option
@click.option("--metric", "metrics", metavar="TAG:HOW", multiple=True, help="What to compare. Repeatable.")
@shared.group_option
@click.option("-o", "--output", metavar="OUT", help="A .tex, .md, .csv or .json file.")
@click.option(
    "--format", type=click.Choice(["latex", "markdown", "csv", "json"]), help="Instead of going by the suffix."
)
@json_option
@click.option(
    "--spread",
    type=click.Choice(["deviation", "interval"]),
    default="deviation",
    show_default=True,
    help="What follows the mean in LaTeX and Markdown.",
)
@click.option("--decimals", metavar="N", type=click.IntRange(0, 17), help="Instead of as many as the spread calls for.")
@shared.label_option
@shared.names_option("--highest", "highest", "A tag that is better high, where its name does not say. Repeatable.")
@shared.names_option("--lowest", "lowest", "A tag that is better low. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="List every group and every run with a problem.")
@shared.run_option
@shared.steps_option
@shared.repeats_option
@shared.apart_option
@shared.strict_option
@force_option
def command(logs: tuple[str, ...], output: str | None, format: Any, as_json: bool, force: bool, **given: Any) -> None:
    """A table of results over seeds: mean, sample deviation, 95% interval and n for each group of runs in LOGS.

    \b
        tfwire compare logs
        tfwire compare logs --by lr --metric val_loss:min --metric test_acc:last -o table.tex

    HOW is last, min, max, best, mean, at=STEP, or at=OTHER_TAG:min for the step where another tag is best. Runs that
    went NaN, lack a tag or stopped early are named.
    """
    refuse_together(chosen_flags({"json": as_json, "format": format}), "json", "format")
    from tfwire.events.analysis.compare import compare
    from tfwire.events.analysis.experiment import read_experiment
    from tfwire.events.analysis.hparams import input_files
    from tfwire.events.runs import list_logs
    from tfwire.files import locate, output_file, refuse_existing, refuse_overlap
    from tfwire.views.results import ResultsView, format_of

    format, target = "json" if as_json else format, None if output is None else locate(output)
    with shared.naming_other_kinds():
        listing = list_logs(logs)
    if target:
        format = format or format_of(target)
        refuse_overlap(target, input_files(listing, target))
        refuse_existing(target, force)
    experiment = read_experiment(listing, **{name: given[name] for name in ("runs", "steps", "apart", "strict")})
    comparison = compare(experiment, experiment.groups(given["by"], given["group"]), given["metrics"], given["repeats"])
    view = ResultsView(
        comparison, **{name: given[name] for name in ("highest", "lowest", "spread", "decimals", "labels")}
    )
    text = view.text(format) if format else view.terminal(given["everything"])
    if target:
        with output_file(target, force) as file:
            file.write(f"{text}\n".encode())
    else:
        answer(text)
    if target or format == "csv":
        for line in comparison.problem_lines(given["everything"]):
            note(line)
