"""Masks of fields whose rows and plants are known."""

import json

import numpy as np
import rasterio
from geodata import grid, write_raster
from PIL import Image, ImageDraw


def across_rows(shape, angle, spacing):
    """Each pixel's position across rows that run `angle` degrees clockwise from the top, in spacings."""
    rows, columns = np.indices(shape, np.float32) + 0.5
    return (columns * np.cos(np.radians(angle)) + rows * np.sin(np.radians(angle))) / spacing


def stripes(shape, angle, spacing, width=0.3):
    return (np.abs((across_rows(shape, angle, spacing) + 0.5) % 1 - 0.5) < width / 2).astype(np.uint8)


def discs(shape, centres, radius):
    """`centres` are x and y."""
    image = Image.new("L", shape[::-1])
    for x, y in centres:
        ImageDraw.Draw(image).circle((x - 0.5, y - 0.5), radius, 1)
    return np.array(image)


def scattered(shape, count, radius, seed=0):
    return discs(shape, np.random.default_rng(seed).uniform(0, shape[::-1], (count, 2)), radius)


def write_mask(path, values, classes=("soil", "plant"), on=None):
    write_raster(path, np.uint8(values), nodata=255, **on or grid(width=0.02))
    with rasterio.open(path, "r+") as target:
        target.update_tags(classes=json.dumps(classes))
    return path
