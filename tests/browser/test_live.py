"""The page beside a run that is going on."""

import shutil

import tfwire
from tests import logs
from tests.browser.programs import file_url
from tests.client import between_looks


def wait_for_points(viewer, tag, count):
    viewer.page.locator(f"[data-tag={tag}][data-points='{count}'][data-state=drawn]").wait_for()


def test_new_logs_points_runs_and_deletions_appear(open_viewer, tmp_path):
    with open_viewer(tmp_path / "logs") as viewer:
        assert "Nothing has been logged yet" in viewer.page.inner_text("main")
        file = logs.write(tmp_path / "logs/b", logs.curve("loss", range(3)))
        wait_for_points(viewer, "loss", 3)
        color = viewer.legend()["b"]
        logs.append(file, [logs.scalar("loss", 3, 0.25), logs.scalar("fresh", 3)])
        wait_for_points(viewer, "loss", 4)
        wait_for_points(viewer, "fresh", 1)
        assert viewer.keys("loss", "End").tip()[0]["value"] == "0.25"
        logs.write(tmp_path / "logs/a", logs.curve("loss", range(10)))
        wait_for_points(viewer, "loss", 14)
        assert list(viewer.legend()) == ["a", "b"] and viewer.legend()["b"] == color != viewer.legend()["a"]

        viewer.show(tab="table", columns=["loss"], runs="loss < 5")
        assert viewer.rows() == [["b", "0.25"]]
        logs.append(file, [logs.scalar("loss", 4, 0.125)])
        viewer.page.get_by_role("cell", name="0.125").wait_for()
        between_looks(shutil.rmtree, tmp_path / "logs/a")
        wait_for_points(viewer.show(), "loss", 5)


def test_a_lost_connection_is_shown_and_mended(open_viewer, tmp_path):
    file = logs.write(tmp_path / "run", logs.curve("loss", range(3)))
    with open_viewer(tmp_path, token="a-fixed-token", path_prefix="/some/prefix") as viewer:
        viewer.server.close()
        viewer.page.get_by_role("alert").get_by_text("connection to the server is lost").wait_for()
        logs.append(file, logs.curve("loss", [3]))
        logs.write(tmp_path / "earlier", logs.curve("other", range(2)))
        with tfwire.serve(tmp_path, port=viewer.server.port, token="a-fixed-token", path_prefix="/some/prefix"):
            wait_for_points(viewer, "loss", 4)
            assert viewer.hover("loss")[0]["name"] == "run" and viewer.page.inner_text(".status") == "Live"
        with tfwire.serve(tmp_path, port=viewer.server.port, path_prefix="/some/prefix"):
            viewer.page.get_by_role("alert").get_by_text("needs its token").wait_for()


def test_damage_is_shown(open_viewer, tmp_path):
    file = logs.write(tmp_path / "run", logs.curve("loss", range(100)))
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    with open_viewer(tmp_path) as viewer:
        wait_for_points(viewer, "loss", 99)
        viewer.page.locator("nav a:has(.bad)").click()
        assert logs.NAME in viewer.card("Problems").inner_text()


def test_of_ten_thousand_tags_few_are_made_and_any_is_found(open_viewer, tmp_path):
    logs.write(tmp_path, [logs.scalar(f"layer{number // 500}/unit{number}", 0) for number in range(10_000)])
    with open_viewer(tmp_path) as viewer:
        assert viewer.page.locator("[data-tag]").count() <= 120
        viewer.page.get_by_role("button", name="layer0/ 500").click()
        assert viewer.texts("h3")[0] == "layer1/unit500" and viewer.view == {"closed": '["layer0/"]'}
        assert viewer.type("Search tags", "unit9999").texts("h3") == ["layer19/unit9999"]


def test_new_values_do_not_swallow_a_click(open_viewer, tmp_path):
    file = logs.write(tmp_path / "run", logs.curve("loss", range(3)))
    with open_viewer(tmp_path, view={"tab": "table"}) as viewer:
        heading = viewer.page.get_by_label("Statistic of loss").element_handle()
        viewer.page.get_by_role("button", name="loss", exact=True).hover()
        viewer.page.mouse.down()
        logs.append(file, [logs.scalar("loss", 3, 0.125)])
        viewer.page.get_by_role("cell", name="0.125").wait_for()
        assert heading.is_visible()
        viewer.page.mouse.up()
        assert viewer.view["sort"] == "tag:loss"


def test_a_notebooks_frame_works_without_a_cookie(open_viewer, tmp_path):
    logs.write(tmp_path / "logs", logs.curve("loss", range(3)))
    with open_viewer(tmp_path / "logs", "serve") as viewer:
        # A page that is a file is another site than the server, so the frame gets no cookie.
        (tmp_path / "notebook.html").write_text(viewer.server._repr_html_())
        with viewer.page.context.browser.new_page() as notebook:
            notebook.goto(file_url(tmp_path / "notebook.html"))
            notebook.frame_locator("iframe").locator("[data-points='3'][data-state=drawn]").wait_for()
