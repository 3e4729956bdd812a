import json

import numpy as np
import pyogrio
import pytest
import shapely
from geodata import grid, table, write_polygons
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from planted import discs, scattered, stripes, write_mask
from scipy import ndimage

import agrizoo
from agrizoo.fields import plant_centres
from agrizoo.fields.plant_centres import CentreFinder
from agrizoo.fields.plant_mask import PlantMask
from agrizoo.fields.plant_width import typical_width

SHAPE = (420, 400)
ON = grid(width=0.02)


def sown(missing=(), extra=()):
    """Ten rows 0.8 m apart, with 20 plants 0.4 m apart in each."""
    places = [
        (20 + 40 * row, 20 + 20 * plant) for row in range(10) for plant in range(20) if (row, plant) not in missing
    ]
    return [*places, *extra]


def count(tmp_path, values, classes=("soil", "plant"), **options):
    [row] = agrizoo.count_plants(write_mask(tmp_path / "mask.tif", values, classes), tmp_path / "out", **options)
    return row


def centres(values):
    mask = PlantMask(values.shape, values.__getitem__, [1])
    return CentreFinder(mask, typical_width(mask)).centres()


def test_a_stand_has_its_density_doubles_and_misses_and_a_point_on_each_plant(tmp_path, cli):
    plants = sown(missing=[(2, 5), (6, 10), (6, 11), (6, 12)], extra=[(180, 109)])
    mask = write_mask(tmp_path / "mask.tif", discs(SHAPE, [*plants, (120, 130), (283, 300)], 3))
    [row] = json.loads(cli("count", mask, "--out", tmp_path / "out", "--json").stdout)["results"]
    counts = {name: row[name] for name in ("plants", "between_rows", "doubles", "misses", "gaps")}
    assert counts == {"plants": 197, "between_rows": 2, "doubles": 1, "misses": 4, "gaps": 2}
    lengths = [row[name] for name in ("row_spacing_m", "plant_spacing_m", "row_length_m", "gap_length_m")]
    assert lengths == pytest.approx([0.8, 0.4, 80, 1.6], rel=0.01)
    assert (row["plants_per_m"], row["plants_per_ha"]) == pytest.approx((197 / 80, 197 / 64e-4), rel=0.01)
    assert table(tmp_path / "out/results.csv")[0]["plants"] == "197"
    about, _, points, (_, misses) = pyogrio.raw.read(row["output"])
    found = np.transpose(~ON["transform"] @ tuple(shapely.get_coordinates(shapely.from_wkb(points)).T))
    assert (about["geometry_type"], len(found), misses.sum()) == ("Point", 197, 4)
    assert np.linalg.norm(found[:, None] - plants, axis=2).min(0).max() < 1.5
    assert "197 plants" in (tmp_path / "out/report.html").read_text()


def test_weeds_that_outnumber_the_crop_are_not_counted_between_its_rows(tmp_path):
    rng = np.random.default_rng(0)
    weeds = [(40 * row + 20 + rng.uniform(10, 30), 14 + 13 * place) for row in range(9) for place in range(30)]
    row = count(tmp_path, discs(SHAPE, [(x, y + x % 11 - 5) for x, y in sown()], 5) | discs(SHAPE, weeds, 2.5))
    assert (row["plants"], row["misses"], row["between_rows"] > 200) == (200, 0, True)


def test_each_line_of_a_twin_row_has_its_own_misses(tmp_path):
    plants = [(x + side, y + side + x % 11 - 5) for x, y in sown() for side in (-5, 5) if (x + side, y) != (105, 120)]
    row = count(tmp_path, discs(SHAPE, [*plants, (120, 130), (200, 300)], 3))
    assert (row["plants"], row["between_rows"], row["doubles"], row["misses"]) == (399, 2, 0, 1)
    assert (row["plant_spacing_m"], row["plants_per_ha"]) == pytest.approx((0.4, 399 / 64e-4), rel=0.02)


def test_a_plant_that_is_hidden_between_its_neighbours_is_counted_and_is_no_miss(tmp_path):
    values = discs(SHAPE, sown(missing=[(2, 5), (6, 10)]), 7)
    values[100:140, 94:106] = 1
    row = count(tmp_path, values)
    assert (row["plants"], row["misses"]) == (199, 1)


def test_a_plant_on_the_edge_counts_if_its_centre_is_inside():
    inside = [(x, y) for x in range(30, 400, 40) for y in (3, 60, 120)]
    assert len(centres(discs(SHAPE, inside + [(x, 423) for x in range(30, 400, 40)], 10))) == 30


def test_an_alley_is_no_gap(tmp_path):
    alley = [(row, plant) for row in range(10) for plant in (9, 10, 11)]
    row = count(tmp_path, discs(SHAPE, sown(missing=[*alley, (0, 3)]), 4))
    assert (row["plants"], row["gaps"], row["plants_per_m"]) == (169, 1, pytest.approx(169 / 68, rel=0.01))


def test_a_plots_rows_reach_its_edges_even_where_nothing_grew(tmp_path):
    bare = [(1, plant) for plant in range(20)] + [(0, 0), (0, 1)]
    boxes = [(0, 10, 120, 210), (120, 10, 200, 210), (42, 220, 78, 400), (360, 210, 440, 410), (500, 0, 600, 100)]
    plots = write_polygons(tmp_path / "plots.gpkg", boxes, on=ON, plants=["a", "b", "c", "d", "e"])
    count(tmp_path, discs(SHAPE, sown(missing=bare), 4), plots=plots)
    rows = table(tmp_path / "out/plots.csv")
    assert [(row["plot_plants"], row["plants"]) for row in rows] == list(
        zip("abcde", ["18", "20", "0", "10", ""], strict=True)
    )
    assert [float(row["plants_per_m"]) for row in rows[:4]] == pytest.approx([18 / 12, 2.5, 0, 2.5], rel=0.01)
    assert float(rows[3]["valid_percent"]) == pytest.approx(50, abs=0.1)


@settings(max_examples=10)
@given(st.integers(6, 30), st.floats(0.9, 1.3), st.floats(0, 6.3))
def test_touching_plants_are_split_at_any_size(radius, apart, angle):
    along, side = np.exp(1j * angle), 20 * radius
    places = [
        side / 2 * (1 + 1j) + along * radius * (2 * apart * step + 4j * row)
        for step in range(-2, 3)
        for row in (-1, 0, 1)
    ]
    assert len(centres(discs((side, side), [(place.real, place.imag) for place in places], radius))) == 15


@pytest.mark.parametrize("leaves", [2, 5])
def test_the_leaves_of_a_seedling_are_one_plant(leaves):
    image, along = Image.new("L", (300, 300)), np.linspace(0, 1, 12)
    outline = 18 * along + 3.5j * np.sin(np.pi * along**1.3)
    for index in range(25):
        for leaf in range(leaves):
            turned = np.r_[outline, outline[::-1].conj()] * np.exp(1j * (index + 2 * np.pi * leaf / leaves))
            ImageDraw.Draw(image).polygon(
                [(30 + 60 * (index % 5) + p.real, 30 + 60 * (index // 5) + p.imag) for p in turned], 1
            )
    assert len(centres(np.array(image))) == 25


def test_specks_slivers_and_grass_are_no_plants():
    plants = discs(SHAPE, [(x, y) for x in range(30, 200, 40) for y in range(30, 400, 40)], 10)
    slivers = discs(SHAPE, [(50, -4), (100, 424)], 10)
    plants[:, 300:] = 1
    assert len(centres(plants | slivers | discs(SHAPE, [(50, y) for y in range(10, 400, 40)], 1))) == 50


def test_blocks_neither_lose_nor_repeat_a_plant(monkeypatch):
    values = scattered(SHAPE, 150, 5)
    whole = centres(values)
    mask = PlantMask(values.shape, values.__getitem__, [1])
    finder = CentreFinder(mask, typical_width(mask))
    monkeypatch.setattr(plant_centres, "BLOCK", 50)
    assert sorted(finder.centres().tolist()) == sorted(whole.tolist())


@pytest.mark.parametrize("values", [stripes(SHAPE, 30, 40), np.ones(SHAPE)], ids=["rows", "canopy"])
def test_a_closed_crop_is_refused(tmp_path, values):
    assert "grown together" in count(tmp_path, values)["error"]
    assert count(tmp_path, values, size=0.3)["error"] is None


def test_a_grass_verge_does_not_stop_the_count_and_adds_nothing_to_it(tmp_path):
    grass = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(SHAPE[0], 250)), 5) > -0.04
    row = count(tmp_path, np.hstack([discs(SHAPE, sown(), 4), np.zeros((SHAPE[0], 100)), grass]))
    assert (row["misses"], row["plants"]) == (0, 200)


@pytest.mark.parametrize("lengths", [{"size": 0.01}, {"size": 20}, {"plant_spacing": 1e-9}, {"spacing": 75}])
def test_a_length_in_the_wrong_unit_is_refused(tmp_path, lengths):
    assert f"--{next(iter(lengths)).replace('_', '-')}" in count(tmp_path, discs(SHAPE, sown(), 4), **lengths)["error"]


def test_bare_soil_has_no_plants_and_scattered_plants_have_no_rows(tmp_path):
    assert count(tmp_path / "bare", np.zeros(SHAPE))["plants"] == 0
    row = count(tmp_path / "scattered", discs(SHAPE, [(50, 60), (300, 90), (170, 200), (90, 350)], 6))
    assert (row["plants"], "gaps" in row) == (4, False)


def test_weeds_are_counted_only_when_asked_for(tmp_path):
    values = discs(SHAPE, sown(), 4) + 2 * discs(SHAPE, [(120, 130), (283, 300), (140, 130)], 4)
    classes = ("soil", "maize", "weed")
    assert count(tmp_path, values, classes)["plants"] == 200
    [row] = agrizoo.count_plants(tmp_path / "mask.tif", tmp_path / "weeds", classes="weed")
    assert row["plants"] == 3


def test_a_folder_of_photos_masks_is_counted_in_pixels_and_a_bad_one_is_named(tmp_path, cli):
    (tmp_path / "masks/a").mkdir(parents=True)
    Image.fromarray(discs(SHAPE, sown(missing=[(3, 3)]), 4)).save(tmp_path / "masks/a/x.png")
    (tmp_path / "masks/bad.png").write_text("not an image")
    for _ in range(2):
        assert cli("count", tmp_path / "masks", "--out", tmp_path / "out").exit_code == 1
    good, bad = table(tmp_path / "out/results.csv")
    assert (good["plants"], good["misses"], float(good["plant_spacing_px"])) == ("199", "1", pytest.approx(20, abs=0.1))
    assert (bad["plants"], "bad.png" in bad["error"]) == ("", True)
    assert len(table(tmp_path / "out/a/x.plants.csv")) == 199
    assert sorted(path.name for path in (tmp_path / "out/a").glob("x*")) == ["x.plants.csv", "x.plants.jpg"]
