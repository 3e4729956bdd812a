import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.errors import DatasetError
from agrizoo.training.metrics import confusion, scores

CANOPY = "reslmffnet.canopy"


def with_palette(mask, colours=(150, 110, 70, 0, 128, 0)):
    image = Image.fromarray(mask)
    image.putpalette(colours)
    return image


@pytest.fixture(scope="module")
def plant_iou(write_set, predictor, tmp_path_factory):
    """Pooled over a clean set's pixels, without the product's metrics."""
    folder = write_set(tmp_path_factory.mktemp("clean"), {"": 3})
    predicted = np.stack([predictor(folder / f"images/{index}.png").mask for index in range(3)])
    truth = np.stack([Image.open(folder / f"masks/{index}.png") for index in range(3)])
    return (predicted & truth).sum() / (predicted | truth).sum()


@pytest.mark.parametrize(
    ("splits", "options"),
    [
        ({"val": 3, "train": 1}, {}),
        ({"Valid": 3, "test": 1}, {}),
        ({"train": 2, "test": 1}, {}),
        ({"": 3}, {"classes": None}),
        ({"": 3}, {"classes": "\ufeffSoil \r\nplant\r\n\r\n"}),
        ({"": 3}, {"classes": "plant\nsoil", "mask": lambda mask: Image.fromarray(1 - mask)}),
        ({"": 3}, {"mask": lambda mask: Image.fromarray(mask * 255)}),
        ({"": 3}, {"mask": lambda mask: Image.fromarray(mask * 255).convert("RGBA")}),
        ({"": 3}, {"mask": lambda mask: Image.fromarray(mask == 1)}),
        ({"": 3}, {"mask": lambda mask: Image.fromarray(mask.astype(np.uint16))}),
        ({"": 3}, {"mask": with_palette}),
        ({"": 3}, {"mask": lambda mask: with_palette(mask, (0, 0, 0, 255, 255, 255))}),
        ({"": 3}, {"mask": lambda mask: with_palette(1 - mask, (255, 255, 255, 0, 0, 0))}),
        ({"": 3}, {"mask": lambda mask: with_palette(1 - mask, (1, 1, 1, 0, 0, 0))}),
    ],
)
def test_each_form_of_a_set_scores_the_same(splits, options, write_set, plant_iou, cli, tmp_path):
    done = cli("eval", CANOPY, write_set(tmp_path, splits, **options), "--device", "cpu", "--json")
    report = json.loads(done.stdout)
    assert report["iou"]["plant"] == pytest.approx(plant_iou)
    assert report["f1"]["plant"] == pytest.approx(2 * plant_iou / (1 + plant_iou))
    assert report["miou"] == pytest.approx(sum(report["iou"].values()) / 2)


def test_a_split_on_its_own_with_suffixed_masks(write_set, plant_iou, tmp_path):
    write_set(tmp_path, {"val": 3}, lambda mask: Image.fromarray(1 - mask), "plant\nsoil")
    for index, name in enumerate(["0_mask.png", "1.png.png", "2-label.PNG"]):
        (tmp_path / f"val/masks/{index}.png").rename(tmp_path / "val/masks" / name)
    assert agrizoo.evaluate(CANOPY, tmp_path / "val", device="cpu")["iou"]["plant"] == pytest.approx(plant_iou)


def test_splits_inside_the_images_folder(write_set, plant_iou, tmp_path):
    write_set(tmp_path, {"val": 3, "train": 1})
    for folder in list(tmp_path.glob("*/*")):
        (tmp_path / folder.name).mkdir(exist_ok=True)
        folder.rename(tmp_path / folder.name / folder.parent.name)
    assert agrizoo.evaluate(CANOPY, tmp_path, device="cpu")["iou"]["plant"] == pytest.approx(plant_iou)


@given(st.integers(0, 2**16), st.integers(2, 6))
def test_scores_follow_their_definition(seed, classes):
    truth, predicted = np.random.default_rng(seed).integers(classes, size=(2, 20, 30), dtype=np.uint8)
    truth[:5] = 255
    iou = scores(confusion(truth, predicted, classes + 1), [*range(classes), "absent"])["iou"]
    assert iou.pop("absent") is None
    for index, value in iou.items():
        a, b = truth[5:] == index, predicted[5:] == index
        assert value == pytest.approx((a & b).sum() / (a | b).sum())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no mask"),
        (lambda path: path.rename(path.with_name("x1.png")), "no image"),
        (lambda path: path.write_bytes(b"junk"), "damaged"),
        (lambda path: Image.new("L", (9, 9)).save(path), "9 x 9"),
        (lambda path: Image.new("L", (72, 64), 7).save(path), "holds 7"),
        (lambda path: Image.new("RGB", (72, 64), "red").save(path), "in colour"),
        (lambda path: Image.new("L", (72, 64)).save(path.with_suffix(".bmp")), "share a name"),
    ],
)
def test_a_bad_mask_is_named(spoil, message, write_set, cli, tmp_path):
    spoil(write_set(tmp_path, {"": 2}) / "masks/1.png")
    done = cli("eval", CANOPY, tmp_path)
    assert done.exit_code == 2 and done.stdout == ""
    assert any("1.png" in line and message in line for line in done.stderr.splitlines())


def test_other_classes_than_the_models_are_named(write_set, tmp_path):
    with pytest.raises(DatasetError, match="lists leaf, lesion, but the model knows soil, plant"):
        agrizoo.evaluate(CANOPY, write_set(tmp_path, {"": 1}, classes="leaf\nlesion"))
