"""The parts for a user's own loop: features, a new head, the model's transform, and datasets."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import agrizoo
from agrizoo.errors import UsageError


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("scoutnet_tiny", (32, 16, 16)),
        ("reslmffnet", (259, 8, 8)),
        ("resnet18", (512, 2, 2)),
        ("googlenet", (1024, 2, 2)),
        ("fehrnet_lite", (336, 16, 16)),
        ("lapsrn", (64, 256, 256)),
    ],
)
def test_features_are_the_map_that_the_head_reads(name, shape):
    model, image = agrizoo.create_model(name).eval(), torch.randn(1, 3, 64, 64)
    features = model.forward_features(image)
    assert features.shape[1:] == shape and features.requires_grad
    if model.spec.task == "classification":
        torch.testing.assert_close(model.head()[0](features.mean((2, 3))), model(image), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["scoutnet.soy_weeds", "lednet"])
def test_a_new_head_keeps_the_rest_and_is_refused_until_it_is_trained(name, tmp_path):
    model = agrizoo.create_model(name).eval()
    head = {weight for layer in model.head() for weight in layer.parameters()}
    body = [weight for weight in model.parameters() if weight not in head]
    model.double().reset_classifier(classes=["soil", "maize", "grass", "dock"])
    image = torch.randn(1, 3, 32, 32).double()
    assert model(image).shape == (1, 4, 32, 32) and set(body) < set(model.parameters()) and not model.spec.scores
    loaded = agrizoo.create_model(agrizoo.save_model(model, tmp_path))
    torch.testing.assert_close(loaded.double()(image), model(image), rtol=1e-4, atol=1e-4)
    with pytest.raises(agrizoo.AgrizooError, match="untrained"):
        agrizoo.Predictor(tmp_path)
    for wrong in (0, -1, 10**9):
        with pytest.raises(UsageError):
            model.reset_classifier(wrong)


@torch.no_grad()
def test_the_transform_gives_the_predictors_scores(field):
    model = agrizoo.create_model("mobilenetv3.bean_diseases")
    expected = agrizoo.Predictor(model, engine="torch", check=False)(field[0]).scores
    image = agrizoo.create_transform(model)(Image.fromarray(field[0]))
    assert model(image[None]).softmax(1)[0].tolist() == pytest.approx(list(expected.values()), abs=1e-4)
    swapped = agrizoo.create_transform(model, bands="blue,green,red")(field[0][..., ::-1])
    torch.testing.assert_close(swapped, image)


def test_a_dataset_uses_the_models_class_order_and_augments_only_train(write_set, tmp_path):
    data = write_set(tmp_path, {"train": 3, "val": 1})
    model = agrizoo.scoutnet_tiny(classes=["plant", "weed", "soil"])
    val = pickle.loads(pickle.dumps(agrizoo.create_dataset(model, data, "val")))  # as a DataLoader's workers get it
    [(image, mask)] = val
    assert val.classes == ("plant", "weed", "soil")
    np.testing.assert_array_equal(mask, np.where(Image.open(data / "val/masks/0.png"), 0, 2))
    torch.testing.assert_close(image, agrizoo.create_transform(model)(data / "val/images/0.png"))
    loader = DataLoader(agrizoo.create_dataset(model, data, recipe={"crop": 96}), batch_size=3)
    [(first, masks)], [(second, _)] = loader, loader
    assert first.shape == (3, 3, 96, 96) and masks.unique().tolist() == [0, 2, 255] and not torch.equal(first, second)
    with pytest.raises(UsageError, match="Unknown split"):
        agrizoo.create_dataset(model, data, "test")


def test_without_val_a_part_is_held_out_and_the_other_tasks_work(tmp_path):
    for index in range(12):
        (folder := tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        Image.fromarray(np.random.default_rng(index).integers(0, 256, (41, 50, 3), np.uint8)).save(
            folder / f"{index}.png"
        )
    train, val = (agrizoo.create_dataset(agrizoo.fehrnet_lite(), tmp_path, split) for split in ("train", "val"))
    assert len({example.image for example in train.examples + val.examples}) == len(train) + len(val) == 12
    for example, (image, label) in zip(val.examples, val, strict=True):
        assert image.shape == (3, 224, 224) and val.classes[label] == example.image.parent.name
    assert train[0][0].shape == (3, 224, 224) and train[0][1].dtype == torch.int64
    low, high = agrizoo.create_dataset(agrizoo.srcnn(scale=2), tmp_path, "val")[0]
    assert (low.shape, high.shape) == ((3, 20, 25), (3, 40, 50))


def test_the_manuals_loop_has_fifteen_lines(root):
    """test_docs.py runs it, and scores the model that it saves."""
    loop = (root / "docs/own-loop.md").read_text("utf-8").split("```")[1].removeprefix("python")
    assert len(loop.strip().splitlines()) <= 15 and "optimiser.step()" in loop
