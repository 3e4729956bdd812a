"""`compare` scores several models on the same images, and measures what each costs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agrizoo.bench.suite import benchmark, describe_machine
from agrizoo.comparison.curves import CURVES, write_curves
from agrizoo.comparison.summary import summarise
from agrizoo.comparison.tallies import Tally, take_tally
from agrizoo.datasets.centres import are_centres
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import EVERYTHING, Example
from agrizoo.datasets.groups import read_groups
from agrizoo.datasets.split_files import example_name, with_split_file
from agrizoo.datasets.splits import BLOCK, in_blocks
from agrizoo.engines.factory import choose_engine, find_model
from agrizoo.errors import UsageError
from agrizoo.evaluation import scoring
from agrizoo.evaluation.seen import Fingerprints, may_have_seen
from agrizoo.evaluation.selection import choose_split, labels_for
from agrizoo.files import FilePath, as_path
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log
from agrizoo.spec import ModelSpec
from agrizoo.store.folder import CONFIG, ModelFolder
from agrizoo.store.names import ModelLike, resolve, with_default_tag
from agrizoo.writing import require_new

type Runs = ModelLike | Sequence[ModelLike]
"""One model, a folder of model folders, or a list of models that differ only in their seed or fold."""
COSTS = ("input_shape", "params", "gflops", "size_mb", "fps", "latency_ms", "engine", "precision", "error")
FEW_UNITS = 20
"""With fewer images or groups than this, the intervals can be too narrow."""


def compare(
    models: Sequence[Runs] | Mapping[str, Runs],
    data: FilePath,
    split: str | None = None,
    *,
    split_file: FilePath | None = None,
    group: FilePath | None = None,
    class_name: str | None = None,
    curves: FilePath | None = None,
    labels: FilePath | None = None,
    class_field: str | None = None,
    undrawn: str | None = None,
    seconds: float | None = 2,
    device: str = "auto",
    engine: str = "auto",
    precision: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Score models on the same images, with 95 % intervals, a paired test against the first model, and their costs.

    As in `evaluate`, images that a model was trained on are left out, unless you name a `split` or there are no others.

    Args:
        models: a list, or a dict from title to model. Each is anything that `Predictor` accepts, a folder from
            `cross_validate`, or a list of runs.
        data, split, split_file, labels, class_field, undrawn: as for `evaluate`.
        group: a pattern or a CSV file that puts alike images in groups, which the bootstrap then draws whole.
        class_name: compare the IoU of this class, and not the mean IoU.
        curves: a new PNG file for the training curves of those models that are runs.
        seconds: how long to time each model. With None, speed is not measured.
        device, engine, precision, **options: passed to `Predictor`.

    Returns:
        The `metric`, the `split`, the number of `images`, the `machine`, any `warnings`, and `results`, with a row for
        each model. docs/comparisons.md lists the keys of a row.
    """
    root, named = as_path(data), _by_title(models)
    runs = {title: [find_model(run) for run in each] for title, each in named.items()}
    specs = {title: [run.spec for run in each] for title, each in runs.items()}
    task = _common_task(specs)
    trained = _with_curves(runs, as_path(curves)) if curves else {}
    counts_plants = any(are_centres(spec.classes) for each in specs.values() for spec in each)
    found = with_split_file(find_set(root, task, labels, class_field, counts_plants), root, split_file)
    chosen, examples = choose_split(found, root, split)
    # Small blocks give a raster more units to resample. Only a mean PSNR would depend on their size.
    blocks = in_blocks(examples, scoring.BLOCK if task == "superres" else BLOCK)
    fingerprints = Fingerprints(options.get("bands"))
    new = _new_to_every_model(blocks, specs, fingerprints, root)
    leaves_out = bool(new) and not split
    scored = new if leaves_out else blocks
    groups = _groups_by_name(group, scored, root)
    by_classes = {spec.classes: spec for each in specs.values() for spec in each}
    readers = {classes: labels_for(spec, found, root, scored, undrawn) for classes, spec in by_classes.items()}

    settings: dict[str, Any] = {"device": device, "engine": engine, "precision": precision}
    options["check"] = False
    tallies: dict[str, list[Tally]] = {title: [] for title in runs}
    warnings: list[str] = []
    for title, run in ((title, run) for title, each in runs.items() for run in each):
        unseen = set(fingerprints.unseen(scored, run.spec.seen))
        own = [example for example in scored if example in unseen] if leaves_out else scored
        warnings += _cautions(title, run.spec, found.name, chosen, has_seen=not unseen.issuperset(own))
        if own:
            log.info("Scoring %s.", run.path if isinstance(run, ModelFolder) and len(runs[title]) > 1 else title)
            predictor = Predictor(run, **(options | settings))
            tallies[title].append(take_tally(predictor, own, readers[run.spec.classes], root))
    document = summarise(tallies, groups, class_name)

    if leaves_out and set(new) != set(blocks):
        warnings.append("The scores leave out the images, or parts of them, that any of the models was trained on.")
    warnings += _unequal_starts(specs)
    for title, each in tallies.items():
        which = f"A run of {title}" if len(each) > 1 else title
        warnings += [f"{which}: {warning}" for warning in next((run.warnings for run in each if run.warnings), [])]
    if (units := document["groups"] or document["images"]) < FEW_UNITS:
        warnings.append(f"The intervals are rough: they rest on {units} {'groups' if groups else 'images'}.")
    for warning in (warnings := list(dict.fromkeys(warnings))):
        log.warning("Warning: %s", warning)
    for row, title in zip(document["results"], runs, strict=True):
        row |= _costs(named[title][0], specs[title][0], seconds, settings)
    if curves:
        write_curves(as_path(curves), trained)
    machine = describe_machine(choose_engine(device, engine, precision)[0])
    return {"data": found.name, "split": chosen, "warnings": warnings, "machine": machine} | document


def _by_title(models: Sequence[Runs] | Mapping[str, Runs]) -> dict[str, list[ModelLike]]:
    if isinstance(models, Mapping):
        named = {title: _runs_of(model) for title, model in models.items()}
    else:
        named = {}
        for number, model in enumerate([models] if isinstance(models, str | os.PathLike) else models, 1):
            title = os.fspath(model) if isinstance(model, str | os.PathLike) else f"model {number}"
            named[f"{title} ({number})" if title in named else title] = _runs_of(model)
    if not named or not all(named.values()):
        raise UsageError("Name at least one model to compare, and at least one run of each.")
    return named


def _runs_of(model: Runs) -> list[ModelLike]:
    """Return the runs of one row. A folder that is not a model stands for the model folders in it."""
    if not isinstance(model, str | os.PathLike):
        return list(model) if isinstance(model, Sequence) else [model]
    folder = as_path(model)
    if not os.path.isdir(folder) or (folder / CONFIG).exists():  # noqa: PTH112 - Path.is_dir raises on a long name
        return [model]
    return [config.parent for config in sorted(folder.glob(f"[!.]*/{CONFIG}"))] or [model]


def _common_task(specs: Mapping[str, Sequence[ModelSpec]]) -> str:
    """Return the task of all the models. Raise a UsageError if their scores could not be compared."""
    for title, each in specs.items():
        if any((spec.architecture, spec.arch_args) != (each[0].architecture, each[0].arch_args) for spec in each):
            raise UsageError(f"{title} holds runs of different networks. Name each of them by itself.")
    jobs = {(spec.task, spec.scale): title for title, each in specs.items() for spec in each}
    if len(jobs) > 1:
        kinds = (
            f"{title} is for {task}{f' at x{scale}' if scale > 1 else ''}" for (task, scale), title in jobs.items()
        )
        raise UsageError(f"{', and '.join(kinds)}. Compare models that do the same job.")
    return next(iter(jobs))[0]


def _with_curves(runs: Mapping[str, Sequence[object]], path: Path) -> dict[str, list[Path]]:
    """Return the runs that have training curves, and check that they can be plotted in `path`."""
    if path.suffix.lower() != ".png":
        raise UsageError(f"{path}: --curves takes a file that ends in .png.")
    require_new(path)
    folders = {
        title: [run.path for run in each if isinstance(run, ModelFolder) and (run.path / CURVES).is_file()]
        for title, each in runs.items()
    }
    if not any(folders.values()):
        raise UsageError(f"--curves needs a folder from `agrizoo train`, and none of these models has a {CURVES}.")
    return {title: each for title, each in folders.items() if each}


def _new_to_every_model(
    blocks: list[Example], specs: Mapping[str, Sequence[ModelSpec]], fingerprints: Fingerprints, root: Path
) -> list[Example]:
    """Return the examples, or parts of them, for which each model has a run that was not trained on them."""
    for each in specs.values():
        unseen = (part for spec in each for part in fingerprints.unseen(blocks, spec.seen))
        blocks = list({example_name(part, root): part for part in unseen}.values())
    return blocks


def _groups_by_name(rule: FilePath | None, examples: list[Example], root: Path) -> dict[str, str] | None:
    if rule is None:
        return None
    return {example_name(example, root): name for example, name in read_groups(rule, root)(examples).items()}


def _cautions(title: str, spec: ModelSpec, dataset: str, split: str, has_seen: bool) -> Iterator[str]:
    """Yield each reason why a run's score may be too high."""
    if has_seen:
        yield f"{title} was trained on some of these images, so its score is too high."
    elif split != "val" and may_have_seen(spec, dataset):
        yield f"{title} was trained on a dataset called {dataset}, so its score may be too high."
    if split in ("val", EVERYTHING) and (spec.training or {}).get("chosen_on") == dataset:
        yield f"The weights of {title} were chosen on val, so its score is a little too high."


def _unequal_starts(specs: Mapping[str, Sequence[ModelSpec]]) -> Iterator[str]:
    """Yield a warning if some runs started from pretrained weights, and others from random ones."""
    ahead, behind = (
        [title for title, each in specs.items() if any((spec.training or {}).get("start") == start for spec in each)]
        for start in ("pretrained", "random")
    )
    if ahead and behind:
        yield (
            f"{', '.join(ahead)} started from pretrained weights, and {', '.join(behind)} from random ones. "
            "So the scores do not show which architecture is better."
        )


def _costs(model: ModelLike, spec: ModelSpec, seconds: float | None, settings: dict[str, Any]) -> dict[str, Any]:
    """Return what `bench` measures. A classifier is measured at the size at which it was scored."""
    size = spec.input_size if spec.task == "classification" else None
    [row] = benchmark(_with_weights(model), size=size, seconds=seconds, **settings)["results"]
    return {key: row[key] for key in COSTS}


def _with_weights(model: ModelLike) -> ModelLike:
    """Return the name of the weights that were scored. `bench` would give a bare architecture its default shape."""
    return with_default_tag(resolve(model), allow_backbone=False).name if isinstance(model, str) else model
