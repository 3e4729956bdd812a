import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import agrizoo

CANOPY = "reslmffnet.canopy"
TABLES = {"results.csv", "report.html", ".agrizoo-manifest", ".agrizoo-lock"}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photos(field):
    def write(*names):
        for name in map(Path, names):
            name.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(field[0]).save(name)

    return write


def table(out="out"):
    with Path(out, "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def test_a_folder_gives_masks_overlays_and_a_table(cli, photos, predictor, field):
    photos("photos/a/x.png", "photos/blé 12.05.JPG", "photos/._x.png", "photos/.thumbs/x.png")
    for litter in ("Thumbs.db", "notes.txt", "x.png.aux.xml"):
        Path("photos", litter).touch()
    done = cli("predict", CANOPY, "photos", "--out", "out", "--device", "cpu", "--json")
    assert done.exit_code == 0 and "100%" in done.stderr
    assert set(files("out")) == {
        "a/x.png",
        "a/x.overlay.jpg",
        "blé 12.05.png",
        "blé 12.05.overlay.jpg",
        *TABLES,
    }

    expected = predictor(field[0]).mask
    with Image.open("out/a/x.png") as mask, Image.open("out/a/x.overlay.jpg") as overlay:
        assert mask.mode == "P"
        np.testing.assert_array_equal(mask, expected)
        change = np.abs(np.asarray(overlay, int) - field[0]).mean(2)
    assert change[expected == 0].mean() < 8 < 50 < change[expected == 1].mean()
    assert table()[0] == {
        "file": str(Path("photos/a/x.png")),
        "output": str(Path("out/a/x.png")),
        "error": "",
        "soil_percent": f"{100 * (expected == 0).mean():.5g}",
        "plant_percent": f"{100 * expected.mean():.5g}",
    }
    assert json.loads(done.stdout)["results"][0]["plant_percent"] == pytest.approx(100 * expected.mean())


def test_bad_inputs_get_errors_and_the_others_are_written(cli, photos):
    photos("photos/a.jpg", "photos/z.jpg")
    Path("photos/cut.jpg").write_bytes(Path("photos/a.jpg").read_bytes()[:3000])
    Path("photos/phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    done = cli("predict", CANOPY, "photos", "gone.jpg", "--out", "out")
    assert done.exit_code == 1
    assert all(name in done.stderr for name in ("cut.jpg", "phone.heic", "gone.jpg"))
    assert set(files("out")) == {"a.png", "a.overlay.jpg", "z.png", "z.overlay.jpg", *TABLES}
    assert [(bool(row["error"]), bool(row["plant_percent"])) for row in table()] == [
        (failed, not failed) for failed in (False, True, True, False, True)
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["reslmfnet.canopy", "a.jpg", "--out", "out"], "Did you mean 'reslmffnet.canopy'"),
        ([CANOPY, "none", "--out", "out"], "none: no such file"),
        ([CANOPY, "empty", "--out", "out"], "empty: it holds no images"),
        ([CANOPY, "a.jpg", "--out", "a.jpg"], "a.jpg: cannot write"),
        ([CANOPY, "a.jpg", "--out", "out", "--bands", "red,green"], "it has 3 bands"),
        (["empty", "a.jpg", "--out", "out"], "no config.json"),
    ],
)
def test_the_exit_status_is_2_if_nothing_was_done(args, message, cli, photos):
    photos("a.jpg")
    Path("empty").mkdir()
    done = cli("predict", *args)
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("names", "inputs", "masks"),
    [
        (["p/x.jpg", "p/x.png", "p/y.png"], ["p"], ["x.jpg.png", "x.png.png", "y.png"]),
        (["p/X.jpg", "p/x.bmp"], ["p"], ["X.jpg.png", "x.bmp.png"]),
        (["a/x.jpg", "b/x.jpg"], ["a", "b"], ["a/x.png", "b/x.png"]),
        (["p/x.jpg"], ["p", "p/x.jpg", "p/../p"], ["x.png"]),
    ],
)
def test_outputs_never_share_a_name(names, inputs, masks, photos, predictor):
    photos(*names)
    assert [Path(row["output"]) for row in agrizoo.predict(predictor, inputs, "out")] == [Path("out", m) for m in masks]


@pytest.mark.parametrize(("given", "out"), [("p", "p"), ("p", "p/out"), ("p/x.jpg", "p")])
def test_the_users_files_survive_and_results_are_not_inputs(given, out, photos, predictor):
    photos("p/x.jpg", "p/x.png", "p/y.png")
    before = files("p")
    first = agrizoo.predict(predictor, given, out)
    assert not any(row["error"] for row in first)
    assert agrizoo.predict(predictor, given, out) == first
    assert files("p").items() >= before.items()


def test_the_users_own_table_is_not_replaced(cli, photos):
    photos("out/x.jpg")
    Path("out/results.csv").write_text("plot,yield\n")
    assert cli("predict", CANOPY, "out/x.jpg", "--out", "out").exit_code == 2
    assert Path("out/results.csv").read_text() == "plot,yield\n"


def test_names_stay_text_in_a_spreadsheet(photos):
    photos("=2+2.png")
    model = agrizoo.create_model("lmffnet", classes=["@a", "b,c"], depths=(1, 1))
    agrizoo.predict(model, "=2+2.png", "out", engine="torch")
    [row] = table()
    assert (row["file"], list(row)[3:]) == ("'=2+2.png", ["'@a_percent", "b,c_percent"])


def test_the_demo_finds_the_drawn_cover_and_can_run_twice(cli):
    report = json.loads(cli("demo", "--json").stdout)
    assert report["cover"]["plant"] == pytest.approx(report["drawn_plant_cover"], abs=0.04)
    assert Path(report["overlay"]).is_file()
    again = cli("demo")
    assert again.exit_code == 0 and "drawn in code" in again.stdout


def test_a_raw_file_gets_an_error_unless_its_jpeg_is_beside_it(field, tmp_path):
    for name, kind in [("a.JPG", "JPEG"), ("a.DNG", "TIFF"), ("b.DNG", "TIFF")]:
        Image.fromarray(field[0]).save(tmp_path / name, kind)
    rows = agrizoo.predict("threshold.exg", tmp_path, tmp_path / "out")
    assert [(row["file"][-5:], "raw file" in str(row["error"])) for row in rows] == [("a.JPG", False), ("b.DNG", True)]
