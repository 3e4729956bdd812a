"""Write the files of `eval --out`: the scores, the confusion matrix, and images of hits, misses and false alarms."""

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
from agrizoo.imagery.colours import background_class
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.render import as_photo, write_jpeg
from agrizoo.inference.results import Classification
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.text import csv_lines, csv_text
from agrizoo.writing import new_folder, replacing, write_csv, write_json

# Okabe and Ito's colours, which colour-blind readers can tell apart.
OUTCOME_COLOURS = {
    "hit": "#009e73",
    "miss": "#56b4e9",
    "false alarm": "#d55e00",
    "wrong class": "#f0e442",
    "no label": "#808080",
}
MAX_HITS_PER_CLASS = 8
MAX_LABELLED = 30


@contextmanager
def open_report(out: Path, data: Path, spec: ModelSpec) -> Iterator[EvalReport]:
    """Yield a report whose files appear in the new folder `out` only when the block ends without an error."""
    if out.resolve().is_relative_to(data.resolve()):
        raise OutputError(f"{out} is inside the dataset, where its images would be read as data. Choose another.")
    with new_folder(out) as partial:
        yield EvalReport(partial, spec)


class EvalReport:
    """A scoring callback that draws each example's result."""

    def __init__(self, out: Path, spec: ModelSpec) -> None:
        self.out, self.spec, self.count = out, spec, 0
        self.rows: list[dict[str, Any]] = []
        self.hits: Counter[str] = Counter()

    def __call__(self, example: Example, image: PreparedImage, truth: Any, predicted: Any) -> None:
        self.count += 1
        name, photo = f"{self.count:04}-{example.image.stem[:60]}.jpg", as_photo(image)
        if isinstance(predicted, Classification):
            self._classified(example, photo, truth, predicted, name)
        elif isinstance(predicted, PreparedImage):
            panels = {"bicubic": as_photo(truth), self.spec.architecture: as_photo(predicted), "true": photo}
            write_jpeg(_side_by_side(panels), self.out / "pictures" / name)
        else:
            found = outcomes(truth, predicted, background_class(self.spec.classes))
            write_jpeg(_with_outcomes(photo, found), self.out / "pictures" / name)

    def _classified(self, example: Example, photo: Image.Image, truth: str, result: Classification, name: str) -> None:
        """Record a classifier's result. Draw every mistake, and the first few correct results of each class."""
        probability, hit = result.scores[result.label], truth == result.label
        self.rows.append({"file": str(example.image), "true": truth, "predicted": result.label, "score": probability})
        if hit:
            self.hits[truth] += 1
        if not hit or self.hits[truth] <= MAX_HITS_PER_CLASS:
            photo.thumbnail((512, 512))
            caption = f"true: {truth}\npredicted: {result.label} ({probability:.0%})"
            write_jpeg(_side_by_side({caption: photo}), self.out / ("hits" if hit else "mistakes") / name)

    def finish(self, scores: Scores) -> None:
        """Write the scores and the tables."""
        if counts := scores.get("confusion"):
            classes = list(scores["f1"])
            rows = ([name, *row] for name, row in zip(classes, counts, strict=True))
            write_csv(self.out / "confusion.csv", csv_lines([["true \\ predicted", *classes], *rows]))
            write_confusion(self.out / "confusion.png", classes, np.array(counts))
        if self.rows:
            write_csv(self.out / "predictions.csv", csv_text(self.rows))
        write_json(self.out / "scores.json", scores)


def outcomes(truth: Mask, predicted: Mask, background: int) -> dict[str, Any]:
    """Return the pixels with each outcome in `OUTCOME_COLOURS`."""
    labelled, wrong = truth != NODATA, truth != predicted
    return {
        "hit": labelled & ~wrong & (truth != background),
        "miss": labelled & wrong & (predicted == background),
        "false alarm": wrong & (truth == background),
        "wrong class": labelled & wrong & (truth != background) & (predicted != background),
        "no label": ~labelled,
    }


def _with_outcomes(photo: Image.Image, found: dict[str, Any]) -> Image.Image:
    tinted = photo.point(lambda value: value // 2)
    for outcome, where in found.items():
        tinted.paste(OUTCOME_COLOURS[outcome], mask=Image.fromarray(np.where(where, np.uint8(200), np.uint8(0))))
    sheet = _side_by_side({"": photo, " ": tinted})
    pen, left = ImageDraw.Draw(sheet), 4.0
    for outcome, colour in OUTCOME_COLOURS.items():
        pen.text((left, 8), outcome, colour, font_size=14)
        left += pen.textlength(outcome, font_size=14) + 12
    return sheet


def _side_by_side(panels: dict[str, Image.Image]) -> Image.Image:
    """Join images of one size in a row, each under its caption."""
    width, height = next(iter(panels.values())).size
    sheet = Image.new("RGB", (max(360, len(panels) * width), height + 36))
    for index, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (index * width, 36))
        ImageDraw.Draw(sheet).text((index * width + 4, 2), caption, "white", font_size=13)
    return sheet


def write_confusion(path: Path, classes: Sequence[str], counts: NDArray[np.int64]) -> None:
    """Draw a confusion matrix, with each row in per cent."""
    fractions = counts / np.maximum(1, counts.sum(1, keepdims=True))
    side = 3.5 + 0.45 * min(len(classes), MAX_LABELLED)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true", title="Per cent of each true class")
    if len(classes) <= MAX_LABELLED:
        names = [name[:30] for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for (row, column), fraction in np.ndenumerate(fractions):
            if counts[row, column]:
                axes.text(
                    column, row, f"{100 * fraction:.1f}", ha="center", va="center", color="w" if fraction > 0.5 else "k"
                )
    write_figure(figure, path)


def write_figure(figure: Figure, path: Path) -> None:
    """Write a matplotlib figure as a PNG file."""
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The table beside it has the names in full.
        figure.savefig(partial, format="png", dpi=110)
