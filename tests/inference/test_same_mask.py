"""`predict`, `Predictor` and `eval` share one tile loop, and must give the same mask."""

from dataclasses import replace

import numpy as np
import pytest
from geodata import grid, painted, read, write_raster
from PIL import Image

import agrizoo
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.masks import resize_mask

PIXELS = np.tile(draw_field(150, 200)[0], (2, 2, 1))
BORDER = np.add.outer(range(300), range(400)) < 90


def with_resolutions(name, resolutions):
    model = agrizoo.create_model(name)
    model.spec = replace(model.spec, tile=128, ground_resolution_m=resolutions)
    return model


@pytest.mark.parametrize(
    ("name", "resolutions", "layout"),
    [
        ("scoutnet.canopy", (0.08, 0.1), {"tiled": True}),
        ("threshold.exg", (0.08, 0.1), {}),
        ("threshold.exg", (0.01, 0.03), {"tiled": True}),
        ("threshold.exg", None, {}),
    ],
    ids=["network", "downsampled and striped", "upsampled", "not resampled"],
)
def test_predict_predictor_and_eval_give_the_same_mask(name, resolutions, layout, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("agrizoo.evaluation.scoring.BLOCK", 170)
    monkeypatch.setattr("agrizoo.inference.source_grid.RESIZE_BLOCK", (64, 128))
    model = with_resolutions(name, resolutions)
    pixels = np.dstack([PIXELS, np.where(BORDER, 0, 255).astype(np.uint8)])
    path = write_raster(tmp_path / "data/images/a.tif", pixels, **layout)
    [row] = agrizoo.predict(model, path, tmp_path / "out", engine="torch")
    assert ("resampling from 0.05" in capsys.readouterr().err) == bool(resolutions)
    written = read(row["output"])
    assert np.array_equal(written == 255, BORDER) and 0.01 < (written == 1).mean() < 0.9
    assert np.array_equal(agrizoo.Predictor(model, engine="torch")(path).mask, written)

    # With the written mask as the label, any pixel on which `eval` differs would lie off the diagonal.
    write_raster(tmp_path / "data/masks/a.tif", written)
    scores = agrizoo.evaluate(model, tmp_path / "data", engine="torch")
    assert scores["confusion"] == [[(written == 0).sum(), 0], [0, (written == 1).sum()]]


def test_resizing_back_in_blocks_leaves_no_seams(tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.inference.source_grid.RESIZE_BLOCK", (50, 70))
    plants = np.random.default_rng(0).random((150, 140)) < 0.4
    path = write_raster(tmp_path / "a.tif", painted(plants.repeat(2, 0).repeat(2, 1)), **grid(width=0.04998))
    mask = agrizoo.Predictor(with_resolutions("threshold.exg", (0.08, 0.125)), engine="torch")(path).mask
    smooth = Image.fromarray(np.float32(plants)).resize((280, 300), Image.Resampling.BILINEAR)
    assert np.array_equal(mask, np.asarray(smooth) > 0.5)


def test_nodata_does_not_spread_over_classes_when_they_are_preferred():
    mask = np.uint8([[1, 255, 255, 255]])
    assert resize_mask(mask, (1, 16)).tolist() == [[1] * 4 + [255] * 12]
    assert resize_mask(mask, (1, 16), prefer_classes=True).tolist() == [[1] * 6 + [255] * 10]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_eval_leaves_out_the_nodata_value_that_is_given(suffix, tmp_path):
    plants = np.zeros((20, 30), np.uint8)
    plants[:, :10] = 1
    pixels = painted(plants)
    pixels[:5] = 7
    for part, values in (("images", pixels), ("masks", plants)):
        write_raster(tmp_path / part / "a.tif", values)
        if suffix == "png":
            (tmp_path / part / "a.tif").unlink()
            Image.fromarray(values).save(tmp_path / part / "a.png")
    assert agrizoo.evaluate("threshold.exg", tmp_path, engine="torch")["confusion"] == [[400, 0], [50, 150]]
    assert agrizoo.evaluate("threshold.exg", tmp_path, engine="torch", nodata=7)["confusion"] == [[300, 0], [0, 150]]


def test_a_photo_loads_no_gdal(python, predictor, field, tmp_path):
    Image.fromarray(field[0]).save(tmp_path / "a.jpg")
    code = """
import sys, agrizoo
[row] = agrizoo.predict("reslmffnet.canopy", "a.jpg", "out", device="cpu")
print(row["error"], {"rasterio", "pyogrio", "pyproj", "torch"} & sys.modules.keys())
"""
    assert python("-c", code) == "None set()\n"
