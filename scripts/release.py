"""Copy a finished run into the package as released weights, or join released weights into a network of two parts.

python scripts/release.py ARCH.TAG RUN [--about FILE] [--score NAME DATA] [--resolution FINEST COARSEST]
python scripts/release.py ARCH.TAG --about FILE --score NAME DATA
python scripts/release.py ARCH.TAG [RUN ...] --statistics DATA [--view VIEW] [--margin FACTOR]
python scripts/release.py ARCH.TAG [RUN ...] --seen DATA [DATA ...]

`--statistics` measures the train split of DATA for the input check. Without RUN, it does so for the released weights.
`--seen` adds the train split of each DATA, or all its images if it has none, to the record of training images.
The tag must be in the catalogue. Run scripts/write_cards.py afterwards.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import agrizoo
from agrizoo import registry
from agrizoo.datasets.discover import find_image_set, find_set
from agrizoo.datasets.examples import EVERYTHING, ReadOptions
from agrizoo.datasets.labels import scan_labels
from agrizoo.datasets.splits import split_train_val
from agrizoo.evaluation.scoring import as_scores
from agrizoo.evaluation.seen import Fingerprints, join_records
from agrizoo.files import read_record
from agrizoo.models.base import Network
from agrizoo.spec import About
from agrizoo.store.folder import BUNDLED, CARD, WEIGHTS, checksum
from agrizoo.training.data import TrainingSet
from agrizoo.training.domain import MARGIN, VIEWS, measure_domain
from agrizoo.training.provenance import inherit_about
from agrizoo.training.recipe import read_recipe
from agrizoo.weights.save import to_bytes


def joined(name: str, parts: dict[str, str]) -> Network:
    """Build a network from the released weights of its parts. It has the classes of the last part."""
    loaded = {module: agrizoo.create_model(part) for module, part in parts.items()}
    model = agrizoo.create_model(name, classes=list(loaded.values())[-1].spec.classes).eval()
    for module, part in loaded.items():
        model.get_submodule(module).load_state_dict(part.state_dict())
    about = inherit_about(About(), {parts[module]: part.spec.about for module, part in loaded.items()}, "")
    seen = join_records(*(part.spec.seen for part in loaded.values()))
    model.spec = replace(model.spec, trained=True, about=about, training={"parts": parts}, seen=seen)
    return model


def training_set(model: Network, data: Path) -> TrainingSet:
    """Read a dataset as `train` does."""
    found = find_set(data, model.spec.task, None, None)
    train_val = split_train_val(found)
    labels = scan_labels(found, train_val.train + train_val.val, None)
    recipe = read_recipe(None, model.spec.task)
    return TrainingSet(train_val, labels, ReadOptions(), model.spec, recipe, Path(tempfile.gettempdir()))


def record_of(data: Path) -> str:
    """Return the record of the training images in a folder."""
    splits = find_image_set(data).splits
    return Fingerprints().record(splits["train" if "train" in splits else EVERYTHING]())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("run", nargs="?")
    parser.add_argument("--about", help="a file whose trained_on and limits replace the run's")
    parser.add_argument(
        "--score", nargs=2, help="the name for the card, and the folder, of another dataset to score on"
    )
    parser.add_argument(
        "--resolution", nargs=2, type=float, help="the range of metres per pixel that the weights are valid for"
    )
    parser.add_argument("--statistics", type=Path, help="the dataset that the weights were trained on")
    parser.add_argument("--view", choices=VIEWS, help="how the input check looks at an image; by default as in train")
    parser.add_argument("--margin", type=float, default=MARGIN, help="the factor on the cross-validated threshold")
    parser.add_argument("--seen", nargs="+", type=Path, default=[], help="datasets that the weights learned from")
    args = parser.parse_args()
    arch, tag = registry.find(args.name)
    parts = arch.tags[tag]
    if args.run or not parts or ((args.statistics or args.seen) and not args.about):
        model = agrizoo.create_model(args.run or args.name)
    else:
        model = joined(arch.name, parts)
    spec = replace(model.spec, sha256=checksum(to_bytes(model)))
    spec = replace(spec, seen=join_records(spec.seen, *map(record_of, args.seen)))
    if args.run or args.resolution:
        spec = replace(spec, ground_resolution_m=args.resolution)
    if args.about:
        about = read_record(About, args.about)
        spec = replace(spec, about=replace(spec.about, trained_on=about.trained_on, limits=about.limits))
    if args.score:
        scores = agrizoo.evaluate(model, args.score[1], engine="torch")
        spec = replace(spec, scores=(*spec.scores, *as_scores(scores, args.score[0], scores["split"])))
    model.spec = spec
    if args.statistics:
        domain = measure_domain(model, training_set(model, args.statistics), VIEWS.get(args.view), args.margin)
        model.spec = replace(spec, domain=domain)
    folder = agrizoo.save_model(model, BUNDLED / args.name)
    for file in (WEIGHTS, CARD) if parts else ():
        (folder / file).unlink()


if __name__ == "__main__":
    main()
