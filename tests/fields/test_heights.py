import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from geodata import grid, table, true_area, write_polygons, write_raster
from rasterio import warp

import agrizoo
from agrizoo.errors import AgrizooError

ON = grid(width=0.05)
ROWS, COLUMNS = np.indices((200, 240))
PLOTS = [(20, 20, 100, 180), (120, 20, 220, 180)]
CROP = np.zeros((200, 240))
CROP[20:180, 20:100] = np.random.default_rng(0).uniform(0.2, 0.6, (160, 80))
CROP[20:180, 120:220] = (ROWS[20:180, :100] % 16 < 8) * 0.9


def terrain(x, y):
    """The ground at map coordinates: a slope with a gentle swell."""
    columns, rows = ~ON["transform"] @ (x, y)
    return 400 + 0.002 * columns - 0.001 * rows + 0.03 * np.sin(columns / 70)


GROUND = terrain(*(ON["transform"] @ (COLUMNS + 0.5, ROWS + 0.5)))


def raster(path, values, **options):
    return write_raster(path, np.float32(values), **ON | options)


@pytest.fixture
def measure(tmp_path):
    def run(surface=None, plots=PLOTS, **options):
        surface = surface or raster(tmp_path / "dsm.tif", GROUND + CROP)
        plots = write_polygons(tmp_path / "plots.gpkg", plots, on=ON)
        return agrizoo.measure_heights(surface, tmp_path / "out", plots=plots, **options)

    return run


def assert_true_heights(rows, tolerance):
    for row, (left, top, right, bottom) in zip(rows, PLOTS, strict=True):
        heights = CROP[top:bottom, left:right]
        found = [
            row["height_p95_m"],
            row["height_mean_m"],
            row["volume_m3"] / true_area((left, top, right, bottom), ON),
        ]
        assert found == pytest.approx([np.percentile(heights, 95), heights.mean(), heights.mean()], abs=tolerance)


@pytest.mark.parametrize(
    ("system", "layout"),
    [(("EPSG:32632", 0.31), {"tiled": True}), (("EPSG:4326", 3e-6, 2e-6), {}), (("EPSG:32632", 0.04), {})],
)
def test_the_ground_may_be_on_any_grid_and_the_blocks_change_nothing(system, layout, measure, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.imagery.layers.BLOCK", 70)
    monkeypatch.setattr("agrizoo.imagery.layers.MAX_READ_PIXELS", 8000)
    other = grid(*system, lon=8.68199, lat=47.44901)
    xs, ys = other["transform"] @ tuple(np.indices((350, 350))[::-1].reshape(2, -1) + 0.5)
    heights = terrain(*np.array(warp.transform(other["crs"], ON["crs"], xs, ys))).reshape(350, 350)
    surface = raster(tmp_path / "dsm.tif", GROUND + CROP, **layout)
    assert_true_heights(measure(surface, ground=raster(tmp_path / "dtm.tif", heights, **other)), 0.002)


def test_the_soil_of_a_mask_gives_the_ground_although_some_of_it_is_shadow(measure, tmp_path):
    mask = np.uint8(CROP > 0)
    mask[60:75, 45:70] = 0
    coarser = ON | {"transform": ON["transform"] @ Affine.scale(2)}
    assert_true_heights(measure(mask=write_raster(tmp_path / "mask.tif", mask[::2, ::2], **coarser)), 0.01)


def test_a_mask_levels_a_ground_model_from_another_flight(measure, tmp_path):
    ground = raster(tmp_path / "dtm.tif", GROUND - 47 + 0.001 * ROWS)
    with pytest.raises(AgrizooError, match="different levels"):
        measure(ground=ground)
    assert_true_heights(
        measure(ground=ground, mask=write_raster(tmp_path / "mask.tif", np.uint8(CROP > 0), **ON)), 0.002
    )


@pytest.mark.parametrize(("hole", "nodata"), [(np.nan, None), (-9999, None), (0, None), (401, 401)])
def test_pixels_without_a_height_are_left_out(hole, nodata, measure, tmp_path):
    surface = raster(tmp_path / "dsm.tif", np.where(ROWS < 60, hole, GROUND + 0.5), nodata=nodata)
    plots = [PLOTS[0], (200, 100, 280, 150), (0, 0, 50, 50), (900, 0, 950, 50)]
    rows = measure(surface, plots, ground=raster(tmp_path / "dtm.tif", GROUND))
    assert [row["valid_percent"] for row in rows] == [pytest.approx(75), pytest.approx(50), 0, None]
    assert [row["height_p95_m"] for row in rows] == [0.5, 0.5, None, None]


def test_heights_in_other_units(measure, tmp_path):
    surface = raster(tmp_path / "dsm.tif", (GROUND + CROP) / 0.3048)
    with rasterio.open(surface, "r+") as target:
        target.units = ("ft",)
    ground = write_raster(tmp_path / "dtm.tif", np.int32((GROUND * 1000).round()), **ON)
    with pytest.raises(AgrizooError, match="--z-unit"):
        measure(surface, ground=ground)
    assert_true_heights(measure(surface, ground=ground, z_unit="mm"), 0.002)


def test_the_command_writes_a_table_and_a_report(cli, tmp_path):
    dsm, dtm = raster(tmp_path / "dsm.tif", GROUND + CROP), raster(tmp_path / "dtm.tif", GROUND)
    options = [
        "--plots",
        write_polygons(tmp_path / "a.gpkg", PLOTS, on=ON, entry=["007", "<b>"]),
        "--out",
        tmp_path / "o",
    ]
    assert_true_heights(json.loads(cli("height", dsm, "--ground", dtm, *options, "--json").stdout)["results"], 0.001)
    page = (tmp_path / "o/report.html").read_text("utf-8")
    assert page.count("<path") == 2 and "&lt;b&gt;" in page

    plants = write_raster(tmp_path / "closed.tif", np.ones((200, 240), np.uint8), **ON)
    for wrong, message in [
        ([dtm, "--ground", dsm], "not swapped"),
        ([dsm], "need the ground"),
        ([dsm, "--ground", plants], "goes with --mask"),
        ([dsm, "--mask", plants], "too little soil"),
    ]:
        done = cli("height", *wrong, *options)
        assert done.exit_code == 2 and message in done.stderr
    assert [(row["entry"], row["height_p95_m"]) for row in table(tmp_path / "o/plots.csv")][1] == ("<b>", "0.9")
