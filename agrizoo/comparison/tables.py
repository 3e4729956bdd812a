"""The columns and the caption of a comparison."""

from typing import Any

from agrizoo.bench.formats import Document, Table
from agrizoo.text import format_number

MAX_CLASS_COLUMNS = 5
METRIC_TITLES = {"miou": "Mean IoU", "accuracy": "Accuracy", "psnr": "PSNR, dB"}
_COSTS = {"params": ("Parameters", ","), "gflops": ("GFLOPs", ".3f"), "size_mb": ("Disk MB", ".1f")}
_COSTS |= {"fps": ("FPS", ".1f")}


def score_title(document: Document) -> str:
    return METRIC_TITLES.get(document["metric"]) or f"IoU of {document['class_name']}"


def comparison_table(document: Document) -> Table:
    """Return the table of a comparison. A column that is empty in every row is left out."""
    cells = [_cells(document, row) for row in document["results"]]
    titles = [title for title in cells[0] if any(row[title] != "-" for row in cells)]
    lines = [titles, *([row[title] for title in titles] for row in cells)]
    records = [_flattened(row) for row in document["results"]]
    columns = dict.fromkeys(key for record in records for key in record)
    return Table(document, [columns | record for record in records], lines, _caption(document))


def _cells(document: Document, row: dict[str, Any]) -> dict[str, str]:
    digits = ".2f" if document["metric"] == "psnr" else ".3f"

    def interval(ends: list[float] | None, style: str) -> str:
        return " to ".join(format(end, style) for end in ends) if ends else "-"

    p_value = row["p_value"]
    return {
        "Model": row["model"],
        "Runs": str(row["runs"]) if any(each["runs"] > 1 for each in document["results"]) else "-",
        score_title(document): format(row["score"], digits),
        "SD": format_number(row["deviation"], digits),
        "95 % interval": interval(row["interval"], digits),
        "Difference": format_number(row["difference"], f"+{digits}"),
        "Its interval": interval(row["difference_interval"], f"+{digits}"),
        "p": "<0.001" if p_value is not None and p_value < 0.001 else format_number(p_value),
        **_class_cells(document, row),
        **{title: format_number(row.get(key), style) for key, (title, style) in _COSTS.items()},
        "Error": row.get("error") or "-",
    }


def _class_cells(document: Document, row: dict[str, Any]) -> dict[str, str]:
    """Return the F1 of the class that is compared, or else the IoU or recall of each class, if there are few."""
    key = "iou" if "iou" in row else "recall"
    scores = {name.casefold(): value for name, value in row.get("f1" if document["class_name"] else key, {}).items()}
    if document["class_name"]:
        return {"F1": format_number(scores[document["class_name"].casefold()])}
    names, title = list(document["results"][0].get(key, ())), "IoU" if key == "iou" else "Recall"
    shown = names if len(names) <= MAX_CLASS_COLUMNS else []
    return {f"{title}: {name}": format_number(scores.get(name.casefold())) for name in shown}


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row with one number in each cell."""
    flat = {}
    for key, value in row.items():
        if key.endswith("interval"):
            flat[f"{key}_low"], flat[f"{key}_high"] = value or (None, None)
        elif isinstance(value, dict):
            flat |= {f"{key}_{name}": each for name, each in value.items()}
        elif key == "input_shape":
            flat[key] = value and "x".join(map(str, value))
        elif key != "values":
            flat[key] = value
    return flat


def _caption(document: Document) -> str:
    rows, groups = document["results"], f" in {document['groups']} groups" if document["groups"] else ""
    sentences = [f"{document['images']} images{groups} of {document['data']} ({document['split']})."]
    if any(row["deviation"] is not None for row in rows):
        sentences.append("Scores are means over the runs, and SD is their standard deviation.")
    if len(rows) > 1:
        sentences.append(f"Differences and p-values are paired, against {rows[0]['model']}.")
    if sizes := dict.fromkeys(str(row["input_shape"][-1]) for row in rows if row.get("input_shape")):
        sentences.append(f"Costs are for one image of {' or '.join(sizes)} px.")
    if engines := dict.fromkeys(f"{row['engine']} {row['precision']}" for row in rows if row.get("fps")):
        machine = document["machine"]
        sentences.append(f"FPS is on {machine['gpu'] or machine['processor']}, with {' or '.join(engines)}.")
    for name, scores in document.get("pictures", {}).items():
        psnr = f", and a PSNR of {scores['psnr']:.2f} dB" if scores["psnr"] else ""
        noise = f"a noise variance of {scores['noise_variance']:.0f}, an SNR of {scores['snr']:.2f} dB"
        sentences.append(f"The {name} pictures have {noise}{psnr}.")
    return " ".join([*sentences, *document["warnings"]])
