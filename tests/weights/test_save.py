import hashlib
import json
from dataclasses import replace

import pytest
import safetensors.torch
import torch

import agrizoo
from agrizoo.errors import OutputError, WeightsError


@pytest.fixture
def folder(tmp_path):
    return agrizoo.save_model(agrizoo.create_model("reslmffnet.canopy"), tmp_path / "model")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes))


def test_round_trip_is_exact(tmp_path):
    model = agrizoo.create_model("reslmffnet", bands="nir,red", classes=["sol", "blé", "雑草"])
    agrizoo.save_model(model.to(memory_format=torch.channels_last), tmp_path)
    loaded = agrizoo.create_model(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert replace(loaded.spec, sha256=None) == model.spec
    assert loaded.spec.sha256 == hashlib.sha256((tmp_path / "model.safetensors").read_bytes()).hexdigest()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "config.json", "model.safetensors"]


def test_scores_are_dropped_when_the_tensors_change(folder):
    model = agrizoo.create_model(folder)
    assert model.spec == agrizoo.create_model("reslmffnet.canopy").spec
    model.train()(torch.randn(2, 3, 32, 32))  # moves the BatchNorm statistics
    spec = agrizoo.create_model(agrizoo.save_model(model, folder)).spec
    assert (spec.scores, spec.training, spec.trained, spec.about) == ((), None, True, model.spec.about)


def test_a_new_head_is_refused_until_it_has_learned(tmp_path):
    model = agrizoo.create_model("reslmffnet.canopy", num_classes=3).train()
    model(torch.randn(2, 3, 32, 32))
    model = agrizoo.create_model(agrizoo.save_model(model, tmp_path))
    with pytest.raises(WeightsError, match="untrained"):
        agrizoo.Predictor(agrizoo.save_model(model, tmp_path))
    model(torch.randn(2, 3, 32, 32)).mean().backward()
    torch.optim.Adam(model.parameters()).step()
    assert agrizoo.Predictor(agrizoo.save_model(model, tmp_path), engine="torch").spec.trained


@pytest.mark.parametrize("damage", [lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[:1000]])
def test_damaged_weights_are_refused(damage, folder, predictor):
    path = folder / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    for open_model in (agrizoo.create_model, agrizoo.Predictor):  # `predictor` has left a converted copy
        with pytest.raises(WeightsError, match=r"model\.safetensors is damaged"):
            open_model(folder)


def test_a_pretrained_backbone_is_known_after_adapting_and_saving(tmp_path):
    adapted = agrizoo.create_model("reslmffnet.canopy", num_classes=3)
    loaded = agrizoo.create_model(agrizoo.save_model(adapted, tmp_path))
    assert adapted.spec.pretrained_backbone and loaded.spec.pretrained_backbone and not loaded.spec.trained
    assert "pretrained_backbone" not in (tmp_path / "config.json").read_text("utf-8")
    assert not agrizoo.create_model(tmp_path, pretrained=False).spec.pretrained_backbone


def test_loading_is_strict(folder):
    path = folder / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    del tensors["decoder.gate.weight"]
    path.write_bytes(safetensors.torch.save(tensors))
    edit_config(folder, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    with pytest.raises(WeightsError, match=r"decoder\.gate\.weight"):
        agrizoo.create_model(folder)
    with pytest.raises(WeightsError, match="does not fit"):
        agrizoo.create_model("reslmffnet.canopy", kernel_size=5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "Upgrade"),
        ({"architecture": "os:system"}, "never run code"),
        ({"task": "superres"}, "no classes"),
        ({"std": [1, 0, 1]}, "std"),
        ({"bands": "rgb"}, "bands"),
        ({"tiles": 512}, "Did you mean 'tile'"),
        ({"sha256": None}, "sha256"),
    ],
)
def test_a_bad_config_gives_a_clear_error(changes, message, folder):
    edit_config(folder, **changes)
    with pytest.raises(WeightsError, match=message):
        agrizoo.create_model(folder)


def test_saving_never_destroys_other_files_or_a_good_model(folder, tmp_path):
    model = agrizoo.lmffnet()
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(OutputError, match=r"README\.md"):
        agrizoo.save_model(model, tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"

    model.ffm_a.mix.weight.data[0] = torch.nan
    with pytest.raises(WeightsError, match="not finite"):
        agrizoo.save_model(model, folder)
    assert agrizoo.create_model(folder).spec.scores


def test_names_are_escaped_in_the_card(tmp_path):
    agrizoo.save_model(agrizoo.lmffnet(classes=["<img src=x>", "[a](b)\n# c"]), tmp_path)
    assert r"# LMFFNet: \<img src=x\>, \[a\](b) \# c" in (tmp_path / "README.md").read_text().splitlines()
