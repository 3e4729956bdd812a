"""Fitting a recipe to one run, so that each setting that the user changed either acts or is refused."""

from dataclasses import fields, replace
from typing import Any

import torch
from torch import nn

from agrizoo import registry
from agrizoo.errors import UsageError
from agrizoo.log import log
from agrizoo.models.base import Network
from agrizoo.training.initialise import InitialModel
from agrizoo.training.options import Options
from agrizoo.training.recipe import Recipe, StatedRecipe
from agrizoo.weights.adapt import dropout_rates
from agrizoo.weights.build import build

_ONLY_FOR = {
    **dict.fromkeys(("whole", "cover_of", "mosaic", "balance", "dice"), ("segmentation",)),
    **dict.fromkeys(("blur", "smoothing"), ("segmentation", "classification")),
    "few_labels": ("segmentation", "classification"),
    "copies": ("classification", "superres"),
}


def settle_recipe(stated: StatedRecipe, initial: InitialModel, options: Options, classes: int) -> Recipe:
    """Return the recipe that this run follows. `classes` is the number of the dataset's classes."""
    recipe, model = stated.recipe, initial.model
    _refuse_unused(stated, _unused_settings(stated, initial, options, classes))
    # This is no error, because one recipe may serve both kinds of run.
    if not initial.pretrained and stated.changed & {"learning_rate", "fine_tune_rate"} == {"fine_tune_rate"}:
        log.warning(
            "The weights are random, so the rate is learning_rate, %g, not fine_tune_rate.", recipe.learning_rate
        )
    defaults: dict[str, Any] = {}
    if recipe.scratch and not initial.random_init:  # A paper's recipe must not undo the weights that were named.
        log.info("Starting from the weights of %s. Add --scratch to start from random weights.", initial.name)
        defaults |= {"scratch": False, "init": "own", "centre": False, "single_logit": False}
    if recipe.crop and model.spec.task == "classification":  # A paper gives the size that its classifier sees.
        defaults["crop"] = recipe.crop // model.inner_scale
    if classes != 2:
        defaults["single_logit"] = False
    recipe = replace(recipe, **{key: value for key, value in defaults.items() if key not in stated.keys})
    if "learning_rate" in stated.keys and "fine_tune_rate" not in stated.keys:
        recipe = replace(recipe, fine_tune_rate=None)
    return replace(recipe, dropout=_uses_dropout(stated, model, options))


def _refuse_unused(stated: StatedRecipe, reasons: dict[str, str]) -> None:
    """Raise a UsageError for a changed setting that cannot act, unless the recipe is the full list that a run saves."""
    if not (unused := [key for key in reasons if key in stated.changed]):
        return
    if not stated.keys.issuperset(field.name for field in fields(Recipe)):
        key = unused[0]
        raise UsageError(f"The recipe's {key} would have no effect: {reasons[key]}. Remove it from the recipe.")
    log.warning("These settings of the recipe have no effect in this run: %s.", ", ".join(sorted(unused)))


def _unused_settings(stated: StatedRecipe, initial: InitialModel, options: Options, classes: int) -> dict[str, str]:
    """Return the settings that cannot act in this run, each with the reason."""
    recipe, task = stated.recipe, initial.model.spec.task
    unused = {key: f"it is not for {task}" for key, tasks in _ONLY_FOR.items() if task not in tasks}
    if recipe.few_labels and task == "classification":
        steps_only = stated.keys - {"few_labels", "crop", "single_logit", "precision", "round_weights"}
        unused |= dict.fromkeys(steps_only, "with few_labels, the head is fitted in one step")
    if classes != 2:
        unused["single_logit"] = "it needs a dataset of two classes"
    if not initial.random_init:
        unused["init"] = "without --scratch, the run keeps the weights that it was given"
    if options.teacher is None:
        unused["distil"] = "there is no --teacher"
    if recipe.schedule != "steps":
        unused |= dict.fromkeys(("decay", "decay_epochs"), "it is for the schedule `steps`")
    if not recipe.keep_best:
        unused["best_by"] = "the run keeps its last weights"
    if recipe.epochs:
        unused["steps"] = "the recipe also gives epochs"
    if recipe.batch_size % 4 and recipe.mosaic:
        unused.setdefault("mosaic", "batch_size is not a multiple of 4")
    if initial.pretrained and "fine_tune_rate" in stated.keys - stated.changed:
        unused["learning_rate"] = "the run starts from trained weights, and so uses the recipe's fine_tune_rate"
    return unused


def _uses_dropout(stated: StatedRecipe, model: Network, options: Options) -> bool:
    """Return whether dropout is active: as the recipe says, or else if the user chose its rate."""
    rates, is_argument = dropout_rates(model), "dropout" in options.arch_args
    if not any(rates.values()):
        if "dropout" in stated.changed and stated.recipe.dropout:
            log.warning("The recipe turns dropout on, but this %s has none.", model.spec.architecture)
        return stated.recipe.dropout
    if "dropout" in stated.keys:
        if is_argument and not stated.recipe.dropout:
            raise UsageError("The network has a dropout argument, but the recipe turns dropout off. Remove one.")
        return stated.recipe.dropout
    if stated.recipe.dropout or is_argument or not registry.is_built_in(model.spec.architecture):
        return True
    return rates != dropout_rates(_with_default_dropout(model))


def _with_default_dropout(model: Network) -> nn.Module:
    arch_args = {name: value for name, value in model.spec.arch_args.items() if name != "dropout"}
    with torch.random.fork_rng(devices=[]):
        return build(replace(model.spec, arch_args=arch_args))
