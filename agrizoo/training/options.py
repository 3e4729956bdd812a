"""The options of `train`, which are checked before any work starts."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agrizoo import bands as band_names
from agrizoo.datasets.examples import ReadOptions
from agrizoo.datasets.groups import is_table
from agrizoo.errors import UsageError
from agrizoo.files import FilePath, read_record
from agrizoo.imagery.preprocess import require_full_scale
from agrizoo.spec import About
from agrizoo.store.names import ModelLike
from agrizoo.training.initialise import display_name
from agrizoo.training.recipe import RecipeLike

DEGRADED_FRACTION = 0.5


@dataclass(frozen=True, kw_only=True)
class Options:
    epochs: float | None = None
    """The length of the run, in passes over the training pixels (for a classifier, the training images)."""
    minutes: float | None = None
    """The length of the run in wall-clock minutes, including reading the data and scoring."""
    scratch: bool = False
    """Start from randomly initialised weights."""
    resume: bool = False
    """Continue from the last checkpoint in `out`, if there is one."""
    recipe: RecipeLike | None = None
    """`ours`, `few_labels`, `ulku`, `ulku_wheat_rust` or `ji_yang`, or a JSON file or a dict of settings. By default
    it is `few_labels` or `ours`, depending on the labels.
    """
    lr: float | None = None
    """The peak learning rate of every layer, in place of the recipe's rates."""
    batch_size: int | None = None
    """The number of crops in a step, in place of the recipe's."""
    freeze: bool = False
    """Keep the backbone as it is. In a network without a separate backbone, train only the head."""
    keep_best: bool = False
    """Save the weights that score best on `val`, and not the last ones. Their scores then say so."""
    degrade: bool = False
    """Add noise, motion blur or low resolution to half of the crops."""
    prune: float | None = None
    """Remove this fraction of the channels of each layer that allows it, before the first step."""
    arch_args: Mapping[str, Any] = field(default_factory=dict)
    """The architecture's own arguments, such as `scale`."""
    teacher: ModelLike | None = None
    """A trained model to distil from, in addition to the labels. It must have the classes of the dataset."""
    labels: FilePath | None = None
    """A file of polygons, lines or points, if `data` is a raster."""
    class_field: str | None = None
    """The attribute that holds the class of each shape."""
    undrawn: str | None = None
    """`background` or `unknown`: what the pixels outside all shapes are. By default the shapes decide it."""
    count: bool = False
    """Each shape is one plant, and the model learns to mark its centre, for `count_plants`. Boxes imply this."""
    group: FilePath | None = None
    """A regular expression for the images' names, or a CSV file, that gives each a group. No group is split."""
    split_file: FilePath | None = None
    """A `split.csv`, or a run that has one, whose splits replace those of the dataset."""
    about: About | FilePath | None = None
    """An `About` for the model card, or a JSON file with its fields."""
    bands: Sequence[str] | None = None
    """The bands of the images in order, as for `Predictor`."""
    use: Sequence[str] | None = None
    """The bands that the model takes, which may include `ndvi`. By default it takes all of them."""
    full_scale: float | None = None
    """The value of full brightness, as for `Predictor`."""
    nodata: float | None = None
    """The value of pixels without data, as for `Predictor`."""
    device: str = "auto"
    seed: int = 0
    """The seed for weight initialisation, augmentation and dropout."""

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise UsageError("Give --epochs or --minutes, not both.")
        if not all(length is None or 0 < length < math.inf for length in (self.epochs, self.minutes)):
            raise UsageError("--epochs and --minutes must be above 0.")
        if self.count and self.undrawn == "unknown":
            raise UsageError("--count needs a mark on every plant, so the rest cannot be --undrawn unknown.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"--seed must be from 0 to {2**32 - 1}.")
        if not (self.lr is None or 1e-9 <= self.lr < math.inf):
            raise UsageError(f"--lr must be at least 1e-9, such as 0.001, not {self.lr}.")
        if not (self.batch_size is None or (isinstance(self.batch_size, int) and 1 <= self.batch_size <= 1024)):
            raise UsageError(f"--batch-size must be a whole number from 1 to 1024, not {self.batch_size}.")
        if not (self.prune is None or 0 < self.prune < 1):
            raise UsageError(f"--prune is a fraction between 0 and 1, such as 0.5, not {self.prune}.")
        if self.prune and self.freeze:
            raise UsageError("A pruned network must train all its layers again. Give --prune or --freeze, not both.")
        require_full_scale(self.full_scale)

    def recipe_settings(self) -> dict[str, Any]:
        """Return the settings of the recipe that these options replace."""
        settings: dict[str, Any] = {}
        if self.lr:
            settings |= {"learning_rate": self.lr, "fine_tune_rate": None}
        if self.batch_size:
            settings["batch_size"] = self.batch_size
        if self.keep_best:
            settings["keep_best"] = True
        if self.degrade:
            settings["degrade"] = DEGRADED_FRACTION
        return settings

    def read_options(self) -> ReadOptions:
        bands, use = (None if names is None else band_names.parse(names) for names in (self.bands, self.use))
        return ReadOptions(bands, self.full_scale, use)

    def read_about(self) -> About:
        if isinstance(self.about, About):
            return self.about
        return read_record(About, self.about) if self.about else About()

    def as_flags(self) -> dict[str, Any]:
        """Return the flags for the command on a model card. Files have no folder, so no private path is shown."""
        reading, files = self.read_options(), {"labels": self.labels, "recipe": self.recipe, "about": self.about}
        files |= {"split-file": self.split_file, "group": self.group if self.group and is_table(self.group) else None}
        names = {flag: Path(file).name for flag, file in files.items() if isinstance(file, str | os.PathLike)}
        return {
            "scratch": self.scratch,
            "arg": [f"{name}={json.dumps(value)}" for name, value in self.arch_args.items()],
            "epochs": self.epochs,
            "minutes": self.minutes,
            "lr": self.lr,
            "batch-size": self.batch_size,
            "freeze": self.freeze,
            "keep-best": self.keep_best,
            "degrade": self.degrade,
            "prune": self.prune,
            "teacher": None if self.teacher is None else display_name(self.teacher),
            "class-field": self.class_field,
            "undrawn": self.undrawn,
            "count": self.count,
            "group": self.group,
            "bands": ",".join(reading.bands or ()),
            "use": ",".join(reading.use or ()),
            "full-scale": self.full_scale,
            "nodata": None if self.nodata is None else f"{self.nodata:.17g}",
            "seed": self.seed,
            "recipe": "recipe.json" if isinstance(self.recipe, Mapping) else None,
        } | names
