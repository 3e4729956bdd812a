"""Sizes, borders and numbers of a trial's plots, and their picture."""

import json

import numpy as np
import pytest
import shapely
from geodata import UTM, grid, painted, read_polygons, write_raster
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.errors import AgrizooError
from agrizoo.fields.trial_grid import numbering

ORIGIN = np.array([500_000, 5_300_000])
CORNERS = ORIGIN + np.array([(0, 11), (14, 11), (14, 0), (0, 0)])  # from the north-west, clockwise


def boxes(path):
    return shapely.bounds(read_polygons(path)[0]) - np.tile(ORIGIN, 2)


@pytest.mark.parametrize(
    ("corners", "sizes"),
    [
        (CORNERS, {"gap": 1, "alley": 3}),
        (CORNERS, {"plot_width": 4, "plot_length": 4}),
        (CORNERS, {"plot_width": 13.123, "gap": 3.281, "alley": 9.843, "units": "ft"}),
        (ORIGIN + np.array([(0, 11), (2, 11), (9, 3)]), {"plot_width": 4, "plot_length": 4, "gap": 1, "alley": 3}),
    ],
)
def test_sizes_and_spaces_give_the_same_plots_however_they_are_stated(corners, sizes, tmp_path):
    agrizoo.lay_out_plots(corners, 2, 3, tmp_path / "a.gpkg", crs=UTM, **sizes)
    expected = [(x, y, x + 4, y + 4) for y in (7, 0) for x in (0, 5, 10)]
    np.testing.assert_allclose(boxes(tmp_path / "a.gpkg"), expected, atol=0.01)


@pytest.mark.parametrize(("start", "x", "y"), [("nw", 2, 2), (2, 10, 2), ("SE", 10, 1), ("sw", 2, 1), ("3", 10, 1)])
def test_the_first_plot_is_inside_the_border_at_the_starting_corner(start, x, y, tmp_path):
    options = {"crs": UTM, "border_rows": 1, "border_columns": 1, "start": start}
    plots = agrizoo.lay_out_plots(CORNERS, 2, 5, tmp_path / "a.gpkg", **options)
    assert len(plots) == 10 and plots[0] == {"plot": 1, "row": 1, "column": 1}
    np.testing.assert_allclose(boxes(tmp_path / "a.gpkg")[0], [x, 2.75 * y, x + 2, 2.75 * (y + 1)], atol=0.01)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"by_column": True, "serpentine": True}, [[1, 4, 5], [2, 3, 6]]),
        ({"block_size": 3, "serpentine": True}, [[101, 102, 103], [203, 202, 201]]),
        ({"block_size": 3, "serpentine": True, "restart": True}, [[101, 102, 103], [201, 202, 203]]),
        ({"block_size": 2, "by_column": True}, [[101, 201, 301], [102, 202, 302]]),
    ],
)
def test_the_orders_of_numbering(options, field, tmp_path):
    plots = agrizoo.lay_out_plots(CORNERS, 2, 3, tmp_path / "a.gpkg", crs=UTM, **options)
    assert [plot["plot"] for plot in plots] == [field[plot["row"] - 1][plot["column"] - 1] for plot in plots]
    assert [box[0] // 4.6 for box in boxes(tmp_path / "a.gpkg") + 0.01] == [plot["column"] - 1 for plot in plots]


@given(st.integers(1, 60), st.integers(1, 6), st.integers(1, 3), st.booleans())
def test_a_serpentine_walk_visits_each_plot_once_by_single_steps(rows, columns, blocks, by_column):
    table = numbering(
        (rows * blocks, columns), serpentine=True, by_column=by_column, block_size=rows * columns, restart=False
    )
    assert len(set(zip(table["row"], table["column"], strict=True))) == rows * columns * blocks
    assert (np.diff(table["plot"]) > 0).all() and (
        abs(np.diff(table["row"])) + abs(np.diff(table["column"])) == 1
    ).all()


@pytest.mark.parametrize("book", ["Range,Row,gid\n2,1,c\n1,2,b\n1,1,a\n2,2,d", "Plot,gid\n201,c\n102,b\n101,a\n202,d"])
def test_ranges_rows_and_blocks_meet_the_field_book(book, cli, tmp_path):
    (tmp_path / "book.csv").write_text(book)
    options = ["--ranges", 2, "--rows", 2, "--block-size", 2, "--field-book", tmp_path / "book.csv", "--json"]
    done = cli("plots", "--corners", *CORNERS.ravel(), "--crs", UTM, *options, "--out", tmp_path / "a.gpkg")
    assert json.loads(done.stdout)["plots"][2] == {"plot": 201, "range": 2, "row": 1, "block": 2, "gid": "c"}


def test_the_picture_shows_the_plots_where_they_are(tmp_path):
    plants = np.zeros((200, 200), bool)
    plants[50:150, 50:100] = True
    mosaic = write_raster(tmp_path / "ortho.tif", painted(plants))
    corners = np.transpose(grid()["transform"] @ np.array([[50, 150, 150, 50], [50, 50, 150, 150]]))
    agrizoo.lay_out_plots(corners, 1, 2, tmp_path / "a.gpkg", crs=UTM, mosaic=mosaic)
    red, green, blue = np.asarray(Image.open(tmp_path / "a.preview.jpg"), int).transpose(2, 0, 1)
    first, crop = (np.argwhere(each) for each in ((red + blue > 400) & (green < 100), (green - red > 90)))
    np.testing.assert_allclose([first.min(0), first.max(0)], [crop.min(0), crop.max(0)], atol=12)
    with pytest.raises(AgrizooError, match="none of the plots lies on it"):
        agrizoo.lay_out_plots(CORNERS, 1, 2, tmp_path / "b.gpkg", crs=UTM, mosaic=mosaic)
    assert not list(tmp_path.glob("b.*"))


@pytest.mark.parametrize(
    ("corners", "options", "message"),
    [
        (CORNERS, {"plot_width": 13}, "take 39 m, but that side of the trial is 14"),
        (CORNERS, {"plot_width": 4, "gap": 0}, "take 12 m"),
        (CORNERS, {"alley": 12}, "no room"),
        (CORNERS, {"alley": np.nan}, "0 or more"),
        (CORNERS, {"block_size": 4}, "whole blocks"),
        (CORNERS, {"restart": True}, "needs --serpentine"),
        (ORIGIN + np.array([(0, 0), (1, 0), (2, 0)]), {"plot_width": 1, "plot_length": 1}, "one line"),
        (ORIGIN + np.array([(0, 9), (9, 0), (0, -9), (-9, 0)]), {"start": "nw"}, "two corners could be"),
    ],
)
def test_a_layout_that_contradicts_itself_is_refused(corners, options, message, tmp_path):
    with pytest.raises(AgrizooError, match=message):
        agrizoo.lay_out_plots(corners, 2, 3, tmp_path / "a.gpkg", crs=UTM, **options)
