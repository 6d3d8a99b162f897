import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests import logs
from tests.pages import EXAMPLES

LOGS = EXAMPLES / "logs"


def test_piped_it_is_ascii_with_a_mark_for_each_run(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "70")
    status, out, err = cli("plot", LOGS, "--tag", "loss", "--run", "*/seed0", "--logy", "--smooth", "0.9")
    assert (status, err) == (0, "") and out.isascii() and "\x1b" not in out
    assert out.endswith("** lr0.001/seed0   oo lr0.003/seed0   ++ lr0.01/seed0\n")
    assert max(map(len, out.split("\n"))) == 70


def test_groups_on_a_time_axis(cli):
    out = cli("plot", LOGS, "--tag", "eval/*", "--group", r"seed\d", "--x", "time").out
    assert out.count("\nseconds ") == 2 and out.endswith(
        "** lr0.001/* (n=3)   oo lr0.003/* (n=3)   ++ lr0.01/* (n=3)\n"
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([LOGS, "--tag", "los"], 1, "closest: 'loss'"),
        ([LOGS, "--steps", "9999:"], 0, "no scalars in those steps"),
        ([LOGS, "--group", "fold"], 1, "matches no run"),
        ([EXAMPLES / "checkpoint"], 1, "holds a checkpoint"),
        ([LOGS, "--follow", "--latest"], 2, "cannot be combined"),
        ([LOGS, "--align", "union"], 2, "needs --group"),
        ([LOGS, "--size", "3x2"], 2, "needs -o"),
        ([LOGS, "-o", "f.pdf", "--size", "3"], 2, "WIDTHxHEIGHT"),
        ([LOGS, "-o", "f.jpg"], 2, ".pdf, .svg or .png"),
        ([LOGS, "--by", "lerning_rate"], 1, "closest: 'learning_rate'"),
        ([LOGS, "--x", "tokens"], 1, "no tag matches 'tokens'"),
        ([LOGS, "--idle-timeout", "1"], 2, "needs --follow"),
    ],
)
def test_messages(cli, arguments, status, message):
    result = cli("plot", *arguments)
    assert (result.status, result.out) == (status, "") and message in result.err


def test_lightning_runs_are_grouped_by_a_hyperparameter_and_drawn_against_epochs(cli, cases):
    status, out, err = cli(
        "plot", cases / "frameworks/lightning-sweep", "--tag", "val_loss", "--by", "lr", "--x", "epoch"
    )
    assert status == 0 and out.count("\nepoch ") == 1 and "lr=0.9 (n=3, 3 NaN)" in out and "version_6 at step 19" in err


@pytest.mark.parametrize("options", [[], ["--by", "learning_rate"]])
def test_following_ends_when_idle_and_takes_urls(cli, options):
    status, out, _ = cli("plot", f"local://{LOGS}", "--tag", "loss", *options, "--follow", "--idle-timeout", "0")
    assert (status, out.rstrip()) == (0, cli("plot", LOGS, "--tag", "loss", *options).out.rstrip())


class Terminal:
    def __init__(self):
        self.ours, self.theirs = os.openpty()
        self.resize(80)

    def resize(self, columns):
        import termios

        termios.tcsetwinsize(self.ours, (24, columns))

    def until(self, text):
        seen = b""
        while text.encode() not in seen:
            seen += os.read(self.ours, 1 << 16)
        return seen.decode(errors="replace")


@contextmanager
def on_terminal(*arguments, **variables):
    terminal, command = Terminal(), [sys.executable, "-m", "tfwire", "plot", *arguments]
    environment = {"TERM": "xterm", "PYTHONIOENCODING": "utf-8", **variables}
    with subprocess.Popen(command, stdout=terminal.theirs, stderr=terminal.theirs, env=environment) as process:
        os.close(terminal.theirs)
        try:
            yield terminal, process
        finally:
            process.kill()
            os.close(terminal.ours)


@pytest.mark.posix
@pytest.mark.parametrize("variables", [{"NO_COLOR": "1"}, {"PYTHONIOENCODING": "latin-1"}])
def test_a_terminal_without_colour_or_unicode_gets_ascii(tmp_path, variables):
    logs.write(tmp_path / "run", logs.curve("損失", [1, 2]))
    with on_terminal(tmp_path, **variables) as (terminal, _):
        picture = terminal.until("** run")
    assert "\x1b" not in picture and picture.partition("\n")[2].isascii()


@pytest.mark.posix
def test_following_redraws_for_new_points_and_a_new_size(tmp_path):
    with on_terminal(tmp_path / "logs", "--follow") as (terminal, process):
        terminal.until("waiting for scalars")
        path = logs.write(tmp_path / "logs" / "run", logs.curve("x", [1, 2]))
        first = terminal.until(" run")
        assert "last 2" in first and "\x1b[38;5;" in first
        with path.open("ab") as file:
            file.write(logs.records(logs.curve("x", [3])))
        second = terminal.until(" run")
        assert "\x1b[H" in second and "last 3" in second
        terminal.resize(120)
        assert terminal.until(" run").count("─") > second.count("─") + 30
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
