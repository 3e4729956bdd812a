"""The `isoxml` package reads back what agrizoo writes."""

import warnings
import zipfile

import numpy as np
import pytest
import shapely
from affine import Affine
from geodata import grid, write_polygons, write_raster
from isoxml.converter.np_grid import to_numpy_array
from isoxml.util.isoxml_io import isoxml_from_path
from rasterio import warp

import agrizoo
from agrizoo.errors import UsageError

MASK = np.uint8(np.random.default_rng(0).choice(3, (20, 30), p=[0.6, 0.3, 0.1])).repeat(4, 0).repeat(4, 1)
"""Cells of 2 m in pixels of 0.5 m."""


def read_back(path):
    """Return the task data, the stored values with the south row first, and the transform from those to degrees."""
    with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="error"):
        assert archive.namelist() == ["TASKDATA/TASKDATA.XML", "TASKDATA/GRD00001.bin"]
        archive.extractall(path.parent)
        data, files = isoxml_from_path(path.parent / "TASKDATA")
    [cells] = data.tasks[0].grids
    assert cells.filelength == len(files[cells.filename])
    across = float(cells.cell_east_size), 0, float(cells.minimum_east_position)
    up = 0, float(cells.cell_north_size), float(cells.minimum_north_position)
    return data, to_numpy_array(files[cells.filename], cells), Affine(*across, *up)


@pytest.mark.parametrize(
    ("on", "turn"),
    [
        (grid(width=0.5), 0),
        (grid(width=0.5), 27),
        (grid("EPSG:32721", 0.5, lon=-59.9, lat=-34), 0),
        (grid("EPSG:32760", 0.5, lon=179.9998, lat=-16.8), 0),
    ],
)
def test_the_same_rate_is_at_the_same_place_and_the_product_is_the_same(on, turn, cli, tmp_path):
    on = on | {"transform": on["transform"] @ Affine.rotation(turn)}
    words = "--class 1 --rate 49.5 --class 2 --rate 300 --cell 2 --unit L/ha --format isoxml"
    cli("prescribe", write_raster(tmp_path / "a.tif", MASK, **on), *words.split(), "--out", tmp_path / "rx.zip")
    _, stored, to_degrees = read_back(tmp_path / "rx.zip")
    expected = np.array([0, 49.5, 300])[MASK[::4, ::4]].ravel()
    rows, columns = (4 * each.ravel() + 2 for each in np.indices((20, 30)))
    lon, lat = np.array(warp.transform(on["crs"], "EPSG:4326", *(on["transform"] @ (columns, rows))))
    across, up = ~to_degrees @ (lon + 360 * (lon < to_degrees.c), lat)
    assert (stored[up.astype(int), across.astype(int)] / 10_000 == expected).all()
    middle = to_degrees @ (0, len(stored) / 2)
    xs, ys = warp.transform("EPSG:4326", "EPSG:6933", *np.add(middle, [[0, 0], [to_degrees.a, to_degrees.e]]).T)
    litres = stored.sum(dtype=float) * 1e-8 * np.ptp(xs) * np.ptp(ys)  # The unit is 0.01 mm3 on a square metre.
    assert litres == pytest.approx(expected.sum() * 4 / 10_000, rel=0.005)


@pytest.mark.parametrize(
    ("rate", "unit", "ddi", "value"),
    [
        (10, "gal/ac", 1, 935_396),
        (80, "kg/ha", 6, 8000),
        (100, "lb / acre", 6, 11_209),
        (85_000, "seeds/ha", 11, 8500),
    ],
)
def test_the_task_has_the_unit_and_the_boundary_and_nothing_outside_it(rate, unit, ddi, value, tmp_path):
    on, outline = grid(width=0.5), shapely.box(0, 0, 40, 40) - shapely.box(8, 8, 24, 24)
    boundary, path = write_polygons(tmp_path / "a.gpkg", [outline], on=on), tmp_path / "Süd & Nord.zip"
    mask = write_raster(tmp_path / "a.tif", np.ones((60, 60), np.uint8), **on)
    agrizoo.prescribe(mask, "1", path, cell=2, rate=rate, unit=unit, boundary=boundary, format="isoxml")
    data, stored, _ = read_back(path)
    [task], [field], [display] = data.tasks, data.partfields, data.value_presentations
    assert set(stored.flat) == {0, value} and np.count_nonzero(stored) == pytest.approx(outline.area, rel=0.01)
    assert value * float(display.scale) == pytest.approx(rate, rel=1e-4) and display.unit_designator == unit
    variables = [variable for zone in task.treatment_zones for variable in zone.process_data_variables]
    assert {(int.from_bytes(each.process_data_ddi), each.process_data_value) for each in variables} == {(ddi, 0)}
    assert (task.designator, field.area) == ("Süd & Nord", 336)
    assert [(ring.type.value, len(ring.points)) for ring in field.polygons[0].line_strings] == [("1", 5), ("2", 5)]


def test_a_map_with_many_cells_gets_a_coarser_grid_with_the_same_product(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("agrizoo.fields.isoxml.MAX_GRID_CELLS", 100)
    mask = write_raster(tmp_path / "a.tif", MASK, **grid(width=0.5))
    agrizoo.prescribe(mask, "1", tmp_path / "rx.zip", cell=2, rate=1, unit="L/ha", format="isoxml")
    assert np.count_nonzero(read_back(tmp_path / "rx.zip")[1]) == pytest.approx(np.sum(MASK == 1) / 4, rel=0.01)
    assert "Edges move by up to 0.5 m" in capsys.readouterr().err


@pytest.mark.parametrize(("rate", "unit"), [(1, "oz/ac"), (15, "g/ha"), (3e5, "L/ha")])
def test_a_rate_that_isoxml_would_change_is_refused(rate, unit, tmp_path):
    with pytest.raises(UsageError, match="ISOXML"):
        agrizoo.prescribe("a.tif", "1", tmp_path / "rx.zip", cell=2, rate=rate, unit=unit, format="isoxml")
