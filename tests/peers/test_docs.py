import subprocess
import sys

import pytest

from tests.test_docs import PAGES, ROOT, needs_peers, run_examples


@pytest.mark.parametrize("page", list(filter(needs_peers, PAGES)), ids=lambda page: page.name)
def test_the_examples_that_use_other_frameworks_run(page, tmp_path):
    run_examples(page, tmp_path)


def test_no_command_imports_a_slow_module_that_it_can_do_without(tmp_path):
    """Arrow imports pandas at the slightest cause, which triples the start-up time."""
    logs = ["show", "show --best loss", "verify", "plot --tag loss", "export --hparams --wide", "report -o r.html"]
    logs += ["export -o t.parquet", "export --group seed. --smooth 0.5", "rewrite -o new --rename loss=x --every 2"]
    logs += ["export --kind images -o images", "export --latest", "rewrite -o merged --merge --offset auto"]
    logs += [f"export --format jsonl --kind {kind}" for kind in ("histograms", "images", "audio", "text", "pr_curves")]
    commands = [[*command.split(), str(ROOT / "examples" / "logs")] for command in logs]
    commands += [["show", str(ROOT / "examples" / name)] for name in ("checkpoint", "memory.log.gz")]
    code = f"""
import sys, tfwire.cli.main
for command in {commands}:
    assert tfwire.cli.main.main(command) == 0, command
    assert not {{"pandas", "tensorflow", "tensorboard", "torch"}} & set(sys.modules), command
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
