"""Model cards, written from the registry and the specs alone."""

import json
import re

from agrizoo import registry
from agrizoo.registry import Architecture
from agrizoo.spec import ModelSpec

_UNSTATED = "Not stated."
_HUB_LICENSES = {"apache-2.0", "mit", "cc0-1.0", "cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-4.0", "cc-by-nc-sa-4.0"}


def architecture_card(arch: Architecture) -> str:
    weights = [f"- [`{name}`]({name}.md)" for name in arch.released] or ["None are released."]
    return _page(
        [f"# {arch.title}", "", f"A {arch.task} network from {arch.paper}."],
        ["```python", f'model = agrizoo.create_model("{arch.name}")  # fresh weights', "```"],
        ["## Weights", "", *weights],
        _differences(arch),
    )


def weights_card(spec: ModelSpec, name: str = "path/to/this/folder") -> str:
    """The card of a set of weights, with the front matter that the Hub reads."""
    arch, _ = registry.find(spec.architecture)
    about, resolution = spec.about, spec.ground_resolution_m
    license_id = about.license.lower() or "unknown"
    return _page(
        [
            "---",
            "library_name: agrizoo",
            f"license: {license_id if license_id in {*_HUB_LICENSES, 'unknown'} else 'other'}",
            f"tags: [agriculture, {arch.task}, {arch.name}]",
            "---",
        ],
        [f"# {arch.title}: {_text(', '.join(spec.classes))}", "", f"A {arch.task} network from {arch.paper}."],
        [
            "```python",
            f'result = agrizoo.Predictor({json.dumps(name)})("photo.jpg")',
            "result.mask, result.cover",
            "```",
        ]
        if spec.trained
        else ["**These weights are untrained** for their classes and bands."],
        ["## Trained on", "", _text(about.trained_on) or _UNSTATED],
        ["## Will not work on", "", _text(about.limits) or _UNSTATED],
        ["## Scores", "", *_scores(spec)],
        [
            "## Input",
            "",
            f"- Bands: {_text(', '.join(spec.bands))}.",
            f"- Values: scaled to {list(spec.value_range)}, less {list(spec.mean)}, divided by {list(spec.std)}.",
            f"- Size: any. A side over {spec.tile} px is tiled.",
            f"- Ground resolution: {'{} to {} m a pixel'.format(*resolution) if resolution else 'not measured'}.",
        ],
        ["## Training", "", *_training(spec)],
        [
            "## Licence and credit",
            "",
            f"- Licence: {_text(about.license) or _UNSTATED}",
            f"- Credit: {_text(about.credit) or _UNSTATED}",
        ],
        _differences(arch),
    )


def _scores(spec: ModelSpec) -> list[str]:
    rows = [
        "| " + " | ".join(map(_text, (s.dataset, s.split, s.metric, s.class_name or "all", f"{s.value:.3f}"))) + " |"
        for s in spec.scores
    ]
    return ["| Data | Split | Metric | Class | Value |", "|---|---|---|---|--:|", *rows] if rows else ["Not measured."]


def _training(spec: ModelSpec) -> list[str]:
    """Indented, so that it is code whatever characters it holds."""
    if not spec.training:
        return [_UNSTATED]
    return [
        f"    {json.dumps(key)[1:-1]}: {json.dumps(value, ensure_ascii=False)}" for key, value in spec.training.items()
    ]


def _differences(arch: Architecture) -> list[str]:
    return ["## Differences from the paper and its code", "", *(f"- {note}" for note in arch.notes)]


def _text(words: str) -> str:
    """A user's words on one line, with everything that Markdown or HTML would act on escaped."""
    return re.sub(r"([\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=])", r"\\\1", " ".join(words.split()))


def _page(*sections: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"
