"""Curves and the best weights, and the options for the rate, the batch size and freezing."""

import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import agrizoo
from agrizoo.errors import UsageError
from agrizoo.training.checkpoints import require_same_settings
from agrizoo.training.loop import Loop
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run

RECIPE = {"steps": 4, "batch_size": 4, "crop": 32}


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("fields"), {"train": 4, "val": 3})


@pytest.fixture
def every_step_on_the_curve(monkeypatch):
    monkeypatch.setattr("agrizoo.training.loop.MIN_STEPS_PER_POINT", 1)


def curve_of(run):
    with (run / "curves.csv").open(encoding="utf-8-sig") as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


@pytest.mark.usefixtures("every_step_on_the_curve")
def test_the_best_weights_survive_a_collapse_and_a_resume_and_their_scores_say_so(data, tmp_path, monkeypatch):
    agrizoo.register_model("linear")(lambda in_chans, num_classes: nn.Conv2d(in_chans, num_classes, 1))
    signs = iter([-1, 1, -1, None, -1])

    def step(loop, *_):  # Only the second step takes green for plants, and the fourth is interrupted.
        if (sign := next(signs)) is None:
            raise KeyboardInterrupt
        loop.model.module.weight.data[..., 0, 0] = sign * torch.tensor([[0.0, 0, 0], [-1, 2, -1]])
        loop.model.module.bias.data[:] = sign * torch.tensor([0.7, 0])
        return 1.0

    monkeypatch.setattr(Loop, "step", step)
    monkeypatch.setattr("agrizoo.training.loop.CHECKPOINT_SECONDS", 0)
    options = {"recipe": RECIPE | {"precision": "float32"}, "keep_best": True, "resume": True}
    with pytest.raises(KeyboardInterrupt):
        agrizoo.train("linear", data, tmp_path, **options)
    spec = agrizoo.train("linear", data, tmp_path, **options).spec
    curve, scores = curve_of(tmp_path), agrizoo.evaluate(tmp_path, data, engine="torch")
    assert spec.training["best_step"] == 2 and "--keep-best" in spec.training["command"]
    assert scores["miou"] == pytest.approx(curve[1]["val_miou"], abs=1e-3)
    assert min(curve[1]["val_miou"], curve[1]["train_miou"]) > 0.7 and curve[-1]["val_miou"] < 0.2
    assert {score.split for score in spec.scores} == {scores["split"]} == {"val, on which the weights were chosen"}
    assert "chosen" not in agrizoo.evaluate(tmp_path, data, "train", engine="torch")["split"]


@pytest.mark.parametrize("metric", ["accuracy", "psnr"])
def test_the_curve_of_all_of_val_ends_at_the_saved_score(metric, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(14):
        folder = tmp_path / "data" / ("val" if index < 6 else "train") / "ab"[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).resize((65, 49)).save(folder / f"{index}.png")
    agrizoo.register_model("mean")(
        lambda in_chans, num_classes: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, num_classes))
    )
    recipe = RECIPE | {"precision": "float32"}
    agrizoo.train(
        {"accuracy": "mean", "psnr": "lapsrn.x2"}[metric],
        tmp_path / "data",
        tmp_path / "run",
        recipe=recipe,
        keep_best=True,
    )
    [point], scores = curve_of(tmp_path / "run"), json.loads((tmp_path / "run" / "scores.json").read_text())
    # The curve's PSNR includes the border, which `eval` leaves out.
    assert point[f"val_{metric}"] == pytest.approx(scores[metric], rel=0.1 if metric == "psnr" else 1e-4)


def test_the_flags_reach_the_recipe_and_freezing_keeps_the_backbone(data, cli, tmp_path):
    flags = ["--lr", 0.02, "--batch-size", 3, "--freeze", "--degrade"]
    (tmp_path / "recipe.json").write_text(json.dumps(RECIPE | {"schedule": "steps", "fine_tune_rate": 1e-6}))
    done = cli(
        "train", "scoutnet.soy_weeds", data, "--out", tmp_path / "run", "--recipe", tmp_path / "recipe.json", *flags
    )
    assert done.exit_code == 0, done.stderr
    before, after = (agrizoo.create_model(name) for name in ("scoutnet.soy_weeds", tmp_path / "run"))
    assert " ".join(map(str, flags)) in after.spec.training["command"]
    assert (after.spec.training["recipe"]["batch_size"], after.spec.training["recipe"]["degrade"]) == (3, 0.5)
    assert curve_of(tmp_path / "run")[-1]["learning_rate"] == 0.02
    torch.testing.assert_close(after.encoder.state_dict(), before.encoder.state_dict(), rtol=0, atol=0)
    assert not torch.equal(after.top[0].conv.weight, before.top[0].conv.weight)


@pytest.mark.parametrize(("bands", "parts"), [(None, {"decoder"}), ("nir,green,red", {"decoder", "stem", "ffm_a"})])
def test_without_a_backbone_only_the_head_and_the_layers_for_new_bands_learn(bands, parts, data, tmp_path):
    model = prepare_run("reslmffnet.soy_weeds", data, tmp_path, Options(freeze=True, bands=bands)).model
    learning = {name for name, weight in model.named_parameters() if weight.requires_grad}
    assert {name.split(".")[0] for name in learning} - ({"down1", "ffm_b1", "ffm_b2"} if bands else set()) == parts
    assert {name for name in learning if "decoder" in name} == {"decoder.gate.weight", "decoder.score.weight"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": 0}, "--lr"),
        ({"lr": float("nan")}, "--lr"),
        ({"batch_size": 0}, "--batch-size"),
        ({"prune": 1}, "--prune"),
        ({"prune": 0.5, "freeze": True}, "not both"),
        ({"freeze": True, "scratch": True}, "random weights"),
    ],
)
def test_bad_options_are_refused(options, message, data, tmp_path):
    with pytest.raises(UsageError, match=message):
        agrizoo.train("scoutnet_tiny", data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_checkpoint_from_before_a_setting_existed_still_resumes(tmp_path):
    saved = {"the recipe": {"steps": 5}, "the network": ["lmffnet", {"dropout": 0}]}
    current = {"the recipe": {"steps": 5, "degrade": 0}, "the network": ["lmffnet", {"dropout": 0, "cbam": False}]}
    require_same_settings(tmp_path, saved, current | {"--prune": None})
    with pytest.raises(agrizoo.AgrizooError, match="differs in the recipe, --prune"):
        require_same_settings(tmp_path, saved, current | {"the recipe": {"steps": 6}, "--prune": 0.5})
