import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F

import agrizoo
from agrizoo.errors import DatasetError, OutputError, TrainingError, UsageError
from agrizoo.imagery.scene import Scene
from agrizoo.spec import About
from agrizoo.training.augmenting import random_crop
from agrizoo.training.batches import batches
from agrizoo.training.dataset import TrainingSet
from agrizoo.training.losses import segmentation_loss
from agrizoo.training.recipe import Recipe

QUICK = Recipe(steps=2, batch_size=4, crop=32)


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("fields"), {"train": 6, "val": 2})


def small(**options):
    return agrizoo.create_model("reslmffnet", depths=(1, 1), **options)


def test_a_fresh_network_learns_and_eval_confirms_its_scores(data, cli, tmp_path):
    (tmp_path / "quick.json").write_text('{"steps": 150, "batch_size": 4, "crop": 64}')
    done = cli("train", "lmffnet", data, "--out", tmp_path / "run", "--recipe", tmp_path / "quick.json", "--json")
    report = json.loads(done.stdout)
    [iou] = [score["value"] for score in report["scores"] if (score["metric"], score["class_name"]) == ("iou", "plant")]
    assert iou > 0.7
    assert agrizoo.evaluate(tmp_path / "run", data, engine="torch")["iou"]["plant"] == pytest.approx(iou, abs=1e-4)
    assert report["training"]["command"] == f"agrizoo train lmffnet {data.name} --out RUN --recipe quick.json"
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in (tmp_path / "run").iterdir())


def test_val_never_reaches_the_weights(write_set, tmp_path):
    data, start = write_set(tmp_path / "data", {"train": 2, "val": 1}), small()
    first = agrizoo.train(start, data, tmp_path / "a", recipe=QUICK, device="cpu").spec
    Image.new("RGB", (72, 64), "blue").save(data / "val/images/0.png")
    Image.new("L", (72, 64), 1).save(data / "val/masks/0.png")
    second = agrizoo.train(start, data, tmp_path / "b", recipe=QUICK, device="cpu").spec
    assert first.sha256 == second.sha256 and first.scores != second.scores
    assert agrizoo.train(start, data, tmp_path / "c", recipe=QUICK, seed=1).spec.sha256 != first.sha256


def test_without_val_some_images_are_held_out(write_set, tmp_path):
    dataset = TrainingSet(write_set(tmp_path, {"": 10}, classes=None), None, None, None)
    assert (len(dataset.train), len(dataset.val), len({*dataset.train, *dataset.val})) == (8, 2, 10)
    assert dataset.labels.classes == ("background", "foreground")


def test_fine_tuning_takes_the_sets_classes_and_bands_and_inherits_the_licence(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"": 3}, classes="ground\ncrop\nweed")
    options = {"bands": "nir,green,red", "about": About(license="MIT", credit="Us."), "recipe": QUICK, "epochs": 3}
    spec = agrizoo.train("reslmffnet", data, tmp_path / "run", **options).spec
    assert (spec.classes, spec.bands) == (("ground", "crop", "weed"), ("nir", "green", "red"))
    assert spec.about.license == "CC-BY-SA-4.0 AND MIT" and "Zenkl" in spec.about.credit
    assert spec.training["recipe"]["steps"] == 7  # 3 epochs of two 64 x 72 images, in batches of four 32 px crops
    assert agrizoo.create_model(tmp_path / "run").spec == spec
    assert agrizoo.train("reslmffnet", data, tmp_path / "fresh", scratch=True, **options).spec.about.license == "MIT"


def test_a_module_is_copied_and_keeps_its_single_logit(data, tmp_path):
    model = small(classes=["soil", "plant"], num_classes=1)
    before = model.ffm_a.mix.weight.clone()
    trained = agrizoo.train(model, data, tmp_path, recipe=QUICK, minutes=0.01)
    assert torch.equal(model.ffm_a.mix.weight, before) and not torch.equal(trained.ffm_a.mix.weight, before)
    assert (trained.spec.num_classes, trained.training) == (1, False)


def test_a_run_that_diverges_saves_nothing(data, tmp_path):
    with pytest.raises(TrainingError, match="not finite"):
        agrizoo.train(small(), data, tmp_path, recipe=replace(QUICK, steps=20, learning_rate=1e30))
    assert list(tmp_path.iterdir()) == []


def test_mistakes_are_caught_before_the_first_step(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"train": 3, "val": 1})
    with pytest.raises(OutputError, match="not overwritten"):
        agrizoo.train("lmffnet", data, data)
    with pytest.raises(UsageError, match="not both"):
        agrizoo.train("lmffnet", data, tmp_path / "run", epochs=1, minutes=1)
    (tmp_path / "recipe.json").write_text('{"batchsize": 4}')
    with pytest.raises(UsageError, match=r"recipe\.json.*Did you mean 'batch_size'"):
        agrizoo.train("lmffnet", data, tmp_path / "run", recipe=tmp_path / "recipe.json")
    for name in ("train/images/2.png", "val/images/0.png"):
        (data / name).write_bytes(b"junk")
    with pytest.raises(DatasetError, match=r"2\.png.*\n.*0\.png"):
        agrizoo.train("lmffnet", data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@given(st.integers(0, 2**16), st.integers(1, 150), st.integers(1, 150))
def test_labels_follow_their_pixels_through_augmentation(seed, height, width):
    rng = np.random.default_rng(seed)
    mask = rng.integers(2, size=(10, 10), dtype=np.uint8).repeat(15, 0).repeat(15, 1)[:height, :width]
    scene = Scene(mask[..., None] * 255, ("gray",), 255, None)
    image, label = random_crop(scene, mask, [0.25], Recipe(crop=64, light=0), rng)
    assert image.shape == (1, 64, 64)
    assert (image[0][label == 255] == 0.25).all()
    assert ((image[0] - label).abs()[label != 255] < 0.501).all()


def test_mosaics_keep_labels_with_their_pixels(write_set, tmp_path):
    data = write_set(tmp_path, {"": 3})
    for index in range(3):
        Image.open(data / f"masks/{index}.png").point(lambda value: 255 * value).save(data / f"images/{index}.png")
    stream = batches(TrainingSet(data, None, None, None), [0.5], Recipe(crop=32, light=0, mosaic=1), seed=0)
    images, labels = next(stream)
    assert images.shape == (2, 1, 64, 64) and ((images[:, 0] - labels).abs() < 0.501).all()


def test_the_loss_follows_its_definition():
    logit, labels = torch.randn(2, 1, 8, 8), torch.randint(2, (2, 8, 8))
    labels[:, :2] = 255
    chance, truth = logit[:, 0, 2:].sigmoid(), labels[:, 2:].float()
    dice = sum(2 * (p * t).sum() / (p + t).sum() for p, t in [(chance, truth), (1 - chance, 1 - truth)]) / 2
    expected = F.binary_cross_entropy(chance, truth) + 1 - dice
    torch.testing.assert_close(segmentation_loss(logit, labels), expected)
    torch.testing.assert_close(segmentation_loss(torch.cat([-logit, logit], 1) / 2, labels), expected)
    assert segmentation_loss(logit, torch.full_like(labels, 255)) == 0


def test_channels_last_gives_the_gradients_of_plain_float32():
    """The loop trains in this layout. In bfloat16, torch 2.14.1 gets dilated depthwise filters wrong in it."""
    model, image = small(dropout=0), torch.randn(2, 3, 224, 224)

    def gradients(layout):
        logits = model.to(memory_format=layout)(image.contiguous(memory_format=layout))
        return torch.autograd.grad(segmentation_loss(logits, (image[:, 0] > 0).long()), list(model.parameters()))

    for plain, fast in zip(gradients(torch.contiguous_format), gradients(torch.channels_last), strict=True):
        assert (plain - fast).norm() <= 0.05 * plain.norm() + 1e-6
