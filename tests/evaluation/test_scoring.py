import csv
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchmetrics import functional as reference

import agrizoo
from agrizoo.errors import DatasetError
from agrizoo.evaluation.metrics import classification_scores, confusion, segmentation_scores, upscaling_scores

CANOPY = "reslmffnet.canopy"


def with_palette(mask, colours=(150, 110, 70, 0, 128, 0)):
    image = Image.fromarray(mask)
    image.putpalette(colours)
    return image


@pytest.fixture(scope="module")
def plant_iou(write_set, predictor, tmp_path_factory):
    """Return the IoU over all pixels of a clean dataset, computed without agrizoo's metrics."""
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
def test_each_form_of_a_dataset_scores_the_same(splits, options, write_set, plant_iou, cli, tmp_path):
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
    iou = segmentation_scores(confusion(truth, predicted, classes + 1), [*range(classes), "absent"])["iou"]
    assert iou.pop("absent") is None
    for index, value in iou.items():
        a, b = truth[5:] == index, predicted[5:] == index
        assert value == pytest.approx((a & b).sum() / (a | b).sum())


@pytest.mark.parametrize(
    ("damage", "message"),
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
def test_a_bad_mask_gets_an_error(damage, message, write_set, cli, tmp_path):
    damage(write_set(tmp_path, {"": 2}) / "masks/1.png")
    done = cli("eval", CANOPY, tmp_path)
    assert done.exit_code == 2 and done.stdout == ""
    assert any("1.png" in line and message in line for line in done.stderr.splitlines())


def test_classes_that_the_model_lacks_get_an_error(write_set, tmp_path):
    with pytest.raises(DatasetError, match="lists leaf, lesion, but the model knows soil, plant"):
        agrizoo.evaluate(CANOPY, write_set(tmp_path, {"": 1}, classes="leaf\nlesion"))


@given(st.integers(0, 2**16), st.integers(2, 6))
def test_classification_scores_match_torchmetrics(seed, classes):
    pairs = np.random.default_rng(seed).integers(classes, size=(2, 1, 200), dtype=np.uint8)
    found = classification_scores(confusion(*pairs, classes), range(classes))
    truth, predicted = torch.tensor(pairs[:, 0]).long()
    given = {"preds": predicted, "target": truth, "task": "multiclass", "num_classes": classes}
    assert found["accuracy"] == pytest.approx(reference.accuracy(**given).item())
    assert found["macro_f1"] == pytest.approx(reference.f1_score(**given, average="macro").item())
    for name in ("precision", "recall"):
        assert list(found[name].values()) == pytest.approx(getattr(reference, name)(**given, average=None).tolist())


def test_upscaling_scores_match_torchmetrics_on_luminance(field):
    truth = np.tile(field[0], (2, 1, 1)) / np.float32(255)
    image = truth + np.random.default_rng(0).normal(0.01, 0.05, truth.shape).astype(np.float32)
    found = upscaling_scores(image, truth, ("red", "green", "blue"), border=4)
    ours, true = (
        torch.tensor((16 + x @ [65.481, 128.553, 24.966]) / 255)[None, None, 4:-4, 4:-4] for x in (image, truth)
    )
    assert found["psnr"] == pytest.approx(reference.image.peak_signal_noise_ratio(ours, true, 1.0).item(), abs=1e-4)
    _, ssim = reference.image.structural_similarity_index_measure(ours, true, data_range=1.0, return_full_image=True)
    assert found["ssim"] == pytest.approx(ssim[..., 5:-5, 5:-5].mean().item(), abs=1e-5)
    grey = 255 * image @ [0.299, 0.587, 0.114]  # Ji & Yang's equations 10 and 11 need no true image.
    assert found["noise_variance"] == pytest.approx(grey.var(), rel=1e-4)
    assert found["snr"] == pytest.approx(10 * np.log10(grey.mean() ** 2 / grey.var()), abs=1e-3)


def test_out_has_the_confusion_matrix_and_shows_each_outcome(cli, tmp_path):
    """The left half is green, and the top half is labelled as plant."""
    for part in ("images", "masks"):
        (tmp_path / "data" / part).mkdir(parents=True)
    pixels, label = np.full((200, 300, 3), 60, np.uint8), np.zeros((200, 300), np.uint8)
    pixels[:, :100, 1], label[:120] = 120, 1
    Image.fromarray(pixels).save(tmp_path / "data/images/a.png")
    Image.fromarray(label).save(tmp_path / "data/masks/a.png")
    command = ("eval", "threshold.exg", tmp_path / "data", "--engine", "torch", "--out", tmp_path / "out")
    assert cli(*command).exit_code == 0
    assert list(csv.reader((tmp_path / "out/confusion.csv").open()))[1:] == [
        ["soil", "16000", "8000"],
        ["plant", "24000", "12000"],
    ]
    shown = np.asarray(Image.open(tmp_path / "out/pictures/0001-a.jpg"))[-200:, 300:]
    assert [shown[y, x].argmax() for y, x in ((60, 50), (60, 200), (160, 50))] == [1, 2, 0]  # hit, miss, false alarm
    assert Image.open(tmp_path / "out/confusion.png").width > 300
    assert "not overwritten" in cli(*command).stderr


@pytest.mark.parametrize("listed", ["0 soil\n1 plant", "1: plant\r\n0: soil", "0,soil\n1,plant", "0 - soil\n1\tplant"])
def test_a_numbered_list_of_classes_is_read_by_its_numbers(listed, write_set, tmp_path):
    plain, numbered = write_set(tmp_path / "a", {"val": 1}), write_set(tmp_path / "b", {"val": 1}, classes=listed)
    assert agrizoo.evaluate("threshold.exg", numbered) == agrizoo.evaluate("threshold.exg", plain)
    (numbered / "classes.txt").write_text("1 soil\n2 plant")
    with pytest.raises(agrizoo.AgrizooError, match=r"it holds 0, but the classes are numbered 1, 2"):
        agrizoo.evaluate("threshold.exg", numbered)


def test_names_from_a_mac_match_those_that_were_typed(write_set, tmp_path):
    data = write_set(tmp_path / "masks", {"val": 1})
    (data / "val/images/0.png").rename(data / "val/images/ble\u0301.png")
    (data / "val/masks/0.png").rename(data / "val/masks/bl\u00e9.png")
    assert agrizoo.evaluate("threshold.exg", data)["images"] == 1
    (tmp_path / "folders").mkdir()
    (data / "val/images").rename(tmp_path / "folders/ble\u0301")
    model = agrizoo.create_model("mobilenetv3", classes=["bl\u00e9", "orge"])
    assert sum(agrizoo.evaluate(model, tmp_path / "folders", engine="torch")["confusion"][0]) == 1
