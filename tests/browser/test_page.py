"""The page in Chromium. Tests share a page, as loading takes a second, and each leaves the controls as they were."""

import numpy as np
import pytest

import tfwire
from tests import logs
from tests.memory.simulated import Run, leak, train
from tests.pages import EXAMPLES

MARKUP = "</script><img src=x onerror=alert(1)>"


def settle(page):
    """Two frames let the observers report what is in view."""
    page.evaluate("""async () => {
        do for (const _ of [1, 2]) await new Promise(requestAnimationFrame); while (isDrawing);
    }""")


def card(page, title):
    found = page.locator(".card:visible", has=page.get_by_role("heading", name=title, exact=True))
    found.scroll_into_view_if_needed()
    settle(page)
    return found


def traces(page, title):
    return card(page, title).locator(".chart").evaluate("chart => chart.data")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def tab(page, name):
    page.get_by_role("link", name=name).click()
    page.locator(f"#tabs a[aria-current=true]:has-text('{name}')").wait_for()


def column(table, number):
    return table.locator(f"tbody td:nth-child({number})").all_inner_texts()


def tip_over(page, element):
    element.hover(force=True)
    page.locator("#tip").wait_for()
    return page.inner_text("#tip")


@pytest.fixture(scope="module")
def demo(open_report):
    with open_report(EXAMPLES) as page:
        yield page


def test_charts_draw_as_they_come_into_view(demo):
    assert len(traces(demo, "loss")) == 9
    last = demo.locator(".chart").last
    assert last.locator("svg").count() == 0
    assert len(traces(demo, "warbling/pr_curves")) == 9 and last.locator("svg").count() > 0


def test_search(demo):
    demo.get_by_label("Search tags").fill("^EVAL")
    assert demo.locator("h4:visible").all_inner_texts() == ["eval/accuracy", "eval/loss"]
    demo.get_by_label("Search tags").fill("([")
    assert demo.get_by_text("Nothing matches the search").is_visible()
    demo.get_by_label("Search tags").fill("")


def test_a_run_keeps_its_colour_across_charts_and_toggles(demo):
    colors = [trace["line"]["color"] for trace in traces(demo, "loss")]
    demo.get_by_role("checkbox").first.uncheck()
    for title in ("loss", "eval/accuracy", "steady/pr_curves"):
        assert [trace["line"]["color"] for trace in traces(demo, title)] == colors[1:]
    demo.locator("label.item").nth(4).hover()
    demo.get_by_role("button", name="only").nth(4).click()
    assert [trace["line"]["color"] for trace in traces(demo, "loss")] == [colors[4]]
    demo.get_by_label("Filter runs").fill("lr0.01/")
    press(demo, "All")
    assert len(traces(demo, "loss")) == 4
    demo.get_by_label("Filter runs").fill("")
    press(demo, "All")


def test_smoothing_agrees_with_python(demo):
    demo.get_by_label("Smoothing").fill("0.9")
    table = tfwire.smooth(tfwire.read_scalars(EXAMPLES / "logs", runs="lr0.01/seed2", tags="loss"), 0.9)
    assert traces(demo, "loss")[-1]["y"][:-1] == pytest.approx(table["value"].to_pylist())
    tip = tip_over(demo, card(demo, "loss").locator(".chart"))
    assert "smoothed" in tip and "logs/lr0.01/seed2" in tip
    demo.get_by_label("Smoothing").fill("0")


def test_scale_time_and_seed_groups(demo):
    for name in ("Log", "Time", "Seed groups"):
        press(demo, name)
    drawn = traces(demo, "eval/loss")
    layout = card(demo, "eval/loss").locator(".chart").evaluate("chart => chart.layout")
    assert (layout["yaxis"]["type"], layout["xaxis"]["ticksuffix"]) == ("log", " s")
    assert [trace.get("fill") for trace in drawn] == ["toself"] * 3 + [None] * 3
    means = tfwire.group_runs(tfwire.read_scalars(EXAMPLES / "logs", runs="lr0.01/*", tags="eval/loss"), r"seed\d")
    assert drawn[-1]["y"][:-1] == pytest.approx(means["mean"].to_pylist()) and drawn[-1]["x"][-2] < 100
    for name in ("Linear", "Step", "Runs"):
        press(demo, name)


def test_the_table_sorts(demo):
    press(demo, "Table of runs")
    table = demo.locator(".card.runs")
    ranking = tfwire.rank_runs(tfwire.read_scalars(EXAMPLES), "eval/loss")["run"].to_pylist()
    for expected in (ranking, ranking[::-1]):
        press(table, "eval/loss")
        assert column(table, 1) == expected
    assert "batch_size = 64" in table.inner_text() and set(column(table, 2)) == {"0.001", "0.003", "0.01"}


def test_sliders_and_media(demo):
    images = tfwire.read_images(EXAMPLES, runs="logs/lr0.001/seed0", tags="confusion")
    gallery = card(demo, "confusion")
    last = gallery.locator("img").first.get_attribute("src")
    gallery.get_by_role("slider").fill("1")
    assert card(demo, "confusion").locator("output").inner_text() == f"step {images['step'][1]}"
    assert gallery.locator("img").first.get_attribute("src") != last
    gallery.locator("img").first.click()
    assert demo.locator("dialog img").evaluate("image => image.naturalWidth") == 32
    demo.keyboard.press("Escape")
    audio = card(demo, "hardest/sound").locator("audio").first
    assert audio.evaluate("async clip => (await clip.play(), clip.duration)") == pytest.approx(0.256)
    assert card(demo, "hardest/answer").locator("pre").first.inner_text().startswith("heard ")
    before = traces(demo, "weights/conv1")
    card(demo, "weights/conv1").get_by_role("combobox").select_option("logs/lr0.01/seed2")
    assert len(before) == 2 * 6 and traces(demo, "weights/conv1")[-1]["x"] != before[-1]["x"]


def test_the_theme_reaches_the_charts(demo):
    def ink():
        return card(demo, "loss").locator(".chart").evaluate("chart => chart.layout.font.color")

    light = ink()
    press(demo, "Light or dark")
    assert ink() != light
    press(demo, "Light or dark")


def test_checkpoints_and_memory(demo):
    tab(demo, "Checkpoints")
    assert {"model", "optimizer", "conv1"} <= set(traces(demo, "Size by name scope")[0]["labels"])
    demo.get_by_label("Search tensors").fill("encoder/conv1")
    assert column(card(demo, "Tensors"), 1) == ["encoder/conv1/kernel", "encoder/conv1/bias"]
    tab(demo, "Memory")
    trace = tfwire.read_memory(EXAMPLES / "memory.log.gz")
    (allocator,) = trace.allocators.values()
    assert demo.inner_text(".answer") == trace.answer
    stacked = np.sum([one["y"] for one in traces(demo, "Use over time") if "stackgroup" in one], axis=0)
    assert stacked.max() * 2**20 == traces(demo, "Holders at the peak")[0]["values"][0] == allocator.peak_bytes
    assert column(card(demo, "Growth"), 1)[0] == "encoder/conv3/Relu"
    press(demo, "Time")
    assert traces(demo, "Use over time")[-1]["x"] == [allocator.peak_time]
    tab(demo, "Runs")


@pytest.fixture(scope="module")
def odd(open_report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    points = [(0, 1), (1, 2), (2, np.nan), (3, 3), (1, -1), (2, 5)]
    events = [logs.scalar(MARKUP, *point) for point in points] + [logs.hparams(**{MARKUP: MARKUP})]
    events += [logs.tensor("text", 0, text.encode(), "text") for text in ("first", f"<!--{MARKUP}")]
    events += [logs.image("image", 0), logs.tensor("histogram", 0, np.zeros((0, 3)), "histograms")]
    events += [logs.tensor("clip", 0, np.array([[b"no sound", MARKUP.encode()]], object), "audio")]
    logs.write(folder / f"a{MARKUP}", events)
    logs.write(folder / "b", [logs.hparams(**{MARKUP: "plain"}), logs.scalar("__proto__", 0)])
    tensors = {MARKUP: np.full(99, np.nan), "<a href='x'>link": np.ones(500), "constructor": np.ones(9)}
    tfwire.save_checkpoint(folder / "ckpt", tensors)
    train(run := Run(limit=8 << 20), keep=leak, steps=5)
    buffers = [run.allocate(MARKUP, 1 << 20) for _ in range(4)]
    run.free(buffers[1])
    run.fail(MARKUP, 7 << 20)
    (folder / "oom.log").write_bytes(run.text())
    with open_report(folder, title=MARKUP) as page:
        yield page


def test_lines_break_at_nan_and_restarts(odd):
    line, alone, lost = traces(odd, MARKUP)
    np.testing.assert_equal(line["y"], [1, 2, np.nan, 3, np.nan, -1, 5, np.nan])
    assert (alone["y"][0], lost["x"]) == (3, [2]) and "NaN" in card(odd, MARKUP).inner_text()
    press(odd, "Log")
    assert "≤ 0 hidden" in card(odd, MARKUP).inner_text()
    press(odd, "Linear")


def test_markup_stays_text(odd):
    assert MARKUP in odd.title() and odd.inner_text("h1") == MARKUP
    assert f"a{MARKUP}" in odd.inner_text("aside") and MARKUP in tip_over(odd, card(odd, MARKUP).locator(".chart"))
    press(odd, "Table of runs")
    settle(odd)
    assert column(odd.locator(".card.runs"), 2) == [MARKUP, "plain"]
    assert "No finite values" in card(odd, "histogram").inner_text() and MARKUP in card(odd, "clip").inner_text()
    card(odd, "image").get_by_text("Not a readable image").wait_for()
    assert card(odd, "text").locator("pre").inner_text() == f"<!--{MARKUP}"
    card(odd, "text").get_by_role("slider").fill("0")
    assert card(odd, "text").locator("pre").inner_text() == "first"

    tab(odd, "Checkpoints")
    assert "<a href='x'>link" in card(odd, "Size by name scope").text_content()
    assert card(odd, "Tensors").locator("tbody tr").first.locator("td").all_inner_texts()[:2] == [MARKUP, "99 NaN"]
    tab(odd, "Memory")
    assert MARKUP in odd.inner_text(".answer") and MARKUP in card(odd, "Map of the pool").inner_text()
    for title in ("Use over time", "Holders at the peak"):
        assert MARKUP in card(odd, title).inner_text()
    assert odd.locator("img, svg a").count() == 0
    tab(odd, "Runs")


def test_the_map_of_the_pool_shows_the_holes(odd):
    tab(odd, "Memory")
    canvas = card(odd, "Map of the pool").locator("canvas")
    tips = set()
    for row in range(8):
        canvas.hover(position={"x": 600, "y": 28 * row + 10})
        tips.add(tuple(odd.locator("#tip td").all_inner_texts()))
    assert {("hole", "1.0 MiB"), (MARKUP, "1.0 MiB")} <= tips
    tab(odd, "Runs")
