"""`create_model`: one factory for architectures, released weights, saved folders and Hub repositories."""

import copy
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from agrizoo import registry
from agrizoo.catalogue import IMAGENET, HubBackbone
from agrizoo.errors import UnknownModelError, UsageError, WeightsError, suggest
from agrizoo.files import FilePath
from agrizoo.models.base import Network
from agrizoo.spec import About, ModelSpec, with_classes
from agrizoo.store.folder import BUNDLED, CONFIG, WEIGHTS, ModelFolder
from agrizoo.store.hub import Repository
from agrizoo.store.names import ModelLike, Source, resolve, trained_folder
from agrizoo.weights.adapt import adapt, with_bands
from agrizoo.weights.build import build, default_spec, head_digest, limit_parameters, untrained_spec
from agrizoo.weights.modules import require_finite, require_network
from agrizoo.weights.save import from_bytes, load_strictly

type Factory = Callable[..., Network]
PRUNED_PARAMETERS = 140_000_000
"""The most parameters that pruning may have removed from a saved network: all of VGG16's."""


def create_model(
    name: FilePath | Source,
    pretrained: bool | str | None = None,
    num_classes: int | None = None,
    in_chans: int | None = None,
    classes: Sequence[str] | None = None,
    bands: Sequence[str] | None = None,
    **arch_args: Any,
) -> Network:
    """Build a network, as an ordinary `nn.Module` with a `spec`. Loaded weights are in eval mode.

    Args:
        name: an architecture (`reslmffnet`), released weights (`reslmffnet.canopy`), a saved folder,
            `hf-hub:org/repo[@revision]`, or any classifier of timm (`timm:convnext_atto`).
        pretrained: None loads weights if the name identifies any. True loads an architecture's default
            weights, and raises if it has none. False gives randomly initialised weights. A tag, such as
            `soy_weeds`, loads those weights of the architecture.
        num_classes: the number of logits. 1 means a single logit for two classes.
        in_chans: the number of bands, if they have no names.
        classes: class names in order. If they differ from those of the weights, only the head is replaced.
        bands: band names in order. Input weights are matched to them by name.
        **arch_args: the architecture's own arguments, such as `dropout`.
    """
    source = name if isinstance(name, Source) else resolve(name)
    if isinstance(pretrained, str):
        source, pretrained = _with_tag(source, pretrained), None
    elif pretrained not in (None, True, False):
        raise UsageError(f"pretrained must be True, False or a tag, not {pretrained!r}.")
    arch = source.architecture()

    def requested(spec: ModelSpec) -> ModelSpec:
        return with_bands(with_classes(spec, num_classes, classes), in_chans, bands)

    if source.folder is None and registry.is_timm(arch.name):
        return _from_timm(source, pretrained, arch_args, requested)
    if pretrained and arch.hub_backbone and not source.folder:
        source = _with_tag(source, arch.hub_backbone.tag)
    folder = trained_folder(source, arch_args) if pretrained and not source.backbone_only else source.folder
    saved = folder.spec if folder else default_spec(arch)
    saved = replace(saved, arch_args=saved.arch_args | arch_args)
    spec = requested(saved)
    if (folder is None and not source.backbone_only) or (pretrained is not None and not pretrained):
        if folder and folder.path.parent != BUNDLED:  # Check that its config is not far larger than its weights.
            _build_for(folder, len(folder.read_graph().weights if folder.exported else folder.read_weights()))
        return build(untrained_spec(spec))
    model = load(replace(folder, spec=saved)) if folder else _on_pretrained_backbone(saved, arch.hub_backbone)
    if folder and any(model.spec.arch_args[key] != value for key, value in folder.spec.arch_args.items()):
        model.spec = replace(model.spec, scores=())  # They were measured with other arguments, such as a threshold.
    if spec == saved:
        return model
    return adapt(model, requested(model.spec))


def _from_timm(
    source: Source, pretrained: bool | None, arch_args: dict[str, Any], requested: Callable[[ModelSpec], ModelSpec]
) -> Network:
    """Build `timm:NAME`, whose spec and weights come from timm. `requested` applies the user's classes and bands."""
    from agrizoo.weights.from_timm import timm_spec, with_timm_weights

    if arch_args:
        raise UsageError(f"{source.name} takes no arguments. To give it some, register it with agrizoo.register_model.")
    arch, tag = registry.find(source.name)
    spec = timm_spec(arch, tag)
    if not (tag if pretrained is None else pretrained):
        return build(requested(spec))
    model = with_timm_weights(spec)
    return model if requested(model.spec) == model.spec else adapt(model, requested(model.spec))


def _with_tag(source: Source, tag: str) -> Source:
    """Return the weights that `pretrained=tag` asks for. The tag may also be written as `arch.tag`."""
    arch = source.architecture()
    name = f"{arch.name}.{tag.removeprefix(f'{arch.name}.')}"
    try:
        tagged = resolve(f"{arch.name}.{registry.find(name)[1]}")
    except UnknownModelError:
        raise UnknownModelError(
            f"pretrained='{tag}' is not a tag of {arch.name}. {suggest(tag, arch.all_tags)}"
        ) from None
    if source.name not in (arch.name, tagged.name):
        raise UsageError(f"{source.name} already names weights, so pretrained cannot be '{tag}'. Give only one.")
    return tagged


def load_network(model: ModelLike | ModelFolder) -> Network:
    """Return the trained network that a name, a folder or a module stands for, in eval mode.

    A module is copied, so the caller may change the result. A name whose weights are untrained is refused.
    """
    if isinstance(model, str | os.PathLike):
        source = resolve(model)
        if source.folder is None and registry.is_timm(source.architecture_name):
            published = create_model(source, pretrained=True)
            if not published.spec.trained:
                raise WeightsError(f"{source.name} has no trained head, so its output would be noise. Train it first.")
            return published
        model = trained_folder(source)
    if isinstance(model, ModelFolder):
        return load(model)
    return copy.deepcopy(require_network(model)).eval()


def load(folder: ModelFolder) -> Network:
    """Load the model in a folder, in eval mode."""
    source = str(folder.path / WEIGHTS)
    stored = folder.read_weights()
    tensors, model = from_bytes(stored, source), _build_for(folder, len(stored))
    require_finite(tensors, source)
    load_strictly(
        model.stored(), tensors, f"{source} does not fit {model.spec.architecture} with {model.spec.arch_args}"
    )
    # config.json has no key for this. An untrained model has a licence only if it inherited one with its backbone.
    model.spec = replace(model.spec, pretrained_backbone=model.spec.trained or bool(model.spec.about.license))
    model.initial_head_digest = head_digest(model)
    return model.eval()


def _build_for(folder: ModelFolder, stored_bytes: int) -> Network:
    # A pruned network is built at its full size first.
    with limit_parameters(stored_bytes + (PRUNED_PARAMETERS if folder.spec.pruned else 0), str(folder.path / CONFIG)):
        return build(folder.spec)


def _on_pretrained_backbone(spec: ModelSpec, hub: HubBackbone | None) -> Network:
    """Build a network whose backbone has the weights on the `hub`, or an ImageNet classifier's, and their licence."""
    model = build(spec)
    found = model.backbone()
    assert found
    classifier, backbone = found
    name = f"{classifier}.{hub.tag if hub else IMAGENET}"
    if hub:
        pinned = replace(spec, sha256=hub.sha256, about=hub.about)
        folder = ModelFolder(BUNDLED / name, pinned, Repository.parse(hub.repository))
    elif name in registry.list_models(task="classification", pretrained=True):
        folder = trained_folder(resolve(name))
    else:
        raise WeightsError(
            f"There are no ImageNet weights here for the encoder {classifier}. "
            f"Choose resnet18, resnet34 or resnet50, or start from {spec.architecture} without a tag."
        )
    tensors = from_bytes(folder.read_weights(), name)
    load_strictly(
        backbone, {key: tensors[key] for key in backbone.state_dict().keys() & tensors}, f"{name} does not fit"
    )
    about = About(license=folder.spec.about.license, credit=folder.spec.about.credit)
    model.spec = replace(model.spec, pretrained_backbone=True, about=about)
    return model.eval()


@cache
def factory(name: str) -> Factory:
    """Return the function that `agrizoo.<name>` stands for."""

    def create(pretrained: bool | str | None = None, **options: Any) -> Network:
        return create_model(name, pretrained, **options)

    return _describe(create, name, "It is randomly initialised unless pretrained=True.")


def hub_entry(name: str) -> Factory:
    """Return the `torch.hub` entry point of an architecture."""
    arch, _ = registry.find(name)

    def create(pretrained: bool | str | None = None, **options: Any) -> Network:
        if pretrained is None:
            pretrained = bool(arch.tags or arch.hub_backbone)
            if not pretrained:
                warnings.warn(f"{name} has no released weights, so these are random.", stacklevel=2)
        return create_model(name, pretrained, **options)

    return _describe(create, name, "It has its default weights, if any are released, unless pretrained=False.")


def _describe(function: Factory, name: str, weights: str) -> Factory:
    arch, _ = registry.find(name)
    function.__name__ = function.__qualname__ = name
    if arch.all_tags:
        weights += f" pretrained may also be a tag: {', '.join(arch.all_tags)}."
    function.__doc__ = f"{arch.title} ({arch.source}).\n\n{weights} Other arguments go to agrizoo.create_model."
    return function
