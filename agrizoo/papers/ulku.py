"""The protocol of Ulku 2024: fixed patches, one class against the rest, five folds, and colour against NDVI."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agrizoo import bands as band_names
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import EVERYTHING, Example, for_each
from agrizoo.datasets.groups import read_groups
from agrizoo.datasets.labels import Labels, scan_labels
from agrizoo.datasets.split_files import split_text
from agrizoo.datasets.splits import as_one_block, in_blocks
from agrizoo.errors import DatasetError, UsageError, require_choice
from agrizoo.evaluation.selection import choose_split
from agrizoo.files import FilePath
from agrizoo.imagery.sources import open_image
from agrizoo.log import log
from agrizoo.papers.parts import deal
from agrizoo.papers.patches import Patch, PatchCutter
from agrizoo.papers.study import Study, Tables, Variant
from agrizoo.writing import new_folder, write_csv

MODELS = ("reslmffnet", "lmffnet", "unetformer", "enet", "fassdnet", "dfanet", "fsfnet", "segnet", "unet")
_DEEPER = {"depths 3 and 12": {"depths": [3, 12]}, "depths 5 and 8": {"depths": [5, 8]}}
_ARGUMENTS: Mapping[str, Mapping[str, Mapping[str, object]]] = {
    "reslmffnet": {**{f"dropout {rate}": {"dropout": rate} for rate in (0.3, 0.7)}, **_DEEPER},
    "lmffnet": {**{f"dropout {rate}": {"dropout": rate} for rate in (0.3, 0.5, 0.7)}, **_DEEPER},
}
_RECIPES: Mapping[str, Mapping[str, Mapping[str, object]]] = {
    "reslmffnet": {"L2 0.001": {"l2": 1e-3}, "L2 0.0001": {"l2": 1e-4}, "scaled by 5 %": {"scale": [0.95, 1.05]}}
}
"""With `_ARGUMENTS`, the rows of the paper's Tables 6 to 9."""


def run(
    study: Study,
    target: str | None = None,
    use: Sequence[str | Sequence[str]] | None = None,
    stride: int | None = None,
    labels: FilePath | None = None,
    class_field: str | None = None,
    undrawn: str | None = None,
) -> Tables:
    """Return a table of the models for each input, and a table of the ablations on the first input."""
    if stride is not None and not 1 <= stride <= study.size:
        raise UsageError(f"--stride must be from 1 to the side of a patch, which is {study.size}.")
    found = find_set(study.data, "segmentation", labels, class_field)
    _, examples = choose_split(found, study.data, EVERYTHING)
    scanned = scan_labels(found, in_blocks(examples), undrawn=undrawn)
    target, inputs = _choose_target(scanned, target), _choose_inputs(examples[0], study, use)
    patches = study.out / "patches"
    if not patches.exists():
        with new_folder(patches) as draft:
            cutter = PatchCutter(
                inputs={draft / name: bands for name, bands in inputs.items()},
                labels=scanned,
                target=target,
                size=study.size,
                stride=stride or study.size,
                bands=study.bands,
                full_scale=study.full_scale,
            )
            _cut_and_split(study, examples, cutter, draft)
    splits = [patches / f"fold{number}.csv" for number in range(1, study.runs + 1)]

    def table(name: str, variants: Sequence[Variant], data: Path) -> Tables:
        bands = inputs[data.name]
        runs = {
            variant.title: [
                study.train(variant, data, seed, split_file=split, bands=bands) for seed, split in enumerate(splits)
            ]
            for variant in variants
        }
        group = patches / "groups.csv" if study.group else None
        tables = study.compare(name, runs, data, split_file=splits[0], group=group, class_name=target, bands=bands)
        if stride and stride < study.size and not study.group:
            tables[name]["warnings"].append("Test patches overlap training patches, so the scores are too high.")
        return tables

    tables: Tables = {}
    main = [Variant(model) for model in study.models]
    for name in inputs:
        tables |= table(name, main, patches / name)
    if study.ablations and (ablations := [row for variant in main for row in _ablations(variant)]):
        tables |= table("ablations", ablations, patches / next(iter(inputs)))
    return tables


def _ablations(variant: Variant) -> list[Variant]:
    """Return the model and its ablations, or nothing if the paper has none of it."""
    model, architecture = variant.model, variant.architecture
    rows = [Variant(model, change, arch_args=each) for change, each in _ARGUMENTS.get(architecture, {}).items()]
    rows += [Variant(model, change, recipe=each) for change, each in _RECIPES.get(architecture, {}).items()]
    return [variant, *rows] if rows else []


def _choose_target(labels: Labels, target: str | None) -> str:
    if target is None:
        if len(labels.classes) > 2:
            raise UsageError(f"Each task is one class against the rest. Give --target: {', '.join(labels.classes)}.")
        return labels.classes[1]
    classes = {name.casefold(): name for name in labels.classes}
    require_choice("class", target.casefold(), classes)
    return classes[target.casefold()]


def _choose_inputs(
    example: Example, study: Study, use: Sequence[str | Sequence[str]] | None
) -> dict[str, tuple[str, ...]]:
    """Return the name and the bands of each input. By default these are RGB, or else all the bands, and NDVI."""
    if use:
        inputs = [band_names.parse(bands) for bands in ([use] if isinstance(use, str) else use)]
    else:
        stored = open_image(example.raster or example.image, study.bands).layout.names
        inputs = [band_names.RGB if set(band_names.RGB) <= set(stored) else stored]
        if "ndvi" in stored or set(band_names.INDICES["ndvi"]) <= set(stored):
            inputs.append(("ndvi",))
        else:
            log.info("There is no NDVI table, because the bands are %s. --bands names them.", ", ".join(stored))
    return {"-".join("".join(filter(str.isalnum, band)) for band in bands): bands for bands in inputs}


def _cut_and_split(study: Study, examples: list[Example], cutter: PatchCutter, folder: Path) -> None:
    """Write the patches, a split file for each fold and, if images are grouped, the group of each patch."""
    sources = [as_one_block(example) for example in examples]
    source_groups = read_groups(study.group, study.data)(sources) if study.group else None
    cutter.make_folders()
    numbered = list(enumerate(sources, 1))
    cut = for_each(numbered, lambda each: cutter.cut(each[1], each[0]), "Cutting patches")
    data = next(iter(cutter.inputs))
    patches: dict[Example, Patch] = {Example(data / "images" / patch.name): patch for each in cut for patch in each}
    if not patches:
        raise DatasetError(f"{study.data} has no labelled image with sides of {study.size} px. Give a smaller --size.")
    groups = {example: source_groups[patch.source] for example, patch in patches.items()} if source_groups else None
    for number, parts in enumerate(deal(list(patches), groups, study.runs), 1):
        for part in ("train", "test"):
            if not any(patches[example].has_target for example in parts[part]):
                raise DatasetError(f"No patch of the {part} part has any {cutter.target}. Label more of it.")
        write_csv(folder / f"fold{number}.csv", split_text(parts, data, groups))
    if groups:
        write_csv(folder / "groups.csv", split_text({EVERYTHING: list(patches)}, data, groups))
    log.info("%d patches: %s.", len(patches), ", ".join(f"{len(each)} {part}" for part, each in parts.items()))
