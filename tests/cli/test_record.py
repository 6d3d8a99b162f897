"""`record` round small programs that print what TensorFlow would."""

import gzip
import json
import os
import signal
import subprocess
import sys
import time

import fsspec
import pytest

from tests.memory.simulated import ALLOCATOR, Run, train
from tfwire import read_memory
from tfwire.memory import recording
from tfwire.memory.recording import recording_environment, sort_lines

pytestmark = pytest.mark.posix
RUN = train(Run())
# It waits for signals, and tells of each.
WAITING = """
import os, signal, sys, time
for name in ("SIGINT", "SIGTERM", "SIGUSR1"):
    signal.signal(getattr(signal, name), lambda number, _: os.write(1, b"got %d\\n" % number))
sys.stderr.write(open(sys.argv[1]).read() + "%d ready" % os.getpid())
sys.stderr.flush()
sys.stdin.readline()
sys.exit(7)
"""


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "source").write_bytes(RUN.text())
    return path


@pytest.fixture
def log(tmp_path):
    return tmp_path / "train.log"


def peak(log):
    allocator = read_memory(log).allocators[ALLOCATOR]
    return allocator.peak_bytes, allocator.exact


def start(log, *command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-m", "tfwire", "record", "--no-lines", "-o", log, "--", *command], **pipes | options
    )


def until_ready(descriptor):
    """The program's process id. Its prompt has no line break, so this also shows that such output gets through."""
    seen = b""
    while not seen.endswith(b" ready"):
        block = os.read(descriptor, 1000)
        assert block
        seen += block
    return int(seen.split()[-2])


@pytest.mark.parametrize("name", ["train.log", "new/train.log.gz"])
def test_memory_lines_go_to_the_log_and_the_rest_passes(cli, source, tmp_path, name):
    script = f"echo out; echo before >&2; cat {source} >&2; printf after >&2; exit 3"
    status, out, err = cli("record", "--no-lines", "-o", tmp_path / name, "--", "sh", "-c", script)
    note, *rest = err.split("\n")
    assert (status, out, rest) == (3, "out\n", ["before", "after"])
    assert "oneDNN off" in note
    data = (tmp_path / name).read_bytes()
    assert (gzip.decompress(data) if name.endswith(".gz") else data).splitlines()[1:-1] == RUN.text().splitlines()
    assert peak(tmp_path / name) == (RUN.peak, True)


def test_a_url(cli, source, tmp_path):
    url = f"memory://{tmp_path.name}/train.log"
    assert cli("record", "-o", url, "sh", "-c", f"cat {source} >&2").status == 0
    assert RUN.text() in fsspec.filesystem("memory").cat(url)


def test_the_environment(cli, log, monkeypatch):
    monkeypatch.setenv("TF_CPP_VMODULE", "executor=1,log_memory=1")
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    script = "import json, os; print(json.dumps({k: v for k, v in os.environ.items() if k.startswith('TF_')}))"
    seen = json.loads(cli("record", "-o", log, "--", sys.executable, "-c", script).out)
    assert seen["TF_CPP_VMODULE"] == "log_memory=2,bfc_allocator=3,executor=1"
    assert (seen["TF_CPP_MIN_LOG_LEVEL"], seen["TF_CPU_ALLOCATOR_USE_BFC"], seen["TF_ENABLE_ONEDNN_OPTS"]) == tuple(
        "010"
    )
    kept = json.loads(cli("record", "-o", log, "--force", "--keep-onednn", "--", sys.executable, "-c", script).out)
    assert kept == {**seen, "TF_ENABLE_ONEDNN_OPTS": "1"}
    assert recording_environment({"TF_CPU_BFC_MEM_LIMIT_IN_MB": "32"})["TF_CPU_BFC_MEM_LIMIT_IN_MB"] == "32"


def test_a_dump_goes_to_both():
    run = Run(allocator_lines=False, limit=1 << 20)
    run.fail("conv", 2 << 20)
    assert sort_lines(run.text()) == (run.text(), run.text())


@pytest.mark.parametrize("tag", [b"", b"[1,0]<stderr>:"])
def test_a_progress_bar_stays_on_the_screen_and_a_label_in_the_log(tag):
    line = RUN.lines[4].encode()
    assert sort_lines(tag + line) == (tag + line, b"")
    assert sort_lines(tag + b"\r 5/10 [=>]" + line) == (tag + line, tag + b"\r 5/10 [=>]")


def test_an_empty_recording_names_the_likely_cause(cli, log):
    status, _, err = cli("record", "-o", log, "--", "true")
    assert status == 0
    assert "TF_CPP_MIN_LOG_LEVEL" in err
    assert "TF_CPP_MIN_LOG_LEVEL" in cli("show", log).err


def test_an_earlier_log_is_kept(cli, log, tmp_path):
    log.write_text("earlier")
    assert cli("record", "-o", log, "--", "touch", tmp_path / "ran").status == 1
    assert cli("record", "-o", log, "--force", "--", "no-such-program").status == 1
    assert cli("record", "-o", log, "--force", "--", "sh", log).status == 2
    assert log.read_text() == "earlier"
    assert not (tmp_path / "ran").exists()


def test_a_daemon_does_not_hold_up_the_end(cli, log):
    daemon = int(cli("record", "-o", log, "--", "sh", "-c", "sleep 60 >/dev/null & echo $!").out)
    # This fails if it has ended.
    os.kill(daemon, signal.SIGKILL)


def test_signals_pass_through(log, source):
    with start(log, sys.executable, "-c", WAITING, source, start_new_session=True) as recorder:
        until_ready(recorder.stderr.fileno())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            recorder.send_signal(number)
            assert recorder.stdout.readline() == b"got %d\n" % number
        recorder.communicate(b"\n")
    assert (recorder.returncode, peak(log)) == (7, (RUN.peak, True))


def test_ctrl_c_reaches_the_program_once(log, source):
    import pty

    def take_terminal():
        os.login_tty(os.dup(2))

    terminal, side = pty.openpty()
    with start(log, sys.executable, "-c", WAITING, source, stderr=side, preexec_fn=take_terminal) as recorder:
        until_ready(terminal)
        os.write(terminal, b"\x03")
        seen = b""
        while b"got" not in seen:
            seen += os.read(terminal, 1000)
        # Signals are forwarded in turn, so a second SIGINT would arrive before this one.
        time.sleep(0.05)
        recorder.send_signal(signal.SIGUSR1)
        while b"got %d" % signal.SIGUSR1 not in seen:
            seen += os.read(terminal, 1000)
        os.write(terminal, b"\n")
    os.close(terminal), os.close(side)
    assert (seen.count(b"got"), recorder.returncode, peak(log)) == (2, 7, (RUN.peak, True))


def test_the_log_is_whole_when_the_program_is_killed(log, source):
    with start(log, sys.executable, "-c", WAITING, source) as recorder:
        os.kill(until_ready(recorder.stderr.fileno()), signal.SIGKILL)
    assert (recorder.returncode, peak(log)) == (137, (RUN.peak, True))


@pytest.mark.filterwarnings("ignore::tfwire.DamageWarning")
@pytest.mark.parametrize("name", ["train.log", "train.log.gz"])
def test_when_the_recorder_is_killed_the_log_stays_but_is_not_exact(tmp_path, source, name):
    with start(tmp_path / name, sys.executable, "-c", WAITING, source) as recorder:
        until_ready(recorder.stderr.fileno())
        recorder.kill()
    assert peak(tmp_path / name) == (RUN.peak, False)


@pytest.mark.parametrize(("theirs", "ours"), [(0, 1), (5, 5)])
def test_a_full_disk_does_not_stop_the_program(log, source, theirs, ours):
    import resource

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    with start(
        log, "sh", "-c", f"cat {source} {source} >&2; echo done; exit {theirs}", preexec_fn=fill_disk
    ) as recorder:
        out, err = recorder.communicate()
    assert (recorder.returncode, out) == (ours, b"done\n")
    assert err.endswith(b"File too large; the log is incomplete, and the program ended with status %d\n" % theirs)
    assert not peak(log)[1]


def test_the_recording_goes_on_when_stderr_is_closed(log, source):
    with start(log, "sh", "-c", f"read _; echo unseen >&2; cat {source} >&2") as recorder:
        recorder.stderr.readline()
        recorder.stderr.close()
        recorder.stdin.close()
        assert recorder.wait() == 0
    assert peak(log) == (RUN.peak, True)


@pytest.mark.parametrize("command", [["sh", "--rcfile=train.py"], ["sh", "-m", "train"], ["./train.py"]])
def test_no_file_that_the_command_names_is_replaced(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "train.py").write_text("#!/bin/sh")
    script.chmod(0o700)
    assert cli("record", "-o", script, "--force", "--", *command).status == 2
    assert script.read_text() == "#!/bin/sh"


def test_a_file_that_appears_after_the_check_is_kept(cli, log, monkeypatch):
    monkeypatch.setattr(recording, "_note", lambda _: log.write_text("theirs"))
    assert cli("record", "-o", log, "--", "true").status == 1
    assert log.read_text() == "theirs"


def test_a_hangup_ends_the_program_and_leaves_a_whole_log(log, source):
    def hear_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with start(log, sys.executable, "-c", WAITING, source, preexec_fn=hear_hangups) as recorder:
        until_ready(recorder.stderr.fileno())
        recorder.send_signal(signal.SIGHUP)
        assert recorder.wait() == 129
    assert peak(log) == (RUN.peak, True)
