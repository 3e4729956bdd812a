"""Reading and writing a model folder. It has the layout of a Hub repository, and holds tensors or an OpenVINO graph."""

import hashlib
import os
import re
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
"""A save writes the new config under this name before it replaces the weights.

If the save is killed at any point, one of the two configs therefore matches the weights.
"""
MAX_WEIGHTS_BYTES = 4_000_000_000
BUNDLED = Path(__file__).parent.parent / "pretrained"


class Graph(NamedTuple):
    """The contents of `GRAPH_FILES`: a network in OpenVINO's format."""

    xml: bytes
    weights: bytes

    @property
    def quantised(self) -> bool:
        return b'type="FakeQuantize"' in self.xml


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class ModelFolder:
    """A saved model. Its spec is read at once, and its weights on demand."""

    path: Path
    spec: ModelSpec
    hub: Repository | None = None
    """The repository that holds the weights, if they are not in the folder."""
    parts: tuple[tuple[str, ModelFolder], ...] = ()
    """For a network that joins two others, the name of each submodule and the folder with its weights."""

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
        for force in (False, True):  # The copy in the cache may be damaged.
            snapshot = repository.download(CONFIG, MAX_SETTINGS_BYTES, force).parent
            try:
                return cls.open(snapshot, Repository(repository.id, snapshot.name))
            except WeightsError as error:
                cause = error.__cause__ or error
        raise WeightsError(f"{PREFIX}{repository.id}: {CONFIG}: {cause} `agrizoo list --pretrained` shows our weights.")

    @property
    def exported(self) -> bool:
        """Whether the folder holds an OpenVINO graph and no tensors."""
        return not self.hub and (self.path / GRAPH_FILES[0]).exists() and not (self.path / WEIGHTS).exists()

    def read_graph(self) -> Graph:
        return Graph(*self._read_verified([safe_path(self.path, name) for name in GRAPH_FILES]))

    def read_weights(self) -> bytes:
        """Return the bytes of the weights file. A damaged copy in the Hub's cache is downloaded again."""
        if self.exported:
            raise WeightsError(
                f"{self.path} is an export, which can only predict. Use the model that it was made from."
            )
        if self.parts:
            import safetensors.numpy

            parts = {module: safetensors.numpy.load(part.read_weights()) for module, part in self.parts}
            return safetensors.numpy.save({f"{m}.{name}": parts[m][name] for m in parts for name in parts[m]})
        if not self.hub:
            return self._read_verified([safe_path(self.path, WEIGHTS)])[0]
        cached = self.hub.download(WEIGHTS, MAX_WEIGHTS_BYTES)
        with suppress(WeightsError):
            return self._read_verified([cached])[0]
        return self._read_verified([self.hub.download(WEIGHTS, MAX_WEIGHTS_BYTES, force=True)])[0]

    def _read_verified(self, files: list[Path]) -> list[bytes]:
        """Read files and check their sha256, because safetensors and OpenVINO do not notice a flipped bit."""
        try:
            contents = [file.read_bytes() for file in files]
        except OSError as error:
            raise WeightsError(f"{error.filename}: {error.strerror}. Copy the whole model folder again.") from error
        if checksum(b"".join(contents)) != self.spec.sha256:
            fix = "Ask its author to push it again." if self.hub else "Copy or install it again."
            raise WeightsError(f"{files[-1]} is damaged: its sha256 is not the one in {CONFIG}. {fix}")
        return contents


def safe_path(folder: Path, name: str) -> Path:
    """Return the path of a model's file. A link out of the folder, a device or a huge file is refused."""
    path, real_folder = folder / name, folder.resolve()
    real = Path(os.path.realpath(path))
    # Some installers link the package's files.
    if not (real.is_relative_to(real_folder) or _is_blob_of(real_folder, real) or folder.parent == BUNDLED):
        raise WeightsError(f"{path} is a link that leads out of its folder. Put the file itself there.")
    if path.exists() and (not path.is_file() or path.stat().st_size > MAX_WEIGHTS_BYTES):
        raise WeightsError(f"{path} is not a plain file of at most {MAX_WEIGHTS_BYTES // 10**9} GB.")
    return path


def _is_blob_of(folder: Path, file: Path) -> bool:
    """Return whether a folder is in a snapshot of the Hub's cache, and a file is where that cache keeps contents.

    That is the repository's own `blobs`, or for a file that came through Xet, the `blobs` of the whole cache.
    """
    repository = next((parent.parent for parent in folder.parents if parent.name == "snapshots"), None)
    if repository is None:
        return False
    is_shared = file.parent.parent == repository.parent / "blobs" and re.fullmatch("[0-9a-f]{64}", file.name)
    return file.parent == repository / "blobs" or bool(is_shared)


def _read_spec(folder: Path, name: str) -> ModelSpec:
    try:
        return ModelSpec.from_dict(read_settings(safe_path(folder, name)))
    except UsageError as error:
        raise WeightsError(f"{folder / name}: {error}") from error


def interrupted_save(path: Path) -> ModelSpec | None:
    """Return the new spec if a save was killed after it replaced the weights, and None otherwise."""
    with suppress(AgrizooError):
        if (path / NEXT_CONFIG).exists():
            spec = _read_spec(path, NEXT_CONFIG)
            ModelFolder(path, spec).read_weights()
            return spec
    return None


def write_export(path: Path, spec: ModelSpec, graph: Graph) -> None:
    """Write an OpenVINO export into a temporary folder, which the caller renames once it is complete."""
    spec = replace(spec, sha256=checksum(b"".join(graph)))
    files = {CONFIG: spec.to_json().encode(), CARD: weights_card(spec).encode()}
    for name, data in (*files.items(), *zip(GRAPH_FILES, graph, strict=True)):
        (path / name).write_bytes(data)


def write_folder(path: Path, spec: ModelSpec, weights: bytes) -> None:
    """Write a model folder. It may replace an earlier model, but not other files with the same names."""
    if existing := [name for name in (CONFIG, CARD, WEIGHTS) if (path / name).exists()]:
        try:
            exported = ModelFolder.open(path).exported
        except WeightsError:
            raise OutputError(
                f"{path / existing[0]} exists and is not part of a model. Choose another folder."
            ) from None
        if exported:
            raise OutputError(f"{path} holds an export. Choose another folder.")
        if interrupted_save(path):
            (path / NEXT_CONFIG).replace(path / CONFIG)
    remove_abandoned(path)
    files = {CARD: weights_card(spec).encode(), WEIGHTS: weights, NEXT_CONFIG: spec.to_json().encode()}
    with ExitStack() as stack:  # All three are written first. They are then renamed in reverse order.
        for name, data in files.items():
            stack.enter_context(replacing(path / name)).write_bytes(data)
    (path / NEXT_CONFIG).replace(path / CONFIG)
