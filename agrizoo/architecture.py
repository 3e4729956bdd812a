"""What the registry knows of a network."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

OWN_CODE = "its user's own code"


@dataclass(frozen=True)
class Architecture:
    name: str
    task: str
    title: str
    network: Any
    """Its class, as `module:name` under the task's folder in `agrizoo.models`; or a function, for a user's own."""
    source: str
    notes: tuple[str, ...] = ()
    """For its card: where it differs from the paper or from the authors' code, and its limits."""
    tags: Mapping[str, str | Mapping[str, str] | None] = field(default_factory=dict)
    """Released weights, the default first. Each has a bundled spec, and its tensors are bundled too (None), or in a
    Hub repository (`org/repo@commit`), or those of other released weights (`{submodule: "arch.tag"}`)."""
    imagenet_body: bool = False
    """Whether `<name>.imagenet` is this network with a classifier's trained body, and the rest fresh."""
    needs_float32: bool = False
    """Whether fewer bits would spoil its result, by moving a cut or the maxima that it unpools to."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Fields of a fresh model's spec."""

    @property
    def released(self) -> list[str]:
        return [f"{self.name}.{tag}" for tag in self.tags]

    @property
    def built_in(self) -> bool:
        return isinstance(self.network, str)
