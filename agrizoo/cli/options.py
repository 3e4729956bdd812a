"""Arguments and options that several commands take."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(help="An architecture, released weights, a saved or exported folder, hf-hub:org/repo or file.py:factory."),
]
Network = Annotated[str | None, Option(help="file.py:factory, for a model that was saved from your own network.")]
Data = Annotated[Path, Argument(help="A labelled folder, with or without splits, or a GeoTIFF with --labels.")]
Labels = Annotated[Path | None, Option(help="A COCO file or, if DATA is a GeoTIFF, its drawn shapes or mask.")]
ClassField = Annotated[str | None, Option(help="The attribute that holds the class of each shape.")]
Undrawn = Annotated[str | None, Option(help="What lies outside all drawn shapes: background or unknown.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Engine = Annotated[str, Option(help="openvino or torch. auto is OpenVINO on a CPU and torch on CUDA.")]
Precision = Annotated[str, Option(help="auto, float32, bfloat16 or float16. An int8 export runs in int8.")]
Bands = Annotated[str | None, Option(help="The bands of the images in order, such as blue,green,red,nir.")]
FullScale = Annotated[float | None, Option(help="The value of full brightness, such as 4095 for 12-bit images.")]
Nodata = Annotated[float | None, Option(help="The value of pixels without data, or nan for none.")]
Group = Annotated[
    str | None, Option(help="Keep alike images together: a regular expression for their names, or a CSV file.")
]
SplitFile = Annotated[Path | None, Option(help="A split.csv, or a run that has one, in place of the data's splits.")]
NoSpeed = Annotated[bool, Option("--no-speed", help="Do not time the models.")]


def model_name(model: str, network: str | None = None) -> str:
    """Register any `file.py:factory` in the two arguments, and return the model's name.

    This is the only place where the command line runs a user's code.
    """
    is_custom = re.search(r"\.py(:[^/\\]*)?$", model)
    if network is None and not is_custom:
        return model
    from agrizoo.weights.register import register_file

    if network is not None:
        register_file(network)
    return register_file(model) if is_custom else model
