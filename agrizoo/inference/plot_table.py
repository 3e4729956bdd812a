"""`plots.csv`: a row for each input and plot."""

from decimal import Decimal
from pathlib import Path
from textwrap import shorten
from typing import Any

import shapely

from agrizoo.errors import ImageError, UsageError
from agrizoo.fields.areas import PixelAreas
from agrizoo.fields.plots import index_names, measure_plots
from agrizoo.imagery.geotiffs import open_mask
from agrizoo.imagery.image import Array
from agrizoo.imagery.sources import RasterSource
from agrizoo.imagery.vectors import moved, read_polygons
from agrizoo.imagery.windows import full_window
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tables import Row, cover_row, empty_row, write_table
from agrizoo.log import log
from agrizoo.spec import ModelSpec


class PlotTable:
    def __init__(self, path: Path, spec: ModelSpec, mosaics: list[RasterSource]) -> None:
        """Plots that lie on none of the rasters are refused before any is predicted."""
        self.path, self.spec, self.features = path, spec, read_polygons(path)
        self.empty = {"valid_percent": None} | empty_row(spec, on_map=True)
        self.rows: dict[str, list[Row]] = {}
        """By input."""
        taken = {
            "file",
            "feature",
            *self.empty,
            *(f"{name}_mean" for name in index_names(("nir", "red", "green", "blue", "rededge"))),
        }
        self.attributes: dict[str, Any] = {}
        for name, values in self.features.attributes.items():
            while name in taken or name in self.attributes:
                name = f"plot_{name}"
            self.attributes[name] = values
        if not mosaics:
            raise UsageError(f"{path}: plots need a georeferenced raster, and no input has both a CRS and a transform.")
        if not any(self._lies_on(mosaic) for mosaic in mosaics):
            raise ImageError(
                f"{path}: none of its plots lies on {mosaics[0].name}{' or the other rasters' * (len(mosaics) > 1)}. "
                "Check its CRS, and that longitude and latitude are not exchanged."
            )

    def in_pixels(self, mosaic: RasterSource) -> Array:
        return moved(self.features.to(mosaic.grid.crs).geometries, ~mosaic.grid.transform)

    def _lies_on(self, mosaic: RasterSource) -> bool:
        return bool(shapely.intersects(self.in_pixels(mosaic), shapely.box(0, 0, *mosaic.grid.shape[::-1])).any())

    def name_of(self, index: int) -> str:
        """The first attribute that it has, or else its number."""
        return next(
            (str(values[index]) for values in self.attributes.values() if values[index] not in (None, "")),
            str(index + 1),
        )

    def add_empty(self, file: str) -> list[Row]:
        self.rows[file] = [
            {"file": file, "feature": index + 1}
            | {name: values[index] for name, values in self.attributes.items()}
            | self.empty
            for index in range(len(self.features.geometries))
        ]
        return self.rows[file]

    def add(self, mosaic: RasterSource, mask_path: Path, predictor: Predictor) -> None:
        with open_mask(mask_path) as mask, mosaic.open(predictor.bands, predictor.nodata) as read:
            measured = measure_plots(self.in_pixels(mosaic), mask, PixelAreas(mosaic.grid, mosaic.name), read)
            indices = index_names(read(full_window((1, 1))).bands)
        for row, figures in zip(self.add_empty(mosaic.name), measured, strict=True):
            row |= {f"{name}_mean": figures and figures.indices.get(name) for name in indices}
            if figures:
                row |= {"valid_percent": 100 * figures.valid_fraction} | cover_row(self.spec, *figures.tally)
        if missed := [self.name_of(index) for index, figures in enumerate(measured) if not figures]:
            names = shorten(", ".join(missed), 200)
            log.warning("%s: %d of its plots hold no pixel of %s: %s", self.path, len(missed), mosaic.name, names)

    def write(self, path: Path) -> None:
        """Attributes keep all their digits."""
        rows = [row for rows in self.rows.values() for row in rows]
        columns = dict.fromkeys(name for rows in self.rows.values() for name in rows[0])
        exact = [
            {name: Decimal(repr(row[name])) for name in self.attributes if isinstance(row[name], float)} for row in rows
        ]
        write_table([columns | row | digits for row, digits in zip(rows, exact, strict=True)], path)
