"""The processes that train together under torchrun or `accelerate launch`. Mostly there is one."""

import os

import torch
from torch import nn


class Team:
    def __init__(self, device: str) -> None:
        self.size, self.rank, self.device = int(os.environ.get("WORLD_SIZE", "1")), 0, device
        if self.size > 1:
            from accelerate import Accelerator, DistributedDataParallelKwargs

            unused = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
            # Without cpu=True, each process on a CPU would train alone.
            self._accelerator = Accelerator(cpu=device == "cpu", mixed_precision="no", kwargs_handlers=[unused])
            self.size, self.rank = self._accelerator.num_processes, self._accelerator.process_index
            self.device = "cpu" if device == "cpu" else str(self._accelerator.device)

    @property
    def leads(self) -> bool:
        """Whether this is the one process that speaks, scores and writes."""
        return self.rank == 0

    def share(self, module: nn.Module) -> nn.Module:
        """`module`, with its gradients averaged over the processes."""
        return module if self.size == 1 else self._accelerator.prepare_model(module)

    def mean(self, *values: float) -> list[float]:
        """The same figures in every process, so that all take the same decisions. It waits for them all."""
        if self.size == 1:
            return list(values)
        return self._accelerator.reduce(torch.tensor(values, dtype=torch.float64, device=self.device), "mean").tolist()
