"""`agrizoo eval`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from agrizoo.cli.options import (
    Bands,
    ClassField,
    Data,
    Device,
    Engine,
    FullScale,
    Labels,
    Model,
    Network,
    Nodata,
    Precision,
    SplitFile,
    Undrawn,
    model_name,
)
from agrizoo.cli.reporting import Report
from agrizoo.text import aligned, format_number


def command(
    model: Model,
    data: Data,
    split: Annotated[str | None, Option(help="The split to score. By default val, or else all images.")] = None,
    split_file: SplitFile = None,
    out: Annotated[Path | None, Option(help="A new folder for the confusion matrix and images of the errors.")] = None,
    degrade: Annotated[bool, Option("--degrade", help="Also score under noise, blur and low resolution.")] = False,
    labels: Labels = None,
    class_field: ClassField = None,
    undrawn: Undrawn = None,
    bands: Bands = None,
    full_scale: FullScale = None,
    nodata: Nodata = None,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    network: Network = None,
) -> Report:
    """Score a model on a labelled dataset."""
    from agrizoo.evaluation.scoring import evaluate

    options: dict[str, Any] = {"out": out, "labels": labels, "class_field": class_field, "bands": bands}
    options |= {"full_scale": full_scale, "nodata": nodata, "engine": engine, "device": device, "precision": precision}
    options |= {"undrawn": undrawn}
    scores = evaluate(model_name(model, network), data, split, split_file=split_file, degrade=degrade, **options)
    text = f"{_table(scores)} on {scores['images']} images ({scores['split']})."
    if "refused" in scores:
        text += f"\n`predict` would refuse {100 * scores['refused']:.3g} % of them as unlike the training data."
    if degrade:
        text += f"\n\n{_degraded_table(scores)}"
    return Report(scores, text)


def _degraded_table(scores: dict[str, Any]) -> str:
    *_, metric = scores["degraded"][0]
    rows = [
        [row["degradation"], f"{row['strength']:g}", format_number(row[metric]), f"{row[metric] - scores[metric]:+.3f}"]
        for row in scores["degraded"]
    ]
    return aligned([["degradation", "strength", metric, "change"], *rows])


def _table(scores: dict[str, Any]) -> str:
    """Format the scores as a table, followed by the main score."""
    if "psnr" in scores:
        titles = {"psnr": "PSNR, dB", "ssim": "SSIM", "noise_variance": "noise variance", "snr": "SNR, dB"}
        columns = {"model": scores, "bicubic": scores["bicubic"], "original": scores["original"]}
        rows = [[title, *(format_number(each.get(key)) for each in columns.values())] for key, title in titles.items()]
        return f"{aligned([['', *columns], *rows])}\nPSNR {format_number(scores['psnr'], '.2f')} dB"
    if "iou" in scores:
        titles, summary = {"iou": "IoU", "f1": "F1"}, f"Mean IoU {format_number(scores['miou'])}"
        if "count_error" in scores:
            titles["count_error"] = "count error"
    else:
        titles = {"precision": "precision", "recall": "recall", "f1": "F1"}
        summary = f"Accuracy {format_number(scores['accuracy'])} and macro F1 {format_number(scores['macro_f1'])}"
    rows = [[name, *(format_number(scores[key].get(name)) for key in titles)] for name in scores["f1"]]
    return f"{aligned([['class', *titles.values()], *rows])}\n{summary}"
