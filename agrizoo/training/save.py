"""The last stage of a training run: score the model, and write its folder."""

import json
from dataclasses import asdict, replace

from agrizoo.engines.base import device_name
from agrizoo.evaluation.metrics import Scores
from agrizoo.evaluation.scoring import as_scores, score
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log
from agrizoo.store.folder import checksum
from agrizoo.text import csv_text
from agrizoo.training import provenance
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.domain import MIN_IMAGES, measure_domain
from agrizoo.training.fit import FitResult
from agrizoo.training.prepare import Run
from agrizoo.weights.save import round_for_storage, save_model, to_bytes
from agrizoo.writing import is_partial, write_json, write_text


def save_run(run: Run, result: FitResult) -> None:
    """Score the weights as they will be stored, write the model and its records, and delete the checkpoint."""
    model, dataset = run.model, run.dataset
    round_for_storage(model)
    scores = _score_on_val(run, result.budget)
    domain = measure_domain(model, dataset, overdue=result.budget.overdue)
    if domain is None and model.spec.task != "superres":
        log.info("There are fewer than %d training images, so the model will not check its inputs.", MIN_IMAGES)
    recipe = json.loads(json.dumps(asdict(replace(run.recipe, steps=result.state.steps, epochs=None))))
    parents = {"Starting weights": run.initial.model.spec.about}
    if run.teacher is not None:
        parents["Teacher"] = run.teacher.spec.about
    device = device_name(run.distributed.device)
    if run.distributed.size > 1:
        device += f", {run.distributed.size} processes"
    flags = run.options.as_flags() | {"folds": run.fold.total if run.fold else None}
    record = {
        "command": provenance.command(run.initial.name, dataset.name, flags),
        "recipe": recipe,
        "minutes": round(result.budget.elapsed() / 60, 1),
        "device": device,
        "precision": result.precision,
        "run": run.digest,
    }
    model.spec = replace(
        model.spec,
        trained=True,
        about=provenance.inherit_about(run.about, parents, f"{dataset.size_in_words} of {dataset.name}."),
        scores=as_scores(scores, dataset.name, scores["split"]),
        training=provenance.lineage(run.initial.model.spec) | record,
        sha256=checksum(to_bytes(model)),
        domain=domain,
    )
    write_text(run.out / "curves.csv", csv_text(result.state.curve))
    provenance.write_curves(run.out / "curves.png", result.state.curve)
    write_json(run.out / "recipe.json", recipe)
    write_json(run.out / "scores.json", scores)
    save_model(model, run.out)
    for path in [*filter(is_partial, run.out.iterdir()), run.checkpoint.path]:
        path.unlink(missing_ok=True)


def _score_on_val(run: Run, budget: TrainingBudget) -> Scores:
    """Return the scores, with the name of the split and the number of images that there was time to score."""
    dataset, reading = run.dataset, run.options.read_options()
    predictor = Predictor(
        run.model, run.distributed.device, "torch", bands=reading.bands, full_scale=reading.full_scale, check=False
    )
    scored: list[object] = []
    scores = score(predictor, dataset.val, dataset.labels, lambda example, *_: scored.append(example), budget.overdue)
    split = dataset.val_name
    if len(scored) < len(dataset.val):
        split += f", the first {len(scored)} of {len(dataset.val)}"
        log.info("Time ran out, so the scores are on %s. `agrizoo eval` scores all of them.", split)
    return scores | {"split": split, "images": len(scored)}
