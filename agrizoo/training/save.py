"""The last stage of a training run: score the model, and write its folder."""

import json
from dataclasses import asdict, replace

from agrizoo.datasets.split_files import SPLIT_FILE
from agrizoo.engines.base import device_name
from agrizoo.evaluation.cautions import cautions
from agrizoo.evaluation.metrics import MAIN_METRIC, Scores
from agrizoo.evaluation.scoring import CHOSEN_ON, as_scores, score
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log
from agrizoo.spec import NODATA
from agrizoo.store.folder import checksum
from agrizoo.text import csv_text
from agrizoo.training import provenance
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.domain import MIN_IMAGES, measure_domain
from agrizoo.training.fit import FitResult
from agrizoo.training.monitor import best_point
from agrizoo.training.prepare import Run
from agrizoo.weights.save import round_for_storage, save_model, to_bytes
from agrizoo.writing import is_partial, write_csv, write_json

MIN_SCORED = 32
"""A timed run scores at least this many examples, and one of each class, even if its time has run out."""


def save_run(run: Run, result: FitResult) -> None:
    """Score the weights as they will be stored, write the model and its records, and delete the checkpoint."""
    model, dataset = run.model, run.dataset
    if run.recipe.round_weights:
        round_for_storage(model)
    curve, metric = result.state.curve, MAIN_METRIC[model.spec.task]
    best_step = best_point(curve, metric, run.recipe.best_by)["step"] if run.recipe.keep_best else None
    scores = _score_on_val(run, result.budget) if run.validation.examples else _held_out_scores(run, result)
    found = [*result.warnings, *scores["warnings"]]
    for warning in found:
        log.warning("Warning: %s", warning)
    scores["warnings"] = run.validation.warnings + found
    if best_step is not None:
        scores["split"] += CHOSEN_ON
        log.info("Keeping the weights of step %d. Their scores on val are a little too high.", best_step)
    domain = measure_domain(model, dataset, overdue=result.budget.overdue)
    if domain is None and model.spec.task != "superres":
        log.info("There are fewer than %d training images, so the model will not check its inputs.", MIN_IMAGES)
    recipe = json.loads(json.dumps(asdict(replace(run.recipe, steps=result.state.steps, epochs=None))))
    parents = {"Starting weights": run.initial.model.spec.about, **result.teachers}
    if run.teacher is not None:
        parents["Teacher"] = run.teacher.spec.about
    device = device_name(run.distributed.device)
    if run.distributed.size > 1:
        device += f", {run.distributed.size} processes"
    flags = run.options.as_flags() | {"folds": run.fold.total if run.fold else None}
    record = {
        "command": provenance.command(run.initial.name, dataset.name, flags),
        "start": "pretrained" if run.initial.pretrained else "random",
        "recipe": recipe,
        "minutes": round(result.budget.elapsed() / 60, 1),
        "device": device,
        "precision": result.precision,
        "run": run.digest,
    }
    if best_step is not None:
        record |= {"best_step": best_step, "chosen_on": dataset.name}
    if scores["warnings"]:
        record["warnings"] = scores["warnings"]
    model.spec = replace(
        model.spec,
        trained=True,
        about=provenance.inherit_about(run.about, parents, f"{dataset.size_in_words} of {dataset.name}."),
        scores=as_scores(scores, dataset.name, scores["split"]),
        training=provenance.lineage(run.initial.model.spec) | record,
        sha256=checksum(to_bytes(model)),
        domain=domain,
        seen=run.validation.seen,
    )
    write_csv(run.out / "curves.csv", csv_text([dict.fromkeys(curve[-1]) | point for point in curve]))
    provenance.write_curves(run.out / "curves.png", curve, metric, best_step)
    write_csv(run.out / SPLIT_FILE, run.split)
    write_json(run.out / "recipe.json", recipe)
    write_json(run.out / "scores.json", scores)
    save_model(model, run.out)
    for path in [*filter(is_partial, run.out.iterdir()), run.checkpoint.path]:
        path.unlink(missing_ok=True)


def _score_on_val(run: Run, budget: TrainingBudget) -> Scores:
    """Return the scores, with the name of the split, the number of images that were scored, and any warnings."""
    examples, split, options = run.validation.examples, run.validation.name, run.options
    predictor = Predictor(
        run.model,
        run.distributed.device,
        "torch",
        bands=options.bands,
        full_scale=options.full_scale,
        nodata=options.nodata,
        check=False,
    )
    scored: list[object] = []

    def enough() -> bool:
        return len(scored) >= max(MIN_SCORED, len(run.dataset.classes)) and budget.overdue()

    scores = score(predictor, examples, run.dataset.labels, lambda example, *_: scored.append(example), enough)
    if len(scored) < len(examples) and enough():
        split += f", a random sample of {len(scored)} of {len(examples)}"
        log.info("Time ran out, so the scores are on %s. `agrizoo eval` scores all of them.", split)
    if run.recipe.few_labels:  # A score on few images must not be quoted without their number.
        split += f", {len(scored)} {'blocks' if examples[0].window else 'images'}"
    if run.dataset.labels.default_class == NODATA:
        split += ", marked pixels only"
    return scores | {"split": split, "images": len(scored), "warnings": cautions(scores)}


def _held_out_scores(run: Run, result: FitResult) -> Scores:
    """Return the scores of a run that has no `val` split, or none with the reason."""
    if isinstance(result.held_out, str):
        warning = f"There are too few labels to score the model, so it learned from them all. {result.held_out}"
        return {"split": "none", "images": 0, "warnings": [warning]}
    scores: Scores = result.held_out | {"warnings": cautions(result.held_out)}
    if run.validation.train_was_seen:
        scores["split"] += ", seen in training"
        scores["warnings"].append(
            "The scores may be too high: the starting weights or the teacher were trained on these images, and "
            "perhaps on the labels that were held out. Start from weights that have not seen them, or add a val split."
        )
    return scores
