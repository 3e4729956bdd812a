"""Build `plots.csv`, which has a row for each input and plot."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten

from agrizoo.errors import ImageError, UsageError
from agrizoo.fields.areas import PixelAreas
from agrizoo.fields.indices import DEFAULTS, IndexReader, has_bands_for, parse_indices
from agrizoo.fields.plot_labels import PlotLabels
from agrizoo.fields.plots import measure_plots
from agrizoo.imagery.mask_files import open_mask
from agrizoo.imagery.raster_files import RasterFiles
from agrizoo.imagery.sources import ImageSource, open_image
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tables import UNLIKE_COLUMN, Row, cover_row, empty_row
from agrizoo.log import log
from agrizoo.spec import ModelSpec

INDEX_PIXELS_COLUMN = "index_pixels"


class PlotTable:
    """The plots in a file of polygons, and their measurements in each raster."""

    def __init__(
        self, path: Path, spec: ModelSpec, rasters: list[RasterFiles], indices: str | Sequence[str] = ()
    ) -> None:
        """Read the plots. Raise an error, before any prediction, if none of them lies on any of the rasters."""
        self.path, self.spec, self._rasters = path, spec, rasters
        self.indices = parse_indices(indices)
        """The indices that the user asked for."""
        self.empty = {"valid_percent": None} | empty_row(spec, with_areas=True)
        self.rows: dict[str, list[Row]] = {}
        """The rows of each input, by its name."""
        taken = {
            *self.empty,
            UNLIKE_COLUMN,
            INDEX_PIXELS_COLUMN,
            *(f"{name}_mean" for name in (*DEFAULTS, *self.indices)),
        }
        self.labels = PlotLabels(path, taken)
        self.features, self.name_of = self.labels.features, self.labels.name_of
        if not rasters:
            raise UsageError(f"{path}: plots need a georeferenced raster, and no input has both a CRS and a transform.")
        if not any(self.labels.lie_on(raster.grid) for raster in rasters):
            others = " or the other rasters" if len(rasters) > 1 else ""
            raise ImageError(
                f"{path}: none of its plots lies on {rasters[0].name}{others}. "
                "Check its CRS, and that longitude and latitude are not swapped."
            )

    def require_indices(self, predictor: Predictor) -> None:
        """Raise an ImageError, before any prediction, if no raster can give the indices that the user asked for."""
        errors = []
        for raster in self._rasters if self.indices else ():
            try:
                self._readers(open_image(raster, predictor.bands, predictor.nodata), predictor)
            except ImageError as error:
                errors.append(error)
            else:
                return
        if errors:
            raise errors[0]

    def _readers(self, source: ImageSource, predictor: Predictor) -> list[IndexReader]:
        usual = [name for name in DEFAULTS if has_bands_for(name, source.sample.bands)]
        names = dict.fromkeys([*usual, *self.indices])
        return [IndexReader(name, source.sample, predictor.full_scale) for name in names]

    def add_empty(self, file: str) -> list[Row]:
        """Add and return an input's rows, with the plots' attributes but no measurements."""
        self.rows[file] = [row | self.empty for row in self.labels.rows(file)]
        return self.rows[file]

    def add(self, raster: RasterFiles, mask_path: Path, predictor: Predictor) -> None:
        """Measure the plots in a raster and its mask."""
        source = open_image(raster, predictor.bands, predictor.nodata)
        readers, areas = self._readers(source, predictor), PixelAreas(raster.grid, raster.name)
        indices = [reader.name for reader in readers]
        with open_mask(mask_path) as mask:
            measured = measure_plots(self.features.in_pixels(raster.grid), mask, areas, source, readers)
        for row, statistics in zip(self.add_empty(raster.name), measured, strict=True):
            row |= {f"{name}_mean": statistics and statistics.indices.get(name) for name in indices}
            if indices:
                row[INDEX_PIXELS_COLUMN] = statistics and statistics.index_pixels
            if statistics:
                row |= {"valid_percent": 100 * statistics.valid_fraction} | cover_row(self.spec, *statistics.totals)
                if UNLIKE_COLUMN in row:
                    row[UNLIKE_COLUMN] = 100 * statistics.unlike_fraction
        if missed := [self.name_of(index) for index, statistics in enumerate(measured) if not statistics]:
            names = shorten(", ".join(missed), 200)
            log.warning("%s: %d of its plots hold no pixel of %s: %s", self.path, len(missed), raster.name, names)

    def cells(self, file: str) -> list[Row]:
        """Return an input's rows for a CSV file."""
        return self.labels.cells(self.rows[file])
