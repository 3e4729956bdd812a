"""The columns that say which plot a row of `plots.csv` is about."""

from collections.abc import Collection
from decimal import Decimal
from pathlib import Path
from typing import Any

import shapely

from agrizoo.imagery.image import Grid
from agrizoo.imagery.vectors import read_polygons


class PlotLabels:
    """The plots in a file of polygons. An attribute named like one of the table's own `columns` gets a prefix."""

    def __init__(self, path: Path, columns: Collection[str]) -> None:
        self.path, self.features = path, read_polygons(path)
        self.attributes: dict[str, Any] = {}
        for name, values in self.features.attributes.items():
            while name in ("file", "feature") or name in columns or name in self.attributes:
                name = f"plot_{name}"
            self.attributes[name] = values

    def lie_on(self, grid: Grid) -> bool:
        """Return whether any plot touches a raster."""
        return bool(shapely.intersects(self.features.in_pixels(grid), shapely.box(0, 0, *grid.shape[::-1])).any())

    def name_of(self, index: int) -> str:
        """Return a plot's first attribute that is not empty, or else its number."""
        return next(
            (str(values[index]) for values in self.attributes.values() if values[index] not in (None, "")),
            str(index + 1),
        )

    def rows(self, file: str) -> list[dict[str, Any]]:
        """Return the first columns of each plot's row, for one input."""
        return [
            {"file": file, "feature": index + 1} | {name: values[index] for name, values in self.attributes.items()}
            for index in range(len(self.features.geometries))
        ]

    def cells(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return rows for a CSV file. Attributes keep all their digits, unlike measurements."""
        return [
            row | {name: Decimal(repr(row[name])) for name in self.attributes if isinstance(row[name], float)}
            for row in rows
        ]
