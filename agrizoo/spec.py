"""`ModelSpec`: the record that is saved with every set of weights and describes their input and output."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from agrizoo.errors import UsageError
from agrizoo.files import to_record

FORMAT_VERSION = 2
"""Format 2 added `domain`, `seen` and `pruned`."""
NODATA = 255
"""The mask value of a pixel without data or without a label."""
MAX_CLASSES = {"segmentation": NODATA, "classification": 100_000, "superres": 0}
MAX_BANDS = 512
TASKS = tuple(MAX_CLASSES)
FEATURE_LAYERS = range(15)
"""The stem and the blocks of the network in `agrizoo.engines.features`."""
type Width = tuple[int | None, int | None]
"""The numbers of a layer's input and output channels. None stands for the number that it was built with."""


@dataclass(frozen=True)
class Score:
    """One measured score, such as the `iou` of the class `plant`."""

    metric: str
    value: float
    dataset: str
    split: str
    class_name: str | None = None


@dataclass(frozen=True)
class About:
    """The parts of a model card that the person who trains must write. An empty string means "not stated"."""

    trained_on: str = ""
    limits: str = ""
    """The inputs that the weights will not work on."""
    license: str = ""
    """An SPDX identifier, or several joined by AND."""
    credit: str = ""


@dataclass(frozen=True)
class Resize:
    """How an image is resized to a classifier's square input."""

    size: int
    crop: float | None = None
    """The side of a centre crop, as a fraction of the shorter side. None resizes the whole image to a square."""
    interpolation: Literal["bilinear", "bicubic"] = "bicubic"

    def __post_init__(self) -> None:
        if not 1 <= self.size <= 4096 or not (self.crop is None or 0.1 <= self.crop <= 1):
            raise UsageError(f"resize needs a size from 1 to 4096 and a crop from 0.1 to 1, not {self}.")


@dataclass(frozen=True)
class Domain:
    """Statistics of the training images, against which each input is checked."""

    size: int
    """The side of the thumbnails that the feature extractor sees."""
    layers: tuple[int, ...]
    """The layers of the feature extractor whose pooled outputs are compared."""
    window: int | None
    """The side of the part of an image that one thumbnail shows. None means the whole image."""
    threshold: float
    """An input is refused if the distance of its features is greater than this."""
    images: int
    """The number of training images that were measured."""
    statistics: str = field(repr=False)
    """The mean and the whitening matrix of the features, compressed and in base64."""

    def __post_init__(self) -> None:
        if not 32 <= self.size <= 256 or not (self.window is None or self.size <= self.window <= 1024):
            raise UsageError("domain needs a size from 32 to 256, and a window from that size to 1024 or null.")
        if not self.layers or self.layers != tuple(layer for layer in FEATURE_LAYERS if layer in self.layers):
            raise UsageError(f"domain needs layers from 0 to {FEATURE_LAYERS[-1]}, in rising order.")
        if not 0 < self.threshold < math.inf:
            raise UsageError(f"domain needs a finite threshold above 0, not {self.threshold}.")


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model's architecture, input, output and origin. It is saved as `config.json`."""

    format_version: int = FORMAT_VERSION
    architecture: str
    arch_args: dict[str, Any] = field(default_factory=dict, hash=False)
    pruned: dict[str, Width] | None = field(default=None, hash=False, repr=False)
    """The channels that are left in each layer that was pruned. `config.json` has this key only if there are any."""
    task: Literal["segmentation", "classification", "superres"]

    bands: tuple[str, ...]
    value_range: tuple[float, float] = (0.0, 1.0)
    """The values that black and full brightness are scaled to, before `mean` and `std` are applied."""
    reflectance: bool = False
    """Whether the weights were trained on reflectance. If not, reflectance in visible bands is refused."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    tile: int = 1024
    """A large image is cut into overlapping tiles of about this side, without resizing."""
    whole: int | None = None
    """For segmenting one object, such as a leaf: the image is first resized so that its longer side is this."""
    resize: Resize | None = None
    """How a classifier resizes each image. It is None for the other tasks."""
    scale: int = 1
    """The upscaling factor, in super-resolution."""
    ground_resolution_m: tuple[float, float] | None = None
    """The smallest and largest pixel size that the weights are valid for. None means unmeasured."""

    classes: tuple[str, ...]
    num_classes: int
    """The number of logits: one per class, or a single one for two classes. It is 0 in super-resolution."""
    cover_of: dict[str, str] | None = field(default=None, hash=False)
    """Classes that are also reported as a fraction of another class, such as `{"lesion": "leaf"}`."""

    trained: bool = False
    """Whether the weights are trained for these classes and bands."""
    pretrained_backbone: bool = field(default=False, compare=False)
    """Whether the backbone is trained, even if the head is not. It is not saved in `config.json`."""
    about: About = About()
    scores: tuple[Score, ...] = ()
    training: dict[str, Any] | None = field(default=None, hash=False)
    """The command, recipe and machine of the run that made the weights."""
    sha256: str | None = None
    """The hash of `model.safetensors`. In an OpenVINO export, that of `model.xml` followed by `model.bin`."""
    domain: Domain | None = None
    """What the training images look like. If it is None, inputs are not checked."""
    seen: str = field(default="", repr=False)
    """Fingerprints of the images that the weights learned from, so that scores can leave those images out."""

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
            raise UsageError(
                "mean, std and value_range must be finite, with std above 0 and value_range as [low, high]."
            )
        if self.whole is not None and not (self.task == "segmentation" and 32 <= self.whole <= 4096):
            raise UsageError(f"whole is for segmentation, and from 32 to 4096 pixels, not {self.whole}.")
        for part, parent in (self.cover_of or {}).items():
            if self.task != "segmentation" or part == parent or not {part, parent} <= set(self.classes):
                raise UsageError(f"cover_of needs two classes of a segmentation model, not '{part}' and '{parent}'.")
        if self.ground_resolution_m and not 0 < self.ground_resolution_m[0] <= self.ground_resolution_m[1] < math.inf:
            raise UsageError(f"ground_resolution_m must be [low, high], both above 0, not {self.ground_resolution_m}.")
        if self.domain and self.task == "superres":
            raise UsageError("domain is for segmentation and classification.")
        if not 1 <= self.scale <= 32:
            raise UsageError(f"scale must be from 1 to 32, not {self.scale}.")
        if not 128 <= self.tile <= 4096:
            raise UsageError(f"tile must be from 128 to 4096 pixels, not {self.tile}.")

    @property
    def input_size(self) -> int:
        """The side of a classifier's input, or of a tile for the other tasks."""
        return self.tile if self.resize is None else self.resize.size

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

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of `config.json`."""
        left_out = {"pretrained_backbone"} if self.pruned else {"pretrained_backbone", "pruned"}
        return {key: value for key, value in asdict(self).items() if key not in left_out}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Build a spec from the contents of a `config.json`. Keys that an earlier format lacks get their defaults."""
        version = values.get("format_version")
        if not isinstance(version, int):
            raise UsageError("It has no format_version, so agrizoo did not write it.")
        if not 1 <= version <= FORMAT_VERSION:
            raise UsageError(f"It has format {version}, and this agrizoo reads 1 to {FORMAT_VERSION}. Upgrade agrizoo.")
        return to_record(cls, values | {"format_version": FORMAT_VERSION})


def require_names(what: str, names: Sequence[str], minimum: int, maximum: int) -> None:
    """Raise a UsageError unless there are `minimum` to `maximum` names, all different in any letter case."""
    if not minimum <= len(names) <= maximum:
        raise UsageError(f"A model takes {minimum} to {maximum} {what}, not {len(names)}.")
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise UsageError(f"The {what} need a name each, not {list(names)}.")
    if len({name.casefold() for name in names}) < len(names):
        raise UsageError(f"The {what} need different names, not {', '.join(names)}.")


def numbered_classes(count: int) -> tuple[str, ...]:
    """Return placeholder class names for `count` logits."""
    return ("background", "foreground") if count <= 2 else tuple(f"class{index}" for index in range(count))


def class_order(names: Sequence[str], among: Sequence[str]) -> list[int] | None:
    """Return the index in `among` of each of `names`, ignoring letter case, or None if one is missing."""
    index = {name.casefold(): position for position, name in enumerate(among)}
    keys = [name.casefold() for name in names]
    return [index[key] for key in keys] if index.keys() >= set(keys) else None


def with_classes(spec: ModelSpec, num_classes: int | None, classes: Sequence[str] | None) -> ModelSpec:
    """Return `spec` with the requested classes, which are given by count, by name or both."""
    if classes is not None:
        names = tuple(name.strip() for name in classes.split(",")) if isinstance(classes, str) else tuple(classes)
        cover_of = spec.cover_of if set(names) == set(spec.classes) else None
        return replace(
            spec, classes=names, num_classes=len(names) if num_classes is None else num_classes, cover_of=cover_of
        )
    if num_classes is None or num_classes == spec.num_classes:
        return spec
    require_count("num_classes", num_classes, max(MAX_CLASSES.values()))  # The spec checks the task's own limit.
    return replace(spec, classes=numbered_classes(num_classes), num_classes=num_classes, cover_of=None)


def require_count(what: str, count: int, maximum: int) -> None:
    if not isinstance(count, int) or not 1 <= count <= maximum:
        raise UsageError(f"{what} must be a whole number from 1 to {maximum}, not {count!r}.")
