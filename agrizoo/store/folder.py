"""Reading and writing a model folder: the layout of a Hub repository, or an OpenVINO graph in place of tensors."""

import hashlib
import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from agrizoo.errors import AgrizooError, OutputError, UsageError, WeightsError
from agrizoo.files import MAX_SETTINGS_BYTES, read_settings
from agrizoo.spec import ModelSpec
from agrizoo.store.cards import weights_card
from agrizoo.store.hub import PREFIX, Repository
from agrizoo.writing import remove_abandoned, replacing

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
GRAPH_FILES = ("model.xml", "model.bin")
NEXT_CONFIG = ".next-config.json"
"""A save names this before the weights, so that whenever it is killed, one of the two configs describes them."""
MAX_WEIGHTS_BYTES = 4_000_000_000
BUNDLED = Path(__file__).parent.parent / "pretrained"


class Graph(NamedTuple):
    """The contents of `GRAPH_FILES`: a network in OpenVINO's form."""

    xml: bytes
    weights: bytes

    @property
    def quantised(self) -> bool:
        return b'type="FakeQuantize"' in self.xml


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    spec: ModelSpec
    hub: Repository | None = None
    """Where the weights are, if not in the folder. They are fetched only when they are read."""
    parts: tuple[tuple[str, ModelFolder], ...] = ()
    """For a network that is two others joined, each submodule's name and the folder that has its weights."""

    @classmethod
    def open(cls, path: Path, hub: Repository | None = None) -> Self:
        """Read a folder's spec."""
        if spec := interrupted_save(path):
            return cls(path, spec, hub)
        if not (path / CONFIG).exists():
            raise WeightsError(f"{path} has no {CONFIG}. Pass a folder that `train` or `save_model` wrote.")
        return cls(path, _read_spec(path, CONFIG), hub)

    @classmethod
    def pull(cls, repository: Repository) -> Self:
        """Fetch a repository's spec. Its weights will come from the same commit, even if a branch moves meanwhile."""
        for again in (False, True):  # The copy in the cache may be damaged.
            snapshot = repository.download(CONFIG, MAX_SETTINGS_BYTES, again).parent
            try:
                return cls.open(snapshot, Repository(repository.id, snapshot.name))
            except WeightsError as error:
                cause = error.__cause__ or error
        raise WeightsError(f"{PREFIX}{repository.id}: {CONFIG}: {cause} `agrizoo list --pretrained` has our weights.")

    @property
    def exported(self) -> bool:
        return not self.hub and (self.path / GRAPH_FILES[0]).exists() and not (self.path / WEIGHTS).exists()

    def read_graph(self) -> Graph:
        return Graph(*self._checked([own_file(self.path, name) for name in GRAPH_FILES]))

    def read_weights(self) -> bytes:
        if self.exported:
            raise WeightsError(
                f"{self.path} is an export, which can only predict. Use the model that it was made from."
            )
        if self.parts:
            import safetensors.numpy

            parts = {module: safetensors.numpy.load(part.read_weights()) for module, part in self.parts}
            return safetensors.numpy.save({f"{m}.{name}": parts[m][name] for m in parts for name in parts[m]})
        if not self.hub:
            return self._checked([own_file(self.path, WEIGHTS)])[0]
        cached = self.hub.download(WEIGHTS, MAX_WEIGHTS_BYTES)
        with suppress(WeightsError):
            return self._checked([cached])[0]
        return self._checked([self.hub.download(WEIGHTS, MAX_WEIGHTS_BYTES, again=True)])[0]

    def _checked(self, files: list[Path]) -> list[bytes]:
        """safetensors and OpenVINO themselves would load a flipped bit."""
        try:
            contents = [file.read_bytes() for file in files]
        except OSError as error:
            raise WeightsError(f"{error.filename}: {error.strerror}. Copy the whole model folder again.") from error
        if checksum(b"".join(contents)) != self.spec.sha256:
            fix = "Ask its author to push it again." if self.hub else "Copy or install it again."
            raise WeightsError(f"{files[-1]} is damaged: its sha256 is not the one in {CONFIG}. {fix}")
        return contents


def own_file(folder: Path, name: str) -> Path:
    """A file of a model, which must not be a link to anything else of the user's, or endless."""
    path, home = folder / name, folder.resolve()
    real = Path(os.path.realpath(path))
    # The Hub's cache links each snapshot to its repository's blobs, and some installers link the package's files.
    in_cache = home.parent.name == "snapshots" and real.parent == home.parent.parent / "blobs"
    if not (real.is_relative_to(home) or in_cache or folder.parent == BUNDLED):
        raise WeightsError(f"{path} is a link that leads out of its folder. Put the file itself there.")
    if path.exists() and (not path.is_file() or path.stat().st_size > MAX_WEIGHTS_BYTES):
        raise WeightsError(f"{path} is not a plain file of at most {MAX_WEIGHTS_BYTES // 10**9} GB.")
    return path


def _read_spec(folder: Path, name: str) -> ModelSpec:
    try:
        return ModelSpec.from_dict(read_settings(own_file(folder, name)))
    except UsageError as error:
        raise WeightsError(f"{folder / name}: {error}") from error


def interrupted_save(path: Path) -> ModelSpec | None:
    """The spec of weights that had got their name when a save was killed."""
    with suppress(AgrizooError):
        if (path / NEXT_CONFIG).exists():
            spec = _read_spec(path, NEXT_CONFIG)
            ModelFolder(path, spec).read_weights()
            return spec
    return None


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
