"""Training classifiers and super-resolution networks."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from torch import nn

import agrizoo
from agrizoo.errors import DatasetError
from agrizoo.imagery.demo_field import draw_field

COLOURS = {"=blight": (150, 60, 40), "healthy": (50, 150, 40), "rust": (60, 60, 160)}


@pytest.fixture
def leaves(tmp_path):
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (tmp_path / "leaves" / name).mkdir(parents=True)
        for index in range(6):
            pixels = rng.normal(colour, 20, (40 + index, 90, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / "leaves" / name / f"{index}.jpg")
    return tmp_path / "leaves"


@pytest.fixture
def tiny():
    @agrizoo.register_model("tiny", task="classification")
    def network(in_chans, num_classes):
        layers = [nn.Conv2d(in_chans, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        return nn.Sequential(*layers, nn.Linear(8, num_classes))

    return "tiny"


def test_a_classifier_learns_class_folders_and_eval_shows_its_mistakes(leaves, tiny, cli, tmp_path):
    recipe = {"steps": 40, "crop": 32, "learning_rate": 0.03}
    agrizoo.train(tiny, leaves, leaves / "earlier", recipe={"steps": 1, "crop": 32})  # Its plot must not be a class.
    spec = agrizoo.train(tiny, leaves, tmp_path / "run", recipe=recipe).spec
    assert (spec.classes, spec.resize.size) == (tuple(COLOURS), 32)
    assert [(s.value, s.split) for s in spec.scores if s.metric == "accuracy"] == [(1, "held out")]

    (leaves / "rust/0.jpg").rename(leaves / "healthy/mislabelled.jpg")
    options = ["--split", "all", "--engine", "torch", "--json", "--out", tmp_path / "out"]
    done = cli("eval", tmp_path / "run", leaves, *options)
    scores = json.loads(done.stdout)
    assert (scores["accuracy"], scores["recall"]["healthy"], scores["precision"]["rust"]) == (17 / 18, 6 / 7, 5 / 6)
    assert [path.name[5:] for path in (tmp_path / "out/mistakes").iterdir()] == ["mislabelled.jpg"]
    assert list(csv.reader((tmp_path / "out/confusion.csv").open()))[1] == ["'=blight", "6", "0", "0"]

    shutil.rmtree(leaves / "=blight")
    assert agrizoo.evaluate(tmp_path / "run", leaves, "all", engine="torch")["accuracy"] == 11 / 12
    (leaves / "rust").rename(leaves / "mildew")
    with pytest.raises(DatasetError, match="lists healthy, mildew, but the model knows"):
        agrizoo.evaluate(tmp_path / "run", leaves, engine="torch")


def test_a_class_that_is_only_in_val_gives_a_clear_error(leaves, tiny, tmp_path):
    for split in ("train", "valid"):
        shutil.copytree(leaves, tmp_path / "data" / split)
    (tmp_path / "data/valid/rust").rename(tmp_path / "data/valid/rusty")
    with pytest.raises(DatasetError, match="train has no image of rusty"):
        agrizoo.train(tiny, tmp_path / "data", tmp_path / "run")


def test_super_resolution_needs_no_labels_and_beats_bicubic(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(4):
        Image.fromarray(draw_field(65, 70, seed)[0]).save(tmp_path / f"photos/{seed}.png")
    recipe = {"steps": 40, "crop": 32, "batch_size": 4, "scale": [1, 1]}
    spec = agrizoo.train(
        "lapsrn", tmp_path / "photos", tmp_path / "run", recipe=recipe, arch_args={"scale": 2}, scratch=True
    ).spec
    held_out = {score.metric: score.value for score in spec.scores}
    assert spec.scale == 2 and held_out["psnr"] > held_out["bicubic_psnr"]

    done = cli(
        "eval", tmp_path / "run", tmp_path / "photos/0.png", "--engine", "torch", "--json", "--out", tmp_path / "out"
    )
    scores = json.loads(done.stdout)
    truth = Image.open(tmp_path / "photos/0.png").crop((0, 0, 70, 64))
    small = truth.resize((35, 32), Image.Resampling.BICUBIC)
    ours = agrizoo.Predictor(tmp_path / "run", engine="torch")(small).image
    for image, found in ((ours, scores), (small.resize((70, 64), Image.Resampling.BICUBIC), scores["bicubic"])):
        error = (np.subtract(image, truth, dtype=float) @ [65.481, 128.553, 24.966] / 255)[2:-2, 2:-2]
        assert found["psnr"] == pytest.approx(10 * np.log10(255**2 / np.mean(error**2)), abs=0.05)
    assert len(list((tmp_path / "out/pictures").iterdir())) == 1
