import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.views import series
from tests.views.series import table_of
from tfwire.views.terminal.axes import TextAxis
from tfwire.views.terminal.plot import Plot

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def draw(table, width=60, height=16, color=False, **options):
    return Plot(color=color).draw(series.picture(table, **options), width, height)


def plain(picture):
    return re.sub(r"\x1b\[[\d;]*m", "", picture).split("\n")


def test_a_whole_picture():
    picture = draw(table_of("loss", up=[0, 2, 4, np.nan, 4], flat=([0, 4], [1, 1])), 40, 12)
    assert picture.split("\n") == [
        "loss  ! 1 NaN or infinite  last 1 .. 4",
        "   4 +                o        !       o",
        "     |            oooo",
        "   2 +        oooo",
        "     |      oo",
        "     |**oooo****************************",
        "   0 +oo",
        "     ++---------------+----------------+",
        "step  0               2                4",
        "** flat   oo up",
    ]


def test_a_one_step_spike_reaches_the_top():
    values = np.zeros(200_000)
    values[100_000] = 1
    assert draw(table_of(a=values)).split("\n")[1] == "   1 +" + " " * 27 + "*"


def test_the_line_breaks_at_a_restart():
    rows = draw(table_of(a=([0, 10, 5, 10], [1, 1, 0, 0]))).split("\n")[1:-3]
    assert ["*" in row for row in rows] == [True, *[False] * (len(rows) - 2), True]


def test_a_band_has_its_edges():
    rows = draw(table_of(s0=[0, 0], s1=[2, 2]), 40, 13, group=r"\d").split("\n")[1:-3]
    assert [row[-1] for row in rows if len(row) > 6] == [".", "*", "."]


def test_the_title_has_the_last_value_as_logged_not_smoothed():
    table = table_of(s0=[100, 100, 1], s1=[100, 100, 3])
    assert draw(table, smooth=0.9).startswith("x  last 1 .. 3  drawn smoothed\n")
    assert draw(table, smooth=0.9, group=r"\d").startswith("x  last 2  drawn smoothed\n")


def test_a_seed_that_ends_is_marked():
    *rows, legend = draw(table_of(s0=[0] * 11, s1=[2] * 6), 47, 12, group=r"\d").split("\n")
    assert legend == "** s* (n=2, 1 stopped early)" and sum(row[6:].count("|") for row in rows[1:-2]) == 1


def test_outliers_are_marked_at_the_edge():
    title, top, *_, bottom, _, _, _ = draw(table_of(a=[*[1, 2] * 20, 1e6, 1, -1e6]), outliers=False).split("\n")
    assert "2 out of range" in title and top.startswith("   2 +") and "^" in top and bottom.endswith("v")


def test_tags_that_share_a_chart_get_their_own_marks():
    table = pa.concat_tables([table_of(tag, a=[1, 2]) for tag in ("loss", "val_loss", "lr")])
    lines = draw(table, 100, 40, charts=["*loss"]).split("\n")
    assert lines[0].startswith("loss, val_loss  last") and lines[-1].split() == [
        "**",
        "a:",
        "loss",
        "oo",
        "a:",
        "val_loss",
        "++",
        "a",
    ]


def test_it_says_how_to_see_the_tags_that_it_left_out():
    table = pa.concat_tables([table_of(f"t{number:02}", a=[1]) for number in range(26)])
    assert draw(table).endswith("and 2 more tags, which --tag NAME draws: t24, t25")


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize(("width", "height", "tags"), [(80, 24, 1), (80, 30, 2), (200, 50, 7), (30, 16, 1)])
def test_it_fits_the_window(width, height, tags, color):
    runs = {f"実験/{'long/' * 30}{n}": [n, 1e6 * n] for n in range(40)}
    table = pa.concat_tables([table_of("損失" * 60 + str(n), **runs) for n in range(tags)])
    lines = plain(draw(table, width, height, color=color))
    assert width - 2 <= max(map(cell_len, lines)) <= width and len(lines) < height
    assert re.match(r"and \d+ more", lines[-1])


def test_names_cannot_drive_the_terminal():
    picture = draw(table_of("\x1b]0;title\x07", **{"\x1b[2J\nrun": [1]}))
    assert "\x1b" not in picture and r"\x1b]0;title\x07" in picture and r"\x1b[2J\nrun" in picture


def test_a_run_keeps_its_colour_when_another_appears():
    plot = Plot()
    before = plot.draw(series.picture(table_of(b=[1, 2])), 60, 16).split("\n")[-1]
    assert before in plot.draw(series.picture(table_of(a=[1], b=[1, 2])), 60, 16)


@given(
    st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(), st.floats()), min_size=1, max_size=6),
    st.booleans(),
    st.sampled_from(["step", "time", "x"]),
    st.booleans(),
)
def test_any_numbers_can_be_drawn(points, logy, x, outliers):
    steps, values, times = zip(*points, strict=True)
    table = table_of(a=(steps, values)).set_column(3, "wall_time", pa.array(times))
    assert max(map(len, plain(draw(table, logy=logy, x=x, outliers=outliers, color=True)))) <= 60


@pytest.mark.parametrize(
    ("values", "options", "labels"),
    [
        ([0, 1], {}, "0 0.2 0.4 0.6 0.8 1"),
        ([0, 2], {"whole": True}, "0 1 2"),
        ([7], {"whole": True}, "6 7 8"),
        ([0, 200_000], {"whole": True}, "0 50k 100k 150k 200k"),
        ([1e-12, 3e-12], {}, "1e-12 1.5e-12 2e-12 2.5e-12 3e-12"),
        ([0.99, 0.9903], {}, "0.99 0.9901 0.9902 0.9903"),
        ([-1, 0, 0.02, 0.9], {"log": True}, "0.02 0.05 0.1 0.2 0.5"),
        ([1e-5, 1], {"log": True}, "1e-5 1e-4 0.001 0.01 0.1 1"),
        ([0.31, 0.52], {"log": True}, "0.35 0.4 0.45 0.5"),
    ],
)
def test_ticks_are_round_and_in_their_place(values, options, labels):
    axis = TextAxis(np.array(values, float), **options)
    shares, texts = zip(*axis.ticks(5), strict=True)
    assert " ".join(texts) == labels
    assert shares == pytest.approx(axis.share(np.array([float(text.replace("k", "e3")) for text in texts])))
