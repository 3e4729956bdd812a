"""The files, and the cells of `results.csv`, that each task's result gives."""

import math
from collections.abc import Mapping
from pathlib import Path

from agrizoo.imagery.drawing import fits_png, overlay, write_enlarged, write_mask, write_picture
from agrizoo.imagery.scene import Scene
from agrizoo.inference.results import Classification, Result, Segmentation
from agrizoo.inference.table import Row
from agrizoo.spec import ModelSpec

ENDINGS = {"segmentation": (".png", ".overlay.jpg"), "classification": (), "superres": (".png", ".tif")}
"""Of the files that an input may give."""


def paths(stem: Path, task: str) -> list[Path]:
    return [stem.with_name(stem.name + ending) for ending in ENDINGS[task]]


def empty_cells(spec: ModelSpec) -> Row:
    columns = ["label", "score"] if spec.task == "classification" else [f"{name}_percent" for name in spec.classes]
    return dict.fromkeys([*columns, *_severity_columns(spec.cover_of or {}).values()])


def _severity_columns(cover_of: Mapping[str, str]) -> dict[str, str]:
    return {part: f"{part}_percent_of_{thing}" for part, thing in cover_of.items()}


def write_result(result: Result, scene: Scene, stem: Path) -> Row:
    """Write a result's files, and return its cells."""
    if isinstance(result, Classification):
        return {"label": result.label, "score": result.scores[result.label]}
    if isinstance(result, Segmentation):
        mask_path, overlay_path = paths(stem, "segmentation")
        write_picture(overlay(scene, result.mask), overlay_path)
        write_mask(result.mask, mask_path)
        shares = {f"{name}_percent": share for name, share in result.cover.items()}
        shares |= {column: result.severity[part] for part, column in _severity_columns(result.cover_of).items()}
        return {"output": str(mask_path)} | {key: 100 * share for key, share in shares.items() if not math.isnan(share)}
    png, tiff = paths(stem, "superres")
    enlarged = Scene(result.image, scene.bands, scene.full_scale, result.valid)
    path = png if fits_png(enlarged) else tiff
    write_enlarged(enlarged, path)
    return {"output": str(path)}
