from __future__ import annotations

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import json_option
from tfwire.errors import TfwireError
from tfwire.text import printable, strict_json
from tfwire.units import plural


@click.command("verify")
@click.argument("path")
@shared.scheduler_option
@json_option
def command(path: str, scheduler: str | None, as_json: bool) -> int:
    """Check every checksum of the logs or checkpoint at PATH; exit 1 on damage."""
    from tfwire.detect import detect
    from tfwire.files import locate

    location = locate(path)
    found, checked, problems = detect(location), [], []
    if "logs" in found:
        from tfwire.events.verify import verify_logs

        with shared.cluster(scheduler) as executor:
            damage = verify_logs(found["logs"], executor=executor)
        problems += [{"message": str(item), **item._asdict()} for item in damage]
        checked.append(plural(len(found["logs"].files), "event file"))
    if "checkpoint" in found:
        from tfwire.checkpoints.ops.verify import verify_checkpoint

        problems += [{"message": message} for message in verify_checkpoint(location)]
        checked.append("the checkpoint files")
    if not checked:
        raise TfwireError(f"{location}: memory records have no checksums; `tfwire memory` reads them")
    if as_json:
        click.echo(strict_json({"ok": not problems, "checked": checked, "damage": problems}))
    else:
        outcome = plural(len(problems), "fault") if problems else "no damage"
        verdict = f"{location}: checked {' and '.join(checked)}; {outcome}"
        click.echo("\n".join(map(printable, [*(problem["message"] for problem in problems), verdict])))
    return 1 if problems else 0
