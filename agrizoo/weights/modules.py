"""Taking a module from a user, who may have wrapped it, or replaced its head or first layer by hand."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from agrizoo.errors import UsageError, WeightsError, first_line
from agrizoo.models.base import Network
from agrizoo.models.custom import PROBE_SIDE
from agrizoo.spec import with_classes
from agrizoo.weights.adapt import with_bands
from agrizoo.weights.build import build, parameter_shapes, untrained_spec

_ADAPT = "To change the classes or bands, pass them to agrizoo.create_model."


def unwrap[Module](model: Module) -> Module | nn.Module:
    """Return the module inside the wrappers of `torch.compile` and of data parallelism."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(model.module)
    if isinstance(model, nn.Module) and isinstance(compiled := getattr(model, "_orig_mod", None), nn.Module):
        return unwrap(compiled)
    return model


def require_network(model: object) -> Network:
    """Return the network in `model`, with a spec that fits its layers. It shares its tensors with `model`."""
    network = unwrap(model)
    if not isinstance(network, Network) or not hasattr(network, "spec"):
        raise UsageError(
            f"This {type(network).__name__} has no spec to give its bands and classes. Pass a model's name, or a "
            "module made by agrizoo.create_model. For a network of your own, use agrizoo.register_model first."
        )
    if network.built_shapes in (None, parameter_shapes(network)):
        return network
    inputs, outputs = _count_channels(network)
    old = network.spec
    spec = with_bands(old, inputs, None)
    if old.task != "superres":
        spec = with_classes(spec, outputs, old.classes if max(2, outputs) == len(old.classes) else None)
    elif outputs != inputs:
        raise UsageError(f"This {old.architecture} takes {inputs} bands, but returns {outputs}. {_ADAPT}")
    if spec != old:
        about = replace(old.about, trained_on="", limits="")
        pretrained = old.trained or old.pretrained_backbone
        spec = replace(untrained_spec(spec), about=about, pretrained_backbone=pretrained, seen=old.seen)
    network = copy.copy(network)
    network.spec, network.built_shapes = spec, parameter_shapes(network)
    return network


def require_finite(tensors: dict[str, Tensor], source: str) -> None:
    """Raise a WeightsError if a weight is not finite. OpenVINO's ReLU would hide that, by turning NaN into 0."""
    for name, tensor in tensors.items():
        if isinstance(tensor, Tensor) and not tensor.isfinite().all():
            raise WeightsError(f"{source} has values that are not finite, in {name}. Train it again with a lower rate.")


def require_rebuildable(network: Network) -> None:
    """Raise a UsageError unless a network that is built from the spec, and given these tensors, does the same."""
    with torch.random.fork_rng(devices=[]):
        rebuilt = build(network.spec)
    if repr(rebuilt) == repr(network) and rebuilt.built_shapes == parameter_shapes(network):
        return
    found, wanted = ({(name, t.shape) for name, t in each.state_dict().items()} for each in (network, rebuilt))
    if differing := sorted(name for name, _ in found ^ wanted):
        cause = f"such as {differing[0]}"
    else:
        rebuilt.load_state_dict(network.state_dict())
        ours, theirs = (_probe(each, len(network.spec.bands)) for each in (network, rebuilt))
        if ours.shape == theirs.shape and torch.allclose(ours, theirs, rtol=1e-3, atol=1e-3, equal_nan=True):
            return
        cause = "and it gives other results"
    raise UsageError(
        f"This module has other layers than {network.spec.architecture}, {cause}, so a saved copy could not be loaded. "
        f"{_ADAPT} For other changes, make it a network of your own with agrizoo.register_model."
    )


def _count_channels(network: Network) -> tuple[int, int]:
    """Return the numbers of channels that a network takes and returns, by running it."""
    first = [layer.in_channels for layer in network.modules() if isinstance(layer, nn.Conv2d)][:1]
    for inputs in dict.fromkeys([len(network.spec.bands), *first]):
        try:
            return inputs, _probe(network, inputs).shape[1]
        except RuntimeError as error:
            cause = first_line(error)
    raise UsageError(f"The changed layers of this {network.spec.architecture} do not fit together ({cause}). {_ADAPT}")


@torch.no_grad()
def _probe(network: Network, bands: int) -> Tensor:
    """Run a float32 copy of the network on noise."""
    side = network.spec.resize.size if network.spec.resize else PROBE_SIDE // network.inner_scale
    image = torch.rand(1, bands, side, side, generator=torch.Generator().manual_seed(0))
    return copy.deepcopy(network).to("cpu", torch.float32).eval()(image)
