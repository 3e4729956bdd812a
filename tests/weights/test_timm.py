"""`timm:NAME`, for any classifier of timm."""

import json

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

import agrizoo
from agrizoo.errors import UnknownModelError


@pytest.fixture
def published(monkeypatch, tmp_path):
    """A small network of timm's, whose weights stand in for those on the Hub."""
    model, file = timm.create_model("test_resnet").eval(), tmp_path / "model.safetensors"
    safetensors.torch.save_file(model.state_dict(), file)
    monkeypatch.setattr(
        "agrizoo.store.hub.Repository.download", lambda self, *_: {"timm/test_resnet.r160_in1k": file}[self.id]
    )
    return model


@torch.no_grad()
def test_it_is_timms_network_with_timms_preprocessing(published, field):
    photo = Image.fromarray(field[0])
    image = timm.data.create_transform(**timm.data.resolve_model_data_config(published))(photo)[None]
    for name, pretrained in [("timm:test_resnet", True), ("timm:test_resnet.r160_in1k", None)]:
        model = agrizoo.create_model(name, pretrained)
        torch.testing.assert_close(model(image), published(image))
    torch.testing.assert_close(model.forward_features(image), published.forward_features(image))
    assert (agrizoo.create_transform(model)(photo) - image[0]).abs().mean() < 0.01
    assert agrizoo.Predictor(name, engine="torch")(photo).label == model.spec.classes[published(image).argmax()]
    assert not torch.equal(agrizoo.create_model("timm:test_resnet").eval()(image), published(image))


def test_train_starts_from_its_weights_and_the_run_loads(published, cli, tmp_path):
    for index in range(6):
        (folder := tmp_path / "data" / ("val" if index < 2 else "train") / "ab"[index % 2]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(np.random.default_rng(index).integers(0, 256, (40, 40, 3), np.uint8)).save(
            folder / f"{index}.png"
        )
    done = cli("train", "timm:test_resnet", tmp_path / "data", "--out", tmp_path / "run", "--epochs", 1, "--freeze")
    assert done.exit_code == 0, done.stderr
    model = agrizoo.create_model(tmp_path / "run")
    assert model.spec.classes == ("a", "b") and torch.equal(model.body.bn1.bias, published.bn1.bias)
    assert torch.equal(model.body.layer1[0].conv1.weight, published.layer1[0].conv1.weight)


def test_a_network_of_one_size_takes_any_size_and_other_bands():
    model = agrizoo.create_model("timm:test_vit", num_classes=3, in_chans=5).eval()
    assert model(torch.randn(2, 5, 37, 90)).shape == (2, 3)


def test_a_wrong_name_is_explained_and_a_config_cannot_point_timm_elsewhere(tmp_path):
    with pytest.raises(UnknownModelError, match="Did you mean 'efficientnet_b0'"):
        agrizoo.create_model("timm:efficientnetb0")
    with pytest.raises(UnknownModelError, match="Did you mean 'a1_in1k'"):
        agrizoo.create_model("timm:resnet18.a1_in1")
    config = agrizoo.save_model(agrizoo.create_model("timm:test_resnet"), tmp_path) / "config.json"
    saved = json.loads(config.read_text())
    for change in ({"architecture": f"timm:local-dir:{tmp_path}"}, {"arch_args": {"tag": f"local-dir:{tmp_path}"}}):
        config.write_text(json.dumps(saved | change))
        with pytest.raises(agrizoo.AgrizooError, match=r"not built in|has no tag"):
            agrizoo.create_model(tmp_path)
