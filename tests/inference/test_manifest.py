"""Which files in a results folder `predict` may replace."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import rasterio
from geodata import painted, read, table, write_polygons, write_raster
from PIL import Image

import agrizoo
from agrizoo.errors import OutputError, UsageError

PLANTS = np.tile(np.arange(32) < 16, (24, 1))


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster(Path("in/b.tif"), painted(PLANTS))
    Image.fromarray(painted(PLANTS)).save("in/a.png")


def predict(out="out", **options):
    rows = agrizoo.predict("threshold.exg", "in", out, engine="torch", **options)
    return [Path(row["output"]).name for row in rows]


def figures(name):
    return [row["plant_percent"] for row in table(Path("out", name))]


def test_a_folder_from_the_first_release_can_be_run_into(root):
    """Version 0.1.0 wrote the fixture, from inputs with these names and 25 % of plant. Never write it again."""
    shutil.copytree(root / "tests/formats/results_without_manifest", "out")
    before = {path.name: path.read_bytes() for path in Path("out").glob("[!.]*")}
    Image.new("RGB", (8, 8)).save("in/c.png")
    Image.new("RGB", (4, 4)).save("out/c.png")
    for _ in range(2):
        assert predict() == ["a.png", "b.tif", "c.png.png"]
    assert figures("results.csv") == ["50", "50", "0"]
    assert np.array_equal(read("out/b.tif"), PLANTS) and Image.open("out/c.png").size == (4, 4)
    assert {path.name: path.read_bytes() for path in Path("out/from-0.1").iterdir()} == before
    assert not Path("out/plots.csv").exists()


def test_a_folder_with_a_manifest_of_format_1_can_be_run_into(root):
    """The fixture is from `in/a.png`, `in/b.tif` and `in/c.png`, with 25 % of plant. Never write it again."""
    shutil.copytree(root / "tests/formats/results_with_manifest_1", "out")
    assert predict() == ["a.png", "b.tif"] and np.array_equal(read("out/b.tif"), PLANTS)
    assert (figures("results.csv"), figures("results.earlier.csv")) == (["50", "50"], ["25"])
    assert not Path("out/from-0.1").exists()


def test_a_result_that_was_copied_in_belongs_to_the_user():
    predict("other")
    agrizoo.predict("threshold.exg", "in/b.tif", "out", engine="torch")
    shutil.copy("other/a.png", "out/a.png")
    assert predict() == ["a.png.png", "b.tif"]


def test_a_listed_file_that_the_user_edited_is_kept(capsys):
    predict()
    Image.new("RGB", (4, 4)).save("out/a.png")
    with rasterio.open("out/b.tif", "r+") as mask:
        mask.write(np.ones(PLANTS.shape, np.uint8), 1)
    Path("out/results.csv").write_text("plot,yield\n")
    for _ in range(2):
        assert predict() == ["a-2.png", "b-2.tif"]
    assert Image.open("out/a.png").size == (4, 4) and read("out/b.tif").all()
    assert Path("out/results.edited.csv").read_text() == "plot,yield\n" and "b-2.*" in capsys.readouterr().err


def test_flights_with_one_file_name_keep_their_masks_and_their_figures():
    plots = write_polygons(Path("plots.geojson"), [(0, 0, 32, 24)], name=["all"])
    for month, columns in (("may", 8), ("june", 16), ("july", 24)):
        write_raster(Path(month, "b.tif"), painted(np.tile(np.arange(32) < columns, (24, 1))))
        agrizoo.predict("threshold.exg", f"{month}/b.tif", "out", plots=plots, engine="torch")
    assert [read(f"out/{name}.tif").mean() for name in ("b", "b-2", "b-3")] == [0.25, 0.5, 0.75]
    for name in ("results", "plots"):
        assert (figures(f"{name}.csv"), figures(f"{name}.earlier.csv")) == (["75"], ["25", "50"])


def test_a_failure_loses_no_figure():
    predict()
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert all(row["error"] for row in agrizoo.predict("threshold.ndvi", "in", "out", engine="torch"))
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    Path("in/a.png").write_bytes(b"damaged")
    agrizoo.predict("threshold.exg", "in", "out", engine="torch")
    assert (figures("results.csv"), figures("results.earlier.csv")) == (["", "50"], ["50"])


def test_the_folder_agrees_with_itself_whenever_another_model_is_stopped(monkeypatch):
    plots = write_polygons(Path("plots.geojson"), [(0, 0, 32, 24)], name=["all"])
    agrizoo.predict("threshold.exg", "in/b.tif", "first", plots=plots, polygons=True, engine="torch")
    other = agrizoo.Predictor("threshold.exg", engine="torch", bands="green,red,blue")
    replace, finished = Path.replace, False

    def require_agreement():
        cover = 100 * read("out/b.tif").mean() if Path("out/b.tif").exists() else None
        for name in Path("out").glob("*.csv"):
            assert list(map(float, figures(name.name))) == [cover]
        assert not Path("out/b.gpkg").exists() or read("out/b.tif")[:, :16].all()

    for step in count():
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("first", "out")
        renames = count()

        def replace_or_stop(path, target, renames=renames, step=step):
            if next(renames) >= step:
                raise KeyboardInterrupt
            replace(path, target)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", replace_or_stop)
            finished = agrizoo.predict(other, "in/b.tif", "out")
        require_agreement()
        with Path("out/.agrizoo-manifest").open("a") as file:
            file.write('\n{"type": "file", "path": "b')
        [row] = agrizoo.predict(other, "in/b.tif", "out")
        assert Path(row["output"]).name == "b.tif" and not read("out/b.tif")[:, :16].any()
        require_agreement()
        if finished:
            break


def test_an_input_is_done_again_if_its_sidecar_changes():
    pixels = painted(PLANTS)
    pixels[:, 24:] = 7
    write_raster(Path("in/b.tif"), pixels)
    predict()
    bands = "".join(f'<PAMRasterBand band="{band}"><NoDataValue>7</NoDataValue></PAMRasterBand>' for band in "123")
    Path("in/b.tif.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")
    assert predict() == ["a.png", "b.tif"] and figures("results.csv") == ["50", "66.667"]


def test_results_anywhere_among_the_inputs_are_not_inputs():
    predict("in/first")
    shutil.copy("in/first/a.overlay.jpg", "in/for the report.jpg")
    Image.new("RGB", (4, 4)).save("in/first/a.png")
    agrizoo.prescribe("in/first/b.tif", "plant", "in/rx.tif", cell=0.2, rate=1, unit="L/ha")
    assert predict() == ["a.png", "b.tif"]
    with pytest.raises(UsageError, match="only the results of earlier runs"):
        agrizoo.predict("threshold.exg", "out", "again")


def test_results_in_a_labelled_folder_are_not_its_images_but_may_be_its_masks():
    Path("set/images").mkdir(parents=True)
    shutil.copy("in/a.png", "set/images")
    for out in ("set/masks", "set/images/results"):
        agrizoo.predict("threshold.exg", "set/images", out, engine="torch", probabilities=True)
    assert agrizoo.evaluate("threshold.exg", "set", engine="torch")["confusion"] == [[384, 0], [0, 384]]
    assert [Path(row["file"]).name for row in agrizoo.count_plants("set/masks", "counts", size=16)] == ["a.png"]


def test_a_folder_of_upscaled_images_is_an_input():
    agrizoo.predict(agrizoo.srcnn(), "in", "large", engine="torch")
    rows = agrizoo.predict("threshold.exg", "large", "out", engine="torch")
    assert [(Path(row["file"]).name, row["error"]) for row in rows] == [("a.png", None), ("b.tif", None)]


def test_a_manifest_from_a_newer_version_is_refused():
    Path("out").mkdir()
    Path("out/.agrizoo-manifest").write_text('{"format": 2}')
    with pytest.raises(OutputError, match="newer agrizoo"):
        predict()
