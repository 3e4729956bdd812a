"""The two sets of pictures in Ji & Yang 2025: the originals, and those that LapSRN rebuilds from small copies."""

import re
from functools import partial
from pathlib import Path

from PIL import Image

from agrizoo.bands import RGB
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import EVERYTHING, Example, for_each
from agrizoo.datasets.groups import read_groups
from agrizoo.datasets.labels import scan_labels
from agrizoo.datasets.split_files import SPLIT_FILE, split_text
from agrizoo.evaluation.seen import Fingerprints
from agrizoo.evaluation.selection import choose_split
from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage, prepare, resample, resampled
from agrizoo.imagery.search import find_images
from agrizoo.imagery.sources import read_image
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log
from agrizoo.papers.parts import deal
from agrizoo.papers.study import Study
from agrizoo.papers.twins import group_twins
from agrizoo.writing import new_folder, write_csv

GROUPS = "groups.csv"


def write_originals(study: Study, out: Path) -> None:
    """Split the pictures, and write each as a square 8-bit PNG. `split.csv` lists the files that they came from."""
    found = find_set(study.data, "classification")
    _, examples = choose_split(found, study.data, EVERYTHING)
    fingerprints = Fingerprints(study.bands)
    distinct = dict(zip(for_each(examples, fingerprints.of, "Reading"), examples, strict=True))
    if copies := len(examples) - len(distinct):
        log.info("Exact copies of other pictures, which are left out: %d.", copies)
    examples = list(distinct.values())
    labels = scan_labels(found, examples)
    if study.group:
        groups: dict[Example, str] | None = read_groups(study.group, study.data)(examples)
    else:
        groups = group_twins(examples, study.data, partial(_read, study))
    [parts] = deal(examples, groups, 1)
    log.info("%d pictures: %s.", len(examples), ", ".join(f"{len(each)} {part}" for part, each in parts.items()))
    part_of = {example: part for part, each in parts.items() for example in each}
    with new_folder(out) as draft:

        def write(numbered: tuple[int, Example]) -> Example:
            number, example = numbered
            image = _read(study, example)
            name = labels.classes[int(labels.read(example, image))]  # type: ignore[arg-type]
            folder = draft / part_of[example] / re.sub(r"^\.|[/\\]", "_", name)
            path = folder / f"{number:05}-{example.image.stem[:60]}.png"
            values = resampled(image, (study.size, study.size), (0,) * len(RGB))
            _write((255 * values).round().clip(0, 255).astype("uint8"), path)
            return Example(path)

        written = for_each(list(enumerate(examples, 1)), write, "Resizing")
        write_csv(draft / SPLIT_FILE, split_text(parts, study.data, groups))
        if groups:
            new_groups = {new: groups[old] for new, old in zip(written, examples, strict=True)}
            write_csv(draft / GROUPS, split_text({EVERYTHING: written}, draft, new_groups))


def _read(study: Study, example: Example) -> PreparedImage:
    return prepare(example.read(study.bands), RGB, study.full_scale)


def write_rebuilt(upscaler: Predictor, originals: Path, out: Path) -> None:
    """Shrink each picture bicubically by the upscaler's factor, and write what the upscaler makes of it."""
    with new_folder(out) as draft:

        def write(path: Path) -> None:
            pixels = read_image(path).pixels
            small = resample(pixels, (len(pixels) // upscaler.spec.scale,) * 2)
            _write(upscaler(small).image, draft / path.relative_to(originals))

        for_each(find_images(originals), write, "Rebuilding")


def _write(pixels: Array, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
