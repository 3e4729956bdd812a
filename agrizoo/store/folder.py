"""A model folder, in the layout of a Hugging Face Hub repository."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from agrizoo.errors import AgrizooError, OutputError, WeightsError
from agrizoo.files import read_json, replacing
from agrizoo.spec import ModelSpec
from agrizoo.store.cards import weights_card
from agrizoo.store.hub import PREFIX, Repository

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
GRAPH_FILES = ("model.xml", "model.bin")


class Graph(NamedTuple):
    """The contents of `GRAPH_FILES`: a network in OpenVINO's form."""

    xml: bytes
    weights: bytes


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    spec: ModelSpec
    hub: Repository | None = None
    """Where the weights are, if not in the folder. They are fetched only when they are read."""
    parts: "tuple[tuple[str, ModelFolder], ...]" = ()
    """For a network that is two others joined, each submodule's name and the folder that has its weights."""

    @classmethod
    def open(cls, path: Path, hub: Repository | None = None) -> Self:
        """Read a folder's spec."""
        if not (path / CONFIG).is_file():
            raise WeightsError(f"{path} has no {CONFIG}. Pass a folder that `train` or `save_model` wrote.")
        try:
            spec = ModelSpec.from_dict(read_json(path / CONFIG))
        except AgrizooError as error:
            raise WeightsError(f"{path / CONFIG}: {error}") from error
        return cls(path, spec, hub)

    @classmethod
    def pull(cls, repository: Repository) -> Self:
        """Fetch a repository's spec. Its weights will come from the same commit, even if a branch moves meanwhile."""
        snapshot = repository.download(CONFIG).parent
        try:
            return cls.open(snapshot, Repository(repository.id, snapshot.name))
        except WeightsError as error:
            raise WeightsError(
                f"{PREFIX}{repository.id}: {CONFIG}: {error.__cause__} `agrizoo list --pretrained` has our weights."
            ) from error

    @property
    def exported(self) -> bool:
        """Whether it holds a graph for OpenVINO in place of tensors."""
        return not self.hub and (self.path / GRAPH_FILES[0]).exists() and not (self.path / WEIGHTS).exists()

    def read_graph(self) -> Graph:
        return Graph(*self._read(*GRAPH_FILES))

    def read_weights(self) -> bytes:
        if self.exported:
            raise WeightsError(
                f"{self.path} is an export, which can only predict. Use the model that it was made from."
            )
        if self.parts:
            import safetensors.numpy

            parts = {module: safetensors.numpy.load(part.read_weights()) for module, part in self.parts}
            return safetensors.numpy.save({f"{m}.{name}": parts[m][name] for m in parts for name in parts[m]})
        return self._read(WEIGHTS)[0]

    def _read(self, *names: str) -> list[bytes]:
        """Checked against the spec. safetensors and OpenVINO themselves would load a flipped bit."""
        contents = []
        for name in names:
            file = self.hub.download(name) if self.hub else self.path / name
            try:
                contents.append(file.read_bytes())
            except OSError as error:
                raise WeightsError(f"{file}: {error.strerror}. Copy the whole model folder again.") from error
        if checksum(b"".join(contents)) != self.spec.sha256:
            fix = f"Delete {file.resolve()} to download it again." if self.hub else "Copy or install it again."
            raise WeightsError(f"{file} is damaged: its sha256 is not the one in {CONFIG}. {fix}")
        return contents


def write_export(path: Path, spec: ModelSpec, graph: Graph) -> None:
    """Into a folder of our own, which the caller names once it is whole."""
    path.mkdir(exist_ok=True)
    files = _described(replace(spec, sha256=checksum(b"".join(graph)))) | dict(zip(GRAPH_FILES, graph, strict=True))
    for name, data in files.items():
        (path / name).write_bytes(data)


def _described(spec: ModelSpec) -> dict[str, bytes]:
    return {CONFIG: spec.to_json().encode(), CARD: weights_card(spec).encode()}


def write_folder(path: Path, spec: ModelSpec, weights: bytes) -> None:
    """Write a model folder. It may replace an earlier model, but no other files of the same names."""
    files = _described(spec) | {WEIGHTS: weights}
    if taken := [name for name in files if (path / name).exists()]:
        try:
            ModelFolder.open(path)
        except WeightsError:
            raise OutputError(f"{path / taken[0]} exists and is not part of a model. Choose another folder.") from None
    with ExitStack() as stack:  # Nothing is replaced until all is written, and the config goes last.
        for name, data in files.items():
            stack.enter_context(replacing(path / name)).write_bytes(data)
