"""`predict` on georeferenced rasters."""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from geodata import grid, painted, read, read_polygons, true_area, write_raster
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.fields.areas import PixelAreas
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.image import Grid
from agrizoo.imagery.windows import full_window

PLANTS = np.random.default_rng(0).random((35, 45)).repeat(10, 0).repeat(10, 1) < 0.4
PIXELS = painted(PLANTS)
RED, GREEN, BLUE = PIXELS.transpose(2, 0, 1)
NIR = np.uint8(np.where(PLANTS, 200, 130))
BORDER = np.add.outer(range(350), range(450)) < 220
ALPHA = np.uint8(~BORDER) * 255


def small_tiles(name, **changes):
    model = agrizoo.create_model(name)
    model.spec = replace(model.spec, tile=128, **changes)
    return agrizoo.Predictor(model, engine="torch")


@pytest.fixture(scope="module")
def exg():
    return small_tiles("threshold.exg")


def with_border(value, pixels=PIXELS):
    return np.where(BORDER[..., None], value, pixels).astype(pixels.dtype)


FORMS = {
    "striped": (PIXELS, {"blockysize": 1, "compress": "LZW"}),
    "tiled": (PIXELS, {"tiled": True, "blockxsize": 64, "blockysize": 64, "bigtiff": "YES"}),
    "uint16": (PIXELS * np.uint16(257), {}),
    "12 bits": (PIXELS * np.uint16(16), {"nbits": 12}),
    "scale and offset": (PIXELS * np.int16(10) + 1000, {"scales": ([1 / 2550] * 3, [-1000 / 2550] * 3)}),
    "described": (np.dstack([BLUE, NIR, GREEN, RED]), {"names": "Blue,NIR,Green,Red"}),
}
WITH_BORDER = {
    "alpha": (np.dstack([with_border(255), ALPHA]), {}),
    "alpha of five floats": (np.dstack([PIXELS / 255, NIR / 255, ALPHA]), {"names": "red,green,blue,nir,"}),
    "nodata": (with_border(7), {"nodata": 7}),
    "nan": (with_border(np.nan, PIXELS / 255), {}),
    "mask band": (PIXELS, {"mask": ALPHA}),
    "untagged black": (with_border(0), {}),
    "untagged white": (with_border(255), {"tiled": True}),
}


@pytest.mark.parametrize("form", FORMS | WITH_BORDER)
def test_each_form_streams_to_the_same_mask(form, exg, tmp_path):
    pixels, options = (FORMS | WITH_BORDER)[form]
    [row] = agrizoo.predict(exg, write_raster(tmp_path / "a.tif", pixels, **options), tmp_path / "out")
    expected = np.where(BORDER & (form in WITH_BORDER), 255, PLANTS)
    assert np.array_equal(read(row["output"]), expected) and np.array_equal(exg(tmp_path / "a.tif").mask, expected)
    assert row["plant_percent"] == pytest.approx(100 * (expected == 1).sum() / (expected != 255).sum())


def test_the_mask_is_ready_for_a_gis_and_empty_tiles_are_skipped(tmp_path):
    predictor, seen = small_tiles("threshold.exg"), []
    engine, predictor.engine = predictor.engine, lambda batch, throughput: seen.append(batch) or engine(batch)
    predictor.engine.name, predictor.engine.precision, predictor.engine.streams = "", "", 1
    agrizoo.predict(predictor, write_raster(tmp_path / "a.tif", with_border(7), nodata=7), tmp_path)
    with rasterio.open(tmp_path / "a.tif.tif") as mask:
        assert {"crs": mask.crs, "transform": mask.transform} == grid()
        assert (mask.nodata, mask.compression.name, mask.block_shapes, mask.overviews(1)) == (
            255,
            "deflate",
            [(256, 256)],
            [2],
        )
        assert mask.colormap(1)[1][:3] == (0, 255, 0) and mask.tags(1)["CLASS_1"] == "plant"
        assert json.loads(mask.tags()["model"])["classes"] == ["soil", "plant"]
    assert len(seen) == 4 * 6 - 1 and not any(
        np.isclose(batch, 7 if batch.dtype == np.uint8 else 7 / 255).any() for batch in seen
    )


def test_a_network_gives_a_raster_the_mask_of_its_array(predictor, tmp_path):
    pixels = np.tile(draw_field(100, 275)[0], (1, 4, 1))
    [row] = agrizoo.predict(predictor, write_raster(tmp_path / "a.tif", pixels), tmp_path / "out")
    assert np.array_equal(read(row["output"]), predictor(pixels).mask)


def test_a_photo_with_a_world_file_is_a_raster_and_a_plain_tiff_is_a_photo(exg, tmp_path):
    for name in ("a.png", "b.tif"):
        Image.fromarray(PIXELS).save(tmp_path / name)
    (tmp_path / "a.pgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n5299999.75\n")
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(32632).to_wkt(version="WKT1_ESRI"))
    first, second = agrizoo.predict(exg, tmp_path, tmp_path / "out")
    with rasterio.open(first["output"]) as mask:
        assert mask.transform == Affine(0.5, 0, 500_000, 0, -0.5, 5_300_000) and np.array_equal(mask.read(1), PLANTS)
    assert second["output"].endswith("b.png") and second["plant_m2"] is None


@pytest.mark.parametrize(
    "names",
    [
        (
            "f_transparent_reflectance_red.tif",
            "f_transparent_reflectance_nir.tif",
            "f_transparent_reflectance_red edge.tif",
        ),
        ("result_Red.tif", "result_NIR.tif", "result_RedEdge.tif", "result.tif"),
    ],
)
def test_a_file_for_each_band_is_one_input(names, tmp_path):
    for name, band in zip(names, (RED, np.where(BORDER, np.nan, NIR), NIR), strict=False):
        write_raster(tmp_path / "in" / name, np.nan_to_num(band / 1000, nan=-10000).astype(np.float32), nodata=-10000)
    for name in names[3:]:
        write_raster(tmp_path / "in" / name, PIXELS)
    ndvi = small_tiles("threshold.ndvi")
    [row] = agrizoo.predict(ndvi, tmp_path / "in", tmp_path / "out")
    assert row["output"].endswith(f"{names[0][:-8]}.tif")
    assert np.array_equal(read(row["output"]), np.where(BORDER, 255, PLANTS))
    write_raster(tmp_path / "in" / names[0], RED, **grid(width=0.06))
    with pytest.raises(agrizoo.AgrizooError, match="not on the grid"):
        agrizoo.predict(ndvi, tmp_path / "in", tmp_path / "out")


def test_ndvi_needs_no_scale_and_may_come_from_a_file(tmp_path):
    write_raster(tmp_path / "in/dark.tif", np.dstack([RED, NIR]) * np.uint16(3), "red,nir")
    write_raster(tmp_path / "in/field_ndvi.tif", np.float32((NIR - 1.0 * RED) / (NIR + 1.0 * RED)))
    rows = agrizoo.predict(small_tiles("threshold.ndvi"), tmp_path / "in", tmp_path / "out")
    assert [np.array_equal(read(row["output"]), PLANTS) for row in rows] == [True, True]


@pytest.mark.parametrize(
    ("pixels", "options", "message"),
    [
        (np.dstack([PIXELS, NIR, NIR]), {"photometric": "RGB"}, "band1, band2, band3, band4, band5.*--bands"),
        (np.float32(PIXELS / 1000), {}, "look like reflectance"),
        (PIXELS * np.uint16(10), {}, "--full-scale"),
        (PIXELS, {"crs": "EPSG:4326"}, "do not lie on the Earth"),
    ],
)
def test_an_unsuitable_raster_gets_an_error(pixels, options, message, exg, tmp_path):
    [row] = agrizoo.predict(exg, write_raster(tmp_path / "a.tif", pixels, **options), tmp_path / "out")
    assert row["plant_percent"] is None and not list(tmp_path.glob("out/*.tif"))
    assert re.search(f"a.tif: .*{message}", row["error"])


@pytest.mark.parametrize(("resolutions", "width"), [((0.08, 0.125), 225), ((0.01, 0.025), 900)])
def test_a_raster_is_resampled_to_the_weights_and_the_mask_is_on_its_own_grid(resolutions, width, tmp_path):
    predictor, widths = small_tiles("threshold.exg", ground_resolution_m=resolutions), []
    path = write_raster(tmp_path / "a.tif", np.dstack([PIXELS, ALPHA]), **grid(width=0.04998))
    [row] = agrizoo.predict(predictor, path, tmp_path / "out")
    engine, predictor.engine = (
        predictor.engine,
        lambda batch, throughput: widths.append(batch.shape[2]) or engine(batch),
    )
    predictor.engine.streams = 1
    for mask in (read(row["output"]), predictor(path).mask):
        assert np.array_equal(mask == 255, BORDER) and (mask == PLANTS)[~BORDER].mean() > 0.93
    assert (
        read(row["output"])[5::10, 5::10][~BORDER[5::10, 5::10]].tolist()
        == PLANTS[5::10, 5::10][~BORDER[5::10, 5::10]].tolist()
    )
    [seen] = set(widths)
    assert seen % 32 == width % 32 and len(widths) >= (width - 64) / (seen - 64)


@pytest.mark.parametrize("resolutions", [(0.001, 0.002), (5, 10)])
def test_a_resolution_that_resampling_cannot_correct_is_refused(resolutions, tmp_path):
    predictor = small_tiles("threshold.exg", ground_resolution_m=resolutions)
    [row] = agrizoo.predict(predictor, write_raster(tmp_path / "a.tif", PIXELS), tmp_path / "out")
    assert "a.tif: its pixels are 0.05 m, but the model is valid for" in row["error"]


def test_upscaling_streams_and_a_classifier_refuses_a_large_raster(tmp_path):
    model = agrizoo.create_model("srcnn", scale=2)
    model.spec = replace(model.spec, tile=128)
    predictor, pixels = agrizoo.Predictor(model, engine="torch"), np.dstack([PIXELS, ALPHA])[130:270, :140]
    [row] = agrizoo.predict(predictor, write_raster(tmp_path / "a.tif", pixels), tmp_path / "out")
    with rasterio.open(row["output"]) as large:
        assert large.transform == grid()["transform"] @ Affine.scale(0.5)
        assert np.array_equal(large.read().transpose(1, 2, 0), predictor(pixels).image)
        assert np.array_equal(large.read_masks(1)[::2, ::2], pixels[..., 3])
    classifier = agrizoo.Predictor(agrizoo.create_model("resnet18", num_classes=2), engine="torch")
    wide = write_raster(tmp_path / "wide.tif", np.tile(PIXELS[:9], (1, 5, 1)))
    small, large = agrizoo.predict(classifier, [tmp_path / "a.tif", wide], tmp_path / "labels")
    assert small["label"] and "resizes the full image" in large["error"]


GRIDS = [
    ("EPSG:32632", 1, 8.7),
    ("EPSG:4326", 1e-5, 8.7),
    ("EPSG:3857", 1, 8.7),
    ("EPSG:3395", 1, 8.7),
    ("EPSG:3435", 3.3, -88),
]


@settings(max_examples=20)
@given(st.sampled_from(GRIDS), st.floats(25, 65), st.floats(-6, 7), st.floats(0, 90), st.integers(1, 99))
def test_areas_are_true_in_any_crs(system, latitude, size, angle, cut):
    crs, unit, longitude = system
    on = grid(crs, unit * np.exp(size), lon=longitude, lat=latitude)
    on["transform"] @= Affine.rotation(angle)
    mask = np.zeros((100, 120), np.uint8)
    mask[:cut, :70] = 1
    _, areas = PixelAreas(Grid(mask.shape, on["crs"], on["transform"]), "").count(mask, full_window(mask.shape))
    assert areas[1] == pytest.approx(true_area((0, 0, 70, cut), on), rel=1e-3)


def test_polygons_are_joined_across_blocks(exg, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.fields.polygons.BLOCK", 64)
    plants = np.zeros((200, 200), bool)
    plants[10:150, 20:180], plants[60:70, 60:70], plants[170:180, 5:15] = True, False, True
    for _ in range(2):  # The second replaces the first.
        [row] = agrizoo.predict(exg, write_raster(tmp_path / "a.tif", painted(plants)), tmp_path / "out", polygons=True)
    shapes, fields, _ = read_polygons(tmp_path / "out/a.gpkg")
    assert sorted(np.round(shapely.area(shapes) / 0.05**2)) == [100, 140 * 160 - 100] and set(fields["class"]) == {
        "plant"
    }
    assert fields["area_m2"].sum() == pytest.approx(row["plant_m2"]) and len(list(tmp_path.glob("out/*.gpkg"))) == 1


def test_a_raster_that_is_damaged_half_way_leaves_no_mask(exg, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.imagery.raster_sample.STRIPS", 1)  # so that the damage is found only while streaming
    path = write_raster(tmp_path / "a.tif", PIXELS)
    os.truncate(path, path.stat().st_size * 9 // 10)
    [row] = agrizoo.predict(exg, path, tmp_path / "out")
    assert "a.tif: it is damaged or cut short" in row["error"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "results.csv",
        "report.html",
        ".agrizoo-manifest",
        ".agrizoo-lock",
    }


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on the size of a file")
def test_a_full_disk_or_a_kill_leaves_no_mask_and_the_next_run_finishes(python, tmp_path):
    write_raster(tmp_path / "a.tif", painted(np.random.default_rng(0).random((600, 600)) < 0.5))
    found = python(
        "-c",
        """
import agrizoo, os, resource, signal
from agrizoo.imagery import geotiffs
predictor = agrizoo.Predictor("threshold.exg", device="cpu")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
size = os.path.getsize(agrizoo.predict(predictor, "a.tif", "complete")[0]["output"])
for room in (size // 4, size * 3 // 4, size - 100):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
    [row] = agrizoo.predict(predictor, "a.tif", "out")
    print("cannot write" in row["error"], os.path.exists("out/a.tif"), flush=True)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
geotiffs._require_complete = lambda *_: os._exit(0)
agrizoo.predict(predictor, "a.tif", "out")
""",
    )
    assert found.split() == ["True", "False"] * 3 and len(list(tmp_path.glob("out/.*.partial"))) == 1
    assert not (tmp_path / "out/a.tif").exists()
    agrizoo.predict("threshold.exg", tmp_path / "a.tif", tmp_path / "out", engine="torch")
    assert np.array_equal(read(tmp_path / "out/a.tif"), read(tmp_path / "complete/a.tif"))
    assert not list(tmp_path.glob("out/.*.partial"))


def test_running_again_skips_only_what_is_finished_and_unchanged(tmp_path):
    for name in "abc":
        write_raster(tmp_path / f"in/{name}.tif", PIXELS[:50, :50])
    Image.fromarray(PIXELS).save(tmp_path / "in/d.png")

    def written(**options):
        rows = agrizoo.predict("threshold.exg", tmp_path / "in", tmp_path / "out", engine="torch", **options)
        return rows, np.array(
            [Path(row["output"]).stat().st_ino * Path(row["output"]).stat().st_mtime_ns for row in rows], object
        )

    rows, first = written()
    write_raster(tmp_path / "in/a.tif", PIXELS[:50, :50], compress="LZW")
    (tmp_path / "out/b.tif").unlink()
    again, second = written()
    assert again == rows and (first == second).tolist() == [False, False, True, True]
    assert not (second == written(bands="blue,green,red")[1]).any()
