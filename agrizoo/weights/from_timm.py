"""The spec and the published weights of `timm:NAME`, from timm's own description of them."""

from collections import Counter
from dataclasses import replace

import timm
from timm.data.imagenet_info import ImageNetInfo

from agrizoo import bands as band_names
from agrizoo.catalogue import IMAGENET, Architecture
from agrizoo.errors import WeightsError, first_line
from agrizoo.models.base import Network
from agrizoo.models.classification.any_timm import timm_config
from agrizoo.registry import TIMM
from agrizoo.spec import About, ModelSpec, Resize, numbered_classes
from agrizoo.store.folder import MAX_WEIGHTS_BYTES, WEIGHTS
from agrizoo.store.hub import Repository
from agrizoo.weights.build import build, default_spec, head_digest

SPDX = {"apache-2.0": "Apache-2.0", "mit": "MIT", "bsd-3-clause": "BSD-3-Clause"}
IMAGENET_CLASSES = 1000


def imagenet_classes() -> tuple[str, ...]:
    """Return the first name of each class. Duplicates, such as the two cranes, get their WordNet number too."""
    info = ImageNetInfo()
    names = [description.split(",")[0] for description in info.label_descriptions()]
    uses = Counter(map(str.casefold, names))
    pairs = zip(names, info.label_names(), strict=True)
    return tuple(name if uses[name.casefold()] == 1 else f"{name} ({number})" for name, number in pairs)


def timm_spec(arch: Architecture, tag: str | None) -> ModelSpec:
    """Return the spec of a new model, with the size and normalisation of a tag. `imagenet` is timm's default tag."""
    config = timm_config(arch.name.removeprefix(TIMM), None if tag == IMAGENET else tag)
    classes = config.num_classes or IMAGENET_CLASSES
    interpolation = "bilinear" if config.interpolation == "bilinear" else "bicubic"
    crop = None if config.crop_mode == "squash" else min(1, config.crop_pct)
    return replace(
        default_spec(arch),
        arch_args={"tag": config.tag},
        bands=band_names.by_count(config.input_size[0]),
        mean=tuple(config.mean),
        std=tuple(config.std),
        resize=Resize(config.input_size[-1], crop, interpolation),  # type: ignore[arg-type]
        classes=numbered_classes(classes),
        num_classes=classes,
    )


def with_timm_weights(spec: ModelSpec) -> Network:
    """Build the network of a `timm_spec`, with its published weights. Only a safetensors file is downloaded."""
    name = spec.architecture.removeprefix(TIMM)
    config = timm_config(name, spec.arch_args["tag"])
    if not config.hf_hub_id:
        raise WeightsError(f"timm has no weights for {name} on the Hub.")
    file = Repository.parse(config.hf_hub_id).download(WEIGHTS, MAX_WEIGHTS_BYTES)
    try:  # timm renames the tensors of some older files while it loads them.
        overlay = {"file": str(file), "custom_load": False}
        published = timm.create_model(name, True, config, overlay, num_classes=spec.num_classes)
    except Exception as error:  # Those of torch and of safetensors have no common base class.
        raise WeightsError(f"{file} does not fit {name} ({first_line(error)}). Delete it, and try again.") from error
    model, has_head = build(spec), bool(config.num_classes)
    model.stored().load_state_dict(published.state_dict())
    model.spec = replace(
        model.spec,
        classes=imagenet_classes() if config.num_classes == IMAGENET_CLASSES else spec.classes,
        trained=has_head,
        pretrained_backbone=True,
        about=About(
            f"Other people's data. See {config.hf_hub_id} on the Hub.",
            "It knows no crop disease. Use it for fine-tuning.",
            SPDX.get(config.license or "", config.license or "LicenseRef-unknown"),
            f"Weights from timm (Wightman), {config.hf_hub_id}. The terms of their training data may also apply.",
        ),
    )
    model.initial_head_digest = head_digest(model)
    return model.eval()
