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
Data = Annotated[Path, Argument(help="A labelled folder, in splits or not, or a GeoTIFF with --labels.")]
Labels = Annotated[Path | None, Option(help="Polygons or a mask, where DATA is a GeoTIFF; or a COCO file.")]
ClassField = Annotated[str | None, Option(help="The polygons' attribute that names their class.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Engine = Annotated[str, Option(help="openvino or torch. auto is OpenVINO on a CPU and torch on CUDA.")]
Precision = Annotated[str, Option(help="auto, float32, bfloat16 or float16. An int8 export is int8.")]
Bands = Annotated[str | None, Option(help="The images' bands in order, such as blue,green,red,nir.")]
FullScale = Annotated[float | None, Option(help="The value of full brightness, such as 4095 for 12-bit images.")]


def model_name(model: str, network: str | None = None) -> str:
    """Register the user's own networks among the two, and return the model's name. Only this ever runs their code."""
    is_own = re.search(r"\.py(:[^/\\]*)?$", model)
    if network is None and not is_own:
        return model
    from agrizoo.weights.register import register_file

    if network is not None:
        register_file(network)
    return register_file(model) if is_own else model
