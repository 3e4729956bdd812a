"""Prescriptions with several rates."""

import json

import numpy as np
import pytest
import rasterio
import shapely
from geodata import grid, read_polygons, write_polygons, write_raster
from hypothesis import given, settings
from hypothesis import strategies as st

import agrizoo
from agrizoo.errors import AgrizooError
from agrizoo.fields.row_weeds import ROW_CLASSES

ON = grid(width=0.1)
CELLS = {"cell": 1, "unit": "L/ha"}
NDVI = np.float32(np.tile(np.arange(60) // 10 / 8 + 0.1, (20, 1)))
"""Six columns of cells, from 0.1 to 0.725."""


def cell_rates(path, shape):
    """Return the rate at the middle of each cell of 10 x 10 pixels, or -1 where the map has no zone."""
    zones, fields, _ = read_polygons(path, ON["crs"])
    rows, columns = 10 * np.indices(shape) + 5
    inside = shapely.contains_xy(zones[:, None, None], *(ON["transform"] @ (columns, rows)))
    return np.where(inside, fields["rate"][:, None, None], -1).max(0).tolist()


@settings(max_examples=8)
@given(st.integers(0, 999), st.lists(st.sampled_from([0, 50, 120.5, 300]), min_size=3, max_size=3), st.booleans())
def test_a_cell_gets_the_highest_rate_of_its_pixels(tmp_path_factory, seed, rates, skip):
    folder, by_value = tmp_path_factory.mktemp("rx"), np.zeros(256)
    mask = np.random.default_rng(seed).choice(np.uint8([0, 1, 2, 3, 4, 255]), (40, 60), p=[0.975, *[0.005] * 5])
    by_value[[1, 2, 3, 4, 255]] = *rates, 80, 0 if skip else 100
    boundary, path = (
        write_polygons(folder / "a.gpkg", [(0, 0, 60, 40)], on=ON),
        write_raster(folder / "a.tif", mask, **ON),
    )
    options = {"rate": [*rates, 80], "unseen": "skip" if skip else 100, "boundary": boundary}
    done = agrizoo.prescribe(path, list("1234"), folder / "rx.shp", **CELLS, **options)
    expected = by_value[mask].reshape(4, 10, 6, 10).max((1, 3))
    assert cell_rates(folder / "rx.shp", (4, 6)) == expected.tolist()
    assert done["product"] == pytest.approx(expected.sum() / 10_000, rel=2e-3)
    assert {row["rate"]: round(row["area_m2"]) for row in done["rates"]} == dict(
        zip(*np.unique_counts(expected), strict=True)
    )


def test_each_rate_has_its_threshold_and_buffer_and_a_missing_class_is_named(tmp_path, capsys):
    mask = np.zeros((10, 70), np.uint8)
    mask[:, 9], mask[:, 35], mask[:6, 55], mask[:6, 56] = 2, 1, 1, 2
    options = {"rate": [10, 30, 20], "threshold": 9, "buffer": 0.2}
    agrizoo.prescribe(write_raster(tmp_path / "a.tif", mask, **ON), list("123"), tmp_path / "a.shp", **CELLS, **options)
    assert cell_rates(tmp_path / "a.shp", (1, 7)) == [[30, 30, 0, 10, 0, 10, 0]]
    assert "no pixel in the field has a class with the rate 20" in capsys.readouterr().err


@pytest.mark.parametrize("value", [255, ROW_CLASSES.index("unknown")])
def test_unknown_plants_are_unseen_ground_whose_rate_the_user_gives_if_there_are_several(value, cli, tmp_path):
    mask = np.zeros((10, 40), np.uint8)
    mask[5, 5::10] = 0, 1, 2, value
    with rasterio.open(path := write_raster(tmp_path / "a.tif", mask, **ON), "r+") as dataset:
        dataset.update_tags(classes=json.dumps(ROW_CLASSES))

    def run(name, words):
        weeds = "--class weed --rate 90 --cell 1 --unit L/ha"
        done = cli("prescribe", path, *f"{weeds} {words}".split(), "--out", tmp_path / f"{name}.shp")
        return done.stderr if done.exit_code else cell_rates(tmp_path / f"{name}.shp", (1, 4))[0]

    assert run("a", "") == [0, 0, 90, 90] and run("b", "--unseen skip") == [0, 0, 90, 0]
    assert "--unseen RATE" in run("c", "--class crop --rate 20")
    assert "--unseen RATE" in run("c", "--class crop --rate 20 --unseen treat")
    assert run("c", "--class crop --rate 20 --unseen 35") == [0, 20, 90, 35]
    if value != 255:
        assert run("d", "--class unknown --rate 5") == [0, 0, 90, 5]


def test_zones_have_equal_areas_unless_breaks_are_given(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.fields.cells.BLOCK", 13)
    bands = np.dstack([1 - NDVI, 1 + NDVI]) / 4
    path = write_raster(tmp_path / "a.tif", bands, "red,nir", **ON)
    done = agrizoo.prescribe(path, None, tmp_path / "a.shp", index="NDVI", rate=[90, 60, 0], **CELLS)
    assert cell_rates(tmp_path / "a.shp", (2, 6)) == [[90, 90, 60, 60, 0, 0]] * 2
    assert done["breaks"] == pytest.approx([0.225, 0.475]) and done["saved_percent"] == pytest.approx(400 / 9)

    path, words = write_raster(tmp_path / "b.tif", NDVI, **ON), "--index ndvi --rate 5 --rate 7 --cell 1 --unit kg/ha"
    outs = ["--out", tmp_path / "b.shp", "--out", tmp_path / "b.html"]
    assert "7 kg/ha on 10.0" in cli("prescribe", path, *words.split(), "--breaks", 0.2, *outs).stdout
    assert cell_rates(tmp_path / "b.shp", (2, 6)) == [[5, 7, 7, 7, 7, 7]] * 2
    assert all(text in (tmp_path / "b.html").read_text() for text in ("<img", "5 kg/ha", "index of 0.2"))


def test_a_cell_is_unseen_if_most_of_it_has_no_index(tmp_path):
    values = NDVI.copy()
    values[2:6, 2:8], values[1:9, 11:19] = np.nan, np.nan
    path, options = write_raster(tmp_path / "a.tif", values, "ndvi", **ON), {"index": "ndvi", "breaks": [0.4]}
    with pytest.raises(AgrizooError, match=r"0\.64\d* m2 of the field has no data"):
        agrizoo.prescribe(path, None, tmp_path / "a.shp", rate=[1, 2], **CELLS, **options)
    agrizoo.prescribe(path, None, tmp_path / "a.shp", rate=[1, 2], unseen=9, **CELLS, **options)
    assert cell_rates(tmp_path / "a.shp", (1, 6)) == [[1, 9, 1, 2, 2, 2]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "either --class"),
        ("--class 1 --index gli", "either --class"),
        ("--class 1 --rate 2", "1 classes and 2 rates"),
        ("--class 1 --class 1 --rate 2", "has two rates"),
        ("--class 1 --unseen nan", "a rate of 0 or more"),
        ("--class 1 --breaks 1", "are for --index"),
        ("--class 1 --format isoxml", "written as a .zip"),
        ("--class 1 --format iso", "'isoxml'"),
        ("--index gli", "two or more zones"),
        ("--index gli --rate 2", "gli needs the bands"),
        ("--index gli --rate 2 --buffer 1", "are for --class"),
        ("--index gli --rate 2 --rate 3 --breaks 0.5,0.2", "must rise"),
        ("--index gli --rate 2 --breaks low", "takes numbers"),
    ],
)
def test_options_that_contradict_each_other_write_nothing(words, message, cli, tmp_path):
    path = write_raster(tmp_path / "a.tif", np.ones((10, 10), np.uint8), **ON)
    done = cli("prescribe", path, *f"--rate 1 --cell 1 --unit L/ha {words}".split(), "--out", tmp_path / "rx.shp")
    assert done.exit_code == 2 and message in done.stderr and list(tmp_path.iterdir()) == [path]
