"""Classes are coloured by their names, in every output."""

import colorsys
import re
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from geodata import PLANT, painted, write_raster
from PIL import Image

import agrizoo
from agrizoo.imagery.colours import class_colours


def is_green(colour):
    return 75 < 360 * colorsys.rgb_to_hsv(*map(float, colour))[0] < 170


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ("soil plant", "-g"),
        ("plant soil", "g-"),
        ("other cropland", "-g"),
        ("soil soy weed", "-gx"),
        ("soil weeds Crop", "-xg"),
        ("background quinoa Weed_grass BroadleafWeed", "-gxx"),
        ("soil weed quinoa", "-xg"),
        ("crop weed", "gx"),
        ("soil maize amaranth", "-gx"),
        ("soil maize soybean", "-gg"),
        ("paper leaf lesion", "-gx"),
        ("background healthy_leaf leaf_rust LeafSpot", "-gxx"),
        ("non-weed weed", "-x"),
        ("soil_crust quinoa weed", "-gx"),
        ("soil water rice", "-xg"),
        ("background foreground", "-x"),
    ],
)
def test_crops_are_green_and_weeds_and_diseases_are_not(classes, expected):
    colours = class_colours(classes.split())
    found = [
        "-" if index not in colours else "g" if is_green(colours[index]) else "x" for index in range(len(expected))
    ]
    assert "".join(found) == expected


def test_a_part_of_a_leaf_stands_out_whatever_its_name():
    colours = class_colours(["papier", "tache", "feuille"], parts=["tache"])
    assert not is_green(colours[1]) and is_green(colours[2]) and 0 not in colours


@pytest.mark.parametrize("word", ["weed", "crop"])
def test_every_class_has_its_own_colour(word):
    colours = class_colours(["soil", *(f"{word} {number}" for number in range(254))])
    assert len(set(colours.values())) == 255
    assert {is_green(colours[index]) for index in range(1, 255)} == {word == "crop"}


@pytest.mark.parametrize("name", ["plant", "weed"])
def test_masks_overlays_and_the_report_use_the_same_visible_colour(name, tmp_path):
    model = agrizoo.create_model("threshold.exg")
    model.spec = replace(model.spec, classes=("soil", name))
    pixels = painted(np.tile(np.arange(64) < 32, (32, 1)))
    write_raster(tmp_path / "in/b.tif", pixels)
    Image.fromarray(pixels).save(tmp_path / "in/a.png")
    agrizoo.predict(model, tmp_path / "in", out := tmp_path / "out", engine="torch")
    colour = Image.open(out / "a.png").convert("RGB").getpixel((5, 5))
    with rasterio.open(out / "b.tif") as mask:
        assert mask.colormap(1)[1][:3] == colour and is_green(colour) == (name == "plant")
    assert re.search(f'#{bytes(colour).hex()}"></i>{name}', (out / "report.html").read_text())
    for file in ("a.overlay.jpg", "b.preview.jpg"):
        shown = Image.open(out / file).getpixel((5, 5))
        assert is_green(shown) == (name == "plant") and np.abs(np.subtract(shown, PLANT)).sum() > 80
