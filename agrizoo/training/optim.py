"""The optimisers, and the schedule of their learning rate."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from agrizoo.models.base import Network
from agrizoo.training.recipe import Recipe

WARM_UP = 0.1
MOMENTUM = 0.9
USUAL_SIZE = 0.1
"""Of trained filters. Smaller ones take smaller steps: ImageNet's HRNet has 0.02, and the full rate wrecks it."""
USUAL_WIDTH = 2560
"""A linear head on fewer features takes larger steps, so that its logits move as fast. FEHRNet's has 270."""
WIDEST = 256
"""Past this many rows, orthogonalising a layer would take a large share of a step."""


class Muon(Optimizer):
    """Steps along the nearest orthogonal matrix to the momentum (Jordan et al. 2024), as far as AdamW would.

    torch's takes no convolutions, and timm's always works in bfloat16, which is slow on a CPU that lacks it.
    """

    def __init__(self, filters: Iterable[Tensor], rate: float, weight_decay: float, precision: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for weight in filters:
            by_shape[weight.shape].append(weight)
        settings = {"lr": rate, "peak": rate, "weight_decay": weight_decay}
        super().__init__([{"params": group} for group in by_shape.values()], settings)
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            ahead = []
            for weight in weights:
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                ahead.append(weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1))
            length = 0.2 * group["lr"] * math.sqrt(max(ahead[0].shape))
            for weight, update in zip(weights, orthogonalised(torch.stack(ahead), self.precision), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=length)


def orthogonalised(matrices: Tensor, precision: torch.dtype) -> Tensor:
    """Five Newton-Schulz steps, which bring the singular values of each matrix near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, precision).mT
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).to(precision)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


def optimisers(model: Network, recipe: Recipe, precision: torch.dtype, pretrained: bool) -> list[Optimizer]:
    """Muon for the dense inner layers if the recipe has it, and AdamW for the rest. Each group has its `peak` rate."""
    head = {layer for part in model.head() for layer in part.modules()}
    dense = {
        layer.weight
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and layer not in head
        if layer.weight.shape[1] > 4 and 4 < min(layer.weight.flatten(1).shape) <= WIDEST
        if recipe.optimiser == "muon"
    }
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    of_head = {weight for layer in head for weight in layer.parameters()}
    body = [weight for weight in weights if weight.ndim > 1 and weight not in of_head]
    peak = body_peak = recipe.fine_tune_rate if pretrained else recipe.learning_rate
    if pretrained and body:
        body_peak *= min(1, max(0.01, median(weight.square().mean().sqrt().item() for weight in body) / USUAL_SIZE))
    head_peak, decay = peak, recipe.weight_decay
    if pretrained and (widths := [layer.in_features for layer in head if isinstance(layer, nn.Linear)]):
        head_peak *= min(10, max(1, USUAL_WIDTH / max(widths)))
    groups = [
        {"params": [w for w in body if w not in dense], "weight_decay": decay, "peak": body_peak},
        {"params": [w for w in weights if w.ndim > 1 and w in of_head], "weight_decay": decay, "peak": head_peak},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0, "peak": peak},
    ]
    chosen: list[Optimizer] = [AdamW(groups, fused=True)]
    if filters := [weight for weight in body if weight in dense]:
        chosen.append(Muon(filters, body_peak, decay, torch.float32 if precision == torch.float16 else precision))
    return chosen


def rate_fraction(recipe: Recipe, done: float, epochs: float) -> float:
    """The share of the peak learning rate: a linear rise and half a cosine, or a fall every few epochs."""
    if recipe.schedule == "steps":
        return recipe.decay ** (epochs // recipe.decay_epochs)
    if done < WARM_UP:
        return 0.04 + 0.96 * done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
