"""Histograms, images, audio, text and PR curves."""

import io

import numpy as np
import pytest
from PIL import Image

import tfwire
from tests import logs
from tests.pages import EXAMPLES

RUN = "logs/lr0.003/seed1"


def slide(viewer, title, stop):
    viewer.card(title).get_by_role("slider").fill(str(stop))
    return viewer.card(title)


def captions(card):
    return [" ".join(text.split()) for text in card.locator(".caption").all_inner_texts()]


def test_images_at_each_step(demo):
    images = tfwire.read_images(EXAMPLES, runs=RUN, tags="confusion").to_pylist()
    demo.show(tab="media", only=[RUN])
    reds = """(image) => {
        const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
        pen.drawImage(image, 0, 0);
        return [...pen.getImageData(0, 0, image.naturalWidth, image.naturalHeight).data.filter((_, at) => at % 4 == 0)];
    }"""
    for stop in (0, 2):
        card = slide(demo, "confusion", stop)
        assert captions(card) == [f"lr0.003/seed1 step {images[stop]['step']}"]
        logged = np.array(Image.open(io.BytesIO(images[stop]["data"])).convert("RGB"))[..., 0]
        assert card.locator("img").evaluate(reds) == logged.ravel().tolist()
    card.locator("img").click()
    assert "32 \N{MULTIPLICATION SIGN} 32" in demo.page.inner_text("dialog")
    demo.page.keyboard.press("Escape")
    assert captions(demo.press("Latest", card).card("confusion")) == [f"lr0.003/seed1 step {images[-1]['step']}"]


def test_audio_and_text(demo):
    audio = demo.show(tab="media", only=[RUN]).card("hardest/sound").locator("audio")
    assert audio.evaluate("async clip => (await clip.play(), clip.duration)") == pytest.approx(0.256)
    texts = tfwire.read_text(EXAMPLES, runs=RUN)["text"].to_pylist()
    assert demo.card("hardest/answer").locator("pre").text_content() == texts[-1]
    assert slide(demo, "hardest/answer", 0).locator("pre").text_content() == texts[0]


def test_pr_curves(demo):
    curve = tfwire.read_pr_curves(EXAMPLES, runs=RUN, tags="steady/pr_curves").to_pylist()[-1]
    (row,) = demo.show(tab="media", only=[RUN]).hover("steady/pr_curves", 0.9, 0.2)
    at = np.argmin(abs(np.array(curve["thresholds"]) - float(row["threshold"])))
    for name in ("precision", "recall"):
        assert float(row[name]) == pytest.approx(curve[name][at], abs=1e-4)


def test_histograms_over_time_and_across_runs(demo):
    first = tfwire.read_histograms(EXAMPLES, runs=RUN, tags="weights/conv1").to_pylist()[0]
    demo.show(tab="histograms").page.get_by_label("Run", exact=True).select_option(RUN)
    assert captions(slide(demo, "weights/conv1", 0)) == [f"lr0.003/seed1 step {first['step']}"]
    (row,) = demo.hover("weights/conv1", 0.01, 0.1)
    assert row["name"] == str(first["step"]) and float(row["count"]) == first["counts"][0]
    assert float(row["bin"].split()[0]) == pytest.approx(first["edges"][0], rel=0.01)
    assert len(demo.press("All runs at a step").hover("weights/conv1")) == 9


@pytest.fixture(scope="module")
def uneven(open_viewer, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uneven")
    for name, steps in (("short", range(2)), ("long", range(4))):
        with tfwire.SummaryWriter(folder / name) as writer:
            for step in steps:
                writer.add_pr_curve("pr", np.array([0, 1, 1]), np.array([0.2, 0.4, 0.9]), step)
    with tfwire.SummaryWriter(folder / "mesh") as writer:
        writer.add_mesh("cloud", np.zeros((1, 3, 3)))
    texts = [(0, "first"), (1, "second"), (9, "lost in the crash"), (1, "second again"), (2, "third")]
    logs.write(folder / "restarted", [logs.tensor("note", step, text.encode(), "text") for step, text in texts])
    with open_viewer(folder, source) as viewer:
        yield viewer


def test_an_ended_run_is_not_drawn_under_a_later_step(uneven):
    card = uneven.show().card("pr")
    assert (
        captions(card) == ["long step 3", "short step 1"] and card.locator("output").inner_text() == "last of each run"
    )
    assert captions(slide(uneven, "pr", 2)) == ["long step 2", "short ended at step 1"]
    assert [row["name"] for row in uneven.hover("pr")] == ["long"]


def test_text_opens_at_the_newest_and_marks_what_was_superseded(uneven):
    def shown(card):
        return card.locator("pre").inner_text(), "superseded" in card.inner_text()

    assert shown(uneven.show().card("note")) == ("third", False)
    stops = [shown(slide(uneven, "note", stop)) for stop in range(1, 5)]
    assert stops == [("second", True), ("second again", False), ("third", False), ("lost in the crash", True)]
    assert captions(slide(uneven, "note", 2)) == ["restarted step 1 2 of 2"]


def test_kinds_that_are_not_drawn_are_named(uneven):
    assert "Meshes are not drawn (cloud" in uneven.show(tab="notes").card("Not drawn").inner_text()
