"""Both sources of data in Firefox. Playwright cannot drive an ordinary build of it, so this speaks WebDriver."""

import http.client
import json
from contextlib import closing, nullcontext

import pytest

import tfwire
from tests.browser.programs import DRIVER, FIREFOX, LENT_DRIVER, file_url, geckodriver
from tests.browser.viewer import SETTLE, fragment
from tests.pages import EXAMPLES

# Nothing may leave the machine: background requests are off, and no name is looked up.
QUIET = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,",
    "toolkit.telemetry.enabled": False,
}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Sends a command of the session: firefox("url", url=...)."""
    if not (LENT_DRIVER or (FIREFOX and DRIVER)):
        pytest.skip("firefox or geckodriver is not on PATH")
    with nullcontext(LENT_DRIVER) if LENT_DRIVER else geckodriver(tmp_path_factory.mktemp("firefox")) as port:

        def send(method, path, **body):
            with closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=120)) as connection:
                connection.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
                response = connection.getresponse()
                value = json.load(response)["value"]
            assert response.status == 200, value
            return value

        options = {"args": ["-headless", "--width=1300", "--height=900"], "prefs": QUIET}
        session = send("POST", "/session", capabilities={"alwaysMatch": {"moz:firefoxOptions": options}})
        yield lambda command, **body: send("POST", f"/session/{session['sessionId']}/{command}", **body)
        send("DELETE", f"/session/{session['sessionId']}")


def check_every_tab(firefox, url):
    def evaluate(script):
        return firefox("execute/sync", script=f"return ({SETTLE})().then(() => {script})", args=[])

    run = "logs/lr0.01/seed2"
    firefox("url", url=url + fragment(only=[run], tags="eval/loss", group=True))
    plot = evaluate("document.querySelector('[data-state=drawn] .plot')")
    moves = [{"type": "pointerMove", "origin": plot, "x": x, "y": 0} for x in (9, 0)]
    firefox("actions", actions=[{"type": "pointer", "id": "mouse", "actions": moves}])
    _, mean, *_, step = evaluate("[...document.querySelectorAll('#tip td')].map((cell) => cell.textContent)")
    logged = tfwire.read_scalars(EXAMPLES, runs=run, tags="eval/loss").to_pydict()
    assert float(mean) == pytest.approx(logged["value"][logged["step"].index(int(step))], rel=1e-4)

    for tab, selector in {
        "table": "tbody tr",
        "histograms": ".caption",
        "media": "img",
        "checkpoints": ".icicle",
        "memory": ".answer",
    }.items():
        firefox("url", url=url + fragment(tab=tab))
        firefox("timeouts", implicit=20_000)
        firefox("element", using="css selector", value=f"main {selector}")
        assert evaluate("document.querySelectorAll('[data-state=failed]').length") == 0


def test_serve(firefox):
    with tfwire.serve(EXAMPLES, port=0) as server:
        check_every_tab(firefox, server.url)


def test_report(firefox, tmp_path):
    tfwire.write_report(EXAMPLES, tmp_path / "report.html")
    check_every_tab(firefox, file_url(tmp_path / "report.html"))
