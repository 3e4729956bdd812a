"""An OpenVINO graph in int8, through NNCF."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from typing import Any

from agrizoo.engines.conversion import serialise
from agrizoo.engines.runtime import read_graph, take_floats
from agrizoo.errors import UsageError
from agrizoo.imagery.picture import Array
from agrizoo.store.folder import Graph

_WEIGHTED = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "MatMul")


def require_nncf() -> Any:
    """Its telemetry is off, since `runtime` was imported first."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF has it look for CUDA, aloud.
    try:
        import nncf
    except ImportError:
        raise UsageError("--int8 needs NNCF. Install it with: pip install 'agrizoo[int8]'") from None
    nncf.set_log_level(logging.ERROR)
    return nncf


def quantise(graph: Graph, batches: list[Array]) -> Graph:
    nncf, model = require_nncf(), read_graph(graph)
    weighted = [op for op in model.get_ops() if op.get_type_name() in _WEIGHTED]
    if not weighted:
        raise UsageError("This model has no weights to put in int8. Export it without --int8.")
    # Normalising before the first layer, and choosing the class after the last, must stay exact.
    before = _reached(weighted, lambda op: (value.get_node() for value in op.input_values()))
    after = _reached(weighted, lambda op: (to.get_node() for out in op.outputs() for to in out.get_target_inputs()))
    outside = {op.get_friendly_name() for op in model.get_ops() if op.get_type_name() != "Constant"} - (before & after)
    take_floats(model, True)
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):  # Its progress goes to stdout.
        model = nncf.quantize(
            model,
            nncf.Dataset(batches),
            subset_size=len(batches),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.IgnoredScope(sorted(outside), validate=False),
            # Without VNNI a processor adds pairs of products in 16 bits, which full 8-bit weights would overflow.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )
    take_floats(model, False)
    return serialise(model)


def _reached(first: list[Any], neighbours: Callable[[Any], Iterable[Any]]) -> set[str]:
    names, waiting = set(), list(first)
    while waiting:
        op = waiting.pop()
        if op.get_friendly_name() not in names:
            names.add(op.get_friendly_name())
            waiting += neighbours(op)
    return names
