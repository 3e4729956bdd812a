"""Model cards, generated only from the catalogue and the specs."""

import json

from agrizoo import registry
from agrizoo.bands import RGB
from agrizoo.catalogue import OWN_CODE, Architecture
from agrizoo.spec import ModelSpec
from agrizoo.text import markdown, markdown_table

ANY_FOLDER = "path/to/this/folder"
_UNSTATED = "Not stated."
_HUB_LICENSES = {"apache-2.0", "mit", "bsd-3-clause", "cc0-1.0", "cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-4.0"}
_HUB_LICENSES |= {"cc-by-nc-sa-4.0", "unknown"}
_TASKS = {  # the name in prose, the Hub's pipeline tag, and the fields of a result
    "segmentation": ("segmentation", "image-segmentation", "result.mask, result.cover"),
    "classification": ("classification", "image-classification", "result.label, result.scores"),
    "superres": ("super-resolution", "image-to-image", "result.image"),
}
_MAX_CLASSES_IN_TITLE = 12


def architecture_card(arch: Architecture) -> str:
    """Return the card of an architecture, which links to its released weights."""
    weights = [f"- [`{name}`]({name}.md)" for name in arch.released] or ["None are released."]
    if backbone := arch.hub_backbone:
        weights += ["", f"`{arch.name}.{backbone.tag}` has a pretrained backbone, and a random head."]
        weights += ["", f"- Licence: {backbone.about.license}", f"- Credit: {markdown(backbone.about.credit)}"]
    if arch.imagenet_backbone:
        weights += ["", f"`{arch.name}.imagenet` has an ImageNet backbone to fine-tune. The rest is random."]
    return _page(
        [f"# {markdown(arch.title)}", "", _origin(arch)],
        ["```python", f"model = agrizoo.create_model({json.dumps(arch.name)})  # randomly initialised", "```"],
        ["## Weights", "", *weights],
        _differences(arch),
    )


def weights_card(spec: ModelSpec, name: str = ANY_FOLDER) -> str:
    """Return the card of a set of weights, with the front matter that the Hub reads."""
    if registry.is_built_in(spec.architecture):
        arch, _ = registry.find(spec.architecture)
    else:
        arch = Architecture(spec.architecture, spec.task, spec.architecture, None, OWN_CODE)
    about, (_, pipeline, fields) = spec.about, _TASKS[spec.task]
    license_id = about.license.lower() or "unknown"
    example = "photo.jpg" if set(spec.bands) <= set(RGB) else "bands.tif"
    classes = ", ".join(spec.classes) if len(spec.classes) <= _MAX_CLASSES_IN_TITLE else f"{len(spec.classes)} classes"
    return _page(
        [
            "---",
            "library_name: agrizoo",
            f"pipeline_tag: {pipeline}",
            f"license: {license_id if license_id in _HUB_LICENSES else 'other'}",
            f"tags: [agriculture, {arch.name if arch.built_in else 'custom'}]",
            "---",
        ],
        [f"# {markdown(arch.title)}: {markdown(classes) or f'x{spec.scale}'}", "", _origin(arch)],
        ["```python", f'result = agrizoo.Predictor({json.dumps(name)})("{example}")', fields, "```"]
        if spec.trained
        else ["**These weights are untrained** for their classes and bands."],
        [] if arch.built_in else ["These files hold no code. Register the network before you load them."],
        ["## Trained on", "", markdown(about.trained_on) or _UNSTATED],
        ["## Will not work on", "", markdown(about.limits) or _UNSTATED],
        ["## Scores", "", _scores(spec)],
        ["## Input", "", *_input(spec)],
        _training(spec),
        [
            "## Licence and credit",
            "",
            f"- Licence: {markdown(about.license) or _UNSTATED}",
            f"- Credit: {markdown(about.credit) or _UNSTATED}",
        ],
        _differences(arch),
    )


def _origin(arch: Architecture) -> str:
    return f"A {_TASKS[arch.task][0]} network from {arch.source}."


def _scores(spec: ModelSpec) -> str:
    rows = [(s.dataset, s.split, s.metric, s.class_name or "all", f"{s.value:.3f}") for s in spec.scores]
    return markdown_table([("Data", "Split", "Metric", "Class", "Value"), *rows], left=4) if rows else "Not measured."


def _input(spec: ModelSpec) -> list[str]:
    size, resolution = f"A large image is cut into tiles of about {spec.tile} px.", spec.ground_resolution_m
    if spec.whole:
        size = f"The image is resized so that its longer side is {spec.whole} px, and the mask is resized back."
    if resize := spec.resize:
        part = f"A centre crop of {resize.crop:.1%} of the shorter side" if resize.crop else "The whole image"
        size = f"{part} is resized to {resize.size} x {resize.size} px ({resize.interpolation})."
    return [
        f"- Bands: {markdown(', '.join(spec.bands))}.",
        f"- Values: scaled to {list(spec.value_range)}, then normalised with mean {list(spec.mean)} "
        f"and std {list(spec.std)}.",
        f"- Size: any. {size}",
        f"- Ground resolution: {'{} to {} m per pixel'.format(*resolution) if resolution else 'no limit is enforced'}.",
        f"- Input check: {_input_check(spec)}",
    ]


def _input_check(spec: ModelSpec) -> str:
    if spec.domain is None:
        return "none. The weights carry no statistics of their training images, so no input is refused as unlike them."
    return f"an input is refused if it is unlike {spec.domain.images} training images. `--no-check` turns this off."


def _training(spec: ModelSpec) -> list[str]:
    """Return the training record as an indented code block, which is safe whatever characters it holds."""
    record = ({"arguments": spec.arch_args} if spec.arch_args else {}) | (spec.training or {})
    lines = [f"    {json.dumps(key)[1:-1]}: {json.dumps(value, ensure_ascii=False)}" for key, value in record.items()]
    return ["## How it was made", "", *lines] if lines else []


def _differences(arch: Architecture) -> list[str]:
    notes = [f"- {note}" for note in arch.notes]
    return ["## Differences from the paper and its code, and limits", "", *notes] if notes else []


def _page(*sections: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"
