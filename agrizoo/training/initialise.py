"""The weights that a run starts from, and their fitting to a set and a recipe."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from agrizoo.errors import UsageError, WeightsError
from agrizoo.models.base import Network, require_network
from agrizoo.models.layers.conv import initialise
from agrizoo.spec import ModelSpec, Resize
from agrizoo.store.hub import PREFIX
from agrizoo.store.names import ModelLike, resolve, with_default_tag
from agrizoo.training.data import TrainingSet
from agrizoo.training.recipe import Recipe
from agrizoo.weights.adapt import adapt, with_bands, with_classes
from agrizoo.weights.build import build, untrained_spec
from agrizoo.weights.create import create_model
from agrizoo.weights.save import head_digest

WIDE = 8


@dataclass(frozen=True)
class InitialModel:
    title: str
    """What to call it on the card."""
    model: Network
    pretrained: bool
    """Whether it has learned anything."""
    fresh: bool
    """Whether its weights were drawn for this run, so that a recipe may draw them again."""


def task_of(name: ModelLike) -> str:
    return resolve(name).architecture().task if isinstance(name, str | os.PathLike) else require_network(name).spec.task


def title_of(name: ModelLike) -> str:
    """A folder stands by its name alone, so that a card shows nobody's paths."""
    if not isinstance(name, str | os.PathLike):
        return "MODULE"
    return str(name) if str(name).startswith(PREFIX) else Path(name).name


def find_initial_model(name: ModelLike, scratch: bool, arch_args: dict[str, object]) -> InitialModel:
    if not isinstance(name, str | os.PathLike):
        if arch_args:
            raise UsageError("A module has its arguments already. Give them to create_model.")
        model = require_network(name)
        # An ImageNet body under a fresh head is not trained, but has brought its licence.
        pretrained = not scratch and (model.spec.trained or bool(model.spec.about.license))
        start = InitialModel(
            title_of(name), build(untrained_spec(model.spec)) if scratch else model, pretrained, scratch
        )
    else:
        source = resolve(name) if scratch else with_default_tag(resolve(name), arch_args)
        try:
            model = create_model(source, False if scratch else None, **arch_args)  # type: ignore[arg-type]
        except WeightsError as error:
            raise type(error)(f"{error} Or pass --scratch, to start from fresh weights.") from error
        fresh = scratch or not (source.folder or source.imagenet_backbone)
        start = InitialModel(
            title_of(source.name), model, not fresh and (model.spec.trained or source.imagenet_backbone), fresh
        )
    if not any(weight.requires_grad for weight in start.model.parameters()):
        raise UsageError(f"{start.model.spec.architecture} has no weights to train.")
    return start


def fitted(start: InitialModel, dataset: TrainingSet, recipe: Recipe) -> Network:
    """A new network for the set's classes and bands, with all that it can use of the start."""
    model = adapt(start.model, _spec_for(start.model.spec, dataset, recipe))
    frozen = {name for name, weight in start.model.named_parameters() if not weight.requires_grad}
    for name, weight in model.named_parameters():
        weight.requires_grad &= name not in frozen
    if start.fresh and recipe.init == "xavier":
        initialise(model, nn.init.xavier_uniform_)
    if start.fresh and recipe.init == "own":
        _start_near(model)
    if start.fresh and recipe.init == "identity":
        _pass_through(model)
    fresh_head = start.fresh or head_digest(model) != head_digest(start.model)
    # timm draws some heads so wide, for a few classes, that their first gradients wreck the body.
    if fresh_head and (model.spec.task == "classification" or (start.fresh and recipe.init == "identity")):
        for layer in model.head():
            for weight in layer.parameters():
                weight.data *= 0.01
    return model


def _spec_for(spec: ModelSpec, dataset: TrainingSet, recipe: Recipe) -> ModelSpec:
    spec, classes = replace(with_bands(spec, None, dataset.bands), reflectance=dataset.reflectance), dataset.classes
    if classes != spec.classes:
        spec = with_classes(spec, None, classes)
    if recipe.single_logit and len(classes) == 2:
        spec = replace(spec, num_classes=1)
    if recipe.centre:
        spec = replace(spec, value_range=(0.0, 1.0), mean=dataset.band_means(), std=(1.0,) * len(spec.bands))
    sizes = dataset.pixel_sizes() if spec.task == "segmentation" and not dataset.whole else []
    low, high = min(1, recipe.scale[0]), max(1, recipe.scale[1])
    seen = (float(f"{min(sizes) / high:.3g}"), float(f"{max(sizes) / low:.3g}")) if sizes else None
    spec = replace(spec, ground_resolution_m=seen)
    if spec.resize:  # Training shows it whole pictures, and a centre crop could cut the symptom off.
        return replace(spec, resize=Resize(recipe.crop or spec.resize.size))
    return replace(spec, whole=dataset.whole, cover_of=spec.cover_of if recipe.cover_of is None else recipe.cover_of)


@torch.no_grad()
def _start_near(model: Network) -> None:
    """Start widely dilated filters with their centres alone.

    In a crop their outer taps see mostly padding. Left random, they would spoil the prediction on a larger image.
    """
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and max(layer.dilation) >= WIDE:
            rows, columns = (torch.arange(size) == size // 2 for size in layer.kernel_size)
            layer.weight.mul_(torch.outer(rows, columns))


@torch.no_grad()
def _pass_through(model: Network) -> None:
    """Start each plain chain of convolutions near the identity, so that a deep one learns from the first step."""
    for chain in model.modules():
        layers = [layer for layer in chain.children() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]
        for layer in layers if isinstance(chain, nn.Sequential) and len(layers) > 3 else ():
            if layer.in_channels == layer.out_channels and layer.groups == 1:
                taps = [
                    (1 - (torch.arange(size) - (size - 1) / 2).abs() / stride).clamp(min=0)
                    for size, stride in zip(layer.kernel_size, layer.stride, strict=True)
                ]
                layer.weight.mul_(0.2).add_(torch.eye(layer.in_channels)[:, :, None, None] * torch.outer(*taps))
