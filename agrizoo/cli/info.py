"""`agrizoo info`."""

import re
from typing import Annotated

from typer import Option

from agrizoo.cli.options import Model, Network, model_name
from agrizoo.cli.reporting import Report


def command(
    model: Model,
    layers: Annotated[bool, Option("--layers", help="Add a table of layers.")] = False,
    network: Network = None,
) -> Report:
    """Print a model's card."""
    from agrizoo.store.names import resolve

    source = resolve(model_name(model, network))
    facts = ("name", "title", "task", "source", "notes", "released")
    document = (
        source.folder.spec.to_dict() if source.folder else {key: getattr(source.architecture(), key) for key in facts}
    )
    text = source.card()
    if layers:
        from torchinfo import summary

        from agrizoo.weights.complexity import count_macs, usual_size
        from agrizoo.weights.create import create_model

        built = create_model(source, pretrained=False).eval()
        size = usual_size(built)
        table = summary(built, (1, len(built.spec.bands), size, size), depth=2, device="cpu", verbose=0)
        # torchinfo miscounts transposed convolutions and matrix products, so its total is replaced with ours.
        macs = f"GMACs at {size} x {size}: {count_macs(built, size) / 1e9:.3f}"
        document["layers"] = re.sub("Total mult-adds.*", macs, str(table))
        text += f"\n{document['layers']}"
    return Report(document, text.rstrip())
