import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import tfwire
from tests.events.analysis.sweeps import write_run
from tests.pages import EXAMPLES
from tests.views.series import table_of
from tfwire.views.figures import strokes as figures


@pytest.fixture(scope="module")
def table():
    return tfwire.read_scalars(EXAMPLES / "logs", tags="*loss")


def test_a_chart_for_each_tag_and_a_colour_for_each_run(table):
    figure = tfwire.plot_scalars(table, logy=True, smooth=0.5)
    assert [note.text for note in figure.layout.annotations] == ["eval/loss", "loss"]
    assert (len(figure.data), len({(line.name, line.line.color) for line in figure.data})) == (18, 9)
    assert sum(line.showlegend for line in figure.data) == 9 and figure.layout.yaxis2.type == "log"
    (line,) = (line for line in figure.data if (line.name, line.yaxis) == ("lr0.01/seed0", "y2"))
    expected = tfwire.smooth(tfwire.read_scalars(EXAMPLES / "logs", runs=line.name, tags="loss"), 0.5)
    assert line.y == pytest.approx(expected["value"].to_pylist())


def test_groups_come_from_the_option_or_from_a_grouped_table(table):
    figure = tfwire.plot_scalars(table, group=r"seed\d")
    assert figure.to_json().replace(" (n=3)", "") == tfwire.plot_scalars(tfwire.group_runs(table, r"seed\d")).to_json()
    assert [trace.fill for trace in figure.data] == [None, "toself"] * 6


def test_restarts_lone_points_and_nan_show():
    line, lost = tfwire.plot_scalars(table_of(a=([0, 1, 0, 1, 2], [1, 2, 3, 4, np.nan]))).data
    np.testing.assert_equal(line.y, [1, 2, np.nan, 3, 4, np.nan])
    assert (list(lost.x), list(lost.text)) == ([2], ["nan"])
    assert list(tfwire.plot_scalars(table_of(a=[5])).data[0].marker.size) == [6]


def test_long_curves_are_thinned():
    (line,) = tfwire.plot_scalars(table_of(a=np.arange(100_000) == 777), x="time").data
    assert len(line.y) <= figures.MAX_CURVE_POINTS and line.x[line.y == 1] == pytest.approx(777 * 2 / 3600)


def test_names_are_not_markup():
    figure = tfwire.plot_scalars(table_of("<b>$x$", **{"<a href='x'>": [1]}))
    assert (figure.layout.annotations[0].text, figure.data[0].name) == ("&lt;b&gt;&#36;x&#36;", "&lt;a href='x'&gt;")


def test_too_many_tags_get_a_warning(table, monkeypatch):
    monkeypatch.setattr(figures, "MAX_CHARTS", 1)
    with pytest.warns(tfwire.TfwireWarning, match="first 1 of 2 tags"):
        assert len(tfwire.plot_scalars(table).data) == 9


def test_wrong_input_names_the_cause(table):
    for given, options, cause in [
        ("logs", {}, "takes a table"),
        (table[:0], {}, "no rows"),
        (table.drop_columns("step"), {}, "no column 'step'"),
        (table, {"x": "epoch"}, "no tag matches 'epoch'"),
        (table, {"band": "std"}, "not 'std'"),
        (table, {"by": "seed"}, "hparams="),
        (tfwire.group_runs(table, r"seed\d"), {"x": "time"}, "no wall_time"),
    ]:
        with pytest.raises(tfwire.TfwireError, match=cause):
            tfwire.plot_scalars(given, **options)


def test_a_mean_without_all_its_seeds_is_dotted():
    with pytest.warns(tfwire.TfwireWarning, match="s1 at step 1"):
        whole, short, _ = tfwire.plot_scalars(table_of(s0=[0, 0, 0, 0], s1=[2, 2]), group=r"\d").data
    np.testing.assert_equal([whole.y, short.y], [[1, 1, np.nan, np.nan], [np.nan, 1, 0, 0]])
    assert (short.line.dash, whole.name) == ("dot", "s* (n=2, 1 stopped early)")


def test_outliers_are_marked_at_the_edge_of_both_kinds_of_figure():
    table = table_of(a=[*[1, 2] * 20, 1e6, 1])
    figure = tfwire.plot_scalars(table, outliers=False)
    assert figure.layout.yaxis.range == (0.94, 2.06) and (list(figure.data[1].x), list(figure.data[1].y)) == ([40], [2])
    (axes,) = tfwire.plot_figure(table, outliers=False).axes
    assert axes.get_ylim() == (0.94, 2.06) and (axes.lines[-1].get_marker(), list(axes.lines[-1].get_xdata())) == (
        "^",
        [40],
    )


def test_a_figure_has_the_groups_means_and_a_legend_with_n(table):
    options = {"by": "learning_rate", "hparams": tfwire.read_hparams(EXAMPLES / "logs")}
    figure = tfwire.plot_figure(table, charts=[["loss", "eval/loss"]], labels={"learning_rate": "lr"}, **options)
    (axes,), (legend,) = figure.axes, figure.legends
    assert [text.get_text() for text in legend.get_texts()] == [f"lr={lr} (n=3)" for lr in (0.001, 0.003, 0.01)]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["loss", "eval/loss"]
    rows = tfwire.group_runs(table, **options).to_pylist()
    expected = [row["mean"] for row in rows if (row["group"], row["tag"]) == ("learning_rate=0.01", "eval/loss")]
    assert axes.lines[-1].get_ydata().tolist() == expected and len(axes.collections) == 6


def test_files_for_a_paper(cli, tmp_path):
    write_run(tmp_path / "logs" / "_a$^$", {"$\\x{$": [1, 2, np.nan]})
    for suffix in ("pdf", "png", "svg"):
        assert cli("plot", tmp_path / "logs", "-o", tmp_path / f"f.{suffix}", "--size", "4x2").status == 0
    pdf = (tmp_path / "f.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 288 144 ]" in pdf and b"Type3" not in pdf and b"CreationDate" not in pdf
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG") and ElementTree.parse(tmp_path / "f.svg")
    assert "<!-- _a$^$ (n=1, 1 NaN) -->" in (tmp_path / "f.svg").read_text("utf-8")
    assert cli("plot", tmp_path / "logs", "-o", tmp_path / "f.pdf").status == 1
    assert (tmp_path / "f.pdf").read_bytes() == pdf


def test_without_matplotlib_the_message_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, _, err = cli("plot", EXAMPLES / "logs", "-o", tmp_path / "f.pdf")
    assert status == 1 and "figures extra" in err


@pytest.mark.parametrize("options", [{}, {"logy": True, "outliers": False}])
def test_the_largest_doubles_can_be_drawn(tmp_path, options):
    figure = tfwire.plot_figure(table_of(a=[sys.float_info.max, 1, -sys.float_info.max]), **options)
    figure.savefig(tmp_path / "f.svg")
    assert figure.axes[0].get_ylim()[1] >= figures.MAX_MAGNITUDE
