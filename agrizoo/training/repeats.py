"""`cross_validate`: the same run over several folds or seeds, for a mean and a deviation."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from statistics import fmean, stdev
from typing import Any

from agrizoo.errors import UsageError
from agrizoo.files import FilePath, as_path
from agrizoo.inference.predictor import ModelLike
from agrizoo.notes import log
from agrizoo.training.options import Options
from agrizoo.training.run import Run
from agrizoo.training.sets.dividing import Fold
from agrizoo.writing import require_new, write_json

SUMMARY = "summary.json"
MOST = 100


def cross_validate(
    name: ModelLike, data: FilePath, out: FilePath, *, folds: int | None = None, seeds: int = 1, **options: Any
) -> dict[str, Any]:
    """Train once for each fold and seed, each into its own model folder in `out`.

    Args:
        name, data, out: as for `train`.
        folds: divide `train` into this many parts, and score on each in turn. `val` is then not used.
        seeds: repeat with this many seeds, counting up from `seed`.
        **options: as for `train`. The length is that of each run.

    Returns:
        The names of the `runs`, and `scores`: each metric's `values`, their `mean` and their sample `deviation`.
    """
    if not (folds is None or 2 <= folds <= MOST) or not 1 <= seeds <= MOST:
        raise UsageError(f"--folds must be from 2 to {MOST}, and --seeds from 1 to {MOST}.")
    folder, common = as_path(out), Options(**options)
    parts = [Fold(number, folds) for number in range(1, folds + 1)] if folds else [None]
    runs = {
        f"fold{fold.number}-seed{seed}" if fold else f"seed{seed}": (fold, seed)
        for seed, fold in product(range(common.seed, common.seed + seeds), parts)
    }
    ours = {*runs, SUMMARY} if common.resume else set()
    require_new(folder, folder=True, but_for=ours, hint=" To go on with these runs, add --resume.")
    values = defaultdict(list)
    for number, (title, (fold, seed)) in enumerate(runs.items(), 1):
        log.info("Run %d of %d: %s", number, len(runs), title)
        run = Run(name, as_path(data), folder / title, replace(common, seed=seed), fold)
        for score in run.finish().spec.scores:
            values[score.metric, score.class_name].append(score.value)
    summary = {
        "runs": list(runs),
        "scores": [
            {"metric": metric, "class_name": class_name, "values": found, "mean": fmean(found)}
            | {"deviation": stdev(found) if len(found) > 1 else None}
            for (metric, class_name), found in values.items()
        ],
    }
    if run.team.leads:
        write_json(folder / SUMMARY, summary)
    return summary
