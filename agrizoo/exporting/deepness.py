"""The ONNX model that the QGIS plugin Deepness 0.6.5 reads: it takes square tiles, and all its metadata is JSON."""

import json
import math

from torch import Tensor, nn

from agrizoo.bands import INDICES
from agrizoo.engines.graph import Normalise, for_each_class
from agrizoo.errors import UsageError
from agrizoo.imagery.windows import MARGIN
from agrizoo.models.base import Network
from agrizoo.models.segmentation.threshold import Threshold
from agrizoo.spec import ModelSpec
from agrizoo.weights.adapt import adapt, with_bands

TILE = 512


class ForDeepness(nn.Module):
    """Maps N x C x H x W values from 0 to 1 to each class's probability, or to the upscaled image."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        spec = network.spec
        if spec.task == "classification":
            raise UsageError("Deepness has no classifiers. Use --format onnx.")
        if spec.reflectance or INDICES.keys() & spec.bands:
            raise UsageError(
                "Deepness divides every value by 255, so it would give these weights wrong reflectance or indices. "
                "Use `agrizoo predict`, and open its GeoTIFF in QGIS."
            )
        self.normalise, self.network = Normalise(spec), network

    def forward(self, values: Tensor) -> Tensor:
        output = self.network(self.normalise(values))
        if self.network.spec.task == "superres":
            return self.normalise.undo(output).clamp(0, 1)  # A network overshoots at sharp edges.
        return for_each_class(output).softmax(1)


def with_camera_bands(network: Network) -> Network:
    """Give an NDVI threshold red and near infrared as its input. Their ratio survives Deepness's division by 255."""
    if isinstance(network, Threshold) and network.spec.bands == ("ndvi",):
        return adapt(network, with_bands(network.spec, None, ("red", "nir"))).eval()
    return network


def tile_for(spec: ModelSpec) -> int:
    """Return the side of the square tiles that Deepness gives the model."""
    return spec.whole or min(TILE, spec.tile)


def metadata(spec: ModelSpec) -> dict[str, str]:
    """Return the settings that Deepness loads as its default parameters."""
    tile = tile_for(spec)
    values: dict[str, object] = {"tile_size": tile, "tiles_overlap": math.ceil(100 * 2 * MARGIN / tile)}
    if spec.task == "segmentation":
        # With no threshold and no filter, Deepness takes the most probable class, as `predict` does.
        values |= {"model_type": "Segmentor", "class_names": dict(enumerate(spec.classes))}
        values |= {"seg_thresh": 0.0, "seg_small_segment": 0}
    else:
        # Deepness needs upscaled tiles that do not overlap.
        values |= {"model_type": "Superresolution", "tiles_overlap": 0}
    if spec.ground_resolution_m:
        values["resolution"] = round(100 * math.sqrt(math.prod(spec.ground_resolution_m)), 3)
    return {key: json.dumps(value) for key, value in values.items()}
