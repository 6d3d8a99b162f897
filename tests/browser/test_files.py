"""The tabs of checkpoints, memory records and data sets."""

import pytest

import tfwire
from tests.pages import EXAMPLES
from tfwire.units import format_bytes


def opened(viewer, tab, **view):
    """The server lists these files a moment after the logs."""
    viewer.show(tab=tab, **view).page.locator(f"nav [aria-current=true][href*='tab={tab}']").wait_for()
    return viewer.settle()


def test_a_checkpoint(demo):
    scopes = opened(demo, "checkpoints", file="checkpoint/ckpt-300").card("Size by name scope")
    assert {"model", "optimizer", "conv3"} <= set(scopes.locator("button > :first-child").all_inner_texts())
    scopes.get_by_title("model/encoder:").click()
    assert scopes.locator("button > :first-child").first.inner_text() == "model/encoder"
    demo.type("Search tensors", "encoder/conv1/")
    assert [row[0] for row in demo.rows(demo.card("Tensors"))] == ["encoder/conv1/kernel", "encoder/conv1/bias"]


def test_memory_leads_with_the_lines_of_code(demo):
    trace = tfwire.read_memory(EXAMPLES / "memory.log.gz")
    (allocator,) = trace.allocators.values()
    assert opened(demo, "memory").texts(".answer p") == trace.answer.split("\n")
    assert demo.texts("h3")[:2] == ["Growth", "Lines of code at the peak"]
    assert demo.rows(demo.card("Growth"))[0][0] == allocator.growth[0].line
    top = allocator.lines[0]
    sizes = map(format_bytes, (top.requested_bytes, top.padding_bytes, top.bytes))
    assert demo.rows(demo.card("Lines of code at the peak"))[0][:4] == [top.line, *sizes]
    assert allocator.growth[0].owner in [row["name"] for row in demo.hover("Use over time", 0.8)]


@pytest.fixture(scope="module")
def dumps(open_viewer, source, cases):
    with open_viewer(cases / "dumps", source) as viewer:
        yield viewer


def test_a_page_without_runs_opens_on_what_it_has(dumps):
    dumps.show().page.locator(".answer").wait_for()
    assert dumps.page.inner_text("nav [aria-current=true]").startswith("Memory")


def test_an_uncertain_cause_keeps_its_doubt(dumps):
    assert opened(dumps, "memory", file="statistics-only.log").texts("h2 .badge") == ["full?"]
    dumps.page.get_by_role("link", name="tail-only.log").click()
    assert dumps.settle().texts("h2 .badge") == ["full"]


def test_the_map_of_the_pool_shows_the_holes(dumps):
    opened(dumps, "memory", file="wrapped.log")
    tips = set()
    for row in range(8):
        dumps.page.mouse.move(*dumps.place("Map of the pool", 0.5, (row + 0.5) / 8))
        tips.add(tuple(dumps.texts("#tip td")))
    assert ("hole", "512.0 MiB") in tips


def test_a_data_set_has_what_show_says(open_viewer, source, tmp_path, cli):
    tfwire.write_examples({"label": [1, 2, 3], "tokens": [[1], [2, 3], [4, 5, 6]]}, tmp_path / "train.tfrecord")
    with open_viewer(tmp_path, source) as viewer:
        rows = opened(viewer, "datasets").rows(viewer.card("Features"))
        assert viewer.texts(".tiles strong")[0] == "3"
    said = cli("show", tmp_path).out
    assert [row[0] for row in rows] == ["label", "tokens"] and rows[1][2] == "1 to 3"
    assert all(row[1] in said and row[-1] in said for row in rows)
