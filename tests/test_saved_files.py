"""Split files, studies and plot files that a release saved open in later ones. Never write these fixtures again."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from geodata import write_raster
from PIL import Image

import agrizoo
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.groups import read_groups
from agrizoo.datasets.split_files import with_split_file

FOLDER = Path(__file__).with_name("formats")
PLOT_GRID = {"crs": "EPSG:32632", "transform": Affine(0.5, 0, 476_000, 0, -0.5, 5_255_000)}


def saved_splits(run, data, names, shape):
    """Write a blank dataset, and return the examples in each of the run's splits of it."""
    for part in ("images", "masks"):
        (data / part).mkdir()
    (data / "classes.txt").write_text("soil\nplant\n")
    for name in names:
        image, pixels = data / "images" / name, np.zeros((*shape, 3), np.uint8)
        if image.suffix == ".tif":
            write_raster(image, pixels)
        else:
            Image.fromarray(pixels).save(image)
        Image.fromarray(pixels[..., 0]).save(data / "masks" / f"{image.stem}.png")
    found = with_split_file(find_set(data, "segmentation"), data, FOLDER / run)
    return {split: listing() for split, listing in found.splits.items()}


def test_a_runs_split_gives_its_photos_and_their_groups(tmp_path):
    train, val = ["plot3_a.png", "plot3_b.png", "plot1_a.png", "plot1_b.png"], ["plot2_blé.png", "plot2_x, y.png"]
    splits = saved_splits("split_of_groups", tmp_path, [*train, *val, "unlisted.png"], (8, 8))
    assert {split: [each.image.name for each in splits[split]] for split in splits} == {"train": train, "val": val}
    groups = read_groups(FOLDER / "split_of_groups/split.csv", tmp_path)(splits["train"] + splits["val"])
    assert {each.image.name: group for each, group in groups.items()} == {name: name[:5] for name in train + val}


def test_a_runs_split_gives_its_blocks_of_a_raster(tmp_path):
    splits = saved_splits("split_of_blocks", tmp_path, ["field.tif"], (600, 1100))
    val = [np.s_[400:600, 0:183], np.s_[400:600, 183:366], np.s_[0:200, 183:366]]
    assert [each.window for each in splits["val"]] == val
    times_used = np.zeros((600, 1100), int)
    for example in splits["train"] + splits["val"]:
        times_used[example.window] += 1
    assert (times_used == 1).all()


def test_a_finished_study_resumes_to_its_tables_and_only_with_its_settings(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FOLDER / "study", "study")
    Path("photos").mkdir()
    Path("recipe.json").write_text(json.dumps({"steps": 1, "batch_size": 2}))
    command = "reproduce ulku photos --out study --model enet --model esnet --size 32 --recipe recipe.json"
    words = [*command.split(), "--no-ablations", "--resume"]
    done = cli(*words, "--runs", 2)
    assert done.exit_code == 0, done.stderr
    [esnet] = (line.split() for line in done.stdout.splitlines() if line.startswith("esnet"))
    assert {"0.059", "0.084", "0.562", "1,657,901"} <= set(esnet)
    assert "differs in runs" in cli(*words, "--runs", 3).stderr


@pytest.mark.parametrize("is_zipped", [False, True])
def test_the_plots_of_a_shapefile_keep_their_full_column_names(tmp_path, is_zipped):
    folder = FOLDER / "shapefile_plots"
    plots = shutil.make_archive(tmp_path / "trial", "zip", folder) if is_zipped else folder / "trial.shp"
    write_raster(tmp_path / "field.tif", np.full((20, 40, 3), (40, 160, 40), np.uint8), **PLOT_GRID)
    agrizoo.predict("threshold.exg", tmp_path / "field.tif", tmp_path / "out", plots=plots, engine="torch")
    with (tmp_path / "out/plots.csv").open(encoding="utf-8-sig") as table:
        names = "nitrogen_rate_autumn", "nitrogen_rate_spring", "hauteur été"
        assert [[row[name] for name in names] for row in csv.DictReader(table)] == [
            ["0", "40", "007"],
            ["30", "80", "12"],
        ]
