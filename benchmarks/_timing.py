"""What the suites share: timing, peak memory and result lines."""

import subprocess
import sys
import time
from pathlib import Path

TFWIRE = str(Path(sys.executable).with_name("tfwire"))

# A child's peak starts at its parent's, so a small go-between starts the command and reports on it.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024, os.waitstatus_to_exitcode(status))
"""


def best(work, repeat=3):
    """The shortest time of several calls, and the last call's result."""
    times, result = [], None
    for _ in range(repeat):
        result = None
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def command(*arguments, repeat=3, status=0):
    """The shortest time and the highest peak memory, in bytes, of a whole process."""
    runs = []
    for _ in range(repeat):
        done = subprocess.run([sys.executable, "-c", _MEASURE, *map(str, arguments)], capture_output=True, text=True)
        seconds, peak, code = done.stdout.split()
        assert int(code) == status, done.stderr
        runs.append((float(seconds), int(peak)))
    return min(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def _verdict(met, goal):
    return f"  [{goal}: {'met' if met else 'MISSED'}]"


def versus(work, ours, peer, theirs, required=None):
    """Print our time beside a peer's."""
    verdict = _verdict(theirs / ours >= required, f"at least {required:g}x") if required else ""
    print(f"{work:<52} {ours:8.3f} s  {peer} {theirs:.3f} s  {theirs / ours:.1f}x{verdict}", flush=True)


def figure(work, value, unit, under=None, over=None):
    """Print one measurement, with its bound if it has one."""
    verdict = _verdict(value < under, f"under {under:g}") if under else ""
    verdict += _verdict(value >= over, f"at least {over:g}") if over else ""
    print(f"{work:<52} {value:8.3f} {unit}{verdict}", flush=True)
