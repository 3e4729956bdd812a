"""Each protocol, from a tiny dataset to its tables."""

import csv
import inspect
import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from geodata import write_raster
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.datasets.examples import Example
from agrizoo.errors import TrainingError
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.sources import read_image
from agrizoo.models.segmentation.lmffnet import LMFFNet
from agrizoo.papers import ulku
from agrizoo.papers.parts import deal
from agrizoo.papers.pictures import write_originals
from agrizoo.papers.study import Variant
from agrizoo.training.recipe import read_recipe


@pytest.fixture(autouse=True)
def _no_plots(monkeypatch):
    """Drawing would take longer than all the rest, and the tests of `compare` cover it."""
    monkeypatch.setattr("agrizoo.papers.protocols.plot", lambda *_: b"")
    monkeypatch.setattr("agrizoo.papers.protocols.write_curves", lambda *_: None)
    monkeypatch.setattr("agrizoo.training.provenance.write_curves", lambda *_: None)


def pixel(in_chans, num_classes):
    return torch.nn.Conv2d(in_chans, num_classes, 1)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@given(st.integers(7, 120), st.integers(1, 3))
def test_the_folds_share_their_test_part_and_no_val_part(count, size):
    examples = [Example(Path(f"{number}.png")) for number in range(count * size)]
    groups = {example: str(number // size) for number, example in enumerate(examples)}
    folds = deal(examples, groups, 5)
    for parts in folds:
        assert parts["test"] == folds[0]["test"] and sum(map(len, parts.values())) == len(examples)
        assert sum(len({groups[each] for each in part}) for part in parts.values()) == count
        assert [len(part) / size for part in parts.values()] == pytest.approx(
            np.multiply([0.72, 0.08, 0.2], count), abs=1
        )
    assert Counter(example for parts in folds for example in parts["val"]).most_common(1)[0][1] == 1


def test_ulku_goes_from_a_multispectral_raster_to_its_tables(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pixels, mask = rng.integers(100, 2048, (100, 130, 4), np.uint16), rng.choice([0, 1, 2, 255], (100, 130))
    for folder in ("images", "masks"):
        Path("set", folder).mkdir(parents=True)
    write_raster(tmp_path / "set/images/scene.tif", pixels)
    Image.fromarray(mask.astype(np.uint8)).save("set/masks/scene.png")
    Path("set/classes.txt").write_text("soil\ncrop\ntree\n")
    agrizoo.register_model(task="segmentation")(pixel)
    command = ["reproduce", "ulku", "set", "--out", "study", "--model", "pixel", "--runs", 2, "--epochs", 1]
    command += ["--size", 32, "--bands", "blue,green,red,nir", "--full-scale", 2047, "--no-speed", "--json"]
    assert "Give --target" in cli(*command).stderr
    done = cli(*command, "--target", "tree")
    tables = json.loads(done.stdout)
    assert done.exit_code == 0 and list(tables) == ["red-green-blue", "ndvi"]

    assert Counter(row["split"] for row in rows(Path("study/patches/fold2.csv"))) == {"train": 9, "val": 1, "test": 2}
    window, name = np.s_[32:64, 96:128], "0001-scene-32-96"
    blue, green, red, nir = np.moveaxis(pixels[window] / 2047, 2, 0)
    for folder, expected in {"red-green-blue": [red, green, blue], "ndvi": [(nir - red) / (nir + red)]}.items():
        data = Path("study/patches", folder)
        np.testing.assert_allclose(read_image(data / f"images/{name}.tif").pixels, np.dstack(expected), atol=1e-6)
        assert np.array_equal(Image.open(data / f"masks/{name}.png"), np.where(mask == 255, 255, mask == 2)[window])
        runs = sorted(Path("study/runs", folder, "pixel").iterdir())
        scores = [agrizoo.evaluate(run, data, "test", split_file=run, engine="torch")["iou"]["tree"] for run in runs]
        assert tables[folder]["results"][0]["values"] == pytest.approx(scores)

    Path("study/tables/ndvi.tex").write_text("edited")
    assert json.loads(cli(*command, "--target", "tree", "--resume").stdout) == tables
    assert Path("study/tables/ndvi.tex").read_text() == "edited"
    assert "differs in target" in cli(*command, "--target", "crop", "--resume").stderr
    assert "--resume" in cli(*command, "--target", "tree").stderr


def test_ulkus_ablations_are_all_valid():
    variants = [row for model in ulku.MODELS for row in ulku._ablations(Variant(model))]
    assert len({variant.folder for variant in variants}) == 14  # The 12 rows of Tables 6 to 9, and the two networks.
    for variant in variants:
        read_recipe({"base": "ulku", **variant.recipe}, "segmentation")
        inspect.signature(LMFFNet).bind(3, 1, **variant.arch_args)


def test_a_study_that_failed_resumes_without_the_network_that_stopped_it(write_set, tmp_path):
    def broken(in_chans, num_classes):
        layer = pixel(in_chans, num_classes)
        layer.register_forward_hook(lambda layer, _, logits: logits * torch.nan if layer.training else logits)
        return layer

    for name, factory in {"pixel": pixel, "broken": broken}.items():
        agrizoo.register_model(task="segmentation", name=name)(factory)
    data, out = write_set(tmp_path / "set", {"train": 2}), tmp_path / "study"
    options = {"runs": 1, "size": 32, "recipe": {"steps": 1}, "seconds": None, "resume": True}
    with pytest.raises(TrainingError):
        agrizoo.reproduce("ulku", data, out, models=["pixel", "broken"], **options)
    weights = out / "runs/red-green-blue/pixel/run1/model.safetensors"
    written = weights.stat().st_mtime_ns
    [table] = agrizoo.reproduce("ulku", data, out, models=["pixel"], **options).values()
    assert [row["model"] for row in table["results"]] == ["pixel"] and weights.stat().st_mtime_ns == written


def test_twins_stay_in_one_part(tmp_path):
    for number in range(8):
        picture = Image.fromarray(draw_field(64, 64, number)[0])
        (folder := tmp_path / "set" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{number}-original.png")
        picture.resize((96, 96)).save(folder / f"{number}-larger.jpg")
        picture.point(lambda value: 0.7 * value).transpose(number % 7).save(folder / f"{number}-dark.png")
    study = SimpleNamespace(data=tmp_path / "set", size=32, group=None, bands=None, full_scale=None)
    write_originals(study, tmp_path / "out")
    split = rows(tmp_path / "out/split.csv")
    assert len(split) == 24 and len({(row["file"][2], row["group"], row["split"]) for row in split}) == 8
    assert len({row["group"] for row in split}) == 8


def test_ji_yang_splits_first_and_rebuilds_the_set_with_step_one(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        (folder := tmp_path / "set" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (40, 50, 3), np.uint8)).save(folder / f"plot{number // 2}-{number}.png")
    (tmp_path / "set/a/plot5-copy.png").write_bytes((tmp_path / "set/a/plot0-0.png").read_bytes())

    @agrizoo.register_model(task="classification")
    def linear(in_chans, num_classes):
        return torch.nn.Sequential(
            torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(in_chans, num_classes)
        )

    out, options = tmp_path / "study", {"runs": 2, "epochs": 0.01, "size": 40, "recipe": {"batch_size": 2}}
    tables = agrizoo.reproduce(
        "ji-yang", tmp_path / "set", out, models=["linear"], group=r"plot\d", seconds=None, **options
    )
    assert list(tables) == ["upscalers", "original", "rebuilt"] and tables["rebuilt"]["results"][0]["runs"] == 2
    split = rows(out / "original/split.csv")
    assert len(split) == 12 and len({(row["group"], row["split"]) for row in split}) == 6
    lapsrn = out / "runs/original/lapsrn/run1"
    assert "best_step" in agrizoo.create_model(lapsrn).spec.training
    picture = next(out.glob("original/test/*/*.png"))
    expected = agrizoo.Predictor(lapsrn, engine="torch")(Image.open(picture).resize((5, 5), Image.Resampling.BICUBIC))
    assert np.array_equal(Image.open(out / "rebuilt" / picture.relative_to(out / "original")), expected.image)
    assert tables["upscalers"]["pictures"]["rebuilt"]["psnr"] == pytest.approx(
        tables["upscalers"]["results"][0]["psnr"]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ulka"], "Did you mean 'ulku'"),
        (["ji_yang", "--target", "plant"], "only for the protocol ulku"),
        (["ulku", "--model", "resnet18"], "is for classification"),
        (["ulku", "--recipe", "ji_yang"], "ji_yang is for"),
        (["ji_yang", "--size", 32], "at least 40"),
        (["ulku", "--runs", 11], "--runs must be"),
        (["ulku"], "Give a smaller --size"),
        (["ulku", "--size", 32, "--group", ".*"], "There are 2 groups"),
        (["ulku", "--size", 32, "--use", "ndvi"], "needs the bands nir, red"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(words, message, cli, write_set, tmp_path):
    done = cli(
        "reproduce", words[0], write_set(tmp_path / "set", {"train": 2}), "--out", tmp_path / "study", *words[1:]
    )
    assert done.exit_code == 2 and message in done.stderr and not list(tmp_path.glob("study/*"))
