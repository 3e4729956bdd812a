"""`train`: from a labelled folder to a scored model folder."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from agrizoo import bands as band_names
from agrizoo.engines.devices import choose_device, device_name
from agrizoo.errors import HubError, OutputError, UsageError
from agrizoo.files import FilePath, as_path, read_record, require_writable
from agrizoo.imagery.scene import require_full_scale
from agrizoo.inference.predictor import ModelLike, Predictor
from agrizoo.models.base import Network, require_network
from agrizoo.notes import log
from agrizoo.spec import About
from agrizoo.store.folder import checksum
from agrizoo.store.hub import PREFIX
from agrizoo.store.names import resolve, with_default_tag
from agrizoo.training import record
from agrizoo.training.batches import batches
from agrizoo.training.dataset import TrainingSet
from agrizoo.training.evaluation import require_segmentation, score
from agrizoo.training.loop import fit
from agrizoo.training.recipe import Recipe
from agrizoo.weights.adapting import adapt, with_bands, with_classes
from agrizoo.weights.building import build, forgotten
from agrizoo.weights.creating import create_model
from agrizoo.weights.saving import save_model
from agrizoo.weights.tensors import round_for_storage, to_bytes


def train(
    name: ModelLike,
    data: FilePath,
    out: FilePath,
    *,
    epochs: float | None = None,
    minutes: float | None = None,
    scratch: bool = False,
    recipe: Recipe | FilePath | None = None,
    about: About | FilePath | None = None,
    bands: Sequence[str] | None = None,
    full_scale: float | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Network:
    """Train on a labelled folder, score on its `val` split, save to `out`, and return the trained model.

    Args:
        name: the weights to start from. An architecture takes its default weights, if it has any. A module is copied.
        data: a folder with `images` and `masks`, in splits or not, and `classes.txt`. Without `val`, some are held out.
        out: a new or empty folder.
        epochs: the length, in crops enough to cover the training pixels that many times.
        minutes: the length, by the clock.
        scratch: start from fresh weights.
        recipe: a `Recipe`, or a JSON file of its fields.
        about: an `About` for the card, or a JSON file of its fields.
        bands: as for `Predictor`. The model takes all the bands of the images.
        full_scale: as for `Predictor`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        seed: of the fresh weights, the crops and the dropout.
    """
    began = time.monotonic()
    out, device = as_path(out), choose_device(device)
    _check_options(out, epochs, minutes, seed)
    require_full_scale(full_scale)
    settings = recipe if isinstance(recipe, Recipe) else read_record(Recipe, recipe) if recipe else Recipe()
    terms = about if isinstance(about, About) else read_record(About, about) if about else About()
    given = None if bands is None else band_names.parse(bands)
    torch.manual_seed(seed)
    start_name, start, warm = _starting_point(name, scratch)
    require_segmentation(start.spec, "train")
    if not list(start.parameters()):
        raise UsageError(f"{start.spec.architecture} has no weights to train.")

    # An untrained module was given its classes for this run. Trained weights' classes may be for another job.
    own_classes = start.spec.classes if isinstance(name, nn.Module) and not start.spec.trained else None
    dataset = TrainingSet(as_path(data), own_classes, given, full_scale)
    require_writable(out)
    log.info("%s", dataset)

    spec, classes = with_bands(start.spec, None, dataset.bands), dataset.labels.classes
    model = adapt(start, spec if classes == spec.classes else with_classes(spec, None, classes))
    steps = fit(
        model,
        batches(dataset, model.spec.neutral, settings, seed),
        _length(dataset, settings, epochs, began + 60 * minutes if minutes else None),
        learning_rate=settings.fine_tune_rate if warm else settings.learning_rate,
        weight_decay=settings.weight_decay,
        device=device,
    )
    round_for_storage(model)
    scores = score(Predictor(model, device, "torch", bands=given, full_scale=full_scale), dataset.val, dataset.labels)

    options = {"scratch": scratch, "epochs": epochs, "minutes": minutes, "bands": ",".join(given or ())}
    options |= {"full-scale": full_scale, "seed": seed}
    model.spec = replace(
        model.spec,
        trained=True,
        ground_resolution_m=None,
        about=record.describe(terms, start.spec.about, dataset),
        scores=record.as_scores(scores, dataset),
        training={
            "command": record.command(start_name, dataset, options, {"recipe": recipe, "about": about}),
            "recipe": asdict(settings) | {"steps": steps, "scale": list(settings.scale)},
            "minutes": round((time.monotonic() - began) / 60, 1),
            "device": device_name(device),
        },
        sha256=checksum(to_bytes(model)),
    )
    save_model(model, out)
    return model


def _check_options(out: Path, epochs: float | None, minutes: float | None, seed: int) -> None:
    if epochs is not None and minutes is not None:
        raise UsageError("Give --epochs or --minutes, not both.")
    if not all(length is None or 0 < length < math.inf for length in (epochs, minutes)):
        raise UsageError("--epochs and --minutes must be above 0.")
    if not 0 <= seed < 2**32:
        raise UsageError(f"--seed must be from 0 to {2**32 - 1}.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OutputError(f"{out} exists, and is not overwritten. Choose a new or empty folder.")


def _starting_point(name: ModelLike, scratch: bool) -> tuple[str, Network, bool]:
    """What to call the starting weights on the card, a model that has them, and whether they have learned anything."""
    if not isinstance(name, str | os.PathLike):
        model = require_network(name)
        return ("MODULE", build(forgotten(model.spec)), False) if scratch else ("MODULE", model, model.spec.trained)
    source = resolve(name) if scratch else with_default_tag(resolve(name))
    try:
        model = create_model(source, pretrained=False if scratch else None)
    except HubError as error:
        raise HubError(f"{error} Or pass --scratch, to start from fresh weights.") from error
    title = source.name if source.name.startswith(PREFIX) else Path(source.name).name
    return title, model, model.spec.trained or (source.imagenet_body and not scratch)


def _length(
    dataset: TrainingSet, recipe: Recipe, epochs: float | None, deadline: float | None
) -> Callable[[int], float]:
    """A function from the steps taken to the share of the run that is done."""
    step_pixels = recipe.batch_size * recipe.crop**2
    if deadline is None:
        total = math.ceil(epochs * sum(dataset.train_pixels) / step_pixels) if epochs else recipe.steps
        return lambda steps: steps / total
    scoring_steps = sum(dataset.val_pixels) / step_pixels / 2  # Scoring a pixel takes under half of training on it.
    start = time.monotonic()

    def share_done(steps: int) -> float:
        elapsed = time.monotonic() - start
        return elapsed / max(deadline - start - scoring_steps * elapsed / steps, 1e-9)

    return share_done
