"""What training minimises, for each task."""

from textwrap import shorten

import torch
from segmentation_models_pytorch.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.engines.graph import Normalise
from agrizoo.errors import UsageError
from agrizoo.models.base import Network
from agrizoo.spec import NODATA, ModelSpec, class_order
from agrizoo.training.recipe import Recipe

TEMPERATURE = 2.0
_DICE = DiceLoss("multiclass", ignore_index=NODATA)


class Objective(nn.Module):
    """From a batch, and a teacher's answers to it if there are any, to the loss."""

    def __init__(self, network: Network, recipe: Recipe, precision: torch.dtype, layout: torch.memory_format) -> None:
        super().__init__()
        self.normalise, self.network = Normalise(network.spec), network
        self.recipe, self.precision, self.layout, self.task = recipe, precision, layout, network.spec.task

    def forward(self, values: Tensor, target: Tensor, taught: Tensor | None = None) -> Tensor:
        image = self.normalise(values).contiguous(memory_format=self.layout)
        with torch.autocast(values.device.type, self.precision, enabled=self.precision != torch.float32):
            outputs = self.network.training_outputs(image)
        loss = torch.stack([weight * self._error(output.float(), target) for output, weight in outputs]).sum()
        if taught is not None:
            output = outputs[0][0].float()
            gap = self._error(output, taught) if self.task == "superres" else distillation_loss(output, taught)
            loss = loss + self.recipe.distil * gap
        if self.recipe.l2:
            filters = [weight for weight in self.network.parameters() if weight.ndim > 1]
            loss = loss + self.recipe.l2 * torch.stack([weight.square().sum() for weight in filters]).sum()
        return loss

    def _error(self, output: Tensor, target: Tensor) -> Tensor:
        if self.task == "superres":
            return charbonnier_loss(self.normalise.undo(output), target)
        if self.task == "classification":
            return F.cross_entropy(for_each_class(output), target, label_smoothing=self.recipe.smoothing)
        return segmentation_loss(output, target.long(), self.recipe.dice, self.recipe.smoothing)


def for_each_class(logits: Tensor) -> Tensor:
    """Two logits in place of a single one. A softmax over (0, x) is the sigmoid of x."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def segmentation_loss(logits: Tensor, labels: Tensor, dice: float = 1.0, smoothing: float = 0.0) -> Tensor:
    """Cross-entropy plus Dice, over the pixels that have a label."""
    logits = for_each_class(logits).contiguous()
    entropy = F.cross_entropy(logits, labels, ignore_index=NODATA, reduction="sum", label_smoothing=smoothing)
    loss = entropy / (labels != NODATA).sum().clamp(min=1)
    return loss + dice * _DICE(logits, labels) if dice else loss


def charbonnier_loss(image: Tensor, sharp: Tensor) -> Tensor:
    """LapSRN's smooth absolute error. A lower level of a pyramid is held to the sharp image reduced to its size."""
    if image.shape != sharp.shape:
        sharp = F.interpolate(sharp, image.shape[-2:], mode="bicubic", antialias=True)
    return ((image - sharp).square() + 1e-6).sqrt().mean()


def distillation_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """The divergence from a teacher's softened probabilities (Hinton et al. 2015)."""
    ours, theirs = ((for_each_class(each) / TEMPERATURE).log_softmax(1) for each in (logits, taught))
    return TEMPERATURE**2 * (theirs.exp() * (theirs - ours)).sum(1).mean()


class Teacher(nn.Module):
    """Answers a student's batch with logits in the student's order, or with enlarged values."""

    def __init__(self, network: Network, student: ModelSpec) -> None:
        super().__init__()
        own = network.spec
        self.order = class_order(student.classes, own.classes)
        fits = {
            "task": own.task == student.task,
            "classes": self.order is not None and len(own.classes) == len(student.classes),
            "scale": own.scale == student.scale,
            "bands": own.bands == student.bands if own.task == "superres" else set(own.bands) <= set(student.bands),
        }
        if misfit := next((field for field in fits if not fits[field]), None):
            raise UsageError(
                f"The teacher has the {misfit} {shorten(str(getattr(own, misfit)), 200)}, and the student "
                f"{getattr(student, misfit)}. Train the teacher on this set first."
            )
        self.bands = [student.bands.index(band) for band in own.bands]
        self.normalise, self.network = Normalise(own), network.float()
        self.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def forward(self, values: Tensor) -> Tensor:
        spec, values = self.network.spec, values[:, self.bands]
        if spec.resize:
            values = F.interpolate(values, spec.resize.size, mode="bilinear", antialias=True)
        output = self.network(self.normalise(values).contiguous(memory_format=torch.channels_last))
        return self.normalise.undo(output) if spec.task == "superres" else for_each_class(output)[:, self.order]
