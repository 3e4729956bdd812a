"""Changing the classes or bands of a model, while keeping every weight that still applies."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import fmean

import torch
from torch import Tensor, nn

from agrizoo import bands as band_names
from agrizoo.errors import UsageError
from agrizoo.models.base import DROPOUTS, Network
from agrizoo.spec import MAX_BANDS, ModelSpec, class_order, require_count
from agrizoo.weights.build import build, head_digest

type ChannelNames = Sequence[Hashable]


def with_bands(spec: ModelSpec, in_chans: int | None, bands: Sequence[str] | None) -> ModelSpec:
    """Return `spec` with the requested bands, which are given by count, by name or both."""
    if bands is not None:
        names = band_names.parse(bands)
        if in_chans not in (None, len(names)):
            raise UsageError(f"in_chans is {in_chans}, but there are {len(names)} band names.")
    elif in_chans is None or in_chans == len(spec.bands):
        return spec
    else:
        require_count("in_chans", in_chans, MAX_BANDS)
        names = band_names.by_count(in_chans)
    known = dict(zip(_matchable_names(spec.bands, names), zip(spec.mean, spec.std, strict=True), strict=True))
    new = (fmean(spec.mean), fmean(spec.std))
    mean, std = zip(*(known.get(name, new) for name in names), strict=True)
    return replace(spec, bands=names, mean=mean, std=std)


def _matchable_names(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names by which old bands match new ones. If the new ones are unnamed, they match by position."""
    return band_names.numbered(len(old)) if new == band_names.numbered(len(new)) else old


def keeps_head(old: ModelSpec, new: ModelSpec) -> bool:
    """Return whether `adapt` keeps the head. It swaps the rows of reordered classes, but a single logit has none."""
    order = class_order(new.classes, old.classes)
    return new.num_classes == old.num_classes and (order == [0, 1] if new.num_classes == 1 else order is not None)


def dropout_rates(model: nn.Module) -> dict[str, float]:
    """Return the rate of each dropout layer, by its path."""
    return {path: layer.p for path, layer in model.named_modules() if isinstance(layer, DROPOUTS)}


def copy_dropout_rates(source: nn.Module, target: nn.Module) -> None:
    """Give `target` the rates of `source`, in which the user may have changed a rate or removed a layer by hand."""
    layers = dict(source.named_modules())
    for path, layer in target.named_modules():
        if isinstance(layer, DROPOUTS) and path in layers:
            layer.p = getattr(layers[path], "p", 0.0)


def adapt(model: Network, spec: ModelSpec) -> Network:
    """Return a new network with the classes and bands of `spec`, and the weights of `model` wherever they apply."""
    old, adapted = model.spec, build(spec)
    order, same_head = class_order(spec.classes, old.classes), keeps_head(old, spec)
    old_names = _channel_names(model, _matchable_names(old.bands, spec.bands))
    new_names = _channel_names(adapted, spec.bands)
    head = {layer for part in adapted.head() for layer in part.modules()}
    before = dict(model.named_modules())
    with torch.no_grad():
        for path, layer in adapted.named_modules():
            if path not in before or (layer in head and not same_head):
                continue
            sources, unnamed = _direct_tensors(before[path]), (None, None)
            for name, target in _direct_tensors(layer).items():
                tensor = sources[name].to(target)
                if layer in head and spec.num_classes > 1 and tensor.ndim:
                    tensor = tensor[order]
                _copy_channels(tensor, target, old_names.get(path, unnamed), new_names.get(path, unnamed))
    copy_dropout_rates(model, adapted)

    same_order = (spec.bands, spec.classes) == (old.bands, old.classes)
    intact = same_head and set(spec.bands) == set(old.bands) and (same_order or model.names_every_layer)
    about = old.about if intact else replace(old.about, trained_on="", limits="")
    adapted.spec = replace(
        adapted.spec,
        trained=old.trained and intact,
        pretrained_backbone=old.trained or old.pretrained_backbone,
        about=about,
        scores=(),
        training=None,
        sha256=None,
        domain=None,
    )
    adapted.initial_head_digest = head_digest(adapted)
    return adapted.train(model.training)


def _direct_tensors(layer: nn.Module) -> dict[str, Tensor]:
    """Return the layer's own tensors, without its children's, as views with the outputs first and inputs second."""
    tensors = {name: tensor for name, tensor in layer.state_dict().items() if "." not in name}
    if isinstance(layer, nn.ConvTranspose2d):
        tensors["weight"] = tensors["weight"].transpose(0, 1)
    return tensors


def _channel_names(model: Network, bands: Sequence[str]) -> dict[str, tuple[ChannelNames | None, ChannelNames | None]]:
    """Return the names of the output and input channels of each layer that depends on the bands."""
    path = {layer: name for name, layer in model.named_modules()}
    return {
        path[layer]: (outputs, inputs)
        for part, inputs, outputs in model.band_channels(bands)
        for layer in part.modules()
    }


def _copy_channels(
    source: Tensor, target: Tensor, old: Sequence[ChannelNames | None], new: Sequence[ChannelNames | None]
) -> None:
    """Copy the channels that have the same name. A new output channel keeps its random values."""
    if source.ndim == 0 or (source.shape == target.shape and old == new):
        target.copy_(source)
        return
    if source.ndim > 1:
        source = _remap_input_channels(source, old[1] or range(source.shape[1]), new[1] or range(target.shape[1]))
    before, after = _matches(old[0] or range(len(source)), new[0] or range(len(target)))
    target[after] = source[before]


def _remap_input_channels(weight: Tensor, old: ChannelNames, new: ChannelNames) -> Tensor:
    """Copy input channels by name. New channels split the summed weights of removed ones, or start at zero."""
    before, after = _matches(old, new)
    removed = sorted(set(range(len(old))) - set(before))
    spread = weight[:, removed].sum(1, keepdim=True) / max(1, len(new) - len(after))
    remapped = spread.repeat_interleave(len(new), 1)
    remapped[:, after] = weight[:, before]
    return remapped


def _matches(old: ChannelNames, new: ChannelNames) -> tuple[list[int], list[int]]:
    """Return the indices, in `old` and in `new`, of the names that both have."""
    position = {name: index for index, name in enumerate(old)}
    after = [index for index, name in enumerate(new) if name in position]
    return [position[new[index]] for index in after], after
