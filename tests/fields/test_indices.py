import numpy as np
import pytest
from geodata import table, write_polygons, write_raster
from hypothesis import given
from hypothesis import strategies as st

import agrizoo
from agrizoo.errors import AgrizooError
from agrizoo.fields.indices import FORMULAS, IndexReader, Needs
from agrizoo.imagery.image import RawImage

BANDS = "blue,green,red,rededge,nir"
SOIL, LEAF = (0.08, 0.12, 0.16, 0.18, 0.2), (0.04, 0.1, 0.05, 0.25, 0.5)
OF_LEAF = {
    **{"exg": 11 / 19, "exr": -3.5 / 19, "exgr": 14.5 / 19, "gcc": 10 / 19, "gli": 11 / 29, "mgrvi": 0.6},
    **{"ngrdi": 1 / 3, "rgbvi": 2 / 3, "tgi": 0.0561, "vari": 5 / 11, "ndvi": 9 / 11, "gndvi": 2 / 3, "ndre": 1 / 3},
    **{"cigreen": 4, "cirededge": 1, "sr": 10, "savi": 9 / 14, "osavi": 45 / 71, "msavi": 1 - 0.1**0.5},
    **{"evi": 0.75, "evi2": 25 / 36},
}
"""Worked out on paper."""
FIELD = np.float32([SOIL, LEAF])[np.tile([0, 1], (40, 20))]


@pytest.fixture(scope="module")
def ndvi():
    return agrizoo.Predictor("threshold.ndvi", engine="torch")


@pytest.fixture
def plots(tmp_path):
    return write_polygons(tmp_path / "plots.gpkg", [(0, 0, 20, 40), (20, 0, 40, 40)], gli_mean=["a", "b"])


@pytest.mark.parametrize("scale", [None, 32768])
def test_every_index_is_the_mean_over_the_plants_of_a_plot(scale, plots, cli, tmp_path):
    pixels = (FIELD * scale).round().astype(np.uint16) if scale else FIELD
    options = ["--index", ",".join(list(FORMULAS)[1:]), "--index", "ExG", *(["--full-scale", scale] if scale else [])]
    raster = write_raster(tmp_path / "a.tif", pixels, BANDS)
    cli("predict", "threshold.ndvi", raster, "--plots", plots, "--out", tmp_path, "--engine", "torch", *options)
    row, _ = table(tmp_path / "plots.csv")
    assert {name: float(row[f"{name}_mean"]) for name in FORMULAS} == pytest.approx(OF_LEAF, rel=1e-3)
    assert (row["plot_gli_mean"], row["index_pixels"]) == ("a", "400")
    assert "Mean savi of the plants, 1.5 (N - R) / (N + R + 0.5)" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("pixels", "bands", "index", "message"),
    [
        (np.uint8(FIELD * 255), BANDS, "savi", "8 bits cannot hold"),
        (np.uint16(FIELD * 32768), BANDS, "evi", "scale of its uint16 values is unknown"),
        (FIELD * 100, BANDS, "osavi", "too bright"),
        (FIELD / 100, BANDS, "msavi", "too dark"),
        (FIELD[..., 1:], BANDS[5:], "evi", "evi needs the bands nir, red, blue"),
        (FIELD, BANDS, "sav", "Did you mean 'savi'"),
    ],
)
def test_an_index_that_a_raster_cannot_give_is_refused_before_any_work(
    pixels, bands, index, message, ndvi, plots, tmp_path
):
    raster = write_raster(tmp_path / "a.tif", pixels, bands)
    with pytest.raises(AgrizooError, match=message):
        agrizoo.predict(ndvi, raster, tmp_path / "out", plots=plots, indices=index)
    assert not (tmp_path / "out").exists()


def test_an_index_needs_plots_and_fails_only_the_rasters_that_cannot_give_it(ndvi, plots, tmp_path):
    rasters = [write_raster(tmp_path / f"{scale}.tif", FIELD * scale, BANDS) for scale in (100, 1)]
    with pytest.raises(AgrizooError, match="needs --plots"):
        agrizoo.predict(ndvi, rasters, tmp_path / "out", indices="savi")
    rows = agrizoo.predict(ndvi, rasters, tmp_path / "out", plots=plots, indices=["savi"])
    assert "needs reflectance" in rows[0]["error"] and not rows[1]["error"]
    assert [row["savi_mean"] for row in table(tmp_path / "out/plots.csv")] == ["", "", "0.64286", "0.64286"]


@given(st.integers(0, 999), st.sampled_from(list(FORMULAS)))
def test_noise_in_deep_shadow_never_gives_a_wild_value_and_a_ratio_needs_no_scale(seed, name):
    bands = tuple(BANDS.split(","))
    noise = np.random.default_rng(seed).normal(0.002, 0.005, (20, 20, 5)).astype(np.float32)
    reader = IndexReader(name, RawImage("a", FIELD, bands), None)
    values = reader(RawImage("a", noise, bands))
    assert np.nanmax(np.abs(values)) <= (100 if name in ("sr", "cigreen", "cirededge") else 3.001)
    if FORMULAS[name].needs is Needs.ONE_SCALE:
        np.testing.assert_array_equal(reader(RawImage("a", noise * 1024, bands)), values)
