"""`agrizoo train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from agrizoo.cli.options import Bands, Data, Device, FullScale, Model, Network, model_name
from agrizoo.cli.reporting import Report
from agrizoo.text import aligned, figure


def command(
    model: Model,
    data: Data,
    out: Annotated[Path, Option(help="A new folder for the trained model.")],
    epochs: Annotated[float | None, Option(help="Train on the pixels this many times.")] = None,
    minutes: Annotated[float | None, Option(help="Fit the whole run into this time.")] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start from fresh weights.")] = False,
    recipe: Annotated[Path | None, Option(help="A JSON file of training settings.")] = None,
    about: Annotated[Path | None, Option(help="A JSON file with trained_on, limits, license and credit.")] = None,
    bands: Bands = None,
    full_scale: FullScale = None,
    device: Device = "auto",
    seed: Annotated[int, Option(help="Of the fresh weights, the crops and the dropout.")] = 0,
    network: Network = None,
) -> Report:
    """Train or fine-tune on a labelled folder."""
    from agrizoo.training.run import train

    spec = train(
        model_name(model, network),
        data,
        out,
        epochs=epochs,
        minutes=minutes,
        scratch=scratch,
        recipe=recipe,
        about=about,
        bands=bands,
        full_scale=full_scale,
        device=device,
        seed=seed,
    ).spec
    scores = aligned(
        [["class", "IoU"], *([s.class_name or "", figure(s.value)] for s in spec.scores if s.metric == "iou")]
    )
    return Report({"folder": str(out), **asdict(spec)}, f"{scores}\nSaved in {out}.")
