"""Each setting of a run acts, or is refused."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from PIL import Image

import agrizoo
from agrizoo.errors import UsageError
from agrizoo.training.initialise import find_initial_model
from agrizoo.training.optim import create_optimisers
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run
from agrizoo.training.recipe import read_stated_recipe
from agrizoo.training.settings import settle_recipe

QUICK = {"steps": 2, "batch_size": 2, "crop": 32}


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("fields"), {"train": 2, "val": 1})


@pytest.fixture
def prepare(data, tmp_path):
    return lambda name, **options: prepare_run(name, data, tmp_path / "run", Options(**options))


def small(trained=False, **options):
    model = agrizoo.create_model("reslmffnet", depths=(1, 1), classes=["soil", "plant"], **options)
    model.spec = replace(model.spec, trained=trained)
    return model


def test_dropout_is_active_if_the_user_chose_its_rate(prepare):
    by_hand = small()
    by_hand.decoder.dropout.p = 0.2
    assert not prepare(small()).recipe.dropout
    assert prepare(small(dropout=0.9)).recipe.dropout
    assert (run := prepare(by_hand)).recipe.dropout and run.model.decoder.dropout.p == 0.2
    options = {"scratch": True, "arch_args": {"dropout": 0.5, "depths": [1, 1]}}
    assert prepare("reslmffnet", **options).recipe.dropout
    with pytest.raises(UsageError, match="turns dropout off"):
        prepare("reslmffnet", recipe={"dropout": False}, **options)


def test_a_learning_rate_alone_is_used_as_it_is_when_fine_tuning(prepare):
    run = prepare(small(trained=True), recipe={"learning_rate": 1e-5})
    optimisers = create_optimisers(run.model, run.recipe, torch.float32, pretrained=True)
    assert {group["peak"] for optimiser in optimisers for group in optimiser.param_groups} == {1e-5}


@pytest.mark.parametrize(
    ("recipe", "trained"),
    [
        ({"learning_rate": 0.1, "fine_tune_rate": 0.003}, True),
        ({"init": "xavier"}, True),
        ({"distil": 2}, False),
        ({"decay": 0.5}, False),
        ({"steps": 5, "epochs": 2}, False),
    ],
)
def test_a_setting_that_cannot_act_is_refused(recipe, trained, prepare):
    with pytest.raises(UsageError, match=f"{next(iter(recipe))} would have no effect"):
        prepare(small(trained), recipe=recipe)


def test_a_papers_recipe_keeps_the_weights_that_were_named(prepare):
    start = agrizoo.create_model("scoutnet.canopy")
    run = prepare("scoutnet.canopy", recipe="ulku")
    assert all(map(torch.equal, run.model.parameters(), start.parameters(), strict=True))
    assert (run.model.spec.std, run.recipe.learning_rate) == (start.spec.std, 1e-4)
    assert prepare("scoutnet", recipe="ulku").initial.random_init


def test_a_papers_recipe_keeps_what_was_changed_in_a_module_by_hand(prepare):
    model = small()
    model.decoder.dropout.p = 0.2
    run = prepare(model, recipe="ulku")
    assert run.initial.random_init and run.model.decoder.dropout.p == 0.2
    model.stem.load_state_dict(small().stem.state_dict())
    assert torch.equal(prepare(model, recipe="ulku").model.stem[0].conv.weight, model.stem[0].conv.weight)


def test_the_recipe_that_a_run_saves_can_be_used_again():
    initial = find_initial_model("srcnn", True, {})
    first = settle_recipe(read_stated_recipe("ji_yang", "superres"), initial, Options(), 0)
    assert settle_recipe(read_stated_recipe(asdict(first), "superres"), initial, Options(), 0) == first


def test_ji_and_yangs_256_px_are_those_that_the_classifier_sees():
    initial = find_initial_model("lap_fehrnet", True, {})
    recipes = (read_stated_recipe(each, "classification") for each in ("ji_yang", {"base": "ji_yang", "crop": 48}))
    assert [settle_recipe(stated, initial, Options(), 5).crop for stated in recipes] == [32, 48]
    with pytest.raises(UsageError, match="dice would have no effect: it is not for classification"):
        settle_recipe(read_stated_recipe({"dice": 2}, "classification"), initial, Options(), 5)


def test_a_frozen_network_trains_only_its_new_head_even_on_a_batch_of_one(data, tmp_path):
    model = agrizoo.create_model("reslmffnet", depths=(1, 1), num_classes=4).requires_grad_(False)
    with pytest.raises(UsageError, match="frozen"):
        agrizoo.train(model, data, tmp_path, scratch=True)
    trained = agrizoo.train(model, data, tmp_path, recipe=QUICK | {"batch_size": 1}).state_dict()
    changed = {name for name, tensor in model.state_dict().items() if not torch.equal(tensor, trained[name])}
    assert changed == {"decoder.gate.weight", "decoder.score.weight"}


def test_nodata_is_left_out_of_training_and_scoring(write_set, tmp_path):
    data = write_set(tmp_path / "data", {"train": 1, "val": 1})
    for path in data.glob("*/images/*"):
        pixels = np.array(Image.open(path))
        pixels[:16] = 0
        Image.fromarray(pixels).save(path)
    run = prepare_run(small(), data, tmp_path / "run", Options(nodata=0))
    assert [counts.sum() for counts in run.dataset.counts.values()] == [48 * 72] * 2
    assert run.options.as_flags()["nodata"] == "0"
