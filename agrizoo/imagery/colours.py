"""Choose a colour for each class from its name: green for the crop, and contrasting colours for weeds and disease."""

import colorsys
import re
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from itertools import count

from agrizoo.spec import NODATA

type Colour = tuple[int, int, int]
NODATA_COLOUR = (128, 128, 128)
_GREENS = [(0, 255, 0), (0, 255, 190), (170, 255, 60), (0, 130, 60)]
_CONTRASTING = [(255, 0, 255), (255, 40, 0), (0, 90, 255), (255, 170, 0), (140, 0, 255), (255, 150, 200), (0, 220, 255)]

# Each pattern is matched against each lower-case word of a class name.
_PROBLEM = re.compile(
    r"\w*weed\w*|broadleaf|volunteers?|thistles?|blackgrass|lesions?|diseas\w*|infect\w*|symptom\w*|unhealthy|sick|"
    r"(leaf|stem)?rusts?|\w*blights?|\w*spots?|mildews?|mou?lds?|rots?|scabs?|smuts?|blasts?|cankers?|wilt\w*|virus\w*|"
    r"mosaic|necro\w+|chloro[st]\w+|anthracnose|cercospora|septoria|fusarium|phoma|miners?|pests?|insects?|aphids?|"
    r"damage\w*|stress\w*|dead|lodg\w+"
)
_CROP = re.compile(
    r"(plant|crop|cropland|seedling|tree|vine|stem|tiller|soy|soya|soybean|bean|pea|beet|sugarbeet|sunflower)s?|"
    r"leaf|leaves|canopy|foliage|vegetation|healthy|maize|corn|wheat|barley|oats?|rye|rice|sorghum|cotton|canola|"
    r"rapeseed|potato(es)?|tomato(es)?|lettuce|sugarcane|cassava|coffee"
)
_BACKGROUND = re.compile(r"background|bg|soil|ground|bare|dirt|residue|straw|stubble|water|road|shadow|other")
_NEGATIONS = {"no", "non", "not", "free"}
BACKGROUND_NAMES = ("background", "_background_", "__background__", "bg")
_SOIL_NAMES = ("soil", "bare soil", "ground")


class Role(Enum):
    """What a class stands for, as far as its name tells."""

    BACKGROUND = auto()
    CROP = auto()
    PROBLEM = auto()
    """A weed, a disease or other damage."""
    UNKNOWN = auto()


def class_roles(classes: Sequence[str], parts: Collection[str] = ()) -> list[Role]:
    """Return the role of each class. `parts` are classes that lie within another class, as lesions do in a leaf.

    A first class with an unknown name is the background. If there are weeds but no class is named as a crop, the next
    class with an unknown name is the crop.
    """
    roles = [Role.PROBLEM if name in parts else _role_of(name) for name in classes]
    if roles[0] is Role.UNKNOWN and Role.BACKGROUND not in roles:
        roles[0] = Role.BACKGROUND
    if Role.PROBLEM in roles and Role.UNKNOWN in roles and Role.CROP not in roles:
        roles[roles.index(Role.UNKNOWN)] = Role.CROP
    return roles


def named_background(classes: Sequence[str]) -> int | None:
    """Return the index of the class that is called background, or else soil, or None if there is none."""
    names = [name.casefold() for name in classes]
    return next((names.index(name) for name in (*BACKGROUND_NAMES, *_SOIL_NAMES) if name in names), None)


def background_class(classes: Sequence[str]) -> int:
    """Return the index of the class that lies between the objects. It is 0, unless the names say otherwise."""
    return named_background(classes) or 0


def names_an_object(name: str) -> bool:
    """Return whether a class is a crop, a weed or a disease by its name, and so cannot be the background."""
    return _role_of(name) in (Role.CROP, Role.PROBLEM)


def _role_of(name: str) -> Role:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if _NEGATIONS & set(words):
        return Role.BACKGROUND
    for role, pattern in ((Role.PROBLEM, _PROBLEM), (Role.BACKGROUND, _BACKGROUND), (Role.CROP, _CROP)):
        if any(map(pattern.fullmatch, words)):
            return role
    return Role.UNKNOWN


def class_colours(classes: Sequence[str], parts: Collection[str] = ()) -> dict[int, Colour]:
    """Return a distinct colour for each mask value, including nodata.

    The first background class has no colour: it is black in a mask, and is not tinted in an overlay.
    """
    roles = class_roles(classes, parts)
    background = roles.index(Role.BACKGROUND) if Role.BACKGROUND in roles else None
    greens, contrasting = _colours(_GREENS, 0.22, 0.22), _colours(_CONTRASTING, 0.52, 0.63)
    # Weeds and diseases come first, so that they get the most visible colours.
    order = sorted(range(len(roles)), key=lambda index: roles[index] is not Role.PROBLEM)
    colours = {NODATA: NODATA_COLOUR}
    for index in order:
        if index != background:
            choices = greens if roles[index] is Role.CROP else contrasting
            colours[index] = next(colour for colour in choices if colour not in colours.values())
    return dict(sorted(colours.items()))


def _colours(first: Sequence[Colour], start: float, width: float) -> Iterator[Colour]:
    """Yield the `first` colours, and then others whose hues are spread over `width` of the colour circle."""
    yield from first
    for index in count(1):
        hue = start + width * (0.618034 * index % 1)
        red, green, blue = colorsys.hsv_to_rgb(hue % 1, 1, 1 - 0.2 * (index % 3))
        yield round(255 * red), round(255 * green), round(255 * blue)
