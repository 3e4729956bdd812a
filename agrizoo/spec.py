"""`ModelSpec`: the one record that travels with every set of weights, so that they know their own input."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from agrizoo.errors import UsageError
from agrizoo.files import to_record

FORMAT_VERSION = 1
NODATA = 255
"""The mask value of a pixel without data or without a label."""
MAX_CLASSES = {"segmentation": NODATA, "classification": 100_000, "superres": 0}
MAX_BANDS = 512
TASKS = tuple(MAX_CLASSES)


@dataclass(frozen=True)
class Score:
    """One measured figure, such as the `iou` of the class `plant`."""

    metric: str
    value: float
    dataset: str
    split: str
    class_name: str | None = None


@dataclass(frozen=True)
class About:
    """What only the person who trains can say of the weights. Empty text means that it was not stated."""

    trained_on: str = ""
    limits: str = ""
    """What the weights will not work on."""
    license: str = ""
    """An SPDX identifier, or several joined by AND."""
    credit: str = ""


@dataclass(frozen=True)
class Resize:
    """How a whole image becomes a classifier's square input."""

    size: int
    crop: float | None = None
    """The share of the shorter side that a square at the centre takes. None keeps all, and squeezes it to a square."""
    interpolation: Literal["bilinear", "bicubic"] = "bicubic"

    def __post_init__(self) -> None:
        if not 1 <= self.size <= 4096 or not (self.crop is None or 0.1 <= self.crop <= 1):
            raise UsageError(f"resize needs a size from 1 to 4096 and a crop from 0.1 to 1, not {self}.")


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """What a model is, what it takes, what it gives and where it came from. Saved as `config.json`."""

    format_version: int = FORMAT_VERSION
    architecture: str
    arch_args: dict[str, Any] = field(default_factory=dict, hash=False)
    task: Literal["segmentation", "classification", "superres"]

    bands: tuple[str, ...]
    value_range: tuple[float, float] = (0.0, 1.0)
    """The values of black and of full brightness, before `mean` and `std` apply."""
    reflectance: bool = False
    """Whether the weights have learned from reflectance. If not, it is refused in their visible bands."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    tile: int = 1024
    """Images keep their scale, and a large one is cut into overlapping tiles of about this side."""
    whole: int | None = None
    """For a segmenter of one object, such as a leaf: an image is first resized so that its longer side is this."""
    resize: Resize | None = None
    """For a classifier, whose images are resized whole instead."""
    scale: int = 1
    """How many times larger the output is, in super-resolution."""
    ground_resolution_m: tuple[float, float] | None = None
    """The finest and coarsest pixel that the weights hold for, or None where nobody measured them."""

    classes: tuple[str, ...]
    num_classes: int
    """The number of logits: one for each class, or a single one for two classes. 0 in super-resolution."""
    cover_of: dict[str, str] | None = field(default=None, hash=False)
    """Classes that are a part of another, such as `{"lesion": "leaf"}`, and are also reported as a share of it."""

    trained: bool = False
    about: About = About()
    scores: tuple[Score, ...] = ()
    training: dict[str, Any] | None = field(default=None, hash=False)
    """The command, recipe and machine of the run that made the weights."""
    sha256: str | None = None
    """Of `model.safetensors`; or in an export for OpenVINO, of `model.xml` followed by `model.bin`."""

    def __post_init__(self) -> None:
        require_names("bands", self.bands, 1, MAX_BANDS)
        if self.task == "superres" and self.classes:
            raise UsageError(f"{self.architecture} is for super-resolution, which has no classes.")
        require_names("classes", self.classes, min(2, MAX_CLASSES[self.task]), MAX_CLASSES[self.task])
        if (self.resize is None) == (self.task == "classification"):
            raise UsageError("A classifier needs resize, and no other network takes it.")
        if self.num_classes != len(self.classes) and (self.num_classes, len(self.classes)) != (1, 2):
            raise UsageError(f"num_classes is {self.num_classes}, but there are {len(self.classes)} class names.")
        if not len(self.mean) == len(self.std) == len(self.bands):
            raise UsageError(f"mean and std need one value for each of the {len(self.bands)} bands.")
        low, high = self.value_range
        if not all(map(math.isfinite, (*self.mean, *self.std, low, high))) or min(self.std) <= 0 or low >= high:
            raise UsageError("mean, std and value_range must be finite, with std above 0 and the range rising.")
        if self.whole is not None and not (self.task == "segmentation" and 32 <= self.whole <= 4096):
            raise UsageError(f"whole is for segmentation, and from 32 to 4096 pixels, not {self.whole}.")
        for part, thing in (self.cover_of or {}).items():
            if self.task != "segmentation" or part == thing or not {part, thing} <= set(self.classes):
                raise UsageError(f"cover_of needs two of a segmenter's classes, not '{part}' and '{thing}'.")
        if self.ground_resolution_m and not 0 < self.ground_resolution_m[0] <= self.ground_resolution_m[1] < math.inf:
            raise UsageError(f"ground_resolution_m must be a rising pair above 0, not {self.ground_resolution_m}.")
        if not 1 <= self.scale <= 32:
            raise UsageError(f"scale must be from 1 to 32, not {self.scale}.")
        if not 128 <= self.tile <= 4096:
            raise UsageError(f"tile must be from 128 to 4096 pixels, not {self.tile}.")

    @property
    def neutral(self) -> tuple[float, ...]:
        """The value of each band, from 0 to 1, that the network sees as zero."""
        low, high = self.value_range
        return tuple((mean - low) / (high - low) for mean in self.mean)

    @property
    def gain(self) -> tuple[float, ...]:
        """`(value - neutral) * gain` normalises a value from 0 to 1."""
        low, high = self.value_range
        return tuple((high - low) / std for std in self.std)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """A spec from the contents of a `config.json`."""
        version = values.get("format_version")
        if not isinstance(version, int):
            raise UsageError("It has no format_version, so agrizoo did not write it.")
        if version != FORMAT_VERSION:
            raise UsageError(f"It has format {version}, and this agrizoo reads {FORMAT_VERSION}. Upgrade agrizoo.")
        return to_record(cls, values)


def require_names(what: str, names: Sequence[str], fewest: int, most: int) -> None:
    """Raise a UsageError unless there are a fitting number of names, all different."""
    if not fewest <= len(names) <= most:
        raise UsageError(f"A model takes {fewest} to {most} {what}, not {len(names)}.")
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise UsageError(f"The {what} need a name each, not {list(names)}.")
    if len({name.casefold() for name in names}) < len(names):
        raise UsageError(f"The {what} need different names, not {', '.join(names)}.")


def numbered_classes(count: int) -> tuple[str, ...]:
    """Stand-in names for the classes of `count` logits."""
    return ("background", "foreground") if count <= 2 else tuple(f"class{index}" for index in range(count))


def class_order(names: Sequence[str], among: Sequence[str]) -> list[int] | None:
    """The index in `among` of each of `names`, in any letter case. None if one of them is not there."""
    index = {name.casefold(): position for position, name in enumerate(among)}
    keys = [name.casefold() for name in names]
    return [index[key] for key in keys] if index.keys() >= set(keys) else None
