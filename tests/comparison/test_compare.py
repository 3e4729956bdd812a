"""`compare` gives the scores of `eval`, on images that no model has seen."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import agrizoo
from agrizoo.bench.formats import FORMATS
from agrizoo.comparison.summary import summarise
from agrizoo.comparison.tables import comparison_table
from agrizoo.comparison.tallies import Counts, Tally
from agrizoo.errors import AgrizooError

QUICK = {"engine": "torch", "seconds": None}


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("compare") / "set", {"train": 4, "val": 4})


def test_the_command_gives_the_scores_of_eval_and_the_costs_of_bench(cli, data, tmp_path):
    names, files = ["threshold.exg", "scoutnet.canopy"], [tmp_path / name for name in ("a.csv", "a.tex", "a.svg")]
    outputs = [word for file in files for word in ("--out", file)]
    done = cli("compare", *names, "--data", data, "--engine", "torch", "--no-speed", "--json", *outputs)
    rows = json.loads(done.stdout)["results"]
    assert done.exit_code == 0 and [row["model"] for row in rows] == names and all(map(Path.exists, files))
    for row in rows:
        scores = agrizoo.evaluate(row["model"], data, engine="torch", check=False)
        assert [row["miou"], row["iou"], row["f1"]] == [pytest.approx(scores[key]) for key in ("miou", "iou", "f1")]
        assert row["interval"][0] < row["miou"] < row["interval"][1]
    assert rows[0]["p_value"] is None and rows[1]["difference"] == pytest.approx(rows[1]["miou"] - rows[0]["miou"])
    assert rows[1]["params"] == sum(each.numel() for each in agrizoo.create_model(names[1]).parameters())
    _, saved = csv.DictReader(files[0].read_text().splitlines())
    assert float(saved["interval_low"]) == pytest.approx(rows[1]["interval"][0], abs=1e-4)


def test_an_upscaler_gets_the_psnr_of_eval(data):
    model = agrizoo.create_model("srcnn", scale=2).eval()
    [row] = agrizoo.compare([model], data, **QUICK)["results"]
    assert row["psnr"] == pytest.approx(agrizoo.evaluate(model, data, engine="torch")["psnr"])


def test_folds_are_joined_and_each_image_is_scored_by_the_run_that_did_not_see_it(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        (folder := tmp_path / "set" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / f"{number}.png")

    @agrizoo.register_model(task="classification")
    def linear(in_chans, num_classes):
        return torch.nn.Sequential(
            torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten(), torch.nn.Linear(4 * in_chans, num_classes)
        )

    recipe, runs = {"steps": 3, "crop": 32, "batch_size": 4}, tmp_path / "runs"
    summary = agrizoo.cross_validate("linear", tmp_path / "set", runs, folds=2, seeds=2, recipe=recipe)
    accuracies = next(score["values"] for score in summary["scores"] if score["metric"] == "accuracy")
    found = agrizoo.compare([runs], tmp_path / "set", curves=tmp_path / "curves.png", **QUICK)
    [row] = found["results"]
    assert (found["images"], row["runs"]) == (12, 4) and (tmp_path / "curves.png").exists()
    assert row["values"] == pytest.approx([np.mean(accuracies[:2]), np.mean(accuracies[2:])], abs=1e-4)

    one = runs / "fold1-seed0"
    found = agrizoo.compare([one, runs], tmp_path / "set", **QUICK)
    assert found["images"] == 6 and "leave out" in found["warnings"][0]
    assert found["results"][0]["accuracy"] == agrizoo.evaluate(one, tmp_path / "set", engine="torch")["accuracy"]
    assert "too high" in agrizoo.compare([one], tmp_path / "set", "all", **QUICK)["warnings"][0]


def test_unequal_starts_and_a_model_that_guesses_are_named(data, tmp_path):
    agrizoo.register_model("linear")(lambda in_chans, num_classes: torch.nn.Conv2d(in_chans, num_classes, 1))
    recipe = {"steps": 1, "crop": 32, "batch_size": 1}
    fresh = agrizoo.train("linear", data, tmp_path / "fresh", recipe=recipe)
    tuned = agrizoo.train(fresh, data, tmp_path / "tuned", recipe=recipe)
    fresh.module.bias.data[0] = 100
    warnings = " ".join(agrizoo.compare({"a": fresh, "b": tuned}, data, **QUICK)["warnings"])
    assert "b started from pretrained weights, and a from random" in warnings
    assert "a: The model is no better than guessing" in warnings


def test_copies_of_an_image_in_one_group_do_not_narrow_the_interval(data, tmp_path):
    shutil.copytree(data, tmp_path / "set")
    for path in list(tmp_path.glob("set/val/*/*.png")):
        for copy in "abc":
            shutil.copy(path, path.with_stem(f"{path.stem}{copy}"))
    plain, copied, grouped = (
        agrizoo.compare(["threshold.exg"], folder, group=group, class_name="Plant", **QUICK)["results"][0]
        for folder, group in ((data, None), (tmp_path / "set", None), (tmp_path / "set", r"\d"))
    )
    assert plain["score"] == plain["iou"]["plant"] and grouped["interval"] == pytest.approx(plain["interval"])
    assert np.ptp(copied["interval"]) < 0.6 * np.ptp(plain["interval"])


def test_names_stay_text_in_every_format():
    name = r"=a|<i>\x"
    tally = Tally("classification", (name, "b"), {"1": Counts([1], [1], name), "2": Counts([0], [1], "b")})
    document = summarise({name: [tally], "other": [replace(tally)]}) | {"data": name, "split": "val", "warnings": []}
    text = {style: write(comparison_table(document)) for style, (_, write) in FORMATS.items()}
    assert f"'{name}" in text["csv"] and "<i>" not in text["markdown"] and r"\x" not in text["latex"]


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "at least one"),
        (["threshold.exg", "lapsrn.x2"], {}, "do the same job"),
        (["lapsrn.x4", "lapsrn.x2"], {}, "do the same job"),
        ([["threshold.exg", "scoutnet.canopy"]], {}, "different networks"),
        (["threshold.exg", "scoutnet.soy_weeds"], {}, "the model knows"),
        (["threshold.exg"], {"class_name": "plants"}, "Did you mean 'plant'"),
        (["threshold.exg"], {"curves": "curves.png"}, "needs a folder from"),
        (["threshold.exg"], {"seconds": -1}, "--seconds"),
    ],
)
def test_what_cannot_be_compared_is_refused(models, options, message, data):
    with pytest.raises(AgrizooError, match=message):
        agrizoo.compare(models, data, **QUICK | options)
