from typing import Any

import click

from tfwire.cli.commands._conversion import conversion_options, report


@click.command("average")
@click.argument("sources", metavar="IN...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="OUT", required=True, help="A .safetensors or .npz file, or a prefix.")
@conversion_options
def command(sources: tuple[str, ...], output: str, force: bool, as_json: bool, **options: Any) -> None:
    """Write the mean of several checkpoints.

    Floats are summed in float64 and keep their dtype. Counters and strings come from the input with the highest
    number, or else from the last. Several files of one checkpoint count once.
    """
    from tfwire.checkpoints.ops.average import average_checkpoints

    report(average_checkpoints(sources, output, overwrite=force, **options), as_json)
