"""Copy a finished run into the package as released weights, or join released weights into a network of two parts.

python scripts/release.py ARCH.TAG RUN [--about FILE] [--score NAME DATA] [--resolution FINEST COARSEST]
python scripts/release.py ARCH.TAG --about FILE --score NAME DATA

The tag must be in the catalogue. Run scripts/write_cards.py afterwards.
"""

import argparse
from dataclasses import replace

import agrizoo
from agrizoo import registry
from agrizoo.evaluation.scoring import as_scores
from agrizoo.files import read_record
from agrizoo.models.base import Network
from agrizoo.spec import About
from agrizoo.store.folder import BUNDLED, CARD, WEIGHTS, checksum
from agrizoo.training.provenance import inherit_about
from agrizoo.weights.save import to_bytes


def joined(name: str, parts: dict[str, str]) -> Network:
    """Build a network from the released weights of its parts. It has the classes of the last part."""
    loaded = {module: agrizoo.create_model(part) for module, part in parts.items()}
    model = agrizoo.create_model(name, classes=list(loaded.values())[-1].spec.classes).eval()
    for module, part in loaded.items():
        model.get_submodule(module).load_state_dict(part.state_dict())
    about = inherit_about(About(), {parts[module]: part.spec.about for module, part in loaded.items()}, "")
    model.spec = replace(model.spec, trained=True, about=about, training={"parts": parts})
    return model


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
    args = parser.parse_args()
    arch, tag = registry.find(args.name)
    model = agrizoo.create_model(args.run) if args.run else joined(arch.name, arch.tags[tag])
    spec = replace(model.spec, sha256=checksum(to_bytes(model)), ground_resolution_m=args.resolution)
    if args.about:
        about = read_record(About, args.about)
        spec = replace(spec, about=replace(spec.about, trained_on=about.trained_on, limits=about.limits))
    if args.score:
        scores = agrizoo.evaluate(model, args.score[1], engine="torch")
        spec = replace(spec, scores=(*spec.scores, *as_scores(scores, args.score[0], scores["split"])))
    model.spec = spec
    folder = agrizoo.save_model(model, BUNDLED / args.name)
    for file in () if args.run else (WEIGHTS, CARD):
        (folder / file).unlink()


if __name__ == "__main__":
    main()
