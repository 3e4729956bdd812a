"""The options of `train`, checked before any work starts."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agrizoo import bands as band_names
from agrizoo.datasets.examples import Reading
from agrizoo.errors import UsageError
from agrizoo.files import FilePath, read_record
from agrizoo.imagery.preprocess import require_full_scale
from agrizoo.spec import About
from agrizoo.store.names import ModelLike
from agrizoo.training.initialise import title_of
from agrizoo.training.recipe import RecipeLike


@dataclass(frozen=True, kw_only=True)
class Options:
    epochs: float | None = None
    """The length, in passes over the training pixels, or a classifier's pictures."""
    minutes: float | None = None
    """The length, by the clock."""
    scratch: bool = False
    """Start from fresh weights."""
    resume: bool = False
    """Go on from the last checkpoint in `out`, if there is one."""
    recipe: RecipeLike | None = None
    """`ours`, `ulku` or `ji_yang`, or a JSON file or a dict of settings."""
    arch_args: Mapping[str, Any] = field(default_factory=dict)
    """The architecture's own arguments, such as `scale`."""
    teacher: ModelLike | None = None
    """Trained weights with the set's classes, to learn from beside the labels."""
    labels: FilePath | None = None
    """A file of polygons, where `data` is a raster."""
    class_field: str | None = None
    """The polygons' attribute that names their class."""
    about: About | FilePath | None = None
    """An `About` for the card, or a JSON file of its fields."""
    bands: Sequence[str] | None = None
    """The images' bands in order, as for `Predictor`."""
    use: Sequence[str] | None = None
    """The bands that the model takes, which may include `ndvi`. By default, all."""
    full_scale: float | None = None
    """As for `Predictor`."""
    device: str = "auto"
    seed: int = 0
    """Of the fresh weights, the crops and the dropout."""

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise UsageError("Give --epochs or --minutes, not both.")
        if not all(length is None or 0 < length < math.inf for length in (self.epochs, self.minutes)):
            raise UsageError("--epochs and --minutes must be above 0.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"--seed must be from 0 to {2**32 - 1}.")
        require_full_scale(self.full_scale)

    def reading(self) -> Reading:
        bands, use = (None if names is None else band_names.parse(names) for names in (self.bands, self.use))
        return Reading(bands, self.full_scale, use)

    def terms(self) -> About:
        return (
            self.about if isinstance(self.about, About) else read_record(About, self.about) if self.about else About()
        )

    def as_flags(self) -> dict[str, Any]:
        """For the command on a card. Files stand by their names alone, so that it shows nobody's folders."""
        reading, files = self.reading(), {"labels": self.labels, "recipe": self.recipe, "about": self.about}
        names = {flag: Path(file).name for flag, file in files.items() if isinstance(file, str | os.PathLike)}
        return {
            "scratch": self.scratch,
            "arg": [f"{name}={json.dumps(value)}" for name, value in self.arch_args.items()],
            "epochs": self.epochs,
            "minutes": self.minutes,
            "teacher": self.teacher is not None and title_of(self.teacher),
            "class-field": self.class_field,
            "bands": ",".join(reading.bands or ()),
            "use": ",".join(reading.use or ()),
            "full-scale": self.full_scale,
            "seed": self.seed,
            "recipe": "recipe.json" if isinstance(self.recipe, Mapping) else None,
        } | names
