"""Write a prescription as an ISOXML task: ISO 11783-10, version 3.3, with a grid of type 2."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely

from agrizoo.errors import UsageError
from agrizoo.fields.rate_grids import RateMap, RateUnit, machine_grid
from agrizoo.text import composed
from agrizoo.version import __version__

GRID_NAME, MAX_NAME, MAX_BOUNDARY_POINTS = "GRD00001", 32, 5000
MAX_GRID_CELLS = 4_000_000
"""A terminal has little memory, so the grid is finer than the map's cells only up to this size."""
MAX_ROUNDING = 0.005
"""A rate is stored as a whole number, and may change by at most this fraction."""
VOLUME, MASS, COUNT = "0001", "0006", "000B"
_GALLON, _POUND = 378_541_178.4, 453_592.37
_PRODUCTS = {
    **dict.fromkeys(("l", "liter", "liters", "litre", "litres"), (VOLUME, 1e8)),
    "ml": (VOLUME, 1e5),
    "m3": (VOLUME, 1e11),
    "gal": (VOLUME, _GALLON),
    "qt": (VOLUME, _GALLON / 4),
    "pt": (VOLUME, _GALLON / 8),
    "fl oz": (VOLUME, _GALLON / 128),
    "g": (MASS, 1e3),
    "kg": (MASS, 1e6),
    "t": (MASS, 1e9),
    **dict.fromkeys(("lb", "lbs"), (MASS, _POUND)),
    **dict.fromkeys(("seeds", "plants"), (COUNT, 1e3)),
}
"""The DDI of each unit of product, and its size in that DDI's unit: 0.01 mm3, 1 mg, or 0.001 of a seed."""


def _storage(unit: RateUnit) -> tuple[str, float]:
    """Return the DDI of a unit, and the stored value of a rate of 1."""
    if unit.product.lower() not in _PRODUCTS:
        raise UsageError(
            f"ISOXML must know whether '{unit.product}' is a volume, a mass or a count. "
            "Give --unit in L, mL, m3, gal, qt, pt, fl oz, g, kg, t, lb, seeds or plants."
        )
    ddi, size = _PRODUCTS[unit.product.lower()]
    return ddi, size / unit.square_metres


def require_storable(unit: RateUnit, rates: Iterable[float]) -> None:
    """Raise a UsageError unless ISOXML knows the unit, and its whole numbers can hold the rates."""
    _, factor = _storage(unit)
    for rate in rates:
        if rate * factor >= 2**31 - 1 or abs(round(rate * factor) - rate * factor) > MAX_ROUNDING * rate * factor:
            raise UsageError(
                f"ISOXML cannot hold {rate:g} {unit.name}: it counts in steps of {1 / factor:.4g}, up to "
                f"{2**31 / factor:.4g}. Check --unit, and give the rate of the whole mixture that the machine applies."
            )


def write_task(path: Path, rate_map: RateMap) -> None:
    """Write a zip that holds the folder `TASKDATA`. The task and its field are named after the file."""
    (ddi, factor), grid = _storage(rate_map.unit), machine_grid(rate_map, MAX_GRID_CELLS, path.name)
    name = _name(path.stem)
    root = ElementTree.Element(
        "ISO11783_TaskData",
        VersionMajor="3",
        VersionMinor="3",
        ManagementSoftwareManufacturer="agrizoo",
        ManagementSoftwareVersion=__version__,
        DataTransferOrigin="1",
    )
    _add(root, "CTR", A="CTR1", B="agrizoo")  # Some terminals hide a task that has no customer and no farm.
    _add(root, "FRM", A="FRM1", B="agrizoo", I="CTR1")
    _add_boundary(
        _add(root, "PFD", A="PFD1", C=name, D=round(rate_map.summary["field_m2"]), E="CTR1", F="FRM1"), rate_map.field
    )
    _add(root, "VPN", A="VPN1", B=0, C=_decimal(1 / factor, 15), D=2, E=_name(rate_map.unit.name))
    task = _add(root, "TSK", A="TSK1", B=name, C="CTR1", D="FRM1", E="PFD1", G=1, H=0, I=1, J=2)
    for code in range(3):  # The zones of the grid, of a lost position, and of the ground outside the field.
        _add(_add(task, "TZN", A=code), "PDV", A=ddi, B=0, E="VPN1")
    (rows, columns), transform = grid.levels.shape, grid.transform
    west, south = transform @ (0, rows)
    corner = {"A": _decimal(south, 9), "B": _longitude(west)}
    cell = {"C": _decimal(-transform.e, 15), "D": _decimal(transform.a, 15)}
    _add(task, "GRD", **corner, **cell, E=columns, F=rows, G=GRID_NAME, H=4 * rows * columns, I=2, J=0)
    ElementTree.indent(root)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("TASKDATA/TASKDATA.XML", "w") as file:
            file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode").encode())
        with archive.open(f"TASKDATA/{GRID_NAME}.bin", "w") as file:
            file.write((grid.rates * factor).round().astype("<i4")[grid.levels[::-1]].tobytes())  # south row first


def _name(text: str) -> str:
    """Return text that XML can hold, and that is short enough for a terminal."""
    return "".join(filter(str.isprintable, " ".join(composed(text).split())))[:MAX_NAME] or "agrizoo"


def _add_boundary(parent: ElementTree.Element, field: Any) -> None:
    """Add the outlines and holes, with few enough points for a terminal. A traced outline has one for each pixel."""
    for metres in (0.01, 0.03, 0.1, 0.3, 1, 3):
        simple = shapely.simplify(field, metres / 111_200)
        if shapely.get_num_coordinates(simple) <= MAX_BOUNDARY_POINTS:
            break
    else:
        simple = shapely.convex_hull(field)
    boundary = _add(parent, "PLN", A=1)
    for polygon in shapely.get_parts(simple):
        for number, ring in enumerate(shapely.get_rings(polygon)):
            line = _add(boundary, "LSG", A=2 if number else 1)
            for longitude, latitude in ring.coords:
                _add(line, "PNT", A=2, C=_decimal(latitude, 9), D=_longitude(longitude))


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})


def _longitude(degrees: float) -> str:
    return _decimal((degrees + 180) % 360 - 180, 9)


def _decimal(number: float, digits: int) -> str:
    """Return a number without an exponent, which the schema allows in only a few places."""
    return np.format_float_positional(number, digits, trim="-")
