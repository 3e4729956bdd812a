"""Which files in a results folder `predict` may replace."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from geodata import painted, read, table, write_polygons, write_raster
from PIL import Image

import agrizoo
from agrizoo.errors import OutputError

PLANTS = np.tile(np.arange(32) < 16, (24, 1))


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster(Path("in/b.tif"), painted(PLANTS))
    Image.fromarray(painted(PLANTS)).save("in/a.png")


def predict(out="out", **options):
    rows = agrizoo.predict("threshold.exg", "in", out, engine="torch", **options)
    return [Path(row["output"]).name for row in rows]


def test_a_folder_from_the_first_release_can_be_run_into(root):
    """Version 0.1.0 wrote the fixture, from inputs with these names and 25 % of plant. Never write it again."""
    shutil.copytree(root / "tests/formats/results_without_manifest", "out")
    before = {path.name for path in Path("out").iterdir()}
    assert [row["plant_percent"] for row in table(Path("out/plots.csv")) if row["file"].endswith("b.tif")] == ["50"]
    Image.new("RGB", (8, 8)).save("in/c.png")
    Image.new("RGB", (4, 4)).save("out/c.png")
    assert predict() == ["a.png", "b.tif", "c.png.png"]
    assert [row["plant_percent"] for row in table(Path("out/results.csv"))] == ["50", "50", "0"]
    assert np.array_equal(read("out/b.tif"), PLANTS) and Image.open("out/c.png").size == (4, 4)
    added = {path.name for path in Path("out").iterdir()} - before
    assert added == {".agrizoo-manifest", "c.png", "c.png.png", "c.png.overlay.jpg"}

    # The first run did not touch plots.csv, and a later one must still recognise it.
    predict(plots=write_polygons(Path("plots.geojson"), [(0, 0, 16, 24)], name=["west"]))
    assert [row["plant_percent"] for row in table(Path("out/plots.csv"))] == ["", "100", ""]


def test_a_result_that_was_copied_in_belongs_to_the_user():
    predict("other")
    agrizoo.predict("threshold.exg", "in/b.tif", "out", engine="torch")
    shutil.copy("other/a.png", "out/a.png")
    assert predict() == ["a.png.png", "b.tif"]


def test_a_listed_file_that_the_user_replaced_is_kept():
    predict()
    Image.new("RGB", (4, 4)).save("out/a.png")
    assert predict() == ["a.png.png", "b.tif"] and Image.open("out/a.png").size == (4, 4)
    Path("out/results.csv").write_text("plot,yield\n")
    with pytest.raises(OutputError, match=r"results\.csv exists, and agrizoo did not write it"):
        predict()


def test_a_run_that_stops_after_one_file_is_repeated_under_the_same_names(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("agrizoo.inference.writers.write_png", interrupt)
        predict()
    assert [path.name for path in Path("out").glob("[!.]*")] == ["a.overlay.jpg"]
    with Path("out/.agrizoo-manifest").open("a") as file:
        file.write('\n{"path": "b')
    assert predict() == ["a.png", "b.tif"]


def test_a_manifest_from_a_newer_version_is_refused():
    Path("out").mkdir()
    Path("out/.agrizoo-manifest").write_text('{"format": 2}')
    with pytest.raises(OutputError, match="newer agrizoo"):
        predict()
