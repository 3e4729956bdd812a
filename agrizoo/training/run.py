"""`train` and `cross_validate`. A run has three stages, each in its own module: prepare, fit and save."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from statistics import fmean, stdev
from typing import Any

from agrizoo.datasets.splits import Fold
from agrizoo.errors import UsageError
from agrizoo.files import FilePath, as_path
from agrizoo.log import log
from agrizoo.models.base import Network
from agrizoo.store.folder import CONFIG
from agrizoo.store.names import ModelLike
from agrizoo.training.checkpoints import require_same_settings
from agrizoo.training.few_labels.distil import fit_student
from agrizoo.training.few_labels.head import fit_head
from agrizoo.training.fit import Fit, fit_by_gradient_descent
from agrizoo.training.initialise import names_weights
from agrizoo.training.options import Options
from agrizoo.training.prepare import Run, prepare_run
from agrizoo.training.save import save_run
from agrizoo.weights.create import create_model
from agrizoo.writing import require_new, write_json

SUMMARY = "summary.json"
MAX_REPEATS = 100


def train(name: ModelLike, data: FilePath, out: FilePath, **options: Any) -> Network:
    """Train on a labelled dataset, score on its `val` split, save to `out`, and return the trained model.

    Args:
        name: the weights to start from. An architecture uses its default weights, if it has any. A module is copied.
        data: a labelled folder, or a raster with `labels`. If there is no `val` split, a part is held out,
            unless there are too few labels.
        out: a new or empty folder.
        **options: the fields of `agrizoo.training.options.Options`, such as `minutes`, `recipe` and `resume`.
    """
    return finish_run(prepare_run(name, as_path(data), as_path(out), Options(**options)))


def finish_run(run: Run, fit: Fit | None = None) -> Network:
    """Fit, score and save a prepared run, and return its model. If it has already finished, load the model."""
    if (run.out / CONFIG).exists() and not run.checkpoint.path.exists():
        model = create_model(run.out)
        saved_digest = (model.spec.training or {}).get("run")
        require_same_settings(run.out, {"its settings": saved_digest}, {"its settings": run.digest})
        log.info("The run in %s has already finished.", run.out)
        return model
    result = (fit or _fit_of_recipe(run))(run)
    if run.distributed.is_main:
        save_run(run, result)
    run.distributed.barrier()
    return run.model if run.distributed.is_main else create_model(run.out)


def _fit_of_recipe(run: Run) -> Fit:
    if not run.recipe.few_labels:
        return fit_by_gradient_descent
    return fit_head if run.model.spec.task == "classification" else fit_student


def cross_validate(
    name: ModelLike, data: FilePath, out: FilePath, *, folds: int | None = None, seeds: int = 1, **options: Any
) -> dict[str, Any]:
    """Train once for each fold and seed, and save each run in its own model folder inside `out`.

    Args:
        name: as for `train`, but a bare architecture starts from random weights, so that networks can be compared.
        data, out: as for `train`.
        folds: split `train` into this many parts, and score on each in turn. The `val` split is then not used.
        seeds: repeat with this many seeds, counting up from `seed`.
        **options: as for `train`. `epochs` and `minutes` apply to each run.

    Returns:
        The names of the `runs`, and `scores`: each metric's `values`, their `mean` and their sample standard
        `deviation`. `warnings` has those of all the runs.
    """
    if not (folds is None or 2 <= folds <= MAX_REPEATS) or not 1 <= seeds <= MAX_REPEATS:
        raise UsageError(f"--folds must be from 2 to {MAX_REPEATS}, and --seeds from 1 to {MAX_REPEATS}.")
    folder, common = as_path(out), Options(**options)
    if isinstance(name, str) and not common.scratch and not names_weights(name):
        log.info("Each run starts from random weights. To fine-tune, name the weights, as in ARCH.TAG.")
        common = replace(common, scratch=True)
    parts = [Fold(number, folds) for number in range(1, folds + 1)] if folds else [None]
    runs = {
        f"fold{fold.number}-seed{seed}" if fold else f"seed{seed}": (fold, seed)
        for seed, fold in product(range(common.seed, common.seed + seeds), parts)
    }
    resumable = {*runs, SUMMARY} if common.resume else set()
    require_new(folder, folder=True, but_for=resumable, hint=" To continue these runs, add --resume.")
    values, warnings = defaultdict(list), []
    for number, (run_name, (fold, seed)) in enumerate(runs.items(), 1):
        log.info("Run %d of %d: %s", number, len(runs), run_name)
        run = prepare_run(name, as_path(data), folder / run_name, replace(common, seed=seed), fold)
        spec = finish_run(run).spec
        warnings += [f"{run_name}: {warning}" for warning in (spec.training or {}).get("warnings", ())]
        for result in spec.scores:
            values[result.metric, result.class_name].append(result.value)
    if run.recipe.keep_best:
        warnings.append("The scores are too high: each run's weights were chosen on the images that it is scored on.")
        log.warning("Warning: %s", warnings[-1])
    summary = {
        "runs": list(runs),
        "scores": [
            {"metric": metric, "class_name": class_name, "values": results, "mean": fmean(results)}
            | {"deviation": stdev(results) if len(results) > 1 else None}
            for (metric, class_name), results in values.items()
        ],
        "warnings": warnings,
    }
    if run.distributed.is_main:
        write_json(folder / SUMMARY, summary)
    return summary
