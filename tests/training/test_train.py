import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image

import agrizoo
from agrizoo.errors import DatasetError, OutputError, TrainingError, UsageError
from agrizoo.spec import About
from agrizoo.training.optim import rate_fraction
from agrizoo.training.recipe import read_recipe

QUICK = {"steps": 2, "batch_size": 4, "crop": 32}


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("fields"), {"train": 6, "val": 2})


def small(**options):
    return agrizoo.create_model("reslmffnet", depths=(1, 1), **options)


def test_a_network_learns_from_scratch_and_eval_confirms_its_scores(data, cli, tmp_path):
    (tmp_path / "quick.json").write_text('{"steps": 60, "batch_size": 4, "crop": 48}')
    options = ["--recipe", tmp_path / "quick.json", "--scratch", "--arg", "depths=[1,1]", "--json"]
    done = cli("train", "lmffnet", data, "--out", tmp_path / "run", *options)
    report = json.loads(done.stdout)
    [iou] = [score["value"] for score in report["scores"] if (score["metric"], score["class_name"]) == ("iou", "plant")]
    assert iou > 0.7
    assert agrizoo.evaluate(tmp_path / "run", data, engine="torch")["iou"]["plant"] == pytest.approx(iou, abs=1e-4)
    assert report["training"]["command"] == (
        f"agrizoo train lmffnet {data.name} --out RUN --scratch --arg 'depths=[1, 1]' --recipe quick.json"
    )
    files = {"README.md", "config.json", "model.safetensors", "curves.csv", "curves.png", "recipe.json", "scores.json"}
    files.add("split.csv")
    assert {path.name for path in (tmp_path / "run").iterdir()} == files
    assert read_recipe(tmp_path / "run/recipe.json", "segmentation") == read_recipe(
        tmp_path / "quick.json", "segmentation"
    )
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in (tmp_path / "run").iterdir())


def test_val_has_no_effect_on_the_weights(write_set, tmp_path):
    data, start = write_set(tmp_path / "data", {"train": 2, "val": 1}), small()
    first = agrizoo.train(start, data, tmp_path / "a", recipe=QUICK, device="cpu").spec
    Image.new("RGB", (72, 64), "blue").save(data / "val/images/0.png")
    Image.new("L", (72, 64), 1).save(data / "val/masks/0.png")
    second = agrizoo.train(start, data, tmp_path / "b", recipe=QUICK, device="cpu").spec
    assert first.sha256 == second.sha256 and first.scores != second.scores
    assert agrizoo.train(start, data, tmp_path / "c", recipe=QUICK, seed=1).spec.sha256 != first.sha256


def test_fine_tuning_takes_the_datasets_classes_and_bands_and_inherits_the_licence(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"": 3}, classes="ground\ncrop\nweed")
    options = {
        "bands": "nir,green,red",
        "about": About(license="Unlicense", credit="Us."),
        "recipe": QUICK,
        "epochs": 3,
    }
    spec = agrizoo.train("reslmffnet", data, tmp_path / "run", **options).spec
    assert (spec.classes, spec.bands) == (("ground", "crop", "weed"), ("nir", "green", "red"))
    inherited = agrizoo.create_model("reslmffnet.canopy").spec.about.license
    assert "CC-BY-SA-4.0" in inherited and spec.about.license == f"{inherited} AND Unlicense"
    assert "Zenkl" in spec.about.credit
    assert spec.training["recipe"]["steps"] == 7  # 3 epochs of two 64 x 72 images, in batches of four 32 px crops
    assert agrizoo.create_model(tmp_path / "run").spec == spec
    assert (
        agrizoo.train("reslmffnet", data, tmp_path / "fresh", scratch=True, **options).spec.about.license == "Unlicense"
    )


def test_a_module_is_copied_and_keeps_its_single_logit(data, tmp_path):
    model = small(classes=["soil", "plant"], num_classes=1)
    before = model.ffm_a.mix.weight.clone()
    frozen = model.stem.requires_grad_(False)[0].conv.weight.half()
    trained = agrizoo.train(model, data, tmp_path, recipe=QUICK, minutes=0.01)
    assert torch.equal(trained.stem[0].conv.weight.half(), frozen)
    assert torch.equal(model.ffm_a.mix.weight, before) and not torch.equal(trained.ffm_a.mix.weight, before)
    assert (trained.spec.num_classes, trained.training) == (1, False)


def test_a_run_that_diverges_saves_nothing(data, tmp_path):
    with pytest.raises(TrainingError, match="not finite"):
        agrizoo.train(small(), data, tmp_path, recipe=QUICK | {"steps": 20, "learning_rate": 1e30})
    assert list(tmp_path.iterdir()) == []


def test_mistakes_are_caught_before_the_first_step(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"train": 3, "val": 1})
    with pytest.raises(OutputError, match="not overwritten"):
        agrizoo.train("lmffnet", data, data)
    with pytest.raises(UsageError, match="not both"):
        agrizoo.train("lmffnet", data, tmp_path / "run", epochs=1, minutes=1)
    (tmp_path / "recipe.json").write_text('{"batchsize": 4}')
    with pytest.raises(UsageError, match=r"recipe\.json.*Did you mean 'batch_size'"):
        agrizoo.train("lmffnet", data, tmp_path / "run", recipe=tmp_path / "recipe.json")
    for name in ("train/images/2.png", "val/images/0.png"):
        (data / name).write_bytes(b"junk")
    with pytest.raises(DatasetError, match=r"2\.png.*\n.*0\.png"):
        agrizoo.train("lmffnet", data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "setting", [{"batch_size": 1025}, {"crop": 31}, {"steps": 0}, {"learning_rate": float("nan")}, {"scale": [2, 1]}]
)
def test_a_setting_outside_its_limits_is_named(setting):
    with pytest.raises(UsageError, match=f"^{next(iter(setting))}"):
        read_recipe(setting, "segmentation")


def test_minutes_limit_the_whole_run(data, tmp_path):
    """The run's clock is replaced by one that advances a second each time it is read."""
    ticks = iter(range(10**6))
    with pytest.MonkeyPatch.context() as patch:
        clock = type("Clock", (), {"monotonic": staticmethod(lambda: next(ticks))})
        for module in ("prepare", "budget"):
            patch.setattr(f"agrizoo.training.{module}.time", clock)
        agrizoo.train(small(), data, tmp_path, recipe=QUICK, minutes=1)
    last = list(csv.DictReader((tmp_path / "curves.csv").open()))[-1]
    assert 0.75 < float(last["minutes"]) <= 1 and float(last["learning_rate"]) < 1e-4


def test_scoring_that_outlasts_the_minutes_is_cut_short_and_says_so(write_set, tmp_path, monkeypatch):
    data = write_set(tmp_path / "data", {"train": 1, "val": 3})
    monkeypatch.setattr("agrizoo.training.save.MIN_SCORED", 2)
    monkeypatch.setattr("agrizoo.training.budget.TrainingBudget.overdue", lambda _: True)
    spec = agrizoo.train(small(), data, tmp_path / "run", recipe=QUICK).spec
    assert spec.scores[0].split == "val, a random sample of 2 of 3"


def test_a_model_takes_ndvi_alone_and_derives_it_when_it_predicts(tmp_path):
    rng = np.random.default_rng(0)
    for part in ("images", "masks"):
        (tmp_path / "data" / part).mkdir(parents=True)
    for index in range(4):
        plant = rng.integers(2, size=(4, 4), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
        red = rng.integers(20, 60, plant.shape)
        pixels = np.dstack([red * (1 + 3 * plant), rng.integers(255, size=plant.shape), red]).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"data/images/{index}.png")
        Image.fromarray(plant).save(tmp_path / f"data/masks/{index}.png")
    options = {"bands": "nir,green,red", "recipe": QUICK | {"steps": 40, "scale": [1, 1]}}
    model = agrizoo.train(small(), tmp_path / "data", tmp_path / "run", use="ndvi", **options)
    assert model.spec.bands == ("ndvi",) and "--use ndvi" in model.spec.training["command"]
    predictor = agrizoo.Predictor(model, engine="torch", bands="nir,green,red")
    assert (predictor(pixels).mask == plant).mean() > 0.85
    ndvi = (pixels[..., 0] - red) / (pixels[..., 0] + red)
    assert np.array_equal(agrizoo.Predictor(model, engine="torch", bands="ndvi")(ndvi).mask, predictor(pixels).mask)
    options["recipe"] = QUICK
    assert agrizoo.train(small(bands="red,ndvi"), tmp_path / "data", tmp_path / "b", **options).spec.bands == (
        "red",
        "ndvi",
    )


def test_a_student_learns_from_its_teacher_and_takes_its_licence(write_set, tmp_path, field):
    """The labels say that all is soil, and the teacher has its classes in the other order."""
    data = write_set(tmp_path / "data", {"": 4}, mask=lambda mask: Image.fromarray(mask * 0))
    teacher = agrizoo.create_model("threshold.exg", classes=["plant", "soil"])
    teacher.register_forward_hook(lambda _, __, logits: 50 * logits)
    recipe = QUICK | {"steps": 60, "distil": 30, "light": 0}
    student = agrizoo.train(small(), data, tmp_path / "run", recipe=recipe, teacher=teacher)
    assert (agrizoo.Predictor(student, engine="torch")(field[0]).mask[field[1] == 1] == 1).mean() > 0.5
    assert student.spec.about.license == "Apache-2.0" and "Teacher" in student.spec.about.credit
    with pytest.raises(UsageError, match="The teacher has the classes"):
        agrizoo.train(small(), data, tmp_path / "other", teacher=small(classes=["leaf", "lesion"]))


def test_widely_dilated_kernels_start_with_only_their_centre(data, tmp_path):
    model = agrizoo.train("lmffnet", data, tmp_path, scratch=True, recipe=QUICK, arch_args={"depths": [1, 3]})
    taps = model.block2[2].far.conv.weight.flatten(1).abs().sum(0)
    assert taps[4] > 1 and taps.sum() == taps[4]


def test_the_named_recipes_match_their_papers(data, tmp_path):
    recipe = {"base": "ulku", "crop": 32, "steps": 1, "l2": 1e-3, "scale": [0.95, 1.05]}
    spec = agrizoo.train("reslmffnet", data, tmp_path, recipe=recipe, arch_args={"depths": [1, 1]}).spec
    means = np.mean([Image.open(path) for path in data.glob("train/images/*")], (0, 1, 2)) / 255
    assert spec.mean == pytest.approx(means, abs=1e-5) and spec.std == (1, 1, 1)
    assert (spec.num_classes, spec.about.license) == (1, "")  # It started from random weights.
    paper = read_recipe("ulku", "segmentation")
    assert (paper.epochs, paper.batch_size, paper.crop, paper.learning_rate) == (70, 8, 224, 1e-4)
    assert [rate_fraction(paper, 0, epoch) for epoch in (0, 4.9, 5, 12)] == pytest.approx([1, 1, 0.91, 0.91**2])
    paper = read_recipe("Ji-Yang", "classification")
    assert (paper.epochs, paper.batch_size, paper.crop, paper.learning_rate) == (150, 32, 256, 5e-5)
    with pytest.raises(UsageError, match="ulku is for segmentation"):
        read_recipe("ulku", "classification")


def test_a_leaf_is_resized_whole_and_its_lesions_are_a_fraction_of_it(write_set, cli, tmp_path):
    data = write_set(tmp_path / "data", {"": 2}, classes="paper\nleaf\nlesion")
    recipe = QUICK | {"whole": 48, "cover_of": {"lesion": "leaf"}}
    spec = agrizoo.train(small(), data, tmp_path / "run", recipe=recipe).spec
    predictor = agrizoo.Predictor(tmp_path / "run", engine="torch")
    seen = []
    answer = np.repeat([[0] * 24 + [1] * 18 + [2] * 6], 24, 0).astype(np.uint8)
    predictor.engine = lambda batch, throughput: seen.append(batch.shape) or answer[None]
    result = predictor(np.zeros((240, 480, 3), np.uint8))
    assert seen == [(1, 24, 48, 3)] and np.array_equal(result.mask, answer.repeat(10, 0).repeat(10, 1))
    assert (result.cover["lesion"], result.severity) == (0.125, {"lesion": 0.25})
    cli("predict", tmp_path / "run", data / "images", "--out", tmp_path / "out", "--engine", "torch")
    assert "lesion_percent_of_leaf" in (tmp_path / "out/results.csv").read_text()
    assert agrizoo.create_model(tmp_path / "run", classes=["a", "b"]).spec.cover_of is None is not spec.cover_of
