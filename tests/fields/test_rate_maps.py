"""Prescriptions from masks and places that are out of the ordinary."""

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine

import agrizoo
from agrizoo.errors import UsageError
from agrizoo.imagery.vectors import read_polygons

SPRAY = {"cell": 2, "rate": 100, "unit": "L/ha"}


def save_mask(path, value=1, **options):
    """A field of 20 m with longitude 180 through its middle, and the class on its western 70 %."""
    x, y = pyproj.Transformer.from_crs("EPSG:4326", "EPSG:32760", always_xy=True).transform(180, -16.8)
    grid = "EPSG:32760", Affine(0.5, 0, x - 10, 0, -0.5, y + 10)
    with rasterio.open(path, "w", "GTiff", 40, 40, 1, *grid, "uint8", **options) as mask:
        mask.write(np.tile(np.uint8(np.arange(40) < 28) * np.uint8(value), (40, 1)), 1)
    return path


def test_zones_are_cut_at_the_antimeridian_and_a_raster_runs_past_it(tmp_path):
    agrizoo.prescribe(save_mask(tmp_path / "a.tif"), "1", [tmp_path / "rx.shp", tmp_path / "rx.tif"], **SPRAY)
    zones = read_polygons(tmp_path / "rx.shp")
    treated, square_metres = np.array(zones.attributes["rate"]) > 0, 106_590 * 110_670  # of a square degree there
    assert np.abs(shapely.bounds(zones.geometries)).max() == 180 and treated.sum() == 2
    assert shapely.area(zones.geometries) * square_metres == pytest.approx(zones.attributes["area_m2"], rel=0.01)
    assert shapely.area(zones.geometries[treated]).sum() * square_metres == pytest.approx(280, rel=0.01)
    with rasterio.open(tmp_path / "rx.tif") as rates:
        assert (rates.read(1) > 0).sum() * np.prod(rates.res) * square_metres == pytest.approx(280, rel=0.05)


@pytest.mark.parametrize("number", ["1", "255"])
def test_white_is_the_class_of_a_black_and_white_mask(number, tmp_path):
    done = agrizoo.prescribe(save_mask(tmp_path / "a.tif", 255), number, tmp_path / "rx.shp", **SPRAY)
    assert (done["field_m2"], done["treated_m2"]) == pytest.approx((400, 280), rel=0.01)


def test_a_class_that_a_mask_cannot_show_is_not_passed_over(tmp_path, capsys):
    path = save_mask(tmp_path / "a.tif", 255, nodata=255)
    with pytest.raises(UsageError, match="255 means no data"):
        agrizoo.prescribe(path, "255", tmp_path / "rx.shp", **SPRAY)
    agrizoo.prescribe(path, "1", tmp_path / "rx.shp", **SPRAY)
    assert "no pixel" in capsys.readouterr().err
