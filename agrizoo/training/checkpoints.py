"""The state of an unfinished run, kept in one safetensors file that is replaced atomically."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from agrizoo.errors import OutputError
from agrizoo.writing import replacing

FILE = "checkpoint.safetensors"


@dataclass
class TrainState:
    """How far a run has come."""

    steps: int = 0
    done: float = 0.0
    """The fraction of the run that is complete."""
    seconds: float = 0.0
    curve: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    settings: dict[str, Any]
    """The settings that identify the run. A run with other settings cannot resume from this file."""

    @property
    def path(self) -> Path:
        return self.folder / FILE

    def save(self, model: nn.Module, optimisers: list[Optimizer], state: TrainState) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for index, optimiser_state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in optimiser_state.items()}
        tensors = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
        record = json.dumps({"settings": self.settings, "progress": asdict(state)})
        with replacing(self.path) as partial:
            partial.write_bytes(safetensors.torch.save(tensors, {"run": record}))

    def read_state(self) -> TrainState:
        """Return the saved progress, or that of a new run if there is no file."""
        if not self.path.exists():
            return TrainState()
        try:
            with safe_open(self.path, "pt") as file:
                record = json.loads(file.metadata()["run"])
            saved, state = record["settings"], TrainState(**record["progress"])
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise OutputError(f"{self.path} is damaged ({error}). Delete it to start again.") from error
        require_same_settings(self.folder, saved, self.settings)
        return state

    def load(self, model: nn.Module, optimisers: list[Optimizer]) -> None:
        """Load the saved tensors into the model and the optimisers."""
        # `load_file` maps the file into memory, and Windows cannot replace a file while a tensor maps it.
        tensors = safetensors.torch.load(self.path.read_bytes())
        model.load_state_dict(_with_prefix("model/", tensors))
        for number, optimiser in enumerate(optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in _with_prefix(f"{number}/", tensors).items():
                index, name = key.split("/")
                # Fused AdamW assumes that its state has the memory layout of the weight.
                weight = weights[int(index)]
                state.setdefault(int(index), {})[name] = (
                    torch.empty_like(weight).copy_(tensor) if tensor.ndim else tensor
                )
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def require_same_settings(folder: Path, saved: dict[str, Any], settings: dict[str, Any]) -> None:
    """Raise an OutputError that names each setting that differs from the saved one."""
    current = json.loads(json.dumps(settings))
    if changed := [key for key in current if not _agree(saved.get(key), current[key])]:
        raise OutputError(
            f"{folder} holds a run that differs in {', '.join(changed)}. "
            "Resume with the command and the data that started it, or choose another folder."
        )


def _agree(saved: Any, current: Any) -> bool:
    """Compare settings, leaving out those that the version which saved them did not have."""
    if isinstance(saved, dict) and isinstance(current, dict):
        return all(_agree(value, current.get(key)) for key, value in saved.items())
    if isinstance(saved, list) and isinstance(current, list):
        return len(saved) == len(current) and all(_agree(*pair) for pair in zip(saved, current, strict=True))
    return saved == current


def _with_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
