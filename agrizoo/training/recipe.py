"""Recipes: the settings of a training run, which can be read from a JSON file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from agrizoo.errors import UsageError, require_choice
from agrizoo.files import FilePath, as_path, read_json, read_settings, to_record

type RecipeLike = FilePath | Mapping[str, Any]
FOLDER = Path(__file__).with_name("recipes")
OURS, FEW_LABELS = "ours", "few_labels"
PAPERS = {
    "ulku": {"segmentation": ["ulku"]},
    "ulku_wheat_rust": {"segmentation": ["ulku", "ulku_wheat_rust"]},
    "ji_yang": {"classification": ["ji_yang"], "superres": ["ji_yang", "ji_yang_superres"]},
}
"""The files of each paper's recipe, for each task that it has. A later file changes an earlier one."""
_FEW_LABELS_FILES = {
    "segmentation": ["few_labels_segmentation"],
    "classification": ["classification", "few_labels_classification"],
}
_NAMED = {FEW_LABELS: _FEW_LABELS_FILES} | PAPERS

# msgspec checks these limits when `read_recipe` builds a recipe.
type _Fraction = Annotated[float, Meta(ge=0, le=1)]
type _LearningRate = Annotated[float, Meta(ge=1e-9)]
type _LossWeight = Annotated[float, Meta(ge=0, le=100)]
type _Side = Annotated[int, Meta(ge=32, le=4096)]


@dataclass(frozen=True)
class Recipe:
    """The defaults are those of the recipe `ours` for segmentation. docs/recipes.md explains each setting."""

    few_labels: bool = False
    steps: Annotated[int, Meta(ge=1)] = 1000
    epochs: Annotated[float, Meta(ge=1e-9, le=1e9)] | None = None
    keep_best: bool = False
    best_by: Literal["metric", "loss"] = "metric"
    each_epoch: bool = False
    scratch: bool = False
    init: Literal["own", "xavier", "identity", "plain"] = "own"
    single_logit: bool = False
    centre: bool = False
    whole: _Side | None = None
    cover_of: dict[str, str] | None = None

    batch_size: Annotated[int, Meta(ge=1, le=1024)] = 8
    crop: _Side | None = 224
    grow: Annotated[float, Meta(ge=0.25, le=1)] = 1.0
    scale: tuple[float, float] = (0.6, 2.0)
    turn: bool = True
    light: Annotated[float, Meta(ge=0, le=2)] = 1.0
    blur: Annotated[float, Meta(ge=1, le=16)] = 2.5
    degrade: _Fraction = 0.0
    copies: bool = False
    mosaic: bool = True
    balance: _Fraction = 0.35

    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: _LearningRate = 6e-3
    fine_tune_rate: _LearningRate | None = 3e-3
    schedule: Literal["cosine", "steps"] = "cosine"
    decay: Annotated[float, Meta(ge=0.01, le=1)] = 1.0
    decay_epochs: Annotated[float, Meta(ge=1e-3, le=1e9)] = 5.0
    weight_decay: _Fraction = 0.05
    l2: _Fraction = 0.0
    dropout: bool = False
    clip: Annotated[float, Meta(ge=1e-6, le=1e9)] | None = 5.0
    average_norms: bool = True

    dice: _LossWeight = 1.0
    smoothing: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    distil: _LossWeight = 1.0

    precision: Literal["auto", "float32"] = "auto"
    round_weights: bool = True
    compile: bool | None = None

    def __post_init__(self) -> None:
        if not 0.1 <= self.scale[0] <= self.scale[1] <= 10:
            raise UsageError(f"scale must be [low, high], with both from 0.1 to 10, not {list(self.scale)}.")


class StatedRecipe(NamedTuple):
    """A recipe, and which of its settings come from the user and not from its base."""

    recipe: Recipe
    keys: set[str]
    changed: set[str]
    """The `keys` whose values differ from those of the base."""

    def overridden(self, settings: Mapping[str, Any]) -> StatedRecipe:
        """Return this recipe with the settings of the command's own options, such as `--lr`."""
        return StatedRecipe(replace(self.recipe, **settings), self.keys | set(settings), self.changed - set(settings))


def read_recipe(recipe: RecipeLike | None, task: str) -> Recipe:
    """Return a named recipe, or the settings of a file or dict applied on top of the recipe in its `base` key."""
    return read_stated_recipe(recipe, task).recipe


def read_stated_recipe(recipe: RecipeLike | None, task: str) -> StatedRecipe:
    """Read a recipe as `read_recipe` does, and also return which settings it states."""
    settings = stated_settings(recipe)
    try:
        return _apply_to_base(settings, task)
    except UsageError as error:
        raise UsageError(f"{recipe}: {error}" if _is_file(recipe) else str(error)) from error


def stated_settings(recipe: RecipeLike | None) -> dict[str, Any]:
    """Return the settings of a file or a dict, without those of its base. A name gives only the `base`."""
    if recipe is None or isinstance(recipe, Mapping):
        return dict(recipe or {})
    if not _is_file(recipe):
        return {"base": _as_name(recipe)}
    try:
        return read_settings(as_path(recipe))
    except UsageError as error:
        raise UsageError(f"{recipe}: {error}") from error


def _as_name(recipe: FilePath) -> str:
    return str(recipe).lower().replace("-", "_")


def _is_file(recipe: RecipeLike | None) -> bool:
    if recipe is None or isinstance(recipe, Mapping) or _as_name(recipe) in (OURS, *_NAMED):
        return False
    return bool(as_path(recipe).suffix) or as_path(recipe).is_file()


def _apply_to_base(settings: dict[str, Any], task: str) -> StatedRecipe:
    base = settings.pop("base", OURS)
    require_choice("recipe", base, (OURS, *_NAMED))
    files = _NAMED.get(base) or {task: [] if task == "segmentation" else [task]}
    if task not in files:
        raise UsageError(f"The recipe {base} is for {' and '.join(files)}, and this network is for {task}.")
    if "steps" in settings:
        settings.setdefault("epochs", None)
    inherited = {key: value for name in files[task] for key, value in read_json(FOLDER / f"{name}.json").items()}
    values = inherited | settings
    if task != "classification" and values.get("crop", True) is None:
        raise UsageError("crop can be null only for a classifier, which then keeps its input size.")
    recipe, plain = to_record(Recipe, values), to_record(Recipe, inherited)
    changed = {key for key in settings if getattr(recipe, key) != getattr(plain, key)}
    return StatedRecipe(recipe, set(settings), changed)
