import sys

import click

from tfwire.cli.common import force_option

_FORMS = click.Choice(["binary", "delimited", "records", "text", "json", "jsonl"])


@click.command("decode")
@click.argument("file")
@click.option(
    "--type",
    "name",
    metavar="NAME",
    help="The message, such as Summary.Value. Records of Examples or Events need none.",
)
@click.option("--from", "source_form", type=_FORMS, help="The form of FILE.  [default: by its content or name]")
@click.option("--to", "target_form", type=_FORMS, help="The form to write.  [default: by the name of OUT, else text]")
@click.option("-o", "--output", metavar="OUT", help="A file instead of stdout.")
@force_option
def command(
    file: str, name: str | None, source_form: str | None, target_form: str | None, output: str | None, force: bool
) -> None:
    """Convert a message between binary, text and JSON.

    FILE may be - for stdin. The forms delimited, records (TFRecord) and jsonl hold any number of messages.
    """
    from tfwire.export.messages import form_of, parse_messages, read_messages, write_messages
    from tfwire.files import locate, output_file, refuse_overlap
    from tfwire.protos.codec import message_class

    cls = message_class(name) if name else None
    if file == "-":
        messages = parse_messages(cls, sys.stdin.buffer.read(), source_form or "binary", "stdin")
    else:
        messages = read_messages(cls, locate(file), source_form)
    if output is None:
        write_messages(messages, sys.stdout.buffer, target_form or "text")
        return
    target = locate(output)
    refuse_overlap(target, [locate(file)])
    with output_file(target, force) as stream:
        write_messages(messages, stream, target_form or form_of(target.name))
