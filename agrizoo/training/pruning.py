"""Structured pruning, on Torch-Pruning (Fang et al., CVPR 2023): whole channels go, so the network really shrinks.

The library traces which layers share a set of channels, ranks the channels and removes them. Its tracing guesses at
reshapes and splits, and cannot see some links at all, such as the indices of max-unpooling. So each removal is tested:
the smaller network must compute what the full one computes when nothing reads those channels. If not, it is undone.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch_pruning import DependencyGraph, ops
from torch_pruning.pruner.importance import GroupMagnitudeImportance

from agrizoo.errors import UsageError, first_line
from agrizoo.log import log
from agrizoo.models.base import Network
from agrizoo.models.layers.widths import width_of
from agrizoo.spec import Width
from agrizoo.weights.build import parameter_shapes
from agrizoo.weights.complexity import count_parameters

type Group = Any
"""The library's list of the layers that share a set of channels, each with its own indices of them."""
CHANNEL_MULTIPLE = 8
"""Vector instructions work on at least this many channels at once, so other widths waste a part of them."""
TEST_SIDE = 64
TOLERANCE = 1e-4


def prune(model: Network, fraction: float) -> None:
    """Remove about `fraction` of the channels from each layer that allows it, and record the widths in the spec."""
    before = {name: width_of(layer) for name, layer in model.named_modules()}
    parameters, training = count_parameters(model), model.training
    frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
    model.requires_grad_(True)  # The library traces the graph of gradients.
    try:
        _remove_channels(model.eval(), fraction)
    except (RuntimeError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise UsageError(f"{model.spec.architecture} cannot be pruned: {first_line(error)}") from error
    if count_parameters(model) == parameters:
        raise UsageError(
            f"--prune {fraction:g} removes no channel of {model.spec.architecture}. Try a larger fraction."
        )
    for name, weight in model.train(training).named_parameters():
        weight.requires_grad = name not in frozen
    widths = dict(model.spec.pruned or {})
    for name, layer in model.named_modules():
        if width_of(layer) != before[name]:
            widths[name] = _changed_sides(before[name], width_of(layer), widths.get(name, (None, None)))
    model.spec = replace(model.spec, pruned=widths)
    model.built_shapes = parameter_shapes(model)
    log.info("Pruned from %s parameters to %s.", f"{parameters:,}", f"{count_parameters(model):,}")


def _changed_sides(before: Width, after: Width, earlier: Width) -> Width:
    """Leave out a side that was never pruned, so that it can still follow the number of classes or bands."""
    inputs, outputs = (new if new != old else kept for old, new, kept in zip(before, after, earlier, strict=True))
    return inputs, outputs


def _remove_channels(model: Network, fraction: float) -> None:
    side = model.spec.input_size if model.spec.resize and not model.traces_exactly else TEST_SIDE // model.inner_scale
    image = torch.randn(1, len(model.spec.bands), side, side, generator=torch.Generator().manual_seed(0))
    graph = DependencyGraph().build_dependency(model, image, forward_fn=_all_outputs, verbose=False)
    parts = [*model.head(), *(part.layer for part in model.band_channels(model.spec.bands) if part.outputs)]
    fixed, done = {layer for part in parts for layer in part.modules()}, set()
    for layer in model.modules():
        inputs, outputs = width_of(layer)
        if not inputs or not outputs or layer in done or layer not in graph.module2node:
            continue
        remove = graph.get_pruner_of_module(layer).prune_out_channels
        group = graph.get_pruning_group(layer, remove, list(range(outputs)))
        sources = {each for each, entry in _layers(group) if graph.is_out_channel_pruning_fn(entry.dep.handler)}
        done |= sources
        if not sources & fixed and _is_plain(graph, group) and (weakest := _weakest_channels(group, fraction)):
            _remove_if_exact(model, graph, graph.get_pruning_group(layer, remove, weakest), image)


def _is_plain(graph: DependencyGraph, group: Group) -> bool:
    """Return whether `narrow` can rebuild every layer of a group, and each has the channels that were traced to it."""
    for layer, entry in _layers(group):
        inputs, outputs = width_of(layer)
        width = outputs if graph.is_out_channel_pruning_fn(entry.dep.handler) else inputs or outputs
        is_shared_slope = isinstance(layer, nn.PReLU) and width == 1
        if not is_shared_slope and max(entry.idxs) >= (width or 0):
            return False
    return True


def _all_outputs(model: Network, image: Tensor) -> list[Tensor]:
    return [output for output, _ in model.training_outputs(image)]


def _layers(group: Group) -> Iterator[tuple[Any, Any]]:
    """Yield each layer of a group that has weights, with its entry. The other entries are operations, such as sums."""
    for entry in group:
        layer = entry.dep.target.module
        if isinstance(layer, nn.Parameter) or (isinstance(layer, nn.Module) and list(layer.parameters())):
            yield layer, entry


def _weakest_channels(group: Group, fraction: float) -> list[int]:
    """Return the channels with the smallest weights. If the network splits them, each part loses the same ones."""
    importance = GroupMagnitudeImportance()(group)
    if importance is None:
        return []
    splits = [entry.dep.target for entry in group if entry.dep.target.type == ops.OPTYPE.SPLIT]
    parts = max((len(split.outputs) for split in splits), default=1)
    if len(importance) % parts:
        return []
    size = len(importance) // parts
    kept = CHANNEL_MULTIPLE * max(1, round(size * (1 - fraction) / CHANNEL_MULTIPLE))
    weakest = importance.view(parts, size).mean(0).argsort(descending=True, stable=True)[kept:].tolist()
    return [part * size + index for part in range(parts) for index in weakest]


@torch.no_grad()
def _remove_if_exact(model: Network, graph: DependencyGraph, group: Group, image: Tensor) -> None:
    """Remove a group's channels, unless that changes more than making every layer ignore them does."""
    parts = {entry.dep.target.module for entry in group}
    saved = [(part, _attributes(part)) for part in parts]
    for layer, entry in _layers(group):
        if width_of(layer)[0] and not graph.is_out_channel_pruning_fn(entry.dep.handler):
            axis = 0 if isinstance(layer, nn.ConvTranspose2d) else 1
            layer.weight = nn.Parameter(layer.get_parameter("weight").index_fill(axis, torch.tensor(entry.idxs), 0))
    expected = _all_outputs(model, image)
    try:
        group.prune()
        pairs = zip(_all_outputs(model, image), expected, strict=True)
        exact = all(a.shape == b.shape and (a - b).abs().max() <= TOLERANCE * b.abs().max() for a, b in pairs)
    except RuntimeError, IndexError:  # The shapes no longer fit.
        exact = False
    if not exact:
        for part, attributes in saved:
            vars(part).update(attributes)


def _attributes(part: object) -> dict[str, Any]:
    """Return what is needed to undo pruning, which replaces a layer's tensors and never changes them in place."""
    return {name: copy.copy(value) if type(value) in (dict, list) else value for name, value in vars(part).items()}
