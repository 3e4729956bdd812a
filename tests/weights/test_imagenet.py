"""The `.imagenet` tags, against timm's own models. These download from the real Hub, and skip where they cannot."""

import os

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import agrizoo
from agrizoo.errors import HubError, WeightsError
from agrizoo.store.names import resolve

large = pytest.mark.skipif(not os.environ.get("AGRIZOO_TEST_LARGE"), reason="553 MB; set AGRIZOO_TEST_LARGE=1")


def timm_reference(name):
    folder = resolve(f"{name}.imagenet").folder
    try:
        file = folder.hub.download("model.safetensors", 10**9)
    except HubError as error:
        pytest.skip(str(error))
    source = {"file": str(file)}
    return timm.create_model(folder.hub.id.removeprefix("timm/"), pretrained=True, pretrained_cfg_overlay=source).eval()


@pytest.mark.parametrize(
    "name", ["resnet18", "resnet34", "resnet50", "mobilenetv3", "hrnet_w18", pytest.param("vgg16", marks=large)]
)
@torch.no_grad()
def test_logits_and_scores_match_timm(name, field):
    theirs, ours = timm_reference(name), agrizoo.create_model(name, pretrained=True)
    photo = Image.fromarray(field[0]).resize((640, 427))
    batch = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))(photo)[None]
    logits = theirs(batch)
    torch.testing.assert_close(ours(batch), logits, rtol=0, atol=1e-3)
    result = agrizoo.Predictor(ours, "cpu", "torch")(photo)
    np.testing.assert_allclose(list(result.scores.values()), logits[0].softmax(0), atol=2e-3)
    assert result.label == ours.spec.classes[logits.argmax()]


def test_class_names_match_imagenet():
    classes = resolve("vgg16.imagenet").folder.spec.classes
    assert [classes[index] for index in (0, 134, 517, 987)] == [
        "tench",
        "crane (n02012849)",
        "crane (n03126707)",
        "corn",
    ]


@pytest.mark.parametrize(
    ("name", "options", "source", "part"),
    [
        ("unetformer", {}, "resnet18", "encoder"),
        ("unet_resnet18", {}, "resnet18", "body.encoder"),
        ("unet_resnet18", {"encoder": "resnet50"}, "resnet50", "body.encoder"),
        ("fehrnet", {}, "hrnet_w18", "body"),
        ("lap_fehrnet", {}, "hrnet_w18", "fehrnet.body"),
    ],
)
def test_a_backbone_starts_from_imagenet(name, options, source, part, tmp_path, monkeypatch):
    theirs = timm_reference(source).state_dict()
    model = agrizoo.create_model(f"{name}.imagenet", num_classes=3, bands="nir,red,green,blue", **options)
    backbone = model.get_submodule(part).state_dict()
    assert torch.equal(backbone.pop("conv1.weight")[:, 1:], theirs["conv1.weight"])
    assert len(backbone) > 100 and all(torch.equal(tensor, theirs[key]) for key, tensor in backbone.items())
    assert model.spec.pretrained_backbone and not model.spec.trained and "timm" in model.spec.about.credit

    monkeypatch.setattr("agrizoo.store.hub.Repository.download", None)
    assert agrizoo.create_model(agrizoo.save_model(model, tmp_path)).spec.num_classes == 3


def test_a_backbone_alone_is_refused_for_prediction():
    with pytest.raises(WeightsError, match="untrained"):
        agrizoo.Predictor("fehrnet.imagenet")
    with pytest.raises(WeightsError, match=r"no released weights.*unetformer\.imagenet"):
        agrizoo.unetformer(pretrained=True)
    with pytest.raises(WeightsError, match="encoder mobilenet_v2"):
        agrizoo.create_model("unet_resnet18.imagenet", encoder="mobilenet_v2")
