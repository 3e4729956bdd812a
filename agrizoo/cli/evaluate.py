"""`agrizoo eval`."""

from typing import Annotated

from typer import Option

from agrizoo.cli.options import Bands, Data, Device, Engine, FullScale, Model, Network, Precision, model_name
from agrizoo.cli.reporting import Report
from agrizoo.text import aligned, figure


def command(
    model: Model,
    data: Data,
    split: Annotated[str | None, Option(help="The split to score. By default val, or else everything.")] = None,
    bands: Bands = None,
    full_scale: FullScale = None,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    network: Network = None,
) -> Report:
    """Score a model on a labelled folder."""
    from agrizoo.training.evaluation import evaluate

    model = model_name(model, network)
    scores = evaluate(
        model, data, split, bands=bands, full_scale=full_scale, engine=engine, device=device, precision=precision
    )
    rows = ([name, figure(iou), figure(scores["f1"][name])] for name, iou in scores["iou"].items())
    summary = f"Mean IoU {figure(scores['miou'])} on {scores['images']} images ({scores['split']})."
    return Report(scores, f"{aligned([['class', 'IoU', 'F1'], *rows])}\n{summary}")
