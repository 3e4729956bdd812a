"""The state of an unfinished run, as one safetensors file that is replaced whole."""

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
    steps: int = 0
    done: float = 0.0
    seconds: float = 0.0
    curve: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    settings: dict[str, Any]
    """All that makes this run the run that it is. No other may take up its state."""

    @property
    def path(self) -> Path:
        return self.folder / FILE

    def save(self, model: nn.Module, optimisers: list[Optimizer], progress: TrainState) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
        tensors = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
        record = json.dumps({"settings": self.settings, "progress": asdict(progress)})
        with replacing(self.path) as partial:
            partial.write_bytes(safetensors.torch.save(tensors, {"run": record}))

    def progress(self) -> TrainState:
        """How far the run had come, which is nowhere if there is no file."""
        if not self.path.exists():
            return TrainState()
        try:
            with safe_open(self.path, "pt") as file:
                record = json.loads(file.metadata()["run"])
            saved, progress = record["settings"], TrainState(**record["progress"])
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise OutputError(f"{self.path} is damaged ({error}). Delete it to start again.") from error
        require_same(self.folder, saved, self.settings)
        return progress

    def load(self, model: nn.Module, optimisers: list[Optimizer]) -> None:
        tensors = safetensors.torch.load_file(self.path)
        model.load_state_dict(_under("model/", tensors))
        for number, optimiser in enumerate(optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in _under(f"{number}/", tensors).items():
                index, name = key.split("/")
                # Fused AdamW takes it for granted that its state has the memory layout of the weight.
                like = weights[int(index)]
                state.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(tensor) if tensor.ndim else tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def require_same(folder: Path, saved: dict[str, Any], settings: dict[str, Any]) -> None:
    given = json.loads(json.dumps(settings))
    if changed := [key for key in given if given[key] != saved.get(key)]:
        raise OutputError(
            f"{folder} holds a run that differs in {', '.join(changed)}. "
            "Resume with the command and the data that started it, or choose another folder."
        )


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
