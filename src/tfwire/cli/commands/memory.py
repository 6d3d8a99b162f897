"""tfwire memory"""

import click

from tfwire.cli.common import answer, force_option, json_option


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--against", metavar="BASELINE", help="Show what changed since another run, by owner.")
@click.option("-o", "--output", metavar="OUT", help="Also write every allocation to a .csv, .parquet or .jsonl file.")
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="Rows in each table.")
@json_option
@force_option
def command(
    paths: tuple[str, ...], against: str | None, output: str | None, top: int, as_json: bool, force: bool
) -> None:
    """Say what held the memory at the peak, what leaks, and why a run ran out.

    PATH is a log from `tfwire record`, any output with memory lines or an out-of-memory dump in it (- for stdin),
    a profile or its folder, or RunMetadata in a file or an event log. Give a binary dump after its log to join them.
    """
    from tfwire import compare_memory, read_memory
    from tfwire.files import locate, refuse_existing, refuse_overlap
    from tfwire.text import strict_json
    from tfwire.views.terminal.memory import render_comparison, render_trace

    if output:
        from tfwire.export.tables import table_format, write_table

        target = locate(output)
        table_format(target)
        refuse_overlap(target, [locate(path) for path in (*paths, against) if path])
        refuse_existing(target, force)
    trace = read_memory(paths)
    comparison = compare_memory(trace, read_memory(against)) if against else None
    if output:
        write_table(trace.allocations, target, overwrite=force)
    if as_json:
        answer(strict_json((comparison or trace).to_dict()))
    else:
        answer(render_comparison(comparison, top) if comparison else render_trace(trace, top))
