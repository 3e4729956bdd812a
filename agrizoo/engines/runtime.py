"""OpenVINO, with its telemetry off. Nothing else imports it."""

import sys
from functools import cache
from typing import Any

# Importing OpenVINO reports usage, unless this package cannot be imported: then it uses a stub that does nothing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as openvino  # noqa: E402


@cache
def core() -> Any:
    return openvino.Core()


def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16, through AMX or AVX-512."""
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
