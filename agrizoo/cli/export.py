"""`agrizoo export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from agrizoo.cli.options import Bands, ClassField, FullScale, Labels, Model, Network, Nodata, model_name
from agrizoo.cli.reporting import Report
from agrizoo.text import aligned, format_number


def command(
    model: Model,
    out: Annotated[Path, Option(help="A new .onnx file, or a new folder for OpenVINO.")],
    kind: Annotated[str | None, Option("--format", help="onnx, openvino or deepness. By default, from --out.")] = None,
    int8: Annotated[Path | None, Option("--int8", help="Images to calibrate int8 quantisation on.")] = None,
    labels: Labels = None,
    class_field: ClassField = None,
    bands: Bands = None,
    full_scale: FullScale = None,
    nodata: Nodata = None,
    network: Network = None,
) -> Report:
    """Export a model to ONNX, to OpenVINO, or for the QGIS plugin Deepness."""
    from agrizoo.exporting.exports import export

    reading: dict[str, Any] = {"labels": labels, "class_field": class_field, "bands": bands, "full_scale": full_scale}
    result = export(model_name(model, network), out, kind, int8=int8, nodata=nodata, **reading)
    lines = [f"Wrote {out} ({result['format']}, {result['size_mb']:.1f} MB)."]
    lines += _describe_int8(result["int8"]) if int8 else ["It gives the same results as torch."]
    return Report(result, "\n".join(lines))


def _describe_int8(cost: dict[str, Any]) -> list[str]:
    agreement = format_number(cost["agreement"], ".2%")
    summary = f"On {cost['images']} images ({cost['split']}), {agreement} of int8's results equal float32's."
    if "metric" not in cost:
        return [summary, "With labels, its accuracy would be measured too."]
    before, after, metric = cost["float32"], cost["int8"], cost["metric"]
    rows = [
        [f"iou {name}", format_number(iou), format_number(after["iou"][name])]
        for name, iou in before.get("iou", {}).items()
    ]
    return [
        summary,
        f"Scores on {after['images']} images ({after['split']}):",
        aligned(
            [["", "float32", "int8"], *rows, [metric, format_number(before[metric]), format_number(after[metric])]]
        ),
    ]
