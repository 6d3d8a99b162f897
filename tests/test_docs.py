"""Every example in the README and the docs runs, page by page, in a folder that holds a copy of examples/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfwire

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PEERS = "torch|tensorflow|keras|lightning|transformers|stable_baselines3|tbparse|pandas"
NEEDS_PEERS = re.compile(rf"^\s*(import|from) ({PEERS})\b", re.MULTILINE)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def needs_peers(page):
    return any(map(NEEDS_PEERS.search, blocks(page, "python")))


def run_examples(page, folder):
    """Of the shell blocks, `sh` ones run. Those that need a cluster, a bucket or the user's program say `console`."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = [[sys.executable, "page.py"], ["sh", "-ec", "\n".join(blocks(page, "sh"))]]
    # The shell blocks are written for a POSIX shell.
    for command in commands if os.name == "posix" else commands[:1]:
        done = subprocess.run(command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if not needs_peers(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    run_examples(page, tmp_path)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_reference_has_every_public_name():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert set(tfwire.__all__) - named == set()
