"""What both protocols share: a folder of runs that can be resumed, and the tables that compare them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agrizoo.comparison.models import compare
from agrizoo.files import FilePath
from agrizoo.log import log
from agrizoo.store.names import resolve
from agrizoo.training.initialise import display_name
from agrizoo.training.run import train

type Tables = dict[str, dict[str, Any]]
"""The result of `compare` for each table's name."""


class Variant(NamedTuple):
    """One row of a table: a model, and how it differs from the paper's main runs."""

    model: str
    change: str = ""
    arch_args: Mapping[str, Any] = {}
    recipe: Mapping[str, Any] = {}

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [display_name(self.model), self.change]))

    @property
    def folder(self) -> str:
        return re.sub(r"[^\w.]+", "-", self.title)

    @property
    def architecture(self) -> str:
        return resolve(self.model).architecture_name


@dataclass(frozen=True, kw_only=True)
class Study:
    data: Path
    out: Path
    models: Sequence[str]
    recipe: Mapping[str, Any]
    """The paper's recipe, with the user's changes and the size of a patch or a picture as `crop`."""
    runs: int
    epochs: float | None
    ablations: bool
    group: FilePath | None
    bands: Sequence[str] | None
    full_scale: float | None
    device: str
    seconds: float | None
    curves: dict[str, dict[str, list[Path]]] = field(default_factory=dict)
    """The runs behind each table, which `compare` adds."""

    @property
    def size(self) -> int:
        return self.recipe["crop"]

    def train(self, variant: Variant, data: Path, seed: int, **options: Any) -> Path:
        """Train one run on a dataset in this study's folder, unless that is done, and return the run's folder."""
        folder = self.out / "runs" / data.name / variant.folder / f"run{seed + 1}"
        log.info("Training %s on %s, run %d.", variant.title, data.name, seed + 1)
        settings: dict[str, Any] = {"recipe": {**self.recipe, **variant.recipe}, "arch_args": variant.arch_args}
        train(
            variant.model,
            data,
            folder,
            epochs=self.epochs,
            seed=seed,
            device=self.device,
            resume=True,
            **settings | options,
        )
        return folder

    def compare(self, name: str, runs: Mapping[str, list[Path]], data: Path, **options: Any) -> Tables:
        """Return the table of the runs' scores on the test part. Both papers ran eager PyTorch in float32."""
        self.curves[name] = dict(runs)
        settings: dict[str, Any] = {"device": self.device, "engine": "torch", "precision": "float32"}
        document = compare(runs, data, "test", seconds=self.seconds, **settings | options)
        return {name: document | {"data": self.data.resolve().name}}
