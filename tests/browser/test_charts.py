"""Charts, with their values checked against the library and `tfwire export`."""

import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import tfwire
from tests import logs
from tests.browser.viewer import numbers, rows_of
from tests.pages import EXAMPLES

RUN = "logs/lr0.01/seed2"


def logged(tag, run=RUN):
    return tfwire.read_scalars(EXAMPLES, runs=run, tags=tag)


def svg_of(viewer, title):
    return ElementTree.fromstring(viewer.download("SVG", title))


def labels(viewer, title):
    return [text.text for text in svg_of(viewer, title).iterfind("{*}text")]


def test_a_chart_says_how_many_points_it_stands_for(demo):
    card = demo.card("loss")
    assert (card.get_attribute("data-tag"), card.get_attribute("data-state")) == ("loss", "drawn")
    assert int(card.get_attribute("data-points")) == len(logged("loss", None))


def test_the_download_has_what_export_has(demo, cli):
    exported = rows_of(cli("export", EXAMPLES, "--tag", "loss").out)
    smoothed = rows_of(cli("export", EXAMPLES, "--tag", "loss", "--smooth", "0.9").out)
    rows = demo.type("Smoothing weight", "0.9").csv("loss")
    assert [(row["run"], row["step"]) for row in rows] == [(row["run"], row["step"]) for row in exported]
    assert np.array_equal(np.float32(numbers(rows, "value")), np.float32(numbers(exported, "value")))
    assert numbers(rows, "smoothed") == pytest.approx(numbers(smoothed, "value"), rel=1e-6)
    assert numbers(rows, "wall_time") == pytest.approx(numbers(exported, "wall_time"), abs=1e-3)


def test_hovering_gives_the_logged_value_and_that_steps_smoothed_one(demo):
    rows = demo.show(smooth=0.8).hover("loss", 0.4)
    assert len(rows) == 9 and len({row["step"] for row in rows}) == 1
    for row in rows:
        table = logged("loss", f"logs/{row['name']}")
        at = table["step"].to_pylist().index(int(row["step"]))
        assert row["value"] == str(np.float32(table["value"][at].as_py()))
        assert float(row["smoothed"]) == pytest.approx(tfwire.smooth(table, 0.8)["value"][at].as_py(), rel=1e-4)


@pytest.mark.parametrize("view", [{}, {"group": True}])
def test_short_curves_are_smoothed_only_on_request(demo, view):
    assert "smoothed" in demo.show(**view).hover("loss")[0] and "smoothed" not in demo.hover("eval/loss")[0]
    assert "smoothed" in demo.type("Smoothing weight", "0.6").hover("eval/loss")[0]


def test_the_cursor_is_on_every_chart(served):
    served.hover("accuracy", 0.75)
    assert served.ink("eval/loss", layer=1)[0].mean() == pytest.approx(0.75, abs=0.03)


def test_a_drag_zooms_every_chart_and_a_double_click_goes_back(demo):
    low, high = json.loads(demo.drag("accuracy", (0.3, 0.5), (0.6, 0.5)).view["zoom"])
    assert 60 < low < 90 and 160 < high < 190 and "yzoom" not in demo.view
    steps = numbers(demo.csv("loss"), "step")
    assert (min(steps), max(steps)) == (np.ceil(low), np.floor(high))
    assert list(json.loads(demo.drag("accuracy", (0.3, 0.2), (0.6, 0.6)).view["yzoom"])) == ["accuracy"]
    demo.page.mouse.dblclick(*demo.place("accuracy"))
    assert demo.view == {}


def test_the_keyboard_reads_and_zooms(served):
    steps = logged("eval/loss")["step"].to_pylist()
    assert served.keys("eval/loss", "Home", "ArrowRight", "ArrowRight").tip()[0]["step"] == str(steps[2])
    assert served.keys("eval/loss", "End", "ArrowLeft").tip()[0]["step"] == str(steps[-2])
    assert json.loads(served.keys("eval/loss", "Escape", "+").view["zoom"]) == pytest.approx([75, 225])
    served.keys("eval/loss", "Shift+ArrowRight").page.wait_for_url(lambda url: "262" in url)
    assert served.keys("eval/loss", "0").view == {}
    served.keys("eval/loss", "/", "e", "v")
    assert served.texts("h3") == ["eval/accuracy", "eval/loss"]
    assert served.keys("eval/loss", "2").view == {"tab": "table"}


def test_time_and_any_tag_can_be_the_x_axis(demo):
    demo.show(only=[RUN]).press("X axis").page.get_by_label("Time since start").click()
    seconds, times = numbers(demo.csv("eval/loss"), "seconds"), logged("eval/loss")["wall_time"]
    assert 0 <= seconds[0] < 1 and np.diff(seconds) == pytest.approx(np.diff(times), abs=1e-3)
    demo.press("X axis").page.get_by_role("radio", name="eval/accuracy").click()
    rows, along = demo.settle().csv("loss"), logged("eval/accuracy")
    expected = np.interp(numbers(rows, "step"), along["step"], along["value"])
    assert len(rows) > 250 and numbers(rows, "eval/accuracy") == pytest.approx(expected)


def test_log_scales(served):
    assert "0.1" not in labels(served, "loss")
    served.press("log", served.card("loss"))
    assert {"0.01", "0.1", "1"} <= set(labels(served, "loss")) and "0.1" not in labels(served, "eval/loss")
    assert {"10", "100"} <= set(labels(served.press("Log x"), "accuracy"))


def test_pins_and_several_tags_on_one_chart(demo):
    demo.press("Pin", demo.card("loss"))
    assert demo.texts("h3")[0] == "loss" and demo.texts("h3").count("loss") == 2
    demo.press("Download or combine", demo.card("loss")).page.get_by_role("checkbox", name="eval/loss").click()
    assert len(demo.settle().hover("loss + eval/loss")) == 12
    assert len(demo.csv("loss + eval/loss")) == len(logged(["loss", "eval/loss"], None))
    demo.show().type("Search tags", "*accuracy").press("Combine on one chart")
    assert demo.texts("h3") == ["accuracy + eval/accuracy", "accuracy", "eval/accuracy"]


def test_pictures_have_a_title_and_a_legend(served):
    served.show(group=True, smooth=0)
    assert {"loss", "learning_rate=0.01 (n=3)"} <= set(labels(served, "loss"))
    image = Image.open(io.BytesIO(served.download("PNG", "loss"))).convert("RGB")
    colors = {"#{:02x}{:02x}{:02x}".format(*color) for _, color in image.getcolors(1 << 24)}
    assert image.width == 1800 and set(served.legend().values()) <= colors


def test_the_theme_reaches_the_charts(served):
    light = svg_of(served, "loss").find("{*}path").get("fill")
    before = served.card("loss").locator("canvas").first.evaluate("canvas => canvas.toDataURL()")
    served.press("Light or dark")
    assert served.card("loss").locator("canvas").first.evaluate("canvas => canvas.toDataURL()") != before
    assert svg_of(served, "loss").find("{*}path").get("fill") != light
    served.press("Light or dark")


def test_reload_back_and_a_copied_link_keep_the_view(demo):
    demo.type("Filter runs", "seed0").press("Log y").press("Pin", demo.card("loss"))
    view, picture = demo.view, demo.download("SVG", "loss")
    assert view == {"runs": "seed0", "pins": '[["loss"]]', "logy": "true"} and "token" not in demo.page.url
    demo.page.reload()
    assert demo.settle().download("SVG", "loss") == picture
    for _ in range(2):
        demo.page.go_back()
    assert demo.settle().view == {"runs": "seed0"}
    assert demo.page.get_by_role("button", name="Log y").get_attribute("aria-pressed") == "false"
    assert demo.show(**view).download("SVG", "loss") == picture


def test_a_mangled_address_gives_the_defaults(served):
    served.show(smooth=7, zoom=[5, 1], pins=[[], 3], group={"a": 1}, only="[", x="nowhere", tab="none")
    assert len(served.hover("loss")) == 9 and served.page.get_by_label("Smoothing weight").input_value() == ""


POINTS, SPIKE, GAP = 30_000, 12_345, 22_500


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    values = 1 + np.random.default_rng(0).random(POINTS) / 10
    values[SPIKE], values[GAP] = 50, np.nan
    logs.write(folder / "run", [logs.scalar("loss", step, value) for step, value in enumerate(values)])
    return folder


@pytest.fixture(scope="module")
def long(open_viewer, long_run, source):
    with open_viewer(long_run, source) as viewer:
        yield viewer


def test_one_steps_spike_and_nan_show_in_the_widest_view(long):
    x, y = long.show().ink("loss")
    assert "NaN" in long.card("loss").locator(".badges").inner_text()
    spike, cross = x[(y > 0.1) & (y < 0.5)].mean(), x[y < 0.04].mean()
    assert [(row["value"], row["step"]) for row in long.hover("loss", spike, 0.08)] == [("50", "12,345")]
    assert [(row["value"], row["step"]) for row in long.hover("loss", cross, 0.02)] == [("NaN", "22,500")]


def test_a_long_curve_never_gives_another_steps_smoothed_value(long, long_run):
    (row,) = long.show(smooth=0.9).hover("loss", 0.3, 0.8)
    table, step = tfwire.read_scalars(long_run), int(row["step"].replace(",", ""))
    assert np.float32(row["value"]) == table["value"][step].as_py()
    if long.server:
        assert float(row["smoothed"]) == pytest.approx(tfwire.smooth(table, 0.9)["value"][step].as_py(), rel=1e-4)
    else:
        assert "smoothed" not in row and "thinned" in long.card("loss").inner_text()


def test_outliers_can_be_left_out_of_the_range(long):
    assert "40" in labels(long.show(), "loss")
    assert "1.10" in labels(long.press("Clip outliers"), "loss")
    x, y = long.ink("loss")
    # The marks of the spike and of the NaN.
    assert set((10 * x[y < 0.025]).astype(int)) == {4, 7}


def test_zooming_fetches_every_point(open_viewer, long_run):
    with open_viewer(long_run, view={"zoom": [20_000, 20_050]}) as viewer:
        viewer.keys("loss", "Home")
        steps = [viewer.keys("loss", "ArrowRight").tip()[0]["step"] for _ in range(3)]
    assert steps == ["20,001", "20,002", "20,003"]


def test_a_spike_is_marked_among_many_heavily_smoothed_runs(open_viewer, tmp_path):
    for run in range(70):
        values = [100 if (run, step) == (33, 90) else run / 10 for step in range(120)]
        logs.write(tmp_path / str(run), [logs.scalar("loss", *point) for point in enumerate(values)])
    with open_viewer(tmp_path, view={"smooth": 0.99}) as viewer:
        x, y = viewer.ink("loss")
    assert x[y < 0.035].mean() == pytest.approx(0.76, abs=0.02)
