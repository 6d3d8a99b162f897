"""Awkward values and names, and other ways to use the page: by touch and on paper."""

import numpy as np
import pytest

import tfwire
from tests import logs
from tests.browser.viewer import numbers
from tests.pages import EXAMPLES

MARKUP = "</script><img src=x onerror=alert(1)>"
NOTE_WHAT_IS_PRINTED = """addEventListener("beforeprint", () => {
    const canvases = [...document.querySelectorAll("canvas:first-child")];
    const inked = canvases.filter((canvas) => canvas.toDataURL().length > 20000).length;
    window.printed = { theme: document.documentElement.dataset.theme, inked };
})"""


@pytest.fixture(scope="module")
def odd(open_viewer, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    points = [(0, 1), (1, 2), (2, np.nan), (3, 3), (1, -1), (2, 5)]
    events = [logs.scalar(MARKUP, *point) for point in points] + [logs.hparams(**{MARKUP: MARKUP})]
    events += [logs.scalar("twice", 7, 0.5)] * 2 + [logs.scalar("nearly", 0, 0.999997), logs.scalar("=1+1", 0)]
    events += [logs.tensor("huge", step, np.float64(value)) for step, value in enumerate([-1.7e308, 1.7e308, 0])]
    events += [logs.tensor("text", 0, f"<!--{MARKUP}".encode(), "text"), logs.image("image", 0)]
    events += [logs.tensor("histogram", 0, np.zeros((0, 3)), "histograms")]
    events += [logs.tensor("clip", 0, np.array([[b"no sound", MARKUP.encode()]], object), "audio")]
    logs.write(folder / "a", events)
    logs.write(
        folder / "b&amp;", [logs.hparams(**{MARKUP: "plain"}), *(logs.scalar(tag, 0) for tag in ("__proto__", "$"))]
    )
    tfwire.save_checkpoint(folder / "ckpt", {MARKUP: np.full(99, np.nan), "constructor": np.ones(9)})
    with open_viewer(folder, source, title=MARKUP) as viewer:
        yield viewer


def test_markup_stays_text(odd):
    assert MARKUP in odd.show().page.title() and odd.page.inner_text("h1") == MARKUP
    assert odd.hover("__proto__")[0]["name"] == "b&amp;" and odd.card(MARKUP).get_attribute("data-points") == "6"
    assert [row[-1] for row in odd.show(tab="table").rows()] == [MARKUP, "plain"]
    assert odd.show(tab="media").card("text").locator("pre").inner_text() == f"<!--{MARKUP}"
    assert MARKUP in odd.card("clip").inner_text() and "Not a readable image" in odd.card("image").inner_text()
    assert odd.show(tab="histograms").card("histogram").get_attribute("data-state") == "drawn"
    odd.show(tab="checkpoints")
    assert odd.rows(odd.card("Tensors"))[0][:2] == [MARKUP, "99 NaN"] and odd.page.locator("img").count() == 0


def test_a_spreadsheet_gets_no_formula(odd):
    assert odd.show().csv("=1+1")[0]["tag"] == "'=1+1"


def test_lines_break_at_nan_and_restarts(odd):
    picture = odd.show(smooth=0).download("SVG", MARKUP).decode()
    (line,) = (part for part in picture.split("<path") if 'stroke-width="1.6"' in part)
    assert [stretch.count("L") for stretch in line.split('"')[1].split("M")[1:]] == [1, 0, 1]
    assert "≤ 0" in odd.press("Log y").card(MARKUP).inner_text()
    assert numbers(odd.press("Hide superseded").csv(MARKUP), "value") == [1, -1, 5]


@pytest.mark.parametrize("view", [{}, {"smooth": 0}, {"x": "time"}, {"logx": True, "logy": True}])
def test_one_point_logged_twice_is_drawn(odd, view):
    assert odd.show(**view).ink("twice").mean(axis=1) == pytest.approx([0.5, 0.5], abs=0.08)


def test_the_largest_numbers_are_drawn(odd):
    assert np.ptp(odd.show(smooth=0).ink("huge")[1]) > 0.7


def test_a_value_near_one_is_not_shown_as_one(odd):
    assert odd.show(smooth=0.6).hover("nearly")[0] == {
        "name": "a",
        "value": "0.999997",
        "smoothed": "0.999997",
        "step": "0",
    }
    assert odd.show(tab="table", columns=["nearly"]).rows()[0][1] == "0.999997"


def test_a_report_says_what_its_options_left_out(open_viewer):
    with open_viewer(EXAMPLES / "logs", "report", {"tab": "notes"}, tags="loss", steps=(0, 10)) as viewer:
        notes = viewer.page.inner_text("main")
    assert "tags that match 'loss'" in notes and "Only the steps" in notes and "nothing was left out" not in notes


def test_touch_on_a_phone(open_viewer):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    with open_viewer(EXAMPLES / "logs", device=phone) as viewer:
        page = viewer.page
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.touchscreen.tap(*viewer.place("accuracy"))
        assert len(viewer.settle().tip()) == 9
        page.touchscreen.tap(*viewer.place("eval/accuracy"))
        assert int(viewer.settle().tip()[0]["step"]) % 15 == 0

        touch = page.context.new_cdp_session(page)
        for kind, across in (("touchStart", 0.3), ("touchMove", 0.5), ("touchMove", 0.7), ("touchEnd", None)):
            fingers = [dict(zip("xy", viewer.place("accuracy", across), strict=True))] if across else []
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        assert "zoom" in viewer.view
        page.get_by_role("button", name="Show the list").tap()
        page.get_by_role("checkbox").first.tap()
        assert len(viewer.settle().legend()) == 8


def test_printing_draws_the_cards_that_were_never_in_view(open_viewer, source):
    device = {"viewport": {"width": 700, "height": 400}, "color_scheme": "dark"}
    with open_viewer(EXAMPLES / "logs", source, device=device) as viewer:
        viewer.page.locator("[data-tag]").last.and_(viewer.page.locator("[data-state=drawn]")).wait_for()
        viewer.page.locator("[data-state=waiting]").first.wait_for(state="detached")
        assert viewer.page.locator("[data-tag]").last.locator("canvas").first.get_attribute("width") == "0"
        viewer.page.evaluate(NOTE_WHAT_IS_PRINTED)
        viewer.page.pdf()
        assert viewer.page.evaluate("printed") == {"theme": "light", "inked": 6}
