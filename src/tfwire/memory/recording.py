"""Running a program so that TensorFlow logs its memory, and sorting that log out of its stderr."""

import gzip
import os
import re
import select
import shutil
import signal
import subprocess
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tfwire.errors import AccessError, TfwireError, TfwireWarning, UsageError
from tfwire.files import Location, PathArg, StorageOptions, growing_file, locate, refuse_existing, refuse_overlap
from tfwire.files.system import WINDOWS
from tfwire.memory.sources import lines
from tfwire.memory.sources.streams import MAX_LINE

_MODULES = {"log_memory": 2, "bfc_allocator": 3}
_PASSED_SIGNALS = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
# How long the start of a line waits for its end before it is taken for a prompt or a progress bar.
_PATIENCE = 0.05
_STDERR = 2
_STARTUP = Path(__file__).with_name("startup")

# The lines that only the recording turned on, and those that the user would have seen anyway.
_VERBOSE = re.compile(
    rb"%b|%b|bfc_allocator\.cc:\d+\] (?:%b|Creating |Extending allocation|Total allocated bytes|tried to )"
    % (lines.LABEL, lines.MARKER, lines.ALLOCATOR_LINE)
)
_SHARED = re.compile(rb"bfc_allocator\.cc:|%b|%b" % (lines.DUMP_LINE, lines.XLA))
_MARKED_OP = re.compile(lines.MARKER + rb"\w+\|")
_UNAVAILABLE = re.compile(lines.MARKER + rb"unavailable: (.*)")
_PREFIX = re.compile(rb"[IWE]\d{4} \d\d:\d\d:\d+\.\d+ +\d+ |\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+: [IWE] ")


def recording_environment(
    environment: Mapping[str, str], keep_onednn: bool = False, code_lines: bool = True
) -> dict[str, str]:
    """A copy of the environment in which TensorFlow logs every allocation, and Python the line of every op."""
    search_path = os.pathsep.join(filter(None, [str(_STARTUP), environment.get("PYTHONPATH")]))
    theirs = [
        entry
        for entry in environment.get("TF_CPP_VMODULE", "").split(",")
        if entry and entry.partition("=")[0].strip() not in _MODULES
    ]
    return {
        # On CPU the BFC allocator would stop at 64 GiB, where the usual one does not.
        "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(4 << 20),
        **environment,
        # The first entry that matches wins.
        "TF_CPP_VMODULE": ",".join([*(f"{name}={level}" for name, level in _MODULES.items()), *theirs]),
        "TF_CPP_MIN_LOG_LEVEL": "0",
        "TF_CPU_ALLOCATOR_USE_BFC": "1",
        **({} if keep_onednn else {"TF_ENABLE_ONEDNN_OPTS": "0"}),
        **({"PYTHONPATH": search_path} if code_lines else {}),
    }


def sort_lines(text: bytes) -> tuple[bytes, bytes]:
    """What belongs in the log, and what the user should see. An out-of-memory dump goes to both."""
    logged, shown = [], []
    for line in re.findall(rb".*\n|.+", text):
        if not (mark := _VERBOSE.search(line)):
            shown.append(line)
            if _SHARED.search(line):
                logged.append(line if line.endswith(b"\n") else line + b"\n")
            continue
        prefix = _PREFIX.search(line, 0, mark.start())
        if prefix and prefix.start():
            # The name of a process belongs to the record; a progress bar glued in front does not.
            tag = process[0] if (process := lines.PROCESS.match(line, 0, prefix.start())) else b""
            if len(tag) < prefix.start():
                shown.append(line[: prefix.start()])
            line = tag + line[prefix.start() :]
        logged.append(line if line.endswith(b"\n") else line + b"\n")
    return b"".join(logged), b"".join(shown)


def _output_of(program: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """The program's stderr as it comes. The start of a line is held back for a moment, to wait for its end."""
    assert program.stderr
    rest, ended = b"", False
    while True:
        # A daemon that the program leaves behind may keep the pipe open for good.
        if select.select([program.stderr], [], [], 0 if ended else _PATIENCE)[0]:
            if not (block := os.read(program.stderr.fileno(), 1 << 20)):
                break
            whole, newline, rest = (rest + block).rpartition(b"\n")
            yield whole + newline
            waiting = b"\r" not in rest
        elif ended:
            break
        else:
            waiting = False
        ended = program.poll() is not None
        if len(rest) > MAX_LINE or not (waiting or _VERBOSE.search(rest)):
            yield rest
            rest = b""
    yield rest


def _owns_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _passing_signals(program: subprocess.Popen[bytes]) -> Iterator[None]:
    def forward(number: int, _: object) -> None:
        # The terminal sends its keys to the program too, and a second Ctrl-C would break into its clean-up.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _owns_terminal():
            program.send_signal(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.Signals[name] for name in _PASSED_SIGNALS):
                stack.callback(signal.signal, number, signal.signal(number, forward))
        yield


class _Log:
    """The output file. A failure to write is kept for later, because it must not end a training run."""

    def __init__(self, target: Location, overwrite: bool) -> None:
        self.target = target
        self.failure: AccessError | None = None
        self._open = ExitStack()
        self._file: Any = self._open.enter_context(growing_file(target, overwrite))
        if target.name.endswith(".gz"):
            self._file = self._open.enter_context(gzip.GzipFile("", "wb", 1, self._file))

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            with self.target.guard():
                yield
        except AccessError as error:
            self.failure = self.failure or error

    def write(self, data: bytes) -> None:
        if not self.failure:
            with self._noting_failure():
                self._file.write(data)
                self._file.flush()

    def close(self) -> None:
        with self._noting_failure():
            self._open.close()


def _show(data: bytes) -> None:
    # The recording goes on when nobody reads our stderr any more.
    with suppress(OSError):
        while data:
            data = data[os.write(_STDERR, data) :]


def _note(message: str) -> None:
    with suppress(BrokenPipeError):
        warnings.warn(message, TfwireWarning, stacklevel=3)


def _inputs(command: Sequence[str], program: str) -> list[Location]:
    """The files that the command names, also as in --data=FILE. A slip such as `-o train.py` must not cost one."""
    named = [program, *command, *(argument.partition("=")[2] for argument in command)]
    if "-m" in command[:-1]:
        named.append(command[command.index("-m") + 1].replace(".", "/") + ".py")
    return [locate(os.path.abspath(path)) for path in named if os.path.isfile(path)]


def _why_no_lines(unavailable: re.Match[bytes] | None) -> str:
    if unavailable:
        return f"this TensorFlow's op callbacks cannot be used ({unavailable[1].decode(errors='replace')})"
    return "the program did not run TensorFlow's Python ops, or its Python ignores PYTHONPATH, as with -E and -I"


def record_memory(
    command: Sequence[str],
    output: PathArg,
    *,
    keep_onednn: bool = False,
    code_lines: bool = True,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> int:
    """Run a command and write its TensorFlow memory log to `output`, gzipped if that ends in .gz.

    The log has the line of code of each op, unless `code_lines` is false. The program's other output and the
    signals sent to this process pass through. Returns its exit status, which for a program that a signal ended is
    128 plus the signal's number.
    """
    if WINDOWS:
        raise TfwireError("record does not run on Windows; record under WSL or Linux, and read the log anywhere")
    target = locate(output, storage_options)
    if isinstance(command, str) or not command:
        raise UsageError("give the command as a list of arguments, such as ['python', 'train.py']")
    if not (executable := shutil.which(command[0])):
        raise AccessError(f"{command[0]}: no such program, or it is not executable")
    refuse_existing(target, overwrite)
    refuse_overlap(target, _inputs(command, executable))
    _note(
        "recording with the BFC allocator, and oneDNN as it is. Memory that oneDNN takes for itself is not logged."
        if keep_onednn
        else "recording with the BFC allocator and oneDNN off, so that CPU peaks are exact. "
        "This changes which CPU kernels run; --keep-onednn leaves them as they are."
    )
    environment = recording_environment(os.environ, keep_onednn, code_lines)
    log, recorded, has_lines, unavailable = _Log(target, overwrite), False, False, None
    try:
        log.write(lines.OPENING + b"\n")
        if log.failure:
            raise log.failure
        # Descriptors that the shell opened for the program stay open; Python's own are not inheritable.
        program = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, close_fds=False)
        with _passing_signals(program), program:
            for logged, shown in map(sort_lines, _output_of(program)):
                if logged:
                    log.write(logged)
                    recorded = recorded or lines.LABEL in logged or b"AllocateRaw " in logged
                    if not has_lines:
                        has_lines = bool(_MARKED_OP.search(logged))
                        unavailable = unavailable or _UNAVAILABLE.search(logged)
                _show(shown)
        status = program.returncode if program.returncode >= 0 else 128 - program.returncode
        log.write(b"%b with status %d\n" % (lines.CLOSING, status))
    finally:
        log.close()
    if log.failure:
        message = f"{log.failure}; the log is incomplete, and the program ended with status {status}"
        if not status:
            raise AccessError(message)
        _note(message)
    elif not recorded:
        _note(f"{target}: the program logged no memory. {lines.NO_LINES}")
    elif code_lines and not has_lines:
        _note(f"{target}: recorded without lines of code, as {_why_no_lines(unavailable)}.")
    return status
