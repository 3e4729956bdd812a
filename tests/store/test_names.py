import runpy

import pytest
import torch

import agrizoo
from agrizoo.errors import UnknownModelError, WeightsError


def test_listing():
    assert agrizoo.list_models("*lmffnet") == ["lmffnet", "reslmffnet"]
    assert agrizoo.list_models("Res*", task="segmentation") == ["reslmffnet"]
    assert agrizoo.list_models("FASSD-Net") == ["fassdnet"]
    assert agrizoo.list_models(task="superres") == ["edsr", "lapsrn", "srcnn"]
    assert agrizoo.list_models("lapsrn", pretrained=True) == ["lapsrn.x2", "lapsrn.x4", "lapsrn.x8"]
    assert agrizoo.list_models("*lmffnet", task="classification") == []


@pytest.mark.parametrize(
    ("name", "pretrained", "trained"),
    [
        ("reslmffnet", None, False),
        ("reslmffnet", True, True),
        ("Res-LMFFNet.Canopy", None, True),
        ("reslmffnet.canopy", False, False),
    ],
)
def test_which_names_load_weights(name, pretrained, trained):
    model, released = agrizoo.create_model(name, pretrained), agrizoo.create_model("reslmffnet.canopy")
    assert torch.equal(model.ffm_a.mix.weight, released.ffm_a.mix.weight) == trained
    assert (model.spec.trained, bool(model.spec.scores), not model.training) == (trained,) * 3


def test_pretrained_never_gives_random_weights():
    with pytest.raises(WeightsError, match="no released weights"):
        agrizoo.lednet(pretrained=True)
    with pytest.raises(WeightsError, match="no released weights"):
        agrizoo.Predictor("lednet")


def test_the_default_tag_is_logged(capsys):
    assert agrizoo.Predictor("reslmffnet", engine="torch").spec.classes == ("soil", "plant")
    assert "reslmffnet.canopy" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("reslmfnet", "Did you mean 'reslmffnet'"),
        ("reslmffnet.canpy", "Did you mean 'reslmffnet.canopy'"),
        ("lmffnet.imagenet", "Did you mean"),
        ("", "Choose from"),
        ("runs/none", "not a folder"),
    ],
)
def test_unknown_names(name, message):
    with pytest.raises(UnknownModelError, match=message):
        agrizoo.create_model(name)


def test_torch_hub_gives_the_trained_model(root):
    model = torch.hub.load(str(root), "reslmffnet", source="local")
    assert model.spec.trained and not model.training
    assert model(torch.zeros(1, 3, 75, 101)).shape == (1, 2, 75, 101)
    assert not torch.hub.load(str(root), "reslmffnet", source="local", pretrained=False).spec.trained
    with pytest.warns(UserWarning, match="random"):
        torch.hub.load(str(root), "lednet", source="local")


def test_torch_hub_lists_only_the_architectures(root):
    names = runpy.run_path(str(root / "hubconf.py"))
    assert sorted(name for name, value in names.items() if callable(value) and name[0] != "_") == agrizoo.list_models()


def test_cards_are_current(root):
    cards = runpy.run_path(str(root / "scripts" / "write_cards.py"))["cards"]()
    assert {path: path.read_text("utf-8") for path in cards} == cards, "Run python scripts/write_cards.py"
    assert set((root / "model_cards").glob("*.md")) <= set(cards)
    assert "reconstruction" in cards[root / "model_cards" / "fehrnet.md"]
