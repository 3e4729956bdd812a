"""A score leaves out the images that a model was trained on, and says when a guess would match it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import agrizoo
from agrizoo.datasets.examples import Example
from agrizoo.errors import UsageError
from agrizoo.evaluation.cautions import cautions
from agrizoo.evaluation.metrics import classification_scores, segmentation_scores
from agrizoo.evaluation.seen import Fingerprints, fingerprint
from agrizoo.imagery.sources import open_image
from agrizoo.training.batches import Batches
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.checkpoints import TrainState
from agrizoo.training.fit import FitResult
from agrizoo.training.losses import Objective
from agrizoo.training.monitor import Monitor, best_point
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run
from agrizoo.training.run import finish_run
from agrizoo.training.validation import fair_order

QUICK = {"steps": 1, "batch_size": 2, "crop": 32}


@pytest.fixture(autouse=True)
def _linear(_clean_start, monkeypatch):
    agrizoo.register_model("linear")(lambda in_chans, num_classes: nn.Conv2d(in_chans, num_classes, 1))
    monkeypatch.setattr("agrizoo.training.provenance.write_curves", lambda *_: None)


def test_eval_leaves_out_training_images_under_any_name(write_set, cli, tmp_path):
    data, run = write_set(tmp_path / "data", {"": 4}), tmp_path / "run"
    agrizoo.train("linear", data, run, recipe=QUICK)
    held_out = json.loads((run / "scores.json").read_text())
    for path in data.glob("images/*"):
        Image.open(path).save(path.with_suffix(".bmp"))
        path.unlink()
    moved = data.rename(tmp_path / "moved")
    done = cli("eval", run, moved, "--engine", "torch", "--json")
    scores = json.loads(done.stdout)
    assert (scores["images"], scores["seen"], scores["confusion"]) == (1, 0, held_out["confusion"])
    assert "trained on 3 of the 4 images" in done.stderr
    everything = agrizoo.evaluate(run, moved, "all", engine="torch")
    assert (everything["images"], everything["seen"], everything["split"]) == (4, 3, "all, seen in training")

    with pytest.raises(UsageError, match="run was trained on images of moved"):
        agrizoo.cross_validate(run, moved, tmp_path / "folds", folds=2, recipe=QUICK)
    with pytest.raises(UsageError, match="The teacher run was trained on"):
        agrizoo.cross_validate("linear", moved, tmp_path / "folds", folds=2, recipe=QUICK, teacher=run)
    assert not (tmp_path / "folds").exists()


def test_a_raster_is_scored_on_the_blocks_that_were_held_out(field, tmp_path):
    grid = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000)}
    for name, bands in (("ortho.tif", field[0].transpose(2, 0, 1)), ("truth.tif", field[1][None])):
        with rasterio.open(tmp_path / name, "w", "GTiff", 251, 203, len(bands), dtype="uint8", **grid) as file:
            file.write(bands)
    options = {"data": tmp_path / "ortho.tif", "labels": tmp_path / "truth.tif"}
    agrizoo.train("linear", out=tmp_path / "run", recipe=QUICK, **options)
    counts = agrizoo.evaluate(tmp_path / "run", engine="torch", **options)["confusion"]
    assert counts == json.loads((tmp_path / "run/scores.json").read_text())["confusion"]
    assert np.sum(counts) < 0.3 * field[1].size


def test_val_loses_copies_of_training_images_and_the_record_is_inherited(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"train": 2, "val": 1})
    for part in ("images", "masks"):
        shutil.copy(data / "train" / part / "0.png", data / "val" / part / "copy.png")
    first = agrizoo.train("linear", data, tmp_path / "first", recipe=QUICK)
    assert json.loads((tmp_path / "first/scores.json").read_text())["images"] == 1
    assert "leave out 1 of the 2" in (tmp_path / "first/README.md").read_text()
    for old, new in (("train", "was-train"), ("val", "train"), ("was-train", "val")):
        (data / old).rename(data / new)
    second = agrizoo.train(first, data, tmp_path / "second", recipe=QUICK).spec
    assert second.scores[0].split == "val, seen in training" and len(second.seen.split()) == 3
    assert agrizoo.create_model(tmp_path / "second", pretrained=False).spec.seen == ""


def test_held_out_marks_say_if_the_starting_weights_saw_their_images(write_set, tmp_path):
    def fit(run):
        counts = [[9, 1], [1, 9]]
        scores = classification_scores(np.array(counts), run.dataset.classes) | {"confusion": counts, "split": "marks"}
        state = TrainState(1, curve=[{"step": 1, "loss": 0.0}])
        return FitResult(state, TrainingBudget(run.start_time, 1, None, 0), "float32", scores)

    data, options = write_set(tmp_path / "data", {"": 2}), Options(recipe="few_labels")
    first = finish_run(prepare_run("linear", data, tmp_path / "first", options), fit).spec
    second = finish_run(prepare_run(tmp_path / "first", data, tmp_path / "second", options), fit).spec
    assert (first.scores[0].split, second.scores[0].split) == ("marks", "marks, seen in training")
    assert "may be too high" in second.training["warnings"][0]


def test_folds_say_if_they_chose_the_weights(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"": 2})
    summary = agrizoo.cross_validate("linear", data, tmp_path / "runs", folds=2, recipe=QUICK, keep_best=True)
    assert "chosen on the images that it is scored on" in summary["warnings"][-1]


def test_an_output_that_is_not_finite_has_no_point_on_the_curve_and_is_never_the_best(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"train": 1, "val": 1})
    run = prepare_run("linear", data, tmp_path / "run", Options(recipe=QUICK))
    objective = Objective(run.model, run.recipe, torch.float32, torch.contiguous_format)
    monitor = Monitor(objective, Batches(run.dataset, run.model.spec, run.recipe, 0), run.dataset.val, "cpu")
    sound = monitor.measure()
    run.model.module.bias.data[0] = torch.nan
    broken = monitor.measure()
    assert broken == dict.fromkeys(sound)
    assert all(best_point([broken, sound], "miou", by) is sound for by in ("metric", "loss"))


def test_weights_without_a_record_are_matched_by_the_name_of_their_dataset(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"": 2})
    model = agrizoo.train("linear", data, tmp_path / "run", recipe=QUICK)
    model.spec = replace(model.spec, seen="")
    assert "a dataset called data" in agrizoo.evaluate(model, data, engine="torch")["warnings"][0]


def test_a_class_that_was_held_out_whole_is_given_back_and_a_missing_one_is_named(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"": 7}, classes="soil\nplant\nweed")
    spec = agrizoo.train("linear", data, tmp_path / "without", recipe=QUICK).spec
    assert "The training images have no weed" in spec.training["warnings"][0]
    examples = [Example(path) for path in data.glob("images/*")]
    rare, _ = Fingerprints().unseen(examples, spec.seen)
    Image.new("L", (72, 64), 2).save(data / "masks" / rare.image.name)
    spec = agrizoo.train("linear", data, tmp_path / "with", recipe=QUICK).spec
    assert Fingerprints().unseen([rare], spec.seen) == []
    assert "The scored images have no weed" in spec.training["warnings"][0]


def test_cross_validation_starts_a_bare_architecture_from_random_weights(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"": 2})
    [run] = agrizoo.cross_validate("scoutnet", data, tmp_path / "runs", recipe=QUICK)["runs"]
    assert json.loads((tmp_path / "runs" / run / "config.json").read_text())["about"]["license"] == ""


def test_a_fingerprint_keeps_its_value():
    """Saved models hold these values. The second image is large enough to be sampled."""
    found = [fingerprint(open_image(np.indices((side, 300, 3)).sum(0).astype(np.uint8))) for side in (40, 2100)]
    assert found == ["qI2pXKSd", "TSxSX7g/"]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[90, 5], [2, 10]], None),
        ([[95, 0], [12, 0]], "no better than guessing"),
        ([[26, 24], [25, 25]], "no better than guessing"),
        ([[5, 45], [45, 5]], "no better than guessing"),
        ([[50, 0, 0], [0, 50, 0], [3, 0, 0]], "never finds c"),
        ([[50, 0], [0, 0]], "have no b"),
    ],
)
@pytest.mark.parametrize("metrics", [segmentation_scores, classification_scores])
def test_cautions(metrics, counts, expected):
    found = cautions(metrics(np.array(counts), "abc"[: len(counts)]) | {"confusion": counts})
    assert len(found) == bool(expected) and all(expected in each for each in found)


def test_an_upscaler_must_beat_bicubic():
    assert cautions({"psnr": 28.0, "bicubic": {"psnr": 28.4}}) and not cautions({"psnr": 29.0, "bicubic": {"psnr": 28}})


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.floats(0, 1))
def test_any_first_part_of_the_scoring_order_is_a_fair_sample(sizes, fraction):
    examples = [Example(Path(str(index)), str(label)) for label, size in enumerate(sizes) for index in range(size)]
    first = fair_order(examples)[: max(len(sizes), round(fraction * len(examples)))]
    for label, size in enumerate(sizes):
        count = sum(example.label == str(label) for example in first)
        assert count and abs(count - size * len(first) / len(examples)) <= len(sizes)
