"""Options and output that several commands share."""

import click

from tfwire.views.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")


def note(message: object) -> None:
    """Tell the user something on stderr. Messages quote names from files, so they are made safe here."""
    click.echo("tfwire: " + "\n".join(map(printable, str(message).split("\n"))), err=True)
