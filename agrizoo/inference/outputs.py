"""The files, and the cells of `results.csv`, that each task's result gives."""

import math
from collections.abc import Mapping
from pathlib import Path

from agrizoo.imagery.drawing import fits_png, overlay, write_enlarged, write_mask, write_picture
from agrizoo.imagery.masks import count_values
from agrizoo.imagery.picture import Array
from agrizoo.imagery.scene import Scene
from agrizoo.inference.results import Classification, Result, Segmentation, cover_of_counts, severity_of_cover
from agrizoo.inference.table import Row
from agrizoo.spec import ModelSpec

PHOTO_ENDINGS = {"segmentation": (".png", ".overlay.jpg"), "classification": (), "superres": (".png", ".tif")}
"""Of the files that an input may give."""
MAP_ENDINGS = dict.fromkeys(PHOTO_ENDINGS, (".tif", ".preview.jpg")) | {"classification": ()}
POLYGONS = ".gpkg"


def endings(task: str, on_map: bool) -> tuple[str, ...]:
    return (MAP_ENDINGS if on_map else PHOTO_ENDINGS)[task]


def paths(stem: Path, endings: tuple[str, ...]) -> list[Path]:
    return [stem.with_name(stem.name + ending) for ending in endings]


def empty_cells(spec: ModelSpec, on_map: bool) -> Row:
    if spec.task == "classification":
        return dict.fromkeys(["label", "score"])
    columns = [*(f"{name}_percent" for name in spec.classes), *_severity_columns(spec.cover_of or {}).values()]
    return dict.fromkeys([*columns, *(f"{name}_m2" for name in spec.classes if on_map)])


def _severity_columns(cover_of: Mapping[str, str]) -> dict[str, str]:
    return {part: f"{part}_percent_of_{thing}" for part, thing in cover_of.items()}


def cover_cells(spec: ModelSpec, counts: Array, areas: Array | None = None) -> Row:
    """From the pixels, and the square metres, of each value. Where nothing has data there are no figures."""
    cover, cover_of = cover_of_counts(counts, spec.classes), spec.cover_of or {}
    severity = severity_of_cover(cover, cover_of)
    shares = {f"{name}_percent": share for name, share in cover.items()}
    shares |= {column: severity[part] for part, column in _severity_columns(cover_of).items()}
    cells = {column: 100 * share for column, share in shares.items() if not math.isnan(share)}
    if cells and areas is not None:
        cells |= {f"{name}_m2": area for name, area in zip(spec.classes, areas.tolist(), strict=False)}
    return cells


def class_cells(result: Classification) -> Row:
    return {"label": result.label, "score": result.scores[result.label]}


def write_result(spec: ModelSpec, result: Result, scene: Scene, stem: Path) -> Row:
    """Write a photo's files, and return its cells."""
    if isinstance(result, Classification):
        return class_cells(result)
    if isinstance(result, Segmentation):
        mask_path, overlay_path = paths(stem, PHOTO_ENDINGS[spec.task])
        write_picture(overlay(scene, result.mask), overlay_path)
        write_mask(result.mask, mask_path)
        return {"output": str(mask_path)} | cover_cells(spec, count_values(result.mask))
    png, tiff = paths(stem, PHOTO_ENDINGS[spec.task])
    enlarged = Scene(result.image, scene.bands, scene.full_scale, result.valid)
    path = png if fits_png(enlarged) else tiff
    write_enlarged(enlarged, path)
    return {"output": str(path)}
