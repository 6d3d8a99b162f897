import os
from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import answer, note
from tfwire.options import chosen_flags, refuse_together

_TOKEN_VARIABLE = "TFWIRE_TOKEN"


@click.command("serve")
@click.argument("paths", metavar="PATH...", nargs=-1)
@click.option("--logdir", "logdirs", metavar="PATH", multiple=True, help="The same as a PATH, as TensorBoard takes it.")
@click.option("--port", type=int, help="0 takes any free port.  [default: 6006, or the next free one]")
@click.option("--host", help="The interface to listen on.  [default: 127.0.0.1]")
@click.option("--bind_all", "--bind-all", is_flag=True, help="Listen on every interface, for other machines.")
@click.option("--path_prefix", "--path-prefix", metavar="/PATH", default="", help="Serve below this path.")
@click.option("--public-url", metavar="URL", help="The address at which a proxy shows the viewer.")
@click.option("--no-token", is_flag=True, help="Let in whoever can reach the port.")
@click.option("--title", help="The page's heading.  [default: the paths]")
@shared.run_option
@shared.tag_option
@shared.by_option
@shared.group_option
@click.option(
    "--interval", metavar="SECONDS", type=float, help="How often to look for changes.  [default: by the store]"
)
def command(
    paths: tuple[str, ...], logdirs: tuple[str, ...], host: str | None, bind_all: bool, no_token: bool, **options: Any
) -> int:
    """Watch the logs, checkpoints, memory records and data sets in and below each PATH in a browser.

    \b
        tfwire serve logs
        ssh -L 6006:127.0.0.1:6006 HOST tfwire serve logs

    It prints an address with a new token in it. To keep one address across restarts, set TFWIRE_TOKEN.
    """
    if not paths + logdirs:
        raise click.UsageError("give a folder or URL to serve, as in `tfwire serve logs`")
    refuse_together(chosen_flags({"bind_all": bind_all, "host": host}), "bind-all", "host")
    from tfwire.files import locate_all
    from tfwire.views.web.server import serve

    locations, host = locate_all(paths + logdirs), "0.0.0.0" if bind_all else host or "127.0.0.1"
    with serve(
        locations, host=host, token=not no_token and (os.environ.get(_TOKEN_VARIABLE) or True), **options
    ) as server:
        answer(server.url)
        for location in locations:
            # The prefix of a checkpoint is no file either.
            if location.is_local and not (location.exists() or (location + ".index").exists()):
                note(f"{location} does not exist yet; waiting for it")
        note("open that address in a browser; Ctrl-C stops the viewer")
        server.wait()
    # Only a fault ends the wait, and its thread has printed it.
    return 1
