"""Writing a model folder."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from agrizoo.errors import OutputError, WeightsError
from agrizoo.spec import ModelSpec
from agrizoo.store.cards import weights_card
from agrizoo.store.folder import (
    CARD,
    CONFIG,
    GRAPH_FILES,
    NEXT_CONFIG,
    WEIGHTS,
    Graph,
    ModelFolder,
    checksum,
    interrupted_save,
)
from agrizoo.writing import remove_abandoned, replacing


def write_export(path: Path, spec: ModelSpec, graph: Graph) -> None:
    """Into a folder of our own, which the caller names once it is whole."""
    spec = replace(spec, sha256=checksum(b"".join(graph)))
    files = {CONFIG: spec.to_json().encode(), CARD: weights_card(spec).encode()}
    for name, data in (*files.items(), *zip(GRAPH_FILES, graph, strict=True)):
        (path / name).write_bytes(data)


def write_folder(path: Path, spec: ModelSpec, weights: bytes) -> None:
    """Write a model folder. It may replace an earlier model, but no other files of the same names."""
    if taken := [name for name in (CONFIG, CARD, WEIGHTS) if (path / name).exists()]:
        try:
            exported = ModelFolder.open(path).exported
        except WeightsError:
            raise OutputError(f"{path / taken[0]} exists and is not part of a model. Choose another folder.") from None
        if exported:
            raise OutputError(f"{path} holds an export. Choose another folder.")
        if interrupted_save(path):
            (path / NEXT_CONFIG).replace(path / CONFIG)
    remove_abandoned(path)
    files = {CARD: weights_card(spec).encode(), WEIGHTS: weights, NEXT_CONFIG: spec.to_json().encode()}
    with ExitStack() as stack:  # Nothing is replaced until all is written, and then from the last to the first.
        for name, data in files.items():
            stack.enter_context(replacing(path / name)).write_bytes(data)
    (path / NEXT_CONFIG).replace(path / CONFIG)
