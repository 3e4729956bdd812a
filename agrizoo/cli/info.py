"""`agrizoo info`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from agrizoo.cli.options import Model
from agrizoo.cli.reporting import Report


def command(model: Model, layers: Annotated[bool, Option("--layers", help="Add a table of layers.")] = False) -> Report:
    """Print a model's card."""
    from agrizoo.store.names import resolve

    source = resolve(model)
    document = asdict(source.folder.spec if source.folder else source.architecture)
    text = source.card()
    if layers:
        from torchinfo import summary

        from agrizoo.weights.creating import create_model

        network = create_model(model)
        document["layers"] = str(
            summary(network, (1, len(network.spec.bands), 224, 224), depth=2, device="cpu", verbose=0)
        )
        text += f"\n{document['layers']}"
    return Report(document, text.rstrip())
