from typing import Any

import click

from tfwire.cli.commands._conversion import conversion_options, report


@click.command("convert")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@conversion_options
def command(source: str, target: str, force: bool, as_json: bool, **options: Any) -> None:
    """Convert or edit a checkpoint, or port it to PyTorch and back.

    OUT is a .safetensors or .npz file, or else the prefix of a TensorFlow checkpoint. With --like it is of the
    template's kind.
    """
    from tfwire.checkpoints.ops.convert import convert_checkpoint

    report(convert_checkpoint(source, target, overwrite=force, **options), as_json)
