"""Real signals and a real write failure, in the middle of each command that writes from logs."""

import signal
import subprocess
import sys

import pytest

import tfwire
from tests import logs
from tfwire.protos import Event

# Sends the signal once some output has reached the disk.
INTERRUPTING = """
import io, os, sys
from tfwire.cli.main import run
from tfwire.files import Location
from tfwire.files.local import LocalLocation

number, stream = int(sys.argv.pop(1)), LocalLocation.stream

class Interrupting(io.FileIO):
    def write(self, data):
        count = super().write(data)
        os.kill(os.getpid(), number)
        return count

LocalLocation.write, LocalLocation.append = Location.write, Location.append
LocalLocation.stream = lambda self, mode="rb": Interrupting(self.path, mode) if "w" in mode else stream(self, mode)
run()
"""
COMMANDS = {
    "csv": "export logs -o out.csv",
    "parquet": "export logs -o out.parquet",
    "media": "export logs --kind images -o out",
    "graphs": "export logs --kind graphs -o out",
    "rewrite": "rewrite logs -o out",
    "decode": f"decode logs/{logs.NAME} --type Event -o out.jsonl",
}


def run_with(fault, arguments):
    """The fault is "full disk" or the name of a signal."""
    if fault == "full disk":
        import resource

        return subprocess.run(
            [sys.executable, "-B", "-m", "tfwire", *arguments],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
            capture_output=True,
        )
    command = [sys.executable, "-c", INTERRUPTING, str(signal.Signals[fault]), *arguments]
    return subprocess.run(command, capture_output=True)


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.posix
@pytest.mark.parametrize("fault", ["SIGKILL", "SIGINT", "SIGHUP", "full disk"])
@pytest.mark.parametrize("name", COMMANDS)
def test_inputs_and_earlier_output_stay_whole(name, fault, cli, tmp_path, monkeypatch):
    graph = Event(graph_def=logs.delimited(1, logs.delimited(1, b"n" * 999)))
    logs.write(tmp_path / "logs", [graph, *logs.curve("x", range(200)), logs.image("i", 1, bytes(999))])
    monkeypatch.chdir(tmp_path)
    arguments = [*COMMANDS[name].split(), "--force"]
    assert cli(*arguments).status == 0
    before = snapshot(tmp_path)

    done = run_with(fault, arguments)
    if fault == "full disk":
        assert (done.returncode, done.stderr) == (1, f"tfwire: {arguments[-2]}: File too large\n".encode())
    else:
        assert (done.returncode, done.stderr.strip()) == ({"SIGKILL": -9, "SIGINT": 130, "SIGHUP": 129}[fault], b"")

    after = snapshot(tmp_path)
    # Only a kill leaves anything behind, and that is hidden and not taken for a log.
    assert {path: data for path, data in after.items() if fault != "SIGKILL" or ".tfwire-" not in path} == before
    assert list(tfwire.list_runs(tmp_path)) == ["logs", "out"][: 1 + (name == "rewrite")]
