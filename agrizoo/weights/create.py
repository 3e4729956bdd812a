"""`create_model`: one factory for architectures, released weights, saved folders and Hub repositories."""

import copy
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from agrizoo import registry
from agrizoo.errors import WeightsError
from agrizoo.files import FilePath
from agrizoo.models.base import Network, require_network
from agrizoo.spec import About, ModelSpec
from agrizoo.store.folder import BUNDLED, CONFIG, WEIGHTS, ModelFolder
from agrizoo.store.names import ModelLike, Source, resolve, trained_folder
from agrizoo.weights.adapt import adapt, with_bands, with_classes
from agrizoo.weights.build import build, default_spec, untrained_spec, within_budget
from agrizoo.weights.save import from_bytes, head_digest, load_strictly

type Factory = Callable[..., Network]


def create_model(
    name: FilePath | Source,
    pretrained: bool | None = None,
    num_classes: int | None = None,
    in_chans: int | None = None,
    classes: Sequence[str] | None = None,
    bands: Sequence[str] | None = None,
    **arch_args: Any,
) -> Network:
    """Build a network, as an ordinary `nn.Module` with a `spec`. Loaded weights are in eval mode.

    Args:
        name: an architecture (`reslmffnet`), released weights (`reslmffnet.canopy`), a saved folder, or
            `hf-hub:org/repo[@revision]`.
        pretrained: None loads weights if the name identifies any. True takes an architecture's default
            weights, and raises if it has none. False gives fresh weights.
        num_classes: the number of logits; 1 is one logit for two classes.
        in_chans: the number of bands, where they have no names.
        classes: class names in order. Other classes than the weights' replace the head alone.
        bands: band names in order. Filters carry over by name.
        **arch_args: the architecture's own arguments, such as `dropout`.
    """
    source = name if isinstance(name, Source) else resolve(name)
    arch = source.architecture()
    folder = trained_folder(source, arch_args) if pretrained and not source.imagenet_backbone else source.folder
    saved = folder.spec if folder else default_spec(arch)
    saved = replace(saved, arch_args=saved.arch_args | arch_args)
    spec = with_bands(with_classes(saved, num_classes, classes), in_chans, bands)
    if (folder is None and not source.imagenet_backbone) or (pretrained is not None and not pretrained):
        if folder and folder.path.parent != BUNDLED:  # Even its shape is taken only where its weights bear it out.
            _build_for(folder, len(folder.read_graph().weights if folder.exported else folder.read_weights()))
        return build(untrained_spec(spec))
    model = load(replace(folder, spec=saved)) if folder else _on_imagenet_backbone(saved)
    if folder and model.spec.arch_args != folder.spec.arch_args:
        model.spec = replace(model.spec, scores=())  # They were measured with other arguments, such as another cut.
    if spec == saved:
        return model
    return adapt(model, with_bands(with_classes(model.spec, num_classes, classes), in_chans, bands))


def load_network(model: ModelLike | ModelFolder) -> Network:
    """Return the trained network that a name, a folder or a module stands for, in eval mode.

    A module is copied, so the caller may change the result. A name whose weights are untrained is refused.
    """
    if isinstance(model, str | os.PathLike):
        model = trained_folder(resolve(model))
    if isinstance(model, ModelFolder):
        return load(model)
    return copy.deepcopy(require_network(model)).eval()


def load(folder: ModelFolder) -> Network:
    """The model in a folder, in eval mode."""
    source = str(folder.path / WEIGHTS)
    stored = folder.read_weights()
    tensors, model = from_bytes(stored, source), _build_for(folder, len(stored))
    load_strictly(
        model.stored(), tensors, f"{source} does not fit {model.spec.architecture} with {model.spec.arch_args}"
    )
    model.fresh_head = head_digest(model)
    return model.eval()


def _build_for(folder: ModelFolder, stored_bytes: int) -> Network:
    with within_budget(stored_bytes, str(folder.path / CONFIG)):
        return build(folder.spec)


def _on_imagenet_backbone(spec: ModelSpec) -> Network:
    """A fresh network, but for its body. That takes its tensors, and its licence, from a classifier's weights."""
    model = build(spec)
    backbone = model.backbone()
    assert backbone
    name, body = f"{backbone[0]}.{registry.IMAGENET}", backbone[1]
    if name not in registry.list_models(task="classification", pretrained=True):
        raise WeightsError(
            f"There are no ImageNet weights here for the encoder {backbone[0]}. "
            f"Choose resnet18, resnet34 or resnet50, or start from {spec.architecture} without a tag."
        )
    folder = trained_folder(resolve(name))
    tensors = from_bytes(folder.read_weights(), name)
    load_strictly(body, {key: tensors[key] for key in body.state_dict().keys() & tensors}, f"{name} does not fit")
    model.spec = replace(model.spec, about=About(license=folder.spec.about.license, credit=folder.spec.about.credit))
    return model.eval()


@cache
def factory(name: str) -> Factory:
    def create(pretrained: bool | None = None, **options: Any) -> Network:
        return create_model(name, pretrained, **options)

    return _describe(create, name, "Its weights are fresh unless pretrained=True.")


def hub_entry(name: str) -> Factory:
    def create(pretrained: bool | None = None, **options: Any) -> Network:
        if pretrained is None:
            pretrained = bool(registry.find(name)[0].tags)
            if not pretrained:
                warnings.warn(f"{name} has no released weights, so these are random.", stacklevel=2)
        return create_model(name, pretrained, **options)

    return _describe(create, name, "It has its default weights, if any are released, unless pretrained=False.")


def _describe(function: Factory, name: str, weights: str) -> Factory:
    arch, _ = registry.find(name)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{arch.title} ({arch.source}).\n\n{weights} Other arguments go to agrizoo.create_model."
    return function
