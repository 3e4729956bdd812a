"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[str, Argument(help="An architecture, released weights such as reslmffnet.canopy, or a model folder.")]
Data = Annotated[Path, Argument(help="A folder with images/ and masks/, in splits or not, and classes.txt.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Engine = Annotated[str, Option(help="openvino or torch. auto is OpenVINO on a CPU and torch on CUDA.")]
Precision = Annotated[str, Option(help="auto, float32, bfloat16 or float16.")]
Bands = Annotated[str | None, Option(help="The images' bands in order, such as blue,green,red,nir.")]
FullScale = Annotated[float | None, Option(help="The value of full brightness, such as 4095 for 12-bit images.")]
