"""`reproduce` runs a paper's protocol on a dataset, and writes its tables."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agrizoo import bands as band_names
from agrizoo.bench.formats import write_table
from agrizoo.comparison.curves import write_curves
from agrizoo.comparison.plot import plot
from agrizoo.comparison.tables import comparison_table
from agrizoo.engines.base import choose_device
from agrizoo.errors import OutputError, UsageError, require_choice
from agrizoo.files import FilePath, as_path, read_json
from agrizoo.papers import ji_yang, ulku
from agrizoo.papers.parts import MAX_FOLDS
from agrizoo.papers.study import Study, Tables, Variant
from agrizoo.training.checkpoints import require_same_settings
from agrizoo.training.initialise import task_of
from agrizoo.training.options import Options
from agrizoo.training.recipe import RecipeLike, read_recipe, stated_settings
from agrizoo.writing import new_folder, require_new, write_json

SETTINGS, TABLES, RESULTS = "settings.json", "tables", "results.json"
_ULKU_OPTIONS = ("target", "use", "stride", "labels", "class_field", "undrawn")
_TASKS = {"ulku": ("segmentation",), "ji_yang": ("classification", "superres")}


def reproduce(
    paper: str,
    data: FilePath,
    out: FilePath,
    *,
    models: Sequence[str] | None = None,
    runs: int = 5,
    epochs: float | None = None,
    size: int | None = None,
    recipe: RecipeLike | None = None,
    ablations: bool = True,
    group: FilePath | None = None,
    bands: Sequence[str] | None = None,
    full_scale: float | None = None,
    device: str = "auto",
    seconds: float | None = 2,
    resume: bool = False,
    **ulku_options: Any,
) -> Tables:
    """Run the protocol of Ulku 2024 or Ji & Yang 2025 on a labelled dataset, from the split to the tables.

    Args:
        paper: `ulku` or `ji_yang`.
        data: a labelled dataset. Its own splits are joined, and dealt again as the paper does.
        out: a new or empty folder, for the data as the networks see it, the runs and the tables.
        models: the networks to train, in place of the paper's. The first is the reference of the paired tests.
        runs: the number of Ulku's folds, or of Ji & Yang's runs.
        epochs: the length of each run, in place of the paper's.
        size: the side of a patch or a picture, in place of the paper's.
        recipe: `ulku_wheat_rust`, or a JSON file or a dict of changes to the paper's recipe.
        ablations: also train the variants in the paper's ablations.
        group: a pattern or a CSV file that puts images in groups, each of which stays in one part.
        bands, full_scale, device: as for `train`.
        seconds: as for `compare`.
        resume: continue the study in `out`.
        **ulku_options: `target`, the class to find; `use`, a list with the bands of each input; `stride`, the distance
            between patches; and `labels`, `class_field` and `undrawn`, as for `train`.

    Returns:
        The result of `compare` for each of the paper's tables.
    """
    paper = paper.lower().replace("-", "_")
    require_choice("paper", paper, _TASKS)
    ulku_options = {key: value for key, value in ulku_options.items() if value is not None}
    for key in ulku_options:
        require_choice("option", key, _ULKU_OPTIONS)
    if paper != "ulku" and ulku_options:
        raise UsageError(f"--{next(iter(ulku_options)).replace('_', '-')} is only for the protocol ulku.")
    if not 1 <= runs <= MAX_FOLDS:
        raise UsageError(f"--runs must be from 1 to {MAX_FOLDS}.")
    Options(epochs=epochs, full_scale=full_scale)  # It checks both.
    study = Study(
        data=as_path(data),
        out=as_path(out),
        models=_choose_models(paper, models),
        recipe=_choose_recipe(paper, recipe, size),
        runs=runs,
        epochs=epochs,
        ablations=ablations,
        group=group,
        bands=None if bands is None else band_names.parse(bands),
        full_scale=full_scale,
        device=choose_device(device),
        seconds=seconds,
    )
    settings = {key: getattr(study, key) for key in ("models", "recipe", "runs", "epochs", "ablations", "group")}
    settings |= {"paper": paper, "data": study.data.resolve().name, "bands": study.bands, "full_scale": full_scale}
    settings |= dict.fromkeys(_ULKU_OPTIONS) | ulku_options
    _claim_folder(study, json.loads(json.dumps(settings, default=os.fspath)), resume)
    if (results := study.out / TABLES / RESULTS).is_file():
        return read_json(results)
    try:
        tables = ulku.run(study, **ulku_options) if paper == "ulku" else ji_yang.run(study)
    finally:
        # If nothing was made, the command can be corrected and run again.
        if [path.name for path in study.out.glob("[!.]*")] == [SETTINGS]:
            (study.out / SETTINGS).unlink()
    _write_tables(study, tables, results.parent)
    return tables


def _choose_models(paper: str, models: Sequence[str] | None) -> list[str]:
    given = [models] if isinstance(models, str) else models
    chosen = list(dict.fromkeys(map(os.fspath, given or (ulku.MODELS if paper == "ulku" else ji_yang.MODELS))))
    for model in chosen:
        if (task := task_of(model)) not in _TASKS[paper]:
            raise UsageError(f"{model} is for {task}, and the protocol {paper} is for {' and '.join(_TASKS[paper])}.")
        if Variant(model).architecture == "lap_fehrnet":
            raise UsageError("The protocol makes Lap-FEHRNet from LapSRN and FEHRNet. Give --model fehrnet.")
    if len({Variant(model).folder.casefold() for model in chosen}) < len(chosen):
        raise UsageError("Two of the models have the same name. Rename one.")
    return chosen


def _choose_recipe(paper: str, recipe: RecipeLike | None, size: int | None) -> Mapping[str, Any]:
    """Return the settings that every run starts from, with the side of a patch or a picture as `crop`."""
    settings = {"base": paper} | stated_settings(recipe) | ({} if size is None else {"crop": size})
    crops = [read_recipe(settings, task).crop for task in _TASKS[paper]]
    return settings | {"crop": crops[0] or crops[-1]}


def _claim_folder(study: Study, settings: dict[str, Any], resume: bool) -> None:
    """Record the settings in a new folder, or check that they are those of the study that is being resumed."""
    if study.out.resolve().is_relative_to(study.data.resolve()):
        raise OutputError(f"{study.out} is inside the dataset, where its images would be read as data. Choose another.")
    path = study.out / SETTINGS
    if resume and path.is_file():
        # Until the tables are written, their rows may change. So one network that diverges does not cost the others.
        free = () if (study.out / TABLES).exists() else ("models", "ablations")
        require_same_settings(study.out, read_json(path), {key: settings[key] for key in settings if key not in free})
    else:
        require_new(study.out, folder=True, hint=" To continue its study, add --resume." if path.is_file() else "")
    write_json(path, settings)


def _write_tables(study: Study, tables: Tables, folder: Path) -> None:
    with new_folder(folder) as draft:
        for name, document in tables.items():
            for suffix in (".md", ".tex", ".csv", ".png"):
                write_table(comparison_table(document), plot, draft / f"{name}{suffix}")
            write_curves(draft / f"{name}-curves.png", study.curves[name])
        write_json(draft / RESULTS, tables)
