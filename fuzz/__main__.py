"""Usage: python -m fuzz TARGET [SECONDS]. Needs atheris; a finding is saved under build/fuzz/."""

import importlib
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

name, seconds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 600
# Memory grows steadily under atheris where it traces NumPy code, so each minute gets a new process.
if seconds > 60:
    for left in range(seconds, 0, -60):
        if status := subprocess.call([sys.executable, "-m", "fuzz", name, str(min(left, 60))]):
            sys.exit(status)
    sys.exit()

# It then runs beside other work without slowing that.
if sys.platform == "linux":
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
with atheris.instrument_imports(include=["tfwire"]):
    from tfwire.errors import TfwireError, TfwireWarning

    target = importlib.import_module(f"fuzz.{name}")

    def check(data):
        with suppress(TfwireError):
            target.check(data)

    warnings.simplefilter("ignore", TfwireWarning)
    corpus = Path("build/fuzz") / name
    corpus.mkdir(parents=True, exist_ok=True)
    # Running the seeds here also instruments the modules that are imported on first use.
    for index, seed in enumerate(target.seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
        check(seed)

options = [
    f"-max_total_time={seconds}",
    "-timeout=60",
    "-rss_limit_mb=4096",
    f"-artifact_prefix={corpus}-",
    "-print_final_stats=1",
]
atheris.Setup([sys.argv[0], str(corpus), *options], check)
atheris.Fuzz()
