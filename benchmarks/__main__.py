"""Usage: python -m benchmarks [SUITE...]"""

import compileall
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import tfwire

# An installed package has its bytecode, so start-up is timed with it.
compileall.compile_dir(Path(tfwire.__file__).parent, quiet=1)
suites = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
# The soak takes ten minutes, so it runs only when it is named.
for suite in sys.argv[1:] or [suite for suite in suites if suite != "soak"]:
    print(f"\n## {suite}", flush=True)
    with tempfile.TemporaryDirectory(prefix="tfwire-bench-") as folder:
        importlib.import_module(f"benchmarks.{suite}").run(Path(folder))
