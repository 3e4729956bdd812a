"""Identifiers and cells arrive as they were typed, in every vector format."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from geodata import painted, table, write_raster
from rasterio.crs import CRS

import agrizoo
from agrizoo.errors import UsageError
from agrizoo.imagery.image import Grid
from agrizoo.imagery.vectors import WGS84, Features, read_polygons, write_features
from agrizoo.text import csv_lines

BOXES = shapely.box([8, 8.001], 47, [8.001, 8.002], 47.001)
CELLS = {
    "fid": ["17", "23"],
    "geom": ["a", "b"],
    "id": ["007", "007"],
    "name": ["Apache", "Blé d'hiver"],
    "begin": ["2024/05/01", "2024/05/02"],
    "end": ["10:30", "11:45"],
    "visibility": ["fog", "2024-05-01T10:30:00+02:00"],
    "barcode": ["12345678901234567890123", "1E5"],
    "nitrogen_rate_autumn": ["0", "-4.5"],
    "nitrogen_rate_spring": ["40", "1.50"],
    "hauteur été (cm)": ["1", "2"],
    'N&P <2"': ["[1,2]", '{"a":1}'],
    "ééééééé": ["<b>", "&"],
}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp", ".zip", ".kml"])
def test_names_and_cells_survive_writing_and_reading(suffix):
    write_features(path := Path(f"a{suffix}"), Features(path, BOXES, CELLS, WGS84))
    assert read_polygons(path).attributes == CELLS


def test_a_shapefile_that_lost_its_cpg_file_keeps_its_accents():
    write_features(path := Path("a.shp"), Features(path, BOXES, CELLS, WGS84))
    Path("a.cpg").unlink()
    assert read_polygons(path).attributes == CELLS
    assert save("b.shp", np.array(["Blé", "Maïs"], object), encoding="ISO-8859-1") == {"code": ["Blé", "Maïs"]}


@pytest.mark.parametrize(("name", "cell"), [("a.shp", "a" * 300), ("a.kml", "<a>]]>")])
def test_a_cell_that_a_format_would_change_is_refused(name, cell):
    with pytest.raises(UsageError, match=r"'note'.*\.gpkg"):
        write_features(Path(name), Features(Path(name), BOXES, {"note": [cell, "b"]}, WGS84))
    assert not list(Path().iterdir())


def save(name, values, **options):
    pyogrio.raw.write(name, shapely.to_wkb(BOXES), [values], ["code"], geometry_type="Polygon", crs=WGS84, **options)
    return read_polygons(Path(name)).attributes


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.shp"])
def test_a_long_integer_beside_a_missing_one_keeps_its_digits(name):
    barcode = 1234567890123456789
    assert save(name, np.array([0, barcode]), field_mask=[np.array([True, False])]) == {"code": [None, barcode]}


def test_other_programs_keys_and_numbers_are_read_exactly():
    assert save("a.gpkg", np.array([101, 205]), layer_options={"FID": "code"}) == {"code": [101, 205]}
    assert save("b.gpkg", np.float32([0.1, 2])) == {"code": [0.1, 2]}
    features = [
        {"type": "Feature", "id": key, "properties": {"code": code}, "geometry": box.__geo_interface__}
        for key, code, box in zip([205, 205], [10**22 + 1, 7], BOXES, strict=True)
    ]
    Path("a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    found = read_polygons(Path("a.geojson")).attributes
    assert (found["id"], list(map(str, found["code"]))) == ([205, 205], [str(10**22 + 1), "7"])


def test_a_signed_number_is_not_taken_for_a_formula():
    cells = ["-3", "-4,5", "+2e-3", "-", "-1+A1", "+SUM(A1)", "-3\n=1"]
    assert [csv_lines([[cell]]).lstrip('"')[0] == "'" for cell in cells] == [False] * 4 + [True] * 3


def test_the_plots_take_the_numbers_of_a_field_book():
    Path("book.csv").write_text("plot,row,column,entry\n1,1,1,A\n2,1,2,B\n3,2,2,C\n4,2,1,D\n")
    corners = [(8, 47), (8.001, 47), (8.001, 47.001), (8, 47.001)]
    plots = agrizoo.lay_out_plots(corners, 2, 2, "a.gpkg", field_book="book.csv")
    assert {plot["entry"]: plot["plot"] for plot in plots} == {"A": 1, "B": 2, "C": 3, "D": 4}


@pytest.mark.parametrize("name", ["a.geojson", "a.kml", "a.shp"])
def test_plots_across_the_antimeridian_do_not_go_round_the_world(name):
    agrizoo.lay_out_plots([(179.9985, 0), (-179.9985, 0), (-179.9985, -0.001), (179.9985, -0.001)], 1, 3, name)
    assert shapely.area(read_polygons(Path(name)).geometries) == pytest.approx([1e-6] * 3, rel=0.001)


@pytest.mark.parametrize("west", [179.999, -180.001])
@pytest.mark.parametrize("east", [180.001, -179.999])
def test_a_plot_across_the_antimeridian_lies_on_a_raster_in_degrees(west, east):
    plot = shapely.Polygon([(179.999, 0), (east, 0), (east, -0.001), (179.999, -0.001)])
    grid = Grid((10, 20), CRS.from_epsg(4326), Affine(0.0001, 0, west, 0, -0.0001, 0))
    [in_pixels] = Features(Path("a"), np.array([plot]), {}, WGS84).in_pixels(grid)
    assert in_pixels.bounds == pytest.approx((0, 0, 20, 10), abs=1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not allow such a name.")
def test_a_latin_1_name_works_for_every_file():
    name = os.fsdecode(b"bl\xe9")
    write_raster(Path("in/a.tif"), painted(np.tile(np.arange(32) < 8, (24, 1))))
    Path("in/a.tif").rename(f"in/{name}.tif")
    agrizoo.predict("threshold.exg", "in", name, polygons=True, engine="torch")
    outs = [f"{name}/{name}-rx{suffix}" for suffix in (".shp", ".zip", ".tif")]
    agrizoo.prescribe(f"{name}/{name}.tif", "plant", outs, cell=0.2, rate=1, unit="L/ha")
    agrizoo.predict("threshold.exg", "in", name, plots=outs[0], engine="torch")
    assert [row["plant_percent"] for row in table(Path(name, "results.csv"))] == ["25"]
    assert len(table(Path(name, "plots.csv"))) == 2
    assert agrizoo.count_plants(f"{name}/{name}.tif", f"{name}/counts", size=0.5)[0]["error"] is None


def test_a_row_without_a_shape_is_left_out_with_a_warning(tmp_path, capsys):
    shapes = [BOXES[0].__geo_interface__, None, BOXES[1].__geo_interface__]
    features = [{"type": "Feature", "properties": {"plot": n}, "geometry": shape} for n, shape in enumerate(shapes)]
    (tmp_path / "plots.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert read_polygons(tmp_path / "plots.geojson").attributes["plot"] == [0, 2]
    assert "1 of its 3 features have no shape" in capsys.readouterr().err
