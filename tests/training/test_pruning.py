"""Structured pruning: the network shrinks, loses only its weakest channels, and is an ordinary model afterwards."""

import json

import pytest
import torch
from torch import nn

import agrizoo
from agrizoo.errors import UsageError
from agrizoo.training.pruning import prune
from agrizoo.weights.complexity import count_macs


class Rolled(nn.Module):
    """Its first layer's channels are read by position, which the tracing of dependencies cannot know."""

    def __init__(self, in_chans, num_classes):
        super().__init__()
        self.first, self.second = nn.Conv2d(in_chans, 32, 1), nn.Conv2d(32, 32, 1)
        self.norm, self.last = nn.BatchNorm2d(32), nn.Conv2d(32, num_classes, 1)

    def forward(self, x):
        return self.last(self.norm(self.second(self.first(x).roll(1, 1))).relu())


def test_dead_channels_go_and_a_wrongly_traced_layer_is_left_alone():
    agrizoo.register_model(Rolled)
    model, image = agrizoo.create_model("Rolled").eval(), torch.randn(1, 3, 32, 32)
    model.module.norm.weight.data[::2] = model.module.second.weight.data[::2] = model.module.last.weight.data[
        :, ::2
    ] = 0
    expected = model(image)
    prune(model, 0.5)
    assert model.spec.pruned == {"module.second": (None, 16), "module.norm": (None, 16), "module.last": (16, None)}
    torch.testing.assert_close(model(image), expected)


def test_a_pruned_run_saves_loads_and_takes_other_classes_and_bands(write_set, tmp_path):
    data, run = write_set(tmp_path / "data", {"train": 2, "val": 1}), tmp_path / "run"
    options = {"scratch": True, "arch_args": {"depths": [1, 2]}, "recipe": {"steps": 1, "crop": 32}}
    trained, image = agrizoo.train("reslmffnet", data, run, prune=0.5, **options), torch.randn(1, 3, 40, 40)
    loaded = agrizoo.create_model(run)
    torch.testing.assert_close(loaded(image), trained(image))
    assert count_macs(loaded, 64) < 0.55 * count_macs(agrizoo.reslmffnet(depths=[1, 2]).eval(), 64)
    adapted = agrizoo.create_model(run, num_classes=5, bands="red,green,blue,nir")
    assert adapted(torch.randn(1, 4, 40, 40)).shape == (1, 5, 40, 40)
    assert torch.equal(adapted.block2[0].merge.conv.weight, loaded.block2[0].merge.conv.weight)

    config = json.loads((run / "config.json").read_text())
    for wrong in ({"no.such.layer": [8, 8]}, {"stem.1.conv": [8, 10**9]}, {"stem": [8, 8]}, {"stem.1.conv": [0, 8]}):
        (run / "config.json").write_text(json.dumps(config | {"pruned": wrong}))
        with pytest.raises(agrizoo.AgrizooError, match="Cannot build"):
            agrizoo.create_model(run)


def test_pruning_twice_adds_up_and_too_little_is_refused(tmp_path):
    model, image = agrizoo.scoutnet_tiny().eval(), torch.randn(1, 3, 32, 32)
    with pytest.raises(UsageError, match="removes no channel"):
        prune(model, 0.01)
    prune(model, 0.5)
    prune(model, 0.5)
    assert model.spec.pruned["sixteenth.1.conv"] == (16, 16)
    torch.testing.assert_close(agrizoo.create_model(agrizoo.save_model(model, tmp_path))(image), model(image))
