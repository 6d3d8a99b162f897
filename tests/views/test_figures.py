import numpy as np
import pytest

import tfwire
from tests.pages import EXAMPLES
from tests.views.series import table_of
from tfwire.errors import UsageError
from tfwire.views.figures import notebook as figures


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
    assert figure.to_json() == tfwire.plot_scalars(tfwire.group_runs(table, r"seed\d")).to_json()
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
        (table, {"x": "epoch"}, "'step' or 'time'"),
        (tfwire.group_runs(table, r"seed\d"), {"x": "time"}, "no wall_time"),
    ]:
        with pytest.raises(UsageError, match=cause):
            tfwire.plot_scalars(given, **options)
