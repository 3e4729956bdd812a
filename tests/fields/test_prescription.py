import json

import numpy as np
import pytest
import rasterio
import shapely
from geodata import grid, painted, read_polygons, true_area, write_polygons, write_raster
from hypothesis import given, settings
from hypothesis import strategies as st

import agrizoo
from agrizoo.errors import AgrizooError

ON = grid(width=0.1)
WEEDS = np.zeros((200, 300), np.uint8)
WEEDS[20:40, 40:80], WEEDS[110, 218] = 1, 1  # two whole cells of 2 m, and a pixel 0.1 m from its cell's right edge
RATE = {"cell": 2, "rate": 150, "unit": "L/ha"}


def treated(path, on=ON):
    """Return the treated area, in pixel coordinates."""
    shapes, fields, crs = read_polygons(path, on["crs"])
    assert crs == "EPSG:4326" and set(fields["rate"]) <= {0, 150} and shapely.is_valid(shapes).all()
    return shapely.transform(
        shapely.union_all(shapes[fields["rate"] > 0]), lambda xy: np.transpose(~on["transform"] @ tuple(xy.T))
    )


def same(found, *boxes):
    return found.symmetric_difference(shapely.union_all([shapely.box(*box) for box in boxes])).area < 1


def test_from_an_orthomosaic_to_both_maps(cli, tmp_path):
    agrizoo.predict(
        "threshold.exg", write_raster(tmp_path / "a.tif", painted(WEEDS), **ON), tmp_path / "out", engine="torch"
    )
    command = ["prescribe", tmp_path / "out/a.tif", "--class", "Plant", "--cell", 2, "--rate", 150, "--unit", "L/ha"]
    done = json.loads(cli(*command, "--out", tmp_path / "rx.shp", "--out", tmp_path / "rx.tif", "--json").stdout)
    assert same(treated(tmp_path / "rx.shp"), (40, 20, 80, 40), (200, 100, 220, 120))
    cell = true_area((0, 0, 20, 20), ON)
    found = [done[key] for key in ("field_m2", "treated_m2", "product", "product_saved", "saved_percent")]
    assert found == pytest.approx([150 * cell, 3 * cell, 3 * cell * 0.015, 147 * cell * 0.015, 98], rel=1e-4)
    with rasterio.open(tmp_path / "rx.tif") as rates:
        assert (rates.crs, rates.dtypes) == ("EPSG:4326", ("float32",))
        places = rasterio.warp.transform(
            ON["crs"], rates.crs, *(ON["transform"] @ np.array([[50, 210, 150], [30, 110, 30]]))
        )
        assert [value for [value] in rates.sample(zip(*places, strict=True))] == [150, 150, 0]
        world = list(map(float, (tmp_path / "rx.tfw").read_text().split()))
        assert world == pytest.approx([rates.res[0], 0, 0, -rates.res[1], *rates.xy(0, 0)], abs=1e-12)
    assert "not overwritten" in cli(*command, "--out", tmp_path / "rx.shp").stderr
    assert "98.0 %" in cli(*command, "--out", tmp_path / "rx.zip").stdout


@pytest.mark.parametrize(
    ("options", "boxes"),
    [
        ({"threshold": 1}, [(40, 20, 80, 40)]),
        ({"buffer": 0.09}, [(20, 0, 100, 60), (200, 100, 220, 120)]),
        ({"buffer": 0.11}, [(20, 0, 100, 60), (200, 100, 240, 120)]),
    ],
)
def test_the_threshold_and_the_buffer(options, boxes, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.fields.cells.BLOCK", 70)
    agrizoo.prescribe(write_raster(tmp_path / "a.tif", WEEDS, **ON), "1", tmp_path / "rx.shp", **RATE, **options)
    assert same(treated(tmp_path / "rx.shp"), *boxes)


def test_an_area_without_data_is_never_clean_unless_the_user_says_so(tmp_path):
    mask = np.zeros_like(WEEDS)
    mask[:, :40], mask[100:105, 100:105] = 255, 255  # a border, and a hole
    path = write_raster(tmp_path / "a.tif", mask, nodata=255, **ON)
    done = agrizoo.prescribe(path, "1", tmp_path / "a.shp", **RATE)
    assert same(treated(tmp_path / "a.shp"), (100, 100, 120, 120))
    assert (done["field_m2"], done["treated_as_unseen_m2"]) == pytest.approx((520, 4), rel=1e-3)

    boundary = write_polygons(tmp_path / "field.gpkg", [(30, 0, 330, 50)], on=ON)
    done = agrizoo.prescribe(path, "1", tmp_path / "b.shp", **RATE, boundary=boundary)
    assert same(treated(tmp_path / "b.shp"), (30, 0, 40, 50), (300, 0, 330, 50))
    assert done["field_m2"] == pytest.approx(150, rel=1e-3)
    assert agrizoo.prescribe(path, "1", tmp_path / "c.shp", **RATE, boundary=boundary, unseen="skip")["treated_m2"] == 0


@settings(max_examples=12)
@given(
    st.integers(0, 999),
    st.floats(0.3, 5),
    st.floats(0, 3),
    st.sampled_from([("EPSG:4326", 1.3e-6, 9e-7), ("EPSG:3857", 0.148, 0.148)]),
)
def test_every_weed_and_its_buffer_are_treated_and_little_else(tmp_path_factory, seed, cell, buffer, system):
    folder, on, mask = tmp_path_factory.mktemp("rx"), grid(*system), np.zeros_like(WEEDS)
    rows, columns = np.random.default_rng(seed).integers(200, size=(2, 3))
    mask[rows, columns] = 1
    options = RATE | {"cell": cell, "buffer": buffer}
    agrizoo.prescribe(write_raster(folder / "a.tif", mask, **on), "1", folder / "rx.shp", **options)
    found, weeds = treated(folder / "rx.shp", on), shapely.multipoints(np.transpose([columns, rows]) + 0.5)
    assert found.buffer(1e-3).covers(weeds.buffer(max(0.01, 9.7 * buffer)).intersection(shapely.box(0, 0, 300, 200)))
    assert weeds.buffer(10.3 * (buffer + 2 * 1.42 * cell)).covers(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "litres"}, "such as L/ha"),
        ({"cell": 0.01}, "smaller than a pixel"),
        ({"rate": -1}, "above 0"),
        ({"classes": "weed"}, "no class 'weed'"),
        ({"out": "rx.txt"}, "its extension"),
    ],
)
def test_an_invalid_option_writes_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AgrizooError, match=message):
        agrizoo.prescribe(
            write_raster(tmp_path / "a.tif", WEEDS, **ON), **RATE | {"classes": "1", "out": "rx.shp"} | options
        )
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


def test_a_speckled_field_gives_valid_zones_that_add_up(tmp_path):
    mask = np.uint8(np.random.default_rng(0).random((60, 60)) < 0.5)
    boundary = write_polygons(tmp_path / "field.gpkg", [shapely.Point(30, 30).buffer(25)], on=ON)
    options = RATE | {"cell": 0.1, "boundary": boundary}
    done = agrizoo.prescribe(write_raster(tmp_path / "a.tif", mask, **ON), "1", tmp_path / "rx.shp", **options)
    rows, columns = np.indices(mask.shape) + 0.5
    inside = np.hypot(rows - 30, columns - 30) < 24.9
    assert np.array_equal(shapely.contains_xy(treated(tmp_path / "rx.shp"), columns, rows)[inside], mask[inside])
    assert done["field_m2"] == pytest.approx(np.pi * 2.5**2, rel=0.003)
