"""`threshold.ndvi` takes one band. The fixture is that model as version 0.1.0 saved it, with two."""

import numpy as np
import pytest
import torch
from geodata import write_raster

import agrizoo

RED, NIR = np.random.default_rng(0).integers(0, 256, (2, 40, 50), np.uint16)
PLANTS = NIR > 3 * RED


@pytest.mark.parametrize("form", ["tag", "old folder", "two-band export"])
def test_each_form_of_the_model_needs_no_scale_and_takes_an_ndvi_file(form, root, tmp_path):
    model = "threshold.ndvi" if form == "tag" else root / "tests/formats/two_band_ndvi"
    assert agrizoo.create_model(model).spec.bands == (("ndvi",) if form == "tag" else ("red", "nir"))
    if form == "two-band export":
        report = agrizoo.export(model, tmp_path / "export")
        assert {shape[-1] for shape in report["checked"]} == {2}
        model = report["output"]
    predictor = agrizoo.Predictor(model, engine="auto" if form == "two-band export" else "torch")
    dark = write_raster(tmp_path / "dark.tif", np.dstack([NIR, RED]) * np.uint16(3), "nir,red")
    ready = write_raster(tmp_path / "field_ndvi.tif", np.float32((NIR - 1.0 * RED) / np.maximum(1, NIR + RED)))
    assert np.array_equal(predictor(dark).mask, PLANTS) and np.array_equal(predictor(ready).mask, PLANTS)


def test_the_tag_can_be_given_two_bands_again():
    model = agrizoo.create_model("threshold.ndvi", bands="red,nir")
    logits = model(torch.tensor(np.stack([RED, NIR])[None] / 255).float())
    assert np.array_equal(logits[0].argmax(0), PLANTS)
