"""tfwire record"""

import click

from tfwire.cli.common import force_option


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", required=True, metavar="LOG", help="The log to write; gzipped if it ends in .gz.")
@click.option("--keep-onednn", is_flag=True, help="Leave oneDNN's CPU kernels as they are.")
@click.option("--no-lines", is_flag=True, help="Do not note which line of the program ran each op.")
@force_option
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
def command(output: str, keep_onednn: bool, no_lines: bool, force: bool, program: tuple[str, ...]) -> int:
    """Run a TensorFlow program, unchanged, and write its memory log with the line of code of each op.

    \b
        tfwire record -o train.log -- python train.py
        tfwire memory train.log

    The program's other output, its signals and its exit status pass through, and the log stays if it dies.
    """
    from tfwire.memory.recording import record_memory

    return record_memory(program, output, keep_onednn=keep_onednn, code_lines=not no_lines, overwrite=force)
