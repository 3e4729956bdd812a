"""A paper's recipe does what the paper says, and nothing else."""

import csv

import numpy as np
import pytest
import torch
from PIL import Image

import agrizoo
from agrizoo.training.batches import Batches
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run
from agrizoo.training.recipe import read_recipe
from agrizoo.training.run import finish_run


def test_ulku_gives_the_weights_of_a_plain_adam_loop(write_set, tmp_path):
    data = write_set(tmp_path / "set", {"train": 2, "val": 1})
    recipe = {"base": "ulku_wheat_rust", "steps": 40, "crop": 32, "batch_size": 2, "decay_epochs": 2}

    @agrizoo.register_model(task="segmentation")
    def steep(in_chans, num_classes):
        """Its gradients are far larger than any limit, and vary from batch to batch."""
        norm = torch.nn.BatchNorm2d(4)
        torch.nn.init.constant_(norm.weight, 100)
        return torch.nn.Sequential(
            torch.nn.Conv2d(in_chans, 4, 1, bias=False), norm, torch.nn.Conv2d(4, num_classes, 1)
        )

    ours, run = (prepare_run("steep", data, tmp_path / name, Options(recipe=recipe)) for name in ("ours", "plain"))
    model, batches = run.model.train(), Batches(run.dataset, run.model.spec, run.recipe, 0)
    adam = torch.optim.Adam(model.parameters())
    for step in range(40):
        adam.param_groups[0]["lr"] = 5e-5 * 0.91 ** (step // (2 * 4.5))  # An epoch is 2 * 64 * 72 / 32**2 / 2 steps.
        images, masks = batches.batch(step)
        logits = model(images - torch.tensor(model.spec.mean).view(3, 1, 1))
        adam.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits[:, 0], masks.float()).backward()
        adam.step()
    finish_run(ours)
    torch.testing.assert_close(agrizoo.create_model(ours.out).state_dict(), model.state_dict(), atol=2e-6, rtol=1e-6)


def test_wheat_rust_halves_the_rate_and_doubles_the_step():
    recipes = (read_recipe(name, "segmentation") for name in ("ulku", "ulku-wheat-rust"))
    assert [(each.learning_rate, each.decay, each.decay_epochs) for each in recipes] == [
        (1e-4, 0.91, 5),
        (5e-5, 0.91, 10),
    ]


@pytest.fixture
def pictures(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("train/a", "train/b", "val/c"):
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(tmp_path / "set" / f"{name}.png")
    return tmp_path / "set"


def test_ji_yang_adds_three_fixed_copies_of_each_training_picture(pictures, tmp_path):
    run = prepare_run(
        "srcnn", pictures, tmp_path / "run", Options(recipe={"base": "ji_yang", "crop": 32, "batch_size": 8})
    )
    batches = Batches(run.dataset, run.model.spec, run.recipe, 0)

    def seen(targets):
        return {(255 * each).round().byte().permute(1, 2, 0).numpy().tobytes() for each in targets}

    first, second = (seen(batches.batch(epoch)[1]) for epoch in (0, 1))
    a, c = (np.array(Image.open(pictures / name)) for name in ("train/a.png", "val/c.png"))
    assert batches.steps_per_epoch == 1 and len(first) == 8 and first == second
    assert {a.tobytes(), a[:, ::-1].tobytes()} < first
    assert [seen(targets) for _, targets in batches.covering(run.dataset.val)] == [{c.tobytes()}]


def test_step_one_keeps_the_epoch_with_the_lowest_loss_on_val(pictures, tmp_path):
    recipe = {"base": "ji_yang", "crop": 32, "batch_size": 4, "epochs": 6, "learning_rate": 0.02}
    model = agrizoo.train("srcnn", pictures, tmp_path / "run", recipe=recipe)
    curve = list(csv.DictReader((tmp_path / "run/curves.csv").read_text().splitlines()))
    assert [int(point["step"]) for point in curve] == [2, 4, 6, 8, 10, 12]
    assert model.spec.training["best_step"] == int(min(curve, key=lambda point: float(point["val_loss"]))["step"])


def test_a_run_saves_its_grouped_split_for_other_runs(cli, write_set, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "set", {"train": 6})
    (tmp_path / "plots.csv").write_text("file,group\n" + "".join(f"{n}.png,plot {n // 2}\n" for n in range(6)))
    (tmp_path / "short.json").write_text('{"steps": 1, "crop": 32, "batch_size": 2}')
    for out, option in (("first", ["--group", "plots.csv"]), ("second", ["--split-file", "first"])):
        assert (
            cli("train", "scoutnet_tiny", "set", "--out", out, "--recipe", "short.json", "--scratch", *option).exit_code
            == 0
        )
    first, second = (
        list(csv.DictReader((tmp_path / run / "split.csv").read_text().splitlines())) for run in ("first", "second")
    )
    held_out = [row["group"] for row in first if row["split"] == "val"]
    assert len(held_out) == 2 and len(set(held_out)) == 1
    assert [(row["file"], row["split"]) for row in first] == [(row["file"], row["split"]) for row in second]
    assert agrizoo.evaluate("threshold.exg", "set", split_file="first/split.csv", engine="torch")["images"] == 2
