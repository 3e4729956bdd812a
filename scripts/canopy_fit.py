"""Fits several networks at once to scenes that are held in a GPU's memory. It is used by train_canopy.py.

`agrizoo train` prepares its batches on the CPU, and launches each kernel from Python. These networks are so small that
a GPU would then mostly wait. Here each step is one CUDA graph.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from agrizoo.training.optim import rate_fraction
from agrizoo.training.recipe import Recipe

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WARM_UP_STEPS = 3


def normalised(values: Tensor) -> Tensor:
    """Turn N x H x W x 3 values from 0 to 1 into a network's input."""
    return torch.stack([(values[..., band] - MEAN[band]) / STD[band] for band in range(3)], 3).permute(0, 3, 1, 2)


def plant_logits(network: nn.Module, image: Tensor) -> Tensor:
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        logits = network(image)
    return logits[:, 1].float() - logits[:, 0].float()


def random_scenes(scenes: Tensor, count: int) -> Tensor:
    """Return scenes with their targets as a fourth channel, from 0 to 1, under random light."""
    batch = _turned(scenes[torch.randint(len(scenes), (count,), device="cuda")]) / 255

    def factor(spread: float, channels: int = 1) -> Tensor:
        return torch.empty(count, 1, 1, channels, device="cuda").uniform_(-spread, spread).exp()

    grey = batch[..., :3].mean(3, keepdim=True)
    colour = (grey + (batch[..., :3] - grey) * factor(0.16)) * factor(0.15) * factor(0.035, 3)
    batch[..., :3] = colour.clamp(1e-6, 1) ** factor(0.12)
    return batch


def random_mosaics(scenes: Tensor, count: int) -> Tensor:
    """Return images of 2 x 2 scenes, which are wide enough for ResLMFFNet's dilations.

    A quarter of them show one scene four times, so that a layer that pools the whole image also sees uniform fields.
    """
    corners = random_scenes(scenes, 4 * count).unflatten(0, (4, count))
    uniform = count // 4
    for corner, axes in ((1, [2]), (2, [1]), (3, [1, 2])):
        corners[corner, :uniform] = corners[0, :uniform].flip(axes)
    return torch.cat([torch.cat([corners[0], corners[1]], 2), torch.cat([corners[2], corners[3]], 2)], 1)


def _turned(batch: Tensor) -> Tensor:
    turns, flips = int(torch.randint(4, ())), bool(torch.randint(2, ()))
    return batch.flip(1).rot90(turns, (1, 2)) if flips else batch.rot90(turns, (1, 2))


class Learner:
    """A network and its optimisers, whose parameter groups each have a `peak` learning rate."""

    def __init__(self, network: nn.Module, optimisers: Sequence[Optimizer]) -> None:
        self.network, self.optimisers, self.stream = network.train(), optimisers, torch.cuda.Stream()
        for layer in network.modules():
            if isinstance(layer, nn.Dropout | nn.Dropout2d):
                layer.eval()
        self.rate, self.loss = torch.zeros((), device="cuda"), torch.zeros((), device="cuda")
        self.graph = torch.cuda.CUDAGraph()

    def record(self, batch: Tensor) -> None:
        """Record a step on whatever `batch` holds."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for _ in range(WARM_UP_STEPS):
                self._step(batch)
            with torch.cuda.graph(self.graph, stream=self.stream):
                self._step(batch)

    def _step(self, batch: Tensor) -> None:
        self.network.zero_grad()
        logits, target = plant_logits(self.network, normalised(batch)), batch[..., 3]
        plant = logits.sigmoid()
        dice = 2 * (plant * target).sum() / ((plant + target).sum() + 1)
        loss = F.binary_cross_entropy_with_logits(logits, target) + 0.5 * (1 - dice)
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 5.0, foreach=True)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"], group["capturable"] = self.rate * group["peak"], True
            optimiser.step()
        self.loss.lerp_(loss.detach(), 0.02)


def fit(learners: Sequence[Learner], next_batch: Callable[[], Tensor], steps: int) -> None:
    """Train all the learners on the same batches, and leave them in eval mode."""
    batch, main_stream = next_batch().contiguous(), torch.cuda.current_stream()
    for learner in learners:
        learner.record(batch)
    torch.cuda.synchronize()
    for step in range(steps):
        upcoming = next_batch()
        for learner in learners:
            main_stream.wait_stream(learner.stream)
            learner.rate.fill_(rate_fraction(Recipe(), step / steps, 0))
        batch.copy_(upcoming)
        for learner in learners:
            learner.stream.wait_stream(main_stream)
            with torch.cuda.stream(learner.stream):
                learner.graph.replay()
        if step % max(1, steps // 10) == 0:
            print(f"Step {step}: losses", *(f"{learner.loss.item():.4f}" for learner in learners), flush=True)
    torch.cuda.synchronize()
    for learner in learners:
        learner.network.eval().zero_grad()
