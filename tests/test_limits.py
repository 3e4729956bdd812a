"""Input past a stated limit is refused from its header, in a process whose memory and time are capped."""

import json
import struct
import zlib

import numpy as np
import pytest
import rasterio
import shapely
from geodata import grid, painted, write_polygons, write_raster
from PIL import Image

import agrizoo

CAPPED = """
import json, resource, sys
import psutil, pyogrio, pyproj, rasterio, segmentation_models_pytorch
from typer.testing import CliRunner
from agrizoo.cli import app
from agrizoo import Predictor
Predictor("threshold.exg")(__import__("numpy").zeros((9, 9, 3), "uint8"))

answers = {}
for name, command in json.loads(sys.argv[1]).items():
    room = psutil.Process().memory_info().data + 1_000_000_000
    resource.setrlimit(resource.RLIMIT_DATA, (room, resource.RLIM_INFINITY))
    used = int(sum(psutil.Process().cpu_times()[:2]))
    resource.setrlimit(resource.RLIMIT_CPU, (used + 10, resource.RLIM_INFINITY))
    done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    answers[name] = done.exit_code, done.stderr
print(json.dumps(answers))
"""
CORNERS = "8.6820,47.4490 8.6826,47.4490 8.6826,47.4486 8.6820,47.4486"
PAST = {
    "pixels": ("predict threshold.exg huge.png --out out", "400 megapixels"),
    "pixels in a TIFF": ("predict threshold.exg huge.tif --out out", "400 megapixels"),
    "a raster's side": ("predict threshold.exg wide.tif --out out", "500,000 pixels"),
    "a raster's block": ("predict threshold.exg one-block.tif --out out", "400 megapixels"),
    "bands": ("predict threshold.exg bands.tif --out out", "512 bands"),
    "classes": ("eval threshold.exg set", "255 classes"),
    "plots": (f"plots --corners {CORNERS} --rows 1001 --columns 1000 --out a.gpkg", "1,000,000 plots"),
    "cells": ("prescribe mask.tif --class 1 --cell 0.05 --rate 1 --unit L/ha --out rx.shp", "25,000,000"),
    "a config's size": ("info long", "16 MB"),
    "a config's nesting": ("info nested", "nested more than 16"),
    "nesting past the parser's": ("info bottomless", "Not a JSON object"),
    "a recipe's nesting": ("train enet set --out run --recipe nested/config.json", "nested more than 16"),
    "an encoder": ("predict encoder mask.tif --out out", "far larger than its weights"),
    "an encoder without its weights": ("info encoder --layers", "far larger than its weights"),
    "a head": ("predict head huge.png --out out", "far larger than its weights"),
    "a tile": ("predict tile huge.png --out out", "limit of 4096"),
}


def sparse(path, side, width=None, count=3, **options):
    layout = {"height": side, "width": width or side, "count": count, "dtype": "uint8", "sparse_ok": True}
    rasterio.open(path, "w", **layout, **{"tiled": True, "blockxsize": 4096, "blockysize": 4096} | options).close()


def with_config(folder, **changes):
    spec = json.loads((agrizoo.save_model(agrizoo.srcnn(), folder) / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(spec | {"trained": True} | changes))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_each_limit(python, write_set, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "huge.png")
    data = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_001, 20_000) + data[24:29]
    (tmp_path / "huge.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    sparse(tmp_path / "huge.tif", 50_000)
    sparse(tmp_path / "wide.tif", 16, 500_001, **grid())
    sparse(tmp_path / "one-block.tif", 64, blockxsize=20_016, blockysize=20_016, compress="DEFLATE", **grid())
    sparse(tmp_path / "bands.tif", 16, count=513, blockxsize=16, blockysize=16, **grid())
    write_set(tmp_path / "set", {"val": 1}, classes="\n".join(f"c{number}" for number in range(256)))
    write_raster(tmp_path / "mask.tif", np.ones((5100, 5100), np.uint8), compress="DEFLATE")
    with_config(tmp_path / "long", training={"notes": " " * 16_000_000})
    with_config(tmp_path / "nested", training={"a": json.loads("[" * 15 + "]" * 15)})
    with_config(tmp_path / "bottomless")
    (tmp_path / "bottomless/config.json").write_text('{"a":' + "[" * 1_000_000)
    two = {"task": "segmentation", "classes": ["a", "b"], "num_classes": 2, "scale": 1}
    with_config(tmp_path / "encoder", architecture="unet_resnet18", arch_args={"encoder": "resnext101_32x48d"}, **two)
    many = {"classes": list(map(str, range(100_000))), "num_classes": 100_000, "resize": {"size": 32}, "scale": 1}
    with_config(tmp_path / "head", architecture="resnet50", arch_args={}, task="classification", **many)
    with_config(tmp_path / "tile", tile=4096)

    answers = json.loads(python("-c", CAPPED, json.dumps({name: command for name, (command, _) in PAST.items()})))
    wrong = {name: said for name, (status, said) in answers.items() if status != 2 or PAST[name][1] not in said}
    assert wrong == {} and answers.keys() == PAST.keys()


def test_a_file_of_plots_is_counted_before_it_is_read(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.imagery.vectors.MAX_FEATURES", 2)
    raster = write_raster(tmp_path / "a.tif", painted(np.ones((8, 8))))
    plots = write_polygons(tmp_path / "a.gpkg", [shapely.box(0, 0, 4, 4)] * 3)
    assert "limit of 2 features" in cli("predict", "threshold.exg", raster, "--plots", plots, "--out", tmp_path).stderr


def test_a_200_megapixel_photo_is_within_the_limit(tmp_path):
    """Its header alone: benchmarks/commands.py predicts on a whole one."""
    from agrizoo.imagery.image import require_size
    from agrizoo.imagery.photos import open_photo

    Image.new("1", (16_320, 12_240)).save(tmp_path / "a.png", compress_level=1)
    with open_photo(tmp_path / "a.png") as photo:
        assert photo.size == (16_320, 12_240) and require_size("a", *photo.size, 3) is None
