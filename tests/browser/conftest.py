from contextlib import ExitStack, contextmanager

import pytest

import tfwire
from tests.browser.programs import CHROMIUM, LENT_CHROMIUM, file_url, launch
from tests.browser.viewer import Viewer, fragment
from tests.pages import EXAMPLES


@pytest.fixture(scope="package")
def open_viewer(tmp_path_factory):
    """Opens `serve`, or a report, on some paths. Leaving fails if the page logged an error or asked elsewhere."""
    if not (CHROMIUM or LENT_CHROMIUM):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = launch(playwright)

        @contextmanager
        def opened(paths, source="serve", view=None, device=None, **options):
            with ExitStack() as stack:
                if source == "serve":
                    server = stack.enter_context(tfwire.serve(paths, port=0, **options))
                    url, own = server.url, server.url.partition("?")[0]
                else:
                    output = tmp_path_factory.mktemp("page") / "report.html"
                    tfwire.write_report(paths, output, **options)
                    server, url, own = None, file_url(output), file_url(output)
                page = stack.enter_context(browser.new_page(**device or {"viewport": {"width": 1300, "height": 760}}))
                complaints, requests = [], []
                page.set_default_timeout(20_000)
                page.on("console", lambda message: complaints.append(message.text))
                page.on("pageerror", lambda error: complaints.append(error.stack))
                page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
                page.on("request", lambda request: requests.append(request.url))
                page.goto(url + fragment(**view or {}))
                yield Viewer(page, server).settle()
            # The browser logs each request that a stopped server did not answer.
            assert [text for text in complaints if not text.startswith("Failed to load resource")] == []
            assert [url for url in requests if not url.startswith((own, "data:", "blob:"))] == []

        yield opened
        browser.close()


@pytest.fixture(scope="package")
def _example_pages(open_viewer):
    with open_viewer(EXAMPLES) as served, open_viewer(EXAMPLES, "report") as report:
        yield {"serve": served, "report": report}


@pytest.fixture(params=["serve", "report"])
def demo(request, _example_pages):
    """The examples in the default view, from each source of data."""
    return _example_pages[request.param].show()


@pytest.fixture
def served(_example_pages):
    """For what does not depend on the source of data."""
    return _example_pages["serve"].show()


@pytest.fixture(scope="module", params=["serve", "report"])
def source(request):
    return request.param
