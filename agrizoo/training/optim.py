"""The optimisers and the learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from agrizoo.models.base import Network
from agrizoo.training.recipe import Recipe

WARM_UP_FRACTION = 0.1
MOMENTUM = 0.9
TYPICAL_WEIGHT_RMS = 0.1
"""Pretrained weights that are smaller than this get a proportionally lower learning rate.

Those of the ImageNet HRNet are about 0.02, and the full rate ruins them.
"""
TYPICAL_HEAD_WIDTH = 2560
"""A linear head with fewer input features gets a higher rate, so that its logits change as fast.

FEHRNet's head has 270.
"""
MAX_MUON_RANK = 256
"""A matrix with more rows and columns than this takes too long to orthogonalise, and is left to AdamW."""


class Muon(Optimizer):
    """Muon (Jordan et al. 2024): a step along the orthogonalised momentum, scaled to the size of an AdamW step.

    torch's Muon accepts no convolution weights. timm's always computes in bfloat16, which is slow on a CPU without it.

    In short runs it is at least level with AdamW at equal CPU time. Fine-tuning `scoutnet.imagenet` on Eschikon Wheat
    Segmentation for 20 s, with 96 px crops, gave a plant IoU of 0.762, 0.767 and 0.760 over three seeds. AdamW, at the
    best of three rates, gave 0.767, 0.766 and 0.736. Longer runs have not been compared.
    """

    def __init__(self, weights: Iterable[Tensor], rate: float, weight_decay: float, precision: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        settings = {"lr": rate, "peak": rate, "weight_decay": weight_decay}
        super().__init__([{"params": group} for group in by_shape.values()], settings)
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            nesterov = []
            for weight in weights:
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                nesterov.append(
                    weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                )
            step_size = 0.2 * group["lr"] * math.sqrt(max(nesterov[0].shape))
            updates = step_size * orthogonalised(torch.stack(nesterov), self.precision).float()
            kept = 1 - group["lr"] * group["weight_decay"]
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(kept).sub_(update.reshape(weight.shape))


def orthogonalised(matrices: Tensor, precision: torch.dtype) -> Tensor:
    """Apply five Newton-Schulz iterations, which bring the singular values of each matrix close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, precision).mT
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).to(precision)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


def create_optimisers(model: Network, recipe: Recipe, precision: torch.dtype, pretrained: bool) -> list[Optimizer]:
    """Return AdamW and, if the recipe asks for it, Muon for the dense hidden layers.

    Each parameter group holds its peak learning rate under the key `peak`.
    """
    head = {layer for part in model.head() for layer in part.modules()}
    suits_muon = {
        layer.weight
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and layer not in head
        if layer.weight.shape[1] > 4 and 4 < min(layer.weight.flatten(1).shape) <= MAX_MUON_RANK
        if recipe.optimiser == "muon"
    }
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    head_weights = {weight for layer in head for weight in layer.parameters()}
    backbone = [weight for weight in weights if weight.ndim > 1 and weight not in head_weights]
    fine_tune_rate = recipe.fine_tune_rate if pretrained else None
    peak = backbone_peak = fine_tune_rate or recipe.learning_rate
    if fine_tune_rate and backbone:
        backbone_peak *= min(
            1, max(0.01, median(weight.square().mean().sqrt().item() for weight in backbone) / TYPICAL_WEIGHT_RMS)
        )
    head_peak, decay = peak, recipe.weight_decay
    if fine_tune_rate and (widths := [layer.in_features for layer in head if isinstance(layer, nn.Linear)]):
        head_peak *= min(10, max(1, TYPICAL_HEAD_WIDTH / max(widths)))
    groups = [
        {"params": [w for w in backbone if w not in suits_muon], "weight_decay": decay, "peak": backbone_peak},
        {"params": [w for w in weights if w.ndim > 1 and w in head_weights], "weight_decay": decay, "peak": head_peak},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0, "peak": peak},
    ]
    chosen: list[Optimizer] = [AdamW(groups, fused=True)]
    if muon_weights := [weight for weight in backbone if weight in suits_muon]:
        chosen.append(
            Muon(muon_weights, backbone_peak, decay, torch.float32 if precision == torch.float16 else precision)
        )
    return chosen


def rate_fraction(recipe: Recipe, done: float, epochs: float) -> float:
    """Return the learning rate as a fraction of its peak: cosine decay after a linear warm-up, or step decay."""
    if recipe.schedule == "steps":
        return recipe.decay ** (epochs // recipe.decay_epochs)
    if done < WARM_UP_FRACTION:
        return 0.04 + 0.96 * done / WARM_UP_FRACTION
    return (1 + math.cos(math.pi * (done - WARM_UP_FRACTION) / (1 - WARM_UP_FRACTION))) / 2
