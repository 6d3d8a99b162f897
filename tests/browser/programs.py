"""Starting the browsers, which tests under Wine cannot do for themselves as those are Linux programs.

`python -m tests.browser.programs COMMAND...` starts them on the loopback address, and runs a command whose tests then
use them. The pages still come from the tfwire that is under test.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX, DRIVER = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
LENT_CHROMIUM, LENT_DRIVER = os.environ.get("TFWIRE_CHROMIUM_URL"), os.environ.get("TFWIRE_GECKODRIVER_PORT")
_QUIET = "gpu quic background-networking component-update sync"
_ARGUMENTS = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET.split())]


def launch(playwright):
    if LENT_CHROMIUM:
        return playwright.chromium.connect(LENT_CHROMIUM)
    return playwright.chromium.launch(executable_path=CHROMIUM, args=_ARGUMENTS)


def file_url(path):
    """Where the browser finds a file. Wine's drive C is a folder to a Linux browser."""
    if drive := os.environ.get("TFWIRE_DRIVE_C"):
        return path.as_uri().replace("/C:", drive, 1)
    return path.as_uri()


@contextmanager
def _serving(arguments, **options):
    """Runs a server, and gives its first line, which says where it listens."""
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, start_new_session=True, **options) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            # Playwright's command does not pass a signal on to the program that it has started.
            os.killpg(server.pid, signal.SIGTERM) if os.name == "posix" else server.terminate()
            server.wait()


@contextmanager
def geckodriver(home):
    """Gives the port of a driver for Firefox."""
    environment = os.environ | {"HOME": str(home), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    arguments = [DRIVER, "--binary", FIREFOX, "--host", "127.0.0.1", "--port", "0", "--profile-root", home]
    with _serving(arguments, env=environment) as line:
        yield re.search(r":(\d+)$", line)[1]


def _chromium_server(home):
    settings = home / "chromium.json"
    settings.write_text(json.dumps({"executablePath": CHROMIUM, "args": _ARGUMENTS, "host": "127.0.0.1"}))
    return _serving([sys.executable, "-m", "playwright", "launch-server", "--browser=chromium", "--config", settings])


if __name__ == "__main__":
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if CHROMIUM:
            os.environ["TFWIRE_CHROMIUM_URL"] = stack.enter_context(_chromium_server(home))
        if FIREFOX and DRIVER:
            os.environ["TFWIRE_GECKODRIVER_PORT"] = stack.enter_context(geckodriver(home))
        sys.exit(subprocess.call(sys.argv[1:]))
