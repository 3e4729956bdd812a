"""A model folder that a release saved opens, whole, in every later one. Never write these fixtures again."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.bands import RGB
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.inference.domain import DomainCheck
from agrizoo.spec import FORMAT_VERSION, About, ModelSpec, Resize, Score

FOLDER = Path(__file__).with_name("formats")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_opens_whole(version, field):
    folder = FOLDER / str(version)
    model, saved = agrizoo.create_model(folder), json.loads((folder / "config.json").read_text("utf-8"))
    assert saved.pop("format_version") == version
    assert saved.items() <= json.loads(json.dumps(asdict(model.spec))).items()
    for name, tensor in safetensors.torch.load_file(folder / "model.safetensors").items():
        assert torch.equal(model.state_dict()[name].double(), tensor.double())
    logits = model(torch.linspace(-2, 2, 3 * 16 * 24).sin().view(1, 3, 16, 24))[0, :, ::5, ::8].flatten().tolist()
    assert logits == pytest.approx(json.loads((FOLDER / f"{version}.json").read_text())["logits"], abs=1e-3)
    assert agrizoo.Predictor(folder, engine="torch")(field[0]).severity.keys() == {"lit leaf"}


def test_a_released_openvino_export_gives_its_mask():
    """agrizoo 0.1 wrote the folder and the mask, with torch 2.14. The photo's size needs padding."""
    predictor = agrizoo.Predictor(FOLDER / "1-openvino", precision="float32")
    expected = np.array(Image.open(FOLDER / "1-openvino-mask.png"))
    assert predictor.engine.name == "openvino" and set(expected.flat) == {0, 1, 2}
    np.testing.assert_array_equal(predictor(FOLDER / "1-openvino-photo.png").mask, expected)


def test_format_1_has_no_statistics_and_is_saved_in_the_current_format(tmp_path):
    saved = json.loads((agrizoo.save_model(agrizoo.create_model(FOLDER / "1"), tmp_path) / "config.json").read_bytes())
    assert (saved["format_version"], saved["domain"]) == (FORMAT_VERSION, None) and saved["scores"]


def test_the_statistics_of_format_2_keep_their_meaning():
    """They hold only as long as the thumbnails and the feature extractor stay as they are."""
    check = DomainCheck(agrizoo.create_model(FOLDER / "2").spec.domain, "2")
    y, x = np.indices((90, 120))
    waves = (127 + 120 * np.sin(np.dstack([x / 3 + y / 7, x * y / 200, y / 2 + x / 30]))).astype(np.uint8)
    distance = check.distance(PreparedImage(waves, RGB, 255, None))
    assert distance == pytest.approx(json.loads((FOLDER / "2.json").read_text())["distance"], rel=2e-3)


def names(fewest):
    return st.lists(st.text(min_size=1).filter(str.strip), min_size=fewest, max_size=5, unique_by=str.casefold).map(
        tuple
    )


@st.composite
def specs(draw):
    task, bands = draw(st.sampled_from(["segmentation", "classification", "superres"])), draw(names(1))
    classes, positive = () if task == "superres" else draw(names(2)), st.floats(1e-6, 1e6)
    resize = st.builds(Resize, st.integers(1, 4096), st.none() | st.floats(0.1, 1))
    plain = st.dictionaries(
        st.text(), st.none() | st.booleans() | st.text() | st.lists(st.integers(-99, 99)), max_size=2
    )
    return ModelSpec(
        architecture=draw(st.text()),
        arch_args=draw(plain),
        task=task,
        bands=bands,
        reflectance=draw(st.booleans()),
        mean=tuple(draw(st.floats(-1e6, 1e6)) for _ in bands),
        std=tuple(draw(positive) for _ in bands),
        tile=draw(st.integers(128, 4096)),
        whole=draw(st.none() | st.integers(32, 4096)) if task == "segmentation" else None,
        resize=draw(resize) if task == "classification" else None,
        ground_resolution_m=draw(st.none() | st.tuples(positive, positive).map(sorted).map(tuple)),
        classes=classes,
        num_classes=len(classes),
        cover_of={classes[1]: classes[0]} if task == "segmentation" and draw(st.booleans()) else None,
        about=draw(st.builds(About, limits=st.text())),
        scores=(Score("iou", draw(positive), draw(st.text()), "val", classes[0] if classes else None),),
        training=draw(st.none() | plain),
    )


@given(specs())
def test_any_spec_survives_json(spec):
    assert ModelSpec.from_dict(json.loads(spec.to_json())) == spec
