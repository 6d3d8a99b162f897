"""Starting tfwire's viewer and TensorBoard as commands, and watching their pages in Chromium."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from benchmarks._timing import TFWIRE
from tests.browser.programs import launch

TENSORBOARD = Path(__file__).parents[1] / ".venv-tensorboard/bin/tensorboard"
_TOKEN = "for-the-benchmark"

# The charts on the screen, and a wait that ends once a frame has been drawn in which `done` holds.
HELPERS = """
const inView = () => [...document.querySelectorAll("[data-tag][data-state]")].filter((chart) => {
  const box = chart.getBoundingClientRect();
  return box.width && box.bottom > 0 && box.top < innerHeight;
});
const anyData = () => inView().some((chart) => Number(chart.dataset.points) > 0);
const allDrawn = () => anyData() && inView().every((chart) => chart.dataset.state === "drawn");
const until = async (done, seconds = 300) => {
  const end = performance.now() + 1000 * seconds;
  while (!done()) {
    if (performance.now() > end) throw new Error(`never happened: ${done}`);
    await new Promise((wake) => setTimeout(wake, 4));
  }
  await new Promise((wake) => requestAnimationFrame(() => setTimeout(wake)));
};
"""


def run_in(tab, script):
    return tab.evaluate(f"async () => {{ {HELPERS} {script} }}")


@contextmanager
def chromium():
    """Gives a function that opens a new tab, with an empty cache, on a screen of a usual size."""
    with sync_playwright() as playwright:
        browser = launch(playwright)
        try:
            yield lambda: browser.new_page(viewport={"width": 1440, "height": 900})
        finally:
            browser.close()


class Viewer:
    """A viewer's process. Its clock starts with the command."""

    def __init__(self, *command):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(self.port)]
        self._began = time.perf_counter()
        self.process = psutil.Popen(
            arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | {"TFWIRE_TOKEN": _TOKEN}
        )

    @property
    def seconds(self):
        return time.perf_counter() - self._began

    def wait_until(self, ready):
        while True:
            assert self.process.poll() is None and self.seconds < 100, "the viewer did not start"
            with suppress(OSError):
                if ready():
                    return
            time.sleep(0.01)

    def _processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def megabytes(self, field="VmHWM"):
        """The peak memory of all its processes, or another field of their status in /proc."""
        lines = [Path(f"/proc/{process.pid}/status").read_text("utf-8") for process in self._processes()]
        return sum(int(status.partition(f"{field}:")[2].split()[0]) for status in lines) * 1024 / 1e6

    def settle(self):
        """Wait until it has read all the logs."""
        used = -1
        while (now := self.cpu_seconds()) - used > 0.05:
            used = now
            time.sleep(0.3)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (processes := self._processes()):
            process.kill()
        psutil.wait_procs(processes[:1])


class Ours(Viewer):
    def __init__(self, logs):
        super().__init__(TFWIRE, "serve", logs)

    def open(self, tab, view=""):
        self.wait_until(lambda: socket.create_connection(("127.0.0.1", self.port)).close() or True)
        tab.goto(f"{self.url}?token={_TOKEN}{view}", wait_until="commit")

    def first_charts(self, tab):
        """The seconds until a chart has data, and until all charts in view have all their points."""
        self.open(tab)
        run_in(tab, "await until(anyData)")
        first = self.seconds
        run_in(tab, "await until(allDrawn)")
        return first, self.seconds


class TensorBoard(Viewer):
    def __init__(self, logs, *options):
        super().__init__(TENSORBOARD, "--logdir", logs, "--load_fast", "true", *options)

    def _has_scalars(self):
        with urllib.request.urlopen(f"{self.url}data/plugin/timeseries/tags") as response:
            return any(json.load(response)["scalars"]["runTagInfo"].values())

    def first_chart(self, tab, patience=100):
        """The seconds until a chart has data, even of one run, or None if none has after so many.

        Its page does not look again for 30 seconds if it finds no scalars, so it is opened once there are some.
        """
        self.wait_until(self._has_scalars)
        tab.goto(self.url, wait_until="commit")
        drawn = """[...document.querySelectorAll("scalar-card")].some((card) =>
            card.querySelector("line-chart") && !card.querySelector("mat-spinner")
            && card.querySelector("tb-data-table-content-row"))"""
        found = run_in(tab, f"return until(() => {drawn}, {patience}).then(() => true, () => false)")
        return self.seconds if found else None
