"""The weights that a run starts from, and how they are adapted to a dataset and a recipe."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from agrizoo.errors import UsageError, WeightsError
from agrizoo.models.base import Network
from agrizoo.models.layers.conv import initialise
from agrizoo.spec import ModelSpec, Resize, with_classes
from agrizoo.store.hub import PREFIX
from agrizoo.store.names import ModelLike, resolve, with_default_tag
from agrizoo.training.data import TrainingSet
from agrizoo.training.recipe import Recipe
from agrizoo.weights.adapt import adapt, copy_dropout_rates, keeps_head, with_bands
from agrizoo.weights.build import body_digest, build, head_digest, untrained_spec
from agrizoo.weights.create import create_model
from agrizoo.weights.modules import require_network, require_rebuildable

WIDE_DILATION = 8
"""From this dilation, the outer taps of a kernel see mostly padding in a training crop."""


@dataclass(frozen=True)
class InitialModel:
    name: str
    """The name to show on the model card."""
    model: Network
    random_init: bool
    """Whether its weights were randomly initialised for this run, so that `Recipe.init` applies."""
    from_module: bool
    """Whether the user passed a module, and not a name."""

    @property
    def pretrained(self) -> bool:
        """Whether any of its weights are trained, in which case the run uses the fine-tuning rate."""
        return self.model.spec.trained or self.model.spec.pretrained_backbone


def task_of(name: ModelLike) -> str:
    return resolve(name).architecture().task if isinstance(name, str | os.PathLike) else require_network(name).spec.task


def names_weights(name: ModelLike) -> bool:
    """Return whether `name` stands for particular weights, and not for a bare architecture or an untouched module."""
    if isinstance(name, str | os.PathLike):
        source = resolve(name)
        return source.folder is not None or source.backbone_only or bool(source.architecture().hub_backbone)
    model = require_network(name)
    is_changed = (head_digest(model), body_digest(model)) != (model.initial_head_digest, model.initial_body_digest)
    return model.spec.trained or model.spec.pretrained_backbone or is_changed


def display_name(name: ModelLike) -> str:
    """Return the name for a model card. A folder is shown without its parents, to keep paths private."""
    if not isinstance(name, str | os.PathLike):
        return "MODULE"
    return str(name) if str(name).startswith(PREFIX) else Path(name).name


def find_initial_model(name: ModelLike, scratch: bool, arch_args: dict[str, object]) -> InitialModel:
    """Load or build the model that `name` stands for. With `scratch`, its weights are random."""
    if isinstance(name, str | os.PathLike):
        source = resolve(name) if scratch else with_default_tag(resolve(name), arch_args)
        try:
            model = create_model(source, False if scratch else None, **arch_args)  # type: ignore[arg-type]
        except WeightsError as error:
            raise type(error)(f"{error} Or pass --scratch, to start from random weights.") from error
        random_init = scratch or not (source.folder or source.backbone_only)
        initial = InitialModel(display_name(source.name), model, random_init, from_module=False)
    else:
        if arch_args:
            raise UsageError("A module is already built, so it takes no arch_args. Pass them to create_model.")
        model = require_network(name)
        require_rebuildable(model)
        if scratch and not all(weight.requires_grad for weight in model.parameters()):
            raise UsageError("The module has frozen layers, but scratch would make them random. Leave out one of them.")
        if scratch:
            given, model = model, build(untrained_spec(model.spec))
            copy_dropout_rates(given, model)
        initial = InitialModel(display_name(name), model, random_init=scratch, from_module=True)
    if not list(model.parameters()):
        raise UsageError(f"{model.spec.architecture} has no weights to train.")
    return initial


def adapt_to_dataset(initial: InitialModel, dataset: TrainingSet, recipe: Recipe) -> Network:
    """Return a new network with the classes and bands of the dataset, and every initial weight that fits."""
    model = adapt(initial.model, _spec_for(initial.model.spec, dataset, recipe))
    new_head = initial.random_init or not keeps_head(initial.model.spec, model.spec)
    _freeze_like(initial.model, model, new_head)
    if initial.random_init and recipe.init == "xavier":
        initialise(model, nn.init.xavier_uniform_)
    if initial.random_init and recipe.init == "own":
        _zero_outer_taps(model)
    if initial.random_init and recipe.init == "identity":
        _init_near_identity(model)
    # With few classes, timm initialises some heads with weights so large that the first gradients ruin the backbone.
    is_classifier = model.spec.task == "classification" and recipe.init != "plain"
    if new_head and (is_classifier or (initial.random_init and recipe.init == "identity")):
        for layer in model.head():
            for weight in layer.parameters():
                weight.data *= 0.01
    return model


def _freeze_like(initial: Network, model: Network, new_head: bool) -> None:
    """Freeze the weights that the user froze, except those that were made anew for the dataset's classes or bands."""
    frozen = {(name, weight.shape) for name, weight in initial.named_parameters() if not weight.requires_grad}
    fresh = {weight for layer in model.head() for weight in layer.parameters()} if new_head else set()
    for name, weight in model.named_parameters():
        weight.requires_grad &= weight in fresh or (name, weight.shape) not in frozen
    if not any(weight.requires_grad for weight in model.parameters()):
        raise UsageError(f"This {model.spec.architecture} has no weights to train, because all its layers are frozen.")


def freeze_backbone(model: Network, trained_bands: tuple[str, ...]) -> None:
    """Freeze every layer up to the end of the backbone, or all but the head if there is no separate backbone.

    If the bands are new, the layers that see them must still learn.
    """
    _, backbone = model.backbone() or ("", model)
    weights = list(model.parameters())
    in_backbone = set(backbone.parameters())
    end = max(index for index, weight in enumerate(weights) if weight in in_backbone)
    layers = model.head()
    if set(model.spec.bands) != set(trained_bands):
        layers = [*layers, *(part.layer for part in model.band_channels(model.spec.bands))]
    learning = {weight for layer in layers for weight in layer.parameters()}
    for weight in weights[: end + 1]:
        weight.requires_grad &= weight in learning
    if not any(weight.requires_grad for weight in weights):
        raise UsageError(f"{model.spec.architecture} has no head, so --freeze would leave nothing to train.")


def _spec_for(spec: ModelSpec, dataset: TrainingSet, recipe: Recipe) -> ModelSpec:
    """Return `spec` with the bands, classes, normalisation and input size that this run trains with."""
    spec, classes = replace(with_bands(spec, None, dataset.bands), reflectance=dataset.reflectance), dataset.classes
    if classes != spec.classes:
        spec = with_classes(spec, None, classes)
    if recipe.single_logit and len(classes) == 2:
        spec = replace(spec, num_classes=1)
    if recipe.centre:
        spec = replace(spec, value_range=(0.0, 1.0), mean=dataset.band_means(), std=(1.0,) * len(spec.bands))
    sizes = dataset.pixel_sizes() if spec.task == "segmentation" and not dataset.longer_side else []
    low, high = min(1, recipe.scale[0]), max(1, recipe.scale[1])
    resolution = (float(f"{min(sizes) / high:.3g}"), float(f"{max(sizes) / low:.3g}")) if sizes else None
    spec = replace(spec, ground_resolution_m=resolution)
    if spec.task == "classification":  # It is trained on whole images, and a centre crop could cut off the symptom.
        return replace(spec, resize=Resize(recipe.crop or spec.input_size))
    return replace(
        spec, whole=dataset.longer_side, cover_of=spec.cover_of if recipe.cover_of is None else recipe.cover_of
    )


@torch.no_grad()
def _zero_outer_taps(model: Network) -> None:
    """Set each widely dilated kernel to zero, except for its centre.

    In a crop, the outer taps see mostly padding and hardly learn. If they stayed random, they would damage the
    prediction on a larger image.
    """
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and max(layer.dilation) >= WIDE_DILATION:
            rows, columns = (torch.arange(size) == size // 2 for size in layer.kernel_size)
            layer.weight.mul_(torch.outer(rows, columns))


@torch.no_grad()
def _init_near_identity(model: Network) -> None:
    """Initialise each plain chain of convolutions near the identity, so that it learns from the first step."""
    for chain in model.modules():
        layers = [layer for layer in chain.children() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]
        for layer in layers if isinstance(chain, nn.Sequential) and len(layers) > 3 else ():
            if layer.in_channels == layer.out_channels and layer.groups == 1:
                taps = [
                    (1 - (torch.arange(size) - (size - 1) / 2).abs() / stride).clamp(min=0)
                    for size, stride in zip(layer.kernel_size, layer.stride, strict=True)
                ]
                layer.weight.mul_(0.2).add_(torch.eye(layer.in_channels)[:, :, None, None] * torch.outer(*taps))
