"""What `eval --out` writes: the scores, the confusion matrix, and pictures of hits, misses and false alarms."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from agrizoo.datasets.examples import Example
from agrizoo.errors import OutputError
from agrizoo.evaluation.metrics import Scores
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.render import as_photo, write_jpeg
from agrizoo.inference.results import Classification
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.text import csv_lines, csv_text
from agrizoo.writing import new_folder, replacing, write_json, write_text

# Okabe and Ito's colours, which colour-blind readers can tell apart.
KEY = {"hit": "#009e73", "miss": "#56b4e9", "false alarm": "#d55e00", "wrong class": "#f0e442", "no label": "#808080"}
HITS_A_CLASS = 8
MAX_LABELLED = 30


@contextmanager
def open_report(out: Path, data: Path, spec: ModelSpec) -> Iterator[EvalReport]:
    if out.resolve().is_relative_to(data.resolve()):
        raise OutputError(f"{out} is inside the set, where its pictures would be taken for data. Choose another.")
    with new_folder(out) as partial:
        yield EvalReport(partial, spec)


class EvalReport:
    """Is shown each example as it is scored."""

    def __init__(self, out: Path, spec: ModelSpec) -> None:
        self.out, self.spec, self.count = out, spec, 0
        self.rows: list[dict[str, Any]] = []
        self.hits: Counter[str] = Counter()

    def __call__(self, example: Example, scene: PreparedImage, truth: Any, predicted: Any) -> None:
        self.count += 1
        name, photo = f"{self.count:04}-{example.image.stem[:60]}.jpg", as_photo(scene)
        if isinstance(predicted, Classification):
            self._classified(example, photo, truth, predicted, name)
        elif isinstance(predicted, PreparedImage):
            panels = {"bicubic": as_photo(truth), self.spec.architecture: as_photo(predicted), "true": photo}
            write_jpeg(_side_by_side(panels), self.out / "pictures" / name)
        else:
            write_jpeg(_with_outcomes(photo, truth, predicted), self.out / "pictures" / name)

    def _classified(self, example: Example, photo: Image.Image, truth: str, result: Classification, name: str) -> None:
        """A miss of one class is a false alarm of another, so each mistake is one picture that names both."""
        chance, hit = result.scores[result.label], truth == result.label
        self.rows.append({"file": str(example.image), "true": truth, "predicted": result.label, "score": chance})
        self.hits[truth] += hit
        if not hit or self.hits[truth] <= HITS_A_CLASS:
            photo.thumbnail((512, 512))
            caption = f"true: {truth}\npredicted: {result.label} ({chance:.0%})"
            write_jpeg(_side_by_side({caption: photo}), self.out / ("hits" if hit else "mistakes") / name)

    def finish(self, scores: Scores) -> None:
        if counts := scores.get("confusion"):
            classes = list(scores["f1"])
            rows = ([name, *row] for name, row in zip(classes, counts, strict=True))
            write_text(self.out / "confusion.csv", csv_lines([["true \\ predicted", *classes], *rows]))
            write_confusion(self.out / "confusion.png", classes, np.array(counts))
        if self.rows:
            write_text(self.out / "predictions.csv", csv_text(self.rows))
        write_json(self.out / "scores.json", scores)


def outcomes(truth: Mask, predicted: Mask) -> dict[str, Any]:
    """Where each entry of `KEY` holds. The first class is the background."""
    labelled, wrong = truth != NODATA, truth != predicted
    return {
        "hit": labelled & ~wrong & (truth > 0),
        "miss": labelled & wrong & (predicted == 0),
        "false alarm": wrong & (truth == 0),
        "wrong class": labelled & wrong & (truth > 0) & (predicted > 0),
        "no label": ~labelled,
    }


def _with_outcomes(photo: Image.Image, truth: Mask, predicted: Mask) -> Image.Image:
    tinted = photo.point(lambda value: value // 2)
    for outcome, where in outcomes(truth, predicted).items():
        tinted.paste(KEY[outcome], mask=Image.fromarray(where * np.uint8(200)))
    sheet = _side_by_side({"": photo, " ": tinted})
    pen, left = ImageDraw.Draw(sheet), 4.0
    for outcome, colour in KEY.items():
        pen.text((left, 8), outcome, colour, font_size=14)
        left += pen.textlength(outcome, font_size=14) + 12
    return sheet


def _side_by_side(panels: dict[str, Image.Image]) -> Image.Image:
    """Pictures of one size, each under its caption."""
    width, height = next(iter(panels.values())).size
    sheet = Image.new("RGB", (max(360, len(panels) * width), height + 36))
    for index, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (index * width, 36))
        ImageDraw.Draw(sheet).text((index * width + 4, 2), caption, "white", font_size=13)
    return sheet


def write_confusion(path: Path, classes: Sequence[str], counts: NDArray[np.int64]) -> None:
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    side = 3.5 + 0.45 * min(len(classes), MAX_LABELLED)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true", title="Per cent of each true class")
    if len(classes) <= MAX_LABELLED:
        names = [name[:30] for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for (row, column), share in np.ndenumerate(shares):
            if counts[row, column]:
                axes.text(
                    column, row, f"{100 * share:.1f}", ha="center", va="center", color="w" if share > 0.5 else "k"
                )
    write_figure(figure, path)


def write_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The table beside it has the names in full.
        figure.savefig(partial, format="png", dpi=110)
