"""Custom networks, from Python and from the command line."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

import agrizoo
from agrizoo.errors import UsageError, WeightsError

FILE = """
from pathlib import Path
from torch import nn
from beside_it import WIDTH

Path("ran").touch()

class Net(nn.Sequential):
    def __init__(self, in_channels, num_classes):
        super(Net, self).__init__(nn.Conv2d(in_channels, WIDTH, 1), nn.ReLU(), nn.Conv2d(WIDTH, num_classes, 1))

def broken():
    return 1 / 0
"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # so that sys.path is restored
    Path("code").mkdir()
    Path("code/net.py").write_text(FILE)
    Path("code/beside_it.py").write_text("WIDTH = 8")


def test_a_class_is_a_model_like_any_other(tmp_path):
    @agrizoo.register_model
    class Tiny(nn.Module):
        def __init__(self, in_chans=3, num_classes=4, width=6, act=nn.ReLU):
            super(Tiny, self).__init__()  # noqa: UP008 - as much research code has it
            self.down, self.act, self.up = (
                nn.Conv2d(in_chans, width, 2, 2),
                act(),
                nn.ConvTranspose2d(width, num_classes, 2, 2),
            )

        def forward(self, x):
            return self.up(self.act(self.down(x)))

    assert "Tiny" in agrizoo.list_models(task="segmentation") and agrizoo.Tiny().spec.num_classes == 4
    model = agrizoo.create_model("tiny", bands="nir,red", num_classes=3, width=5)
    image = torch.randn(1, 2, 33, 47)
    assert model(image).shape == (1, 3, 33, 47) and model.spec.arch_args == {"width": 5}
    agrizoo.save_model(model, "saved")
    assert torch.equal(agrizoo.create_model("saved")(image), model(image))
    other = agrizoo.create_model("saved", num_classes=2)
    assert torch.equal(other.module.down.weight, model.module.down.weight) and other(image).shape == (1, 2, 33, 47)


def test_the_task_and_the_sizes_come_from_the_network():
    agrizoo.register_model("fixed")(lambda: nn.Sequential(nn.Conv2d(4, 7, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    agrizoo.register_model("twice")(lambda **sizes: nn.Sequential(nn.Conv2d(3, 12, 1), nn.PixelShuffle(2)))
    fixed, twice = agrizoo.create_model("fixed").spec, agrizoo.create_model("twice").spec
    assert (fixed.task, len(fixed.bands), fixed.num_classes) == ("classification", 4, 7)
    assert (twice.task, twice.scale, twice.classes) == ("superres", 2, ())
    with pytest.raises(UsageError, match="7 outputs, where 3"):
        agrizoo.create_model("fixed", num_classes=3)
    with pytest.raises(UsageError, match="fails on a batch"):
        agrizoo.create_model("fixed", in_chans=3)


@pytest.mark.parametrize(
    ("options", "factory", "message"),
    [
        ({"name": "U-Net"}, nn.Identity, "built-in"),
        ({"task": "segment"}, nn.Identity, "Did you mean 'segmentation'"),
        ({"task": "classification"}, nn.Identity, "shape of segmentation"),
        ({}, lambda: nn.Conv2d(3, 2, 3), r"returns \(1, 2, 222, 222\)"),
        ({}, lambda: "net", "not str"),
    ],
)
def test_a_bad_registration_gives_a_clear_error(options, factory, message):
    with pytest.raises(UsageError, match=message):
        agrizoo.register_model(**{"name": "mine"} | options)(factory)
        agrizoo.create_model("mine")


def test_a_network_in_a_file_trains_and_loading_its_folder_runs_no_code(cli, write_set, monkeypatch):
    write_set(Path("data"), {"train": 4, "val": 2})
    Path("recipe.json").write_text('{"steps": 150, "crop": 32, "learning_rate": 0.05}')
    assert cli("train", "code/net.py:Net", "data", "--out", "code/run", "--recipe", "recipe.json").exit_code == 0

    monkeypatch.setattr("agrizoo.registry._custom", {})
    monkeypatch.chdir("code")
    with pytest.raises(WeightsError, match=r"'net\.py:Net'.*--network"):
        agrizoo.create_model("run")
    assert cli("eval", "run", "../data").exit_code == 2 and not Path("ran").exists()
    scores = json.loads(cli("eval", "run", "../data", "--network", "net.py:Net", "--json").stdout)
    assert scores["iou"]["plant"] > 0.7

    # Other code over the same weights must not be answered from a cache.
    Path("net.py").write_text(FILE.replace("nn.ReLU()", "nn.Threshold(1e9, 0)"))
    assert json.loads(cli("eval", "run", "../data", "--network", "net.py:Net", "--json").stdout)["miou"] < 0.5


@pytest.mark.parametrize("engine", ["openvino", "torch"])
def test_a_network_in_a_file_is_benchmarked(engine, cli):
    done = cli("bench", "code/net.py:Net", "--size", 64, "--seconds", 0, "--engine", engine, "--json")
    [row] = json.loads(done.stdout)["results"]
    assert (row["model"], row["params"], row["engine"], row["error"]) == ("net.py:Net", 4 * 8 + 9 * 2, engine, None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("code/net.py:Nett", "Did you mean 'Net'"),
        ("code/none.py:Net", "a file that exists"),
        ("code/net.py", "file.py:factory"),
        ("code/net.py:broken", "line 13: ZeroDivisionError"),
    ],
)
def test_a_bad_file_gives_a_clear_error(name, message, cli):
    done = cli("info", name)
    assert done.exit_code == 2 and message in done.stderr


def test_narrow_strided_projections_train_without_corrupting_memory(python, write_set):
    write_set(Path("data"), {"train": 1, "val": 1})
    code = """
import agrizoo
from torch import nn

@agrizoo.register_model
def narrow():
    return nn.Sequential(nn.Conv2d(3, 8, 1), nn.Conv2d(8, 48, 1, 2), nn.ConvTranspose2d(48, 2, 2, 2))

for name, crop in (("narrow", 96), ("dfanet", 192)):
    print(agrizoo.train(name, "data", name, recipe={"steps": 4, "batch_size": 2, "crop": crop}).spec.trained)
"""
    # With busy waiting, the two threads would waste most of their time whenever other tests use the cores.
    assert python("-c", code, env={"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "PASSIVE"}) == "True\nTrue\n"
