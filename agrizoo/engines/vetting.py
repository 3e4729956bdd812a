"""An exported graph is someone's file, so it is looked over before OpenVINO compiles it."""

import math

from agrizoo.engines.runtime import read_graph
from agrizoo.errors import WeightsError, first_line
from agrizoo.store.folder import Graph, ModelFolder

SIDE = 64
MOST_CHANNELS = 2048
"""At the size of the largest map that a network makes of its input."""
MOST_ENLARGED = 8
_ENDLESS = ("Loop", "TensorIterator", "If")


def vetted_graph(folder: ModelFolder) -> Graph:
    graph, spec = folder.read_graph(), folder.spec
    side = spec.resize.size if spec.resize else SIDE
    try:
        model = read_graph(graph)
        model.reshape([1, side, side, len(spec.bands)])
    except RuntimeError as error:
        cause = first_line(str(error).strip().rpartition("\n")[2])
        raise WeightsError(f"{folder.path}: OpenVINO cannot read it ({cause}). Export it again here.") from error
    most = len(graph.weights) + MOST_CHANNELS * (MOST_ENLARGED * min(side, SIDE)) ** 2
    for op in model.get_ops():
        shapes = (output.get_partial_shape() for output in op.outputs())
        if op.get_type_name() in _ENDLESS or any(s.is_static and math.prod(s.to_shape()) > most for s in shapes):
            raise WeightsError(
                f"{folder.path}: its graph has a loop or a huge map, which no export has. Export it again."
            )
    return graph
