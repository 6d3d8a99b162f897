"""Usage: python -m fuzz TARGET [SECONDS]. Needs atheris; a finding is saved under build/fuzz/."""

import importlib
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

name, seconds = sys.argv[1], sys.argv[2] if sys.argv[2:] else "600"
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

options = [f"-max_total_time={seconds}", "-timeout=60", f"-artifact_prefix={corpus}-", "-print_final_stats=1"]
atheris.Setup([sys.argv[0], str(corpus), *options], check)
atheris.Fuzz()
