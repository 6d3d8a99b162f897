"""What a user does on the page, for tests."""

import csv
import json
import tempfile
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np

# Two frames let the observers report what has come into view.
SETTLE = """async () => {
    const inView = (card) => {
        const { top, bottom } = card.getBoundingClientRect();
        return top < innerHeight && bottom > 0;
    };
    const isBusy = () => !document.querySelector(".status:not([data-status=loading])")
        || [...document.querySelectorAll("[data-state=waiting], [data-state=partial]")].some(inView);
    const deadline = performance.now() + 20000;
    do {
        for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        if (performance.now() > deadline) throw new Error("the page did not settle");
    } while (isBusy());
}"""
_PIXELS = """(canvas) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height), found = [];
    for (let at = 0; at < data.length; at += 4) {
        const [red, green, blue, alpha] = data.subarray(at, at + 4);
        if (alpha > 25 && Math.max(red, green, blue) - Math.min(red, green, blue) > 70)
            found.push((at / 4) % canvas.width, Math.floor(at / 4 / canvas.width));
    }
    return found.join(" ");
}"""
_CELLS = "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()))"


def fragment(**view):
    return "#" + urlencode(
        {name: value if isinstance(value, str) else json.dumps(value) for name, value in view.items()}
    )


class Viewer:
    def __init__(self, page, server=None):
        self.page, self.server = page, server

    def settle(self):
        """Wait until everything in view shows the present view."""
        self.page.evaluate(SETTLE)
        return self

    def show(self, **view):
        """Go to the default view with these changes, as a link would."""
        self.page.mouse.move(0, 0)
        self.page.evaluate(
            "(hash) => { document.activeElement.blur(); scrollTo(0, 0); location.hash = hash; }", fragment(**view)
        )
        return self.settle()

    @property
    def view(self):
        return dict(parse_qsl(urlsplit(self.page.evaluate("location.href")).fragment))

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()
        return self.settle()

    def type(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)
        return self.settle()

    def card(self, title):
        found = self.page.locator(".card", has=self.page.get_by_role("heading", name=title, exact=True)).first
        found.scroll_into_view_if_needed()
        self.settle()
        return found

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def legend(self):
        """The colour of each line, by its name."""
        entries = self.page.get_by_label("Legend").locator(".row:has(> .dot)")
        pairs = "rows => rows.map((row) => [row.lastChild.title, row.firstChild.style.getPropertyValue('--color')])"
        return dict(entries.evaluate_all(pairs))

    def rows(self, within=None):
        """The cells of a table's body."""
        return (within or self.page.locator(".card.table")).locator("tbody tr").evaluate_all(_CELLS)

    def tip(self):
        """The rows of the table beside the pointer, by the headings of their cells. The first heading is "name"."""
        self.page.locator("#tip").wait_for()
        header, *rows = self.page.locator("#tip tr").evaluate_all(_CELLS)
        return [dict(zip(["name", *header[1:]], row, strict=True)) for row in rows]

    def place(self, title, across=0.5, down=0.5):
        """A point of a card's picture, by shares of its size."""
        box = self.card(title).locator(".plot").bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def hover(self, title, across=0.5, down=0.5):
        self.page.mouse.move(*self.place(title, across, down))
        return self.tip()

    def drag(self, title, start, end):
        first, last = self.place(title, *start), self.place(title, *end)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        self.page.mouse.move(*last, steps=2)
        self.page.mouse.up()
        return self.settle()

    def keys(self, title, *keys):
        self.card(title).locator(".plot").focus()
        for key in keys:
            self.page.keyboard.press(key)
        return self.settle()

    def ink(self, title, layer=0):
        """The places of a picture's coloured pixels, as shares of its size: a row for x and one for y."""
        canvas = self.card(title).locator("canvas").nth(layer)
        places = np.array(canvas.evaluate(_PIXELS).split(), float).reshape(-1, 2)
        return (places / canvas.evaluate("canvas => [canvas.width, canvas.height]")).T

    def download(self, kind, title=None):
        """Of a chart or, without a title, of the table."""
        within = self.card(title) if title else self.page
        if title:
            within.get_by_role("button", name="Download or combine").click()
        with self.page.expect_download() as started:
            within.get_by_role("button", name=kind, exact=True).click()
        with tempfile.TemporaryDirectory() as folder:
            started.value.save_as(saved := Path(folder) / "download")
            return saved.read_bytes()

    def csv(self, title=None):
        return rows_of(self.download("CSV", title).decode())


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def numbers(rows, name):
    return [float(row[name]) for row in rows]
