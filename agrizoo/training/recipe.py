"""The settings of a training run, as data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agrizoo.errors import UsageError, require_choice
from agrizoo.files import FilePath, as_path, read_json, read_settings, to_record

type RecipeLike = FilePath | Mapping[str, Any]
FOLDER = Path(__file__).with_name("recipes")
OURS = "ours"
PAPERS = {"ulku": "segmentation", "ji_yang": "classification"}

_LIMITS = {
    "steps": (1, math.inf),
    "epochs": (1e-9, 1e9),
    "batch_size": (1, 1024),
    "crop": (32, 4096),
    "whole": (32, 4096),
    "grow": (0.25, 1),
    "learning_rate": (1e-9, math.inf),
    "fine_tune_rate": (1e-9, math.inf),
    "decay": (0.01, 1),
    "decay_epochs": (1e-3, 1e9),
    "weight_decay": (0, 1),
    "l2": (0, 1),
    "dice": (0, 100),
    "smoothing": (0, 0.5),
    "distil": (0, 100),
    "light": (0, 2),
    "blur": (1, 16),
    "balance": (0, 1),
}


@dataclass(frozen=True)
class Recipe:
    """The defaults are ours for segmentation. docs/recipes.md explains each setting."""

    steps: int = 1000
    epochs: float | None = None
    scratch: bool = False
    init: Literal["own", "xavier", "identity"] = "own"
    single_logit: bool = False
    centre: bool = False
    whole: int | None = None
    cover_of: dict[str, str] | None = None

    batch_size: int = 8
    crop: int | None = 224
    grow: float = 1.0
    scale: tuple[float, float] = (0.6, 2.0)
    turn: bool = True
    light: float = 1.0
    blur: float = 2.5
    mosaic: bool = True
    balance: float = 0.35

    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: float = 6e-3
    fine_tune_rate: float = 3e-3
    schedule: Literal["cosine", "steps"] = "cosine"
    decay: float = 1.0
    decay_epochs: float = 5.0
    weight_decay: float = 0.05
    l2: float = 0.0
    dropout: bool = False

    dice: float = 1.0
    smoothing: float = 0.0
    distil: float = 1.0

    precision: Literal["auto", "float32"] = "auto"
    compile: bool | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UsageError(f"{name} must be from {low} to {high}, not {value}.")
        if not 0.1 <= self.scale[0] <= self.scale[1] <= 10:
            raise UsageError(f"scale must be a rising pair from 0.1 to 10, not {list(self.scale)}.")


def read_recipe(recipe: RecipeLike | None, task: str) -> Recipe:
    """A named recipe, or the settings of a file or a dict over the recipe that they name as their `base`."""
    if recipe is None or isinstance(recipe, Mapping):
        return _over_base(dict(recipe or {}), task)
    path = as_path(recipe)
    name = str(recipe).lower().replace("-", "_")
    if name in (OURS, *PAPERS) or not (path.suffix or path.is_file()):
        return _over_base({"base": name}, task)
    try:
        return _over_base(read_settings(path), task)
    except UsageError as error:
        raise UsageError(f"{recipe}: {error}") from error


def _over_base(settings: dict[str, Any], task: str) -> Recipe:
    base = settings.pop("base", OURS)
    require_choice("recipe", base, (OURS, *PAPERS))
    if PAPERS.get(base, task) != task:
        raise UsageError(f"The recipe {base} is for {PAPERS[base]}, and this network is for {task}.")
    if "steps" in settings:
        settings.setdefault("epochs", None)
    file = FOLDER / f"{task if base == OURS else base}.json"
    values = ({} if file.stem == "segmentation" else read_json(file)) | settings
    if task != "classification" and values.get("crop", True) is None:
        raise UsageError("crop may be null for a classifier alone, which then keeps its size.")
    return to_record(Recipe, values)
