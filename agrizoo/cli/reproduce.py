"""`agrizoo reproduce`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agrizoo.bench.formats import FORMATS
from agrizoo.cli.options import Bands, ClassField, Data, Device, FullScale, Group, Labels, NoSpeed, Undrawn, model_name
from agrizoo.cli.reporting import Report


def command(
    paper: Annotated[str, Argument(help="ulku (ResLMFFNet) or ji_yang (Lap-FEHRNet).")],
    data: Data,
    out: Annotated[Path, Option(help="A new folder for the runs and the tables.")],
    model: Annotated[list[str] | None, Option(help="A network to train. Repeatable. By default, the paper's.")] = None,
    runs: Annotated[int, Option(help="The number of Ulku's folds, or of Ji & Yang's runs.")] = 5,
    epochs: Annotated[float | None, Option(help="The length of each run. By default, the paper's.")] = None,
    size: Annotated[int | None, Option(help="The side of a patch or a picture. By default, the paper's.")] = None,
    recipe: Annotated[str | None, Option(help="ulku_wheat_rust, or a JSON file of changes to the recipe.")] = None,
    no_ablations: Annotated[bool, Option("--no-ablations", help="Leave out the paper's ablations.")] = False,
    group: Group = None,
    target: Annotated[str | None, Option(help="For ulku: the class to find, if there are more than two.")] = None,
    use: Annotated[
        list[str] | None, Option(help="For ulku: the bands of one input. Repeatable. By default, RGB and NDVI.")
    ] = None,
    stride: Annotated[int | None, Option(help="For ulku: the distance between patches, to overlap them.")] = None,
    labels: Labels = None,
    class_field: ClassField = None,
    undrawn: Undrawn = None,
    bands: Bands = None,
    full_scale: FullScale = None,
    device: Device = "auto",
    no_speed: NoSpeed = False,
    resume: Annotated[bool, Option("--resume", help="Continue the study in --out.")] = False,
) -> Report:
    """Run a paper's protocol on a dataset, from the split to the tables."""
    from agrizoo.comparison.tables import comparison_table
    from agrizoo.papers.protocols import reproduce

    options: dict[str, Any] = {"models": [model_name(name) for name in model or ()], "runs": runs, "epochs": epochs}
    options |= {"size": size, "recipe": recipe, "ablations": not no_ablations, "group": group, "target": target}
    options |= {"use": use or None, "stride": stride, "labels": labels, "class_field": class_field, "bands": bands}
    options |= {"undrawn": undrawn, "full_scale": full_scale, "device": device, "resume": resume}
    if no_speed:
        options["seconds"] = None
    tables = reproduce(paper, data, out, **options)
    texts = [f"{name}\n{FORMATS['table'][1](comparison_table(document))}" for name, document in tables.items()]
    return Report(tables, "\n".join([*texts, f"The tables, plots and curves are in {out / 'tables'}."]))
