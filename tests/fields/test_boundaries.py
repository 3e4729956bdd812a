"""Boundaries and plots as terminals and GIS programs write them."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from geodata import grid, painted, table, write_polygons, write_raster
from rasterio.crs import CRS

import agrizoo
from agrizoo.errors import ImageError
from agrizoo.fields.boundaries import read_boundary
from agrizoo.imagery.image import Grid
from agrizoo.imagery.vectors import Features, read_polygons, write_features

FIELD, POND, HEADLAND = shapely.box(0, 0, 100, 100), shapely.box(10, 10, 30, 30), shapely.box(5, 5, 95, 95)
LINE, FLAG = shapely.LineString([(5, -50), (5, 150)]), shapely.Point(50, 50)
LOCAL = 'LOCAL_CS["Local Coordinates (m)",LOCAL_DATUM["Local Datum",0],UNIT["metre",1]]'
FEET = LOCAL.replace('"metre",1', '"foot",0.3048')


def area(path):
    return round(read_boundary(path, Grid((100, 100), CRS.from_string(grid()["crs"]), grid()["transform"])).area, -1)


@pytest.mark.parametrize(
    ("shapes", "names", "expected"),
    [
        ([POND, FIELD, LINE, FLAG], "abcd", 9600),
        ([shapely.MultiPolygon([FIELD, POND])], "a", 9600),
        ([shapely.GeometryCollection([FIELD, LINE, FLAG])], "a", 10_000),
        ([FIELD, FIELD, shapely.box(100, 0, 110, 100)], "abc", 11_000),
        ([FIELD, shapely.box(85, 0, 105, 20)], "ab", 9700),
        ([FIELD, shapely.box(95, 0, 200, 20)], ["North", "Obstacle 2"], 9900),
        ([FIELD, HEADLAND, POND], ["North", "Headland", "Pond"], 9600),
        ([FIELD - POND, shapely.box(10, 10, 20, 20)], "ab", 9700),
        ([shapely.LineString(FIELD.exterior), shapely.LineString(POND.exterior), LINE], "abc", 9600),
    ],
)
@pytest.mark.parametrize("suffix", ["gpkg", "kml"])
def test_a_boundary_is_its_field_without_its_obstacles(shapes, names, expected, suffix, tmp_path):
    assert area(write_polygons(tmp_path / f"a.{suffix}", shapes, kind=list(names))) == expected


def test_a_zip_may_have_a_shapefile_for_each_kind_of_shape(tmp_path):
    for name, shape in (("field", FIELD), ("obstacles", shapely.box(90, 0, 200, 10)), ("lines", LINE)):
        write_polygons(tmp_path / f"{name}.shp", [shape])
    files = list(tmp_path.iterdir())
    with zipfile.ZipFile(tmp_path / "a!.zip", "w") as archive:
        for file in files:
            archive.write(file, file.name)
    assert area(tmp_path / "a!.zip") == 9900


def test_the_ground_that_a_terminal_has_worked_is_no_obstacle(tmp_path):
    for name, shape in (("Boundaries", FIELD), ("Sections", POND)):
        write_polygons(tmp_path / f"{name}.shp", [shape])
    assert area(Path(shutil.make_archive(tmp_path.parent / tmp_path.name, "zip", tmp_path))) == 10_000


def test_a_polygon_across_the_edge_is_named_as_a_possible_obstacle(tmp_path, capsys):
    assert area(write_polygons(tmp_path / "a.gpkg", [FIELD, shapely.box(95, 0, 115, 20)])) == 10_300
    assert "If it is an obstacle" in capsys.readouterr().err


@pytest.mark.parametrize(("shapes", "message"), [([FIELD, HEADLAND], "obstacles or parts"), ([LINE], "open lines")])
def test_an_ambiguous_boundary_is_refused(shapes, message, tmp_path):
    with pytest.raises(ImageError, match=message):
        area(write_polygons(tmp_path / "a.gpkg", shapes))


@pytest.mark.parametrize("name", ["!trial/a.gpkg", "a!b;c.shp", "wow!/x!.zip", "a;b?.geojson"])
def test_any_path_is_written_and_read_where_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / name
    write_features(path, Features(path, np.array([shapely.box(8, 47, 9, 48)]), {"plot": [7]}, "EPSG:4326"))
    assert read_polygons(path).attributes == {"plot": [7]}
    assert {file.with_suffix("") for file in tmp_path.rglob("*") if file.is_file()} == {path.with_suffix("")}


def test_polygons_are_written_into_a_folder_with_an_exclamation_mark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ortho = write_raster(tmp_path / "a.tif", painted(np.pad(np.ones((8, 8)), (0, 24)) + np.pad(np.ones((8, 8)), 12)))
    agrizoo.predict("threshold.exg", ortho, "new!", polygons=True)
    assert len(read_polygons(tmp_path / "new!/a.gpkg").geometries) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"a.tif", "new!"}


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("suffix", "crs", "unit"),
    [("gpkg", LOCAL, 1), ("shp", LOCAL, 1), ("gpkg", FEET, 0.3048), ("shp", None, 1), ("geojson", None, 1)],
)
def test_plots_are_measured_in_a_local_crs(suffix, crs, unit, tmp_path):
    plants = np.pad(np.ones((16, 32)), ((0, 16), (0, 0)))
    ortho = write_raster(tmp_path / "a.tif", painted(plants), crs=LOCAL, transform=Affine(0.5, 0, 0, 0, -0.5, 16))
    plots = shapely.to_wkb([shapely.box(*np.divide([2, 4, 6, 12], unit))])
    pyogrio.raw.write(tmp_path / f"plots.{suffix}", plots, [], [], geometry_type="Polygon", crs=crs)
    agrizoo.predict("threshold.exg", ortho, tmp_path / "out", plots=tmp_path / f"plots.{suffix}")
    assert float(table(tmp_path / "out/plots.csv")[0]["plant_m2"]) == 16


@pytest.mark.parametrize(("suffix", "crs", "unit"), [("gpkg", "local", 1), ("shp", "local", 1), ("gpkg", FEET, 0.3048)])
def test_plots_are_laid_out_in_a_local_crs(suffix, crs, unit, tmp_path):
    plants, place = np.pad(np.ones((16, 32)), ((0, 16), (0, 0))), Affine(0.5, 0, 900_000, 0, -0.5, 16)
    ortho = write_raster(tmp_path / "a.tif", painted(plants), crs=LOCAL, transform=place)
    corners = np.divide([place @ corner for corner in ((0, 0), (32, 0), (32, 32), (0, 32))], unit)
    agrizoo.lay_out_plots(corners.tolist(), 2, 1, tmp_path / f"plots.{suffix}", crs=crs, inset=1)
    agrizoo.predict("threshold.exg", ortho, tmp_path / "out", plots=tmp_path / f"plots.{suffix}")
    assert [float(row["plant_m2"]) for row in table(tmp_path / "out/plots.csv")] == [6 * 14, 0]
