"""The optimisation loop."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from agrizoo.engines.graph import Normalise
from agrizoo.errors import TrainingError
from agrizoo.models.base import Network
from agrizoo.notes import log, progress
from agrizoo.training.losses import segmentation_loss

WARM_UP = 0.1
SETTLING = 0.95
"""From here the weights hardly move, and BatchNorm averages all batches instead of following the last few."""


def fit(
    model: Network,
    batches: Iterator[tuple[Tensor, Tensor]],
    share_done: Callable[[int], float],
    *,
    learning_rate: float,
    weight_decay: float,
    device: str,
) -> int:
    """Train in float32 until `share_done(steps so far)` reaches 1, and return the number of steps."""
    layout = _layout(model, device)
    model.to(device, torch.float32, memory_format=layout).train()  # type: ignore[call-overload]
    normalise = Normalise(model.spec).to(device)
    groups = [
        {"params": [weight for weight in model.parameters() if weight.ndim > 1], "weight_decay": weight_decay},
        {"params": [weight for weight in model.parameters() if weight.ndim <= 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    norms = {layer: layer.momentum for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)}
    steps, settled, done, losses = 0, 0, 0.0, []
    with progress("Training", 1) as show:
        while done < 1:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate * schedule(done)
            if done >= SETTLING:
                settled += 1
                for layer in norms:
                    layer.momentum = 1 / (settled + 4)
            images, labels = (part.to(device) for part in next(batches))
            outputs = model.training_outputs(normalise(images).contiguous(memory_format=layout))
            loss = torch.stack([weight * segmentation_loss(logits, labels) for logits, weight in outputs]).sum()
            optimiser.zero_grad()
            loss.backward()
            steps += 1
            if not (loss + nn.utils.clip_grad_norm_(model.parameters(), 5.0)).isfinite():
                raise TrainingError(
                    f"The loss is not finite at step {steps}. Nothing was saved. Lower the learning rate."
                )
            optimiser.step()

            losses.append(loss.item())
            before, done = done, min(1, share_done(steps))
            if int(10 * done) > int(10 * before):
                log.info("Step %d, %.0f%% done: loss %.3f", steps, 100 * done, sum(losses) / len(losses))
                losses.clear()
            show(done)
    for layer, momentum in norms.items():
        layer.momentum = momentum
    model.zero_grad()
    model.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return steps


def _layout(model: Network, device: str) -> torch.memory_format:
    """Channels-last is faster. But on a CPU, torch 2.14's gradient of a narrow, strided 1x1 corrupts memory in it."""
    at_risk = any(
        layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.in_channels // layer.groups < 16
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d)
    )
    return torch.contiguous_format if at_risk and device == "cpu" else torch.channels_last


def schedule(done: float) -> float:
    """The share of the peak learning rate: a linear rise, then half a cosine."""
    if done < WARM_UP:
        return 0.04 + 0.96 * done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
