import click

from tfwire.cli import logs as shared
from tfwire.cli.common import answer, json_option
from tfwire.text import printable, strict_json
from tfwire.units import listed, plural


@click.command("verify")
@click.argument("path")
@shared.scheduler_option
@json_option
def command(path: str, scheduler: str | None, as_json: bool) -> int:
    """Check every checksum in and below PATH; exit 1 on damage, or if something could not be checked."""
    from tfwire.files import locate
    from tfwire.verification import verify_path

    location = locate(path)
    with shared.cluster(scheduler) as executor:
        verdict = verify_path(location, executor=executor)
    if as_json:
        answer(strict_json({"ok": verdict.ok, **verdict._asdict()}))
    else:
        outcome = "no damage" if verdict.ok else plural(len(verdict.damage), "fault")
        total = f"{location}: checked {listed(verdict.checked) or 'nothing'}; {outcome}"
        answer("\n".join(map(printable, [*(fault["message"] for fault in verdict.damage), total])))
    return 0 if verdict.ok else 1
