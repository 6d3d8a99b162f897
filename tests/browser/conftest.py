from contextlib import contextmanager

import pytest

import tfwire
from tests.pages import CHROMIUM, launch


@pytest.fixture(scope="package")
def open_report(tmp_path_factory):
    """Writes a report and opens it. Leaving fails if the page logged an error or asked for anything."""
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = launch(playwright)

        @contextmanager
        def opened(paths, **options):
            output, complaints, requests = tmp_path_factory.mktemp("page") / "report.html", [], []
            tfwire.write_report(paths, output, **options)
            with browser.new_page(viewport={"width": 1300, "height": 700}) as page:
                page.set_default_timeout(15_000)
                page.on("console", lambda message: complaints.append(message.text))
                page.on("pageerror", complaints.append)
                page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
                page.on("request", lambda request: requests.append(request.url))
                page.goto(output.as_uri())
                yield page
            assert complaints == []
            assert [url for url in requests if not url.startswith("data:")] == [output.as_uri()]

        yield opened
        browser.close()
