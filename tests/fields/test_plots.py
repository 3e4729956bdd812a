"""Laying out a trial, measuring its plots, and the report."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
import shapely
from geodata import UTM, grid, painted, read_polygons, table, true_area, write_polygons, write_raster
from PIL import Image

import agrizoo
from agrizoo.errors import AgrizooError

PLANTS = np.zeros((200, 300), bool)
PLANTS[:50] = True
SEEN = np.broadcast_to(np.arange(300) >= 20, PLANTS.shape)
RING = shapely.box(100, 0, 200, 100).difference(shapely.box(120, 10, 140, 30))
PLOTS = [
    (0, 0, 80, 100),
    shapely.MultiPolygon([RING, shapely.box(210, 0, 220, 10)]),
    (250, 150, 350, 200),
    (900, 0, 950, 50),
]
NAMES = ["=A1", "Süd <b>2</b>", "007", "far away"]


@pytest.fixture(scope="module")
def exg():
    return agrizoo.Predictor("threshold.exg", engine="torch")


@pytest.fixture
def ortho(tmp_path):
    pixels = np.dstack([painted(PLANTS), np.uint8(np.where(PLANTS, 200, 130))])
    return write_raster(tmp_path / "ortho.tif", pixels, "red,green,blue,nir", mask=SEEN, photometric="MINISBLACK")


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", "EPSG:4326"), ("a.gpkg", "EPSG:3857"), ("a.zip", UTM), ("a.kmz", "EPSG:4326")]
)
def test_each_plot_has_its_attributes_cover_area_and_indices(name, crs, exg, ortho, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("agrizoo.fields.plots.BLOCK", 64)
    path = tmp_path / name
    inner = path.with_suffix({".zip": ".shp", ".kmz": ".kml"}.get(path.suffix, path.suffix))
    write_polygons(inner, PLOTS, crs, entry=NAMES, height=[-1234.5678, 2, np.nan, 4], file=list("abcd"))
    if inner != path:
        with zipfile.ZipFile(path, "w") as archive:
            for part in set(tmp_path.glob("a.*")) - {path}:
                archive.write(part, part.name)
    agrizoo.predict(exg, ortho, tmp_path / "out", plots=path)
    rows = table(tmp_path / "out/plots.csv")
    assert [row["entry"] for row in rows] == ["'=A1", *NAMES[1:]] and [row["plot_file"] for row in rows] == list("abcd")
    assert [row["height"] for row in rows][:2] == ["-1234.5678", "2"]
    pixel = true_area((0, 0, 1, 1), grid())
    for row, (valid, plant, seen) in zip(rows, [(75, 3000, 6000), (100, 4700, 9700), (50, 0, 2500)], strict=False):
        found = [float(row[key]) for key in ("valid_percent", "plant_percent", "plant_m2", "soil_m2")]
        assert found == pytest.approx([valid, 100 * plant / seen, plant * pixel, (seen - plant) * pixel], rel=1e-3)
    assert [float(rows[0][f"{index}_mean"]) for index in ("ndvi", "gndvi", "exg")] == pytest.approx(
        [2 / 3, 1 / 9, 1], abs=1e-4
    )
    assert rows[2]["ndvi_mean"] == rows[3]["plant_percent"] == rows[3]["valid_percent"] == ""
    assert "far away" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("plots", "options", "message"),
    [(PLOTS[3:], {}, "none of its plots lies on"), (PLOTS, {"declared": False}, "has no CRS")],
)
def test_plots_that_cannot_be_placed_are_refused_before_any_work(plots, options, message, exg, ortho, tmp_path):
    with pytest.raises(AgrizooError, match=f"a.shp: .*{message}"):
        agrizoo.predict(exg, ortho, tmp_path / "out", plots=write_polygons(tmp_path / "a.shp", plots, **options))
    assert not (tmp_path / "out").exists()


CORNERS = [(500_000, 5_300_020), (500_030, 5_300_020), (500_030, 5_300_000), (500_000, 5_300_000)]


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "kml"])
def test_a_trial_is_laid_out_and_joined_with_its_field_book(suffix, tmp_path):
    lines = [f"{plot};00{plot};Söhne, Inc." for plot in (6, 5, 4, 3, 2, 1)]
    (tmp_path / "book.csv").write_text(
        "\r\n".join(["Trial 2027;;", "Plot ID;entry;breeder", *lines, ";;"]), "utf-8-sig"
    )
    options = {"crs": UTM, "serpentine": True, "inset": 1, "field_book": tmp_path / "book.csv"}
    agrizoo.lay_out_plots(CORNERS, 2, 3, tmp_path / f"plots.{suffix}", **options)
    shapes, fields, _ = read_polygons(tmp_path / f"plots.{suffix}")
    starts = [(0, 10), (10, 10), (20, 10), (20, 0), (10, 0), (0, 0)]
    expected = [(x + 1, y + 1, x + 9, y + 9) for x, y in starts]
    np.testing.assert_allclose(shapely.bounds(shapes) - [500_000, 5_300_000] * 2, expected, atol=0.002)
    assert fields["entry"].tolist() == [f"00{plot}" for plot in range(1, 7)] and set(fields["breeder"]) == {
        "Söhne, Inc."
    }
    assert list(map(int, fields["column"])) == [1, 2, 3, 3, 2, 1]
    with pytest.raises(AgrizooError, match="not overwritten"):
        agrizoo.lay_out_plots(CORNERS, 2, 3, tmp_path / f"plots.{suffix}", crs=UTM)


@pytest.mark.parametrize(
    "join", [lambda pairs: pairs, lambda pairs: [" ".join(pairs)], lambda pairs: ",".join(pairs).split(",")]
)
def test_corners_in_the_south_west_are_accepted_however_they_are_typed(join, cli, tmp_path):
    (tmp_path / "book.csv").write_text("plot,row,col\n102,1,2\n101,1,1\n")
    corners = join(["-53.7,-29.7", "-53.699,-29.7", "-53.699,-29.701", "-53.7,-29.701"])
    options = [
        "--rows",
        1,
        "--columns",
        2,
        "--out",
        tmp_path / "a.gpkg",
        "--field-book",
        tmp_path / "book.csv",
        "--json",
    ]
    assert [
        plot["book_plot"] for plot in json.loads(cli("plots", "--corners", *corners, *options).stdout)["plots"]
    ] == ["101", "102"]
    np.testing.assert_allclose(
        read_polygons(tmp_path / "a.gpkg", "EPSG:4326")[0][0].bounds, [-53.7, -29.701, -53.6995, -29.7], 1e-9
    )


@pytest.mark.parametrize(
    ("corners", "book", "message"),
    [
        ([CORNERS[n] for n in (0, 1, 3, 2)], "plot\n1\n2", "do not go round"),
        (CORNERS[:3], "plot\n1\n2", "four points"),
        (CORNERS, "plot\n1\n1", "plot '1' is there twice"),
        (CORNERS, "plot\n1\n201", "plot '201' is not in the trial"),
        (CORNERS, "plot,entry\n1,a", "lacks 1 plots"),
        (CORNERS, "parcelle\n1\n2", "no column 'plot'"),
    ],
)
def test_an_invalid_trial_is_refused(corners, book, message, tmp_path):
    (tmp_path / "book.csv").write_text(book)
    with pytest.raises(AgrizooError, match=message):
        agrizoo.lay_out_plots(corners, 1, 2, tmp_path / "a.gpkg", crs=UTM, field_book=tmp_path / "book.csv")
    assert not (tmp_path / "a.gpkg").exists()


@pytest.fixture
def report(exg, ortho, tmp_path):
    Image.fromarray(painted(PLANTS)).save(photo := tmp_path / "<img src=x onerror=alert(1)>.png")
    agrizoo.predict(
        exg, [ortho, photo], tmp_path / "out", plots=write_polygons(tmp_path / "a.gpkg", PLOTS, entry=NAMES)
    )
    return shutil.copy(tmp_path / "out/report.html", tmp_path / "alone.html")


def test_the_report_is_self_contained_and_keeps_names_as_text(report, exg):
    page = report.read_text("utf-8")
    assert exg.spec.about.limits in page and "Süd &lt;b&gt;2&lt;/b&gt;" in page and "<img src=x" not in page
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"} and page.count("<path") == 3


@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs chromium on the PATH")
def test_chromium_shows_the_overlays_and_the_plot_map(report, tmp_path):
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    flags = [*(f"--disable-{what}" for what in quiet), "--headless", "--no-first-run", "--window-size=1300,1600"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    subprocess.run(
        ["chromium", *flags, f"--screenshot={tmp_path / 'page.png'}", report.as_uri()], check=True, timeout=120
    )
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"), int)

    def showing(colour):
        return (np.abs(pixels - colour).max(2) < 25).sum()

    tinted_plant, top_of_the_ramp = (133, 91, 133), (232, 213, 48)
    assert showing(tinted_plant) > 50_000 and showing(top_of_the_ramp) > 30_000


@pytest.mark.parametrize("tiled", [True, False])
def test_plots_have_their_true_areas_where_pixels_differ_in_size(tiled, exg, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.fields.plots.BLOCK", 64)
    on, boxes = grid("EPSG:4326", 0.01), [(10, 0, 290, 40), (100, 20, 150, 190)]
    ortho = write_raster(tmp_path / "ortho.tif", painted(PLANTS), tiled=tiled, **on)
    agrizoo.predict(exg, ortho, tmp_path / "out", plots=write_polygons(tmp_path / "a.gpkg", boxes, on=on))
    found = [float(row[key]) for row in table(tmp_path / "out/plots.csv") for key in ("plant_m2", "soil_m2")]
    plant, other_plant, soil = (true_area(box, on) for box in (boxes[0], (100, 20, 150, 50), (100, 50, 150, 190)))
    assert found == pytest.approx([plant, 0, other_plant, soil], rel=2e-4)
