"""The training loss of each task, and distillation from a teacher."""

from textwrap import shorten

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.engines.graph import Normalise, for_each_class
from agrizoo.errors import UsageError
from agrizoo.models.base import Network, Outputs
from agrizoo.spec import NODATA, ModelSpec, class_order
from agrizoo.training.recipe import Recipe

TEMPERATURE = 2.0


class Objective(nn.Module):
    """Computes the loss from a batch, its targets and, optionally, a teacher's outputs."""

    def __init__(self, network: Network, recipe: Recipe, precision: torch.dtype, layout: torch.memory_format) -> None:
        super().__init__()
        self.normalise, self.network = Normalise(network.spec), network
        self.recipe, self.precision, self.layout, self.task = recipe, precision, layout, network.spec.task

    def forward(self, values: Tensor, target: Tensor, teacher_output: Tensor | None = None) -> Tensor:
        return self.loss(self.outputs(values), target, teacher_output)

    def outputs(self, values: Tensor) -> Outputs:
        image = self.normalise(values).contiguous(memory_format=self.layout)
        with torch.autocast(values.device.type, self.precision, enabled=self.precision != torch.float32):
            return self.network.training_outputs(image)

    def loss(self, outputs: Outputs, target: Tensor, teacher_output: Tensor | None = None) -> Tensor:
        loss = torch.stack([weight * self._task_loss(output.float(), target) for output, weight in outputs]).sum()
        if teacher_output is not None:
            output = outputs[0][0].float()
            distillation = (
                self._task_loss(output, teacher_output)
                if self.task == "superres"
                else distillation_loss(output, teacher_output)
            )
            loss = loss + self.recipe.distil * distillation
        if self.recipe.l2:
            weights = [weight for weight in self.network.parameters() if weight.ndim > 1]
            loss = loss + self.recipe.l2 * torch.stack([weight.square().sum() for weight in weights]).sum()
        return loss

    def _task_loss(self, output: Tensor, target: Tensor) -> Tensor:
        if self.task == "superres":
            return charbonnier_loss(self.normalise.undo(output), target)
        if self.task == "classification":
            return F.cross_entropy(for_each_class(output), target, label_smoothing=self.recipe.smoothing)
        return segmentation_loss(output, target.long(), self.recipe.dice, self.recipe.smoothing)


def segmentation_loss(logits: Tensor, labels: Tensor, dice: float = 1.0, smoothing: float = 0.0) -> Tensor:
    """Return cross-entropy plus weighted Dice loss, over the pixels that have a label."""
    logits = for_each_class(logits).contiguous()
    entropy = F.cross_entropy(logits, labels, ignore_index=NODATA, reduction="sum", label_smoothing=smoothing)
    loss = entropy / (labels != NODATA).sum().clamp(min=1)
    return loss + dice * _dice_loss(logits, labels) if dice else loss


def _dice_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the multiclass `DiceLoss` of segmentation-models-pytorch, in a third to a half of its time."""
    probabilities, labels = logits.softmax(1).flatten(2), labels.flatten(1)[:, None]
    truth = (labels == torch.arange(logits.shape[1], device=labels.device)[:, None]).to(logits.dtype)
    true_area, labelled = truth.sum((0, 2)), truth.sum(1, keepdim=True)
    predicted_area, overlap = (probabilities * labelled).sum((0, 2)), (probabilities * truth).sum((0, 2))
    scores = 2 * overlap / (predicted_area + true_area).clamp(min=1)
    return ((1 - scores) * (true_area > 0)).mean()


def charbonnier_loss(image: Tensor, target: Tensor) -> Tensor:
    """Return LapSRN's smooth L1 loss. For a lower pyramid level, the target is downscaled to match."""
    if image.shape != target.shape:
        target = F.interpolate(target, image.shape[-2:], mode="bicubic", antialias=True)
    return ((image - target).square() + 1e-6).sqrt().mean()


def distillation_loss(logits: Tensor, teacher_output: Tensor) -> Tensor:
    """Return the KL divergence from the teacher's softened probabilities (Hinton et al. 2015)."""
    student, teacher = ((for_each_class(each) / TEMPERATURE).log_softmax(1) for each in (logits, teacher_output))
    return TEMPERATURE**2 * (teacher.exp() * (teacher - student)).sum(1).mean()


class Teacher(nn.Module):
    """Runs a trained network on a student's batch. It returns logits in the student's order, or upscaled images."""

    def __init__(self, network: Network, student: ModelSpec) -> None:
        super().__init__()
        spec = network.spec
        self.order = class_order(student.classes, spec.classes)
        fits = {
            "task": spec.task == student.task,
            "classes": self.order is not None and len(spec.classes) == len(student.classes),
            "scale": spec.scale == student.scale,
            "bands": spec.bands == student.bands if spec.task == "superres" else set(spec.bands) <= set(student.bands),
        }
        if mismatch := next((field for field in fits if not fits[field]), None):
            raise UsageError(
                f"The teacher has the {mismatch} {shorten(str(getattr(spec, mismatch)), 200)}, and the student "
                f"{getattr(student, mismatch)}. Train the teacher on this dataset first."
            )
        self.bands = [student.bands.index(band) for band in spec.bands]
        self.normalise, self.network = Normalise(spec), network.float()
        self.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def forward(self, values: Tensor) -> Tensor:
        spec, values = self.network.spec, values[:, self.bands]
        if spec.task == "classification":
            values = F.interpolate(values, spec.input_size, mode="bilinear", antialias=True)
        output = self.network(self.normalise(values).contiguous(memory_format=torch.channels_last))
        return self.normalise.undo(output) if spec.task == "superres" else for_each_class(output)[:, self.order]
