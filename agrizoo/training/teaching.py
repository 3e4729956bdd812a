"""A teacher: trained weights whose answers a student learns beside the labels."""

import copy
from textwrap import shorten

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.engines.graph import Normalise
from agrizoo.errors import UsageError
from agrizoo.inference.predictor import ModelLike, find_model
from agrizoo.models.base import Network
from agrizoo.spec import ModelSpec, class_order
from agrizoo.training.losses import for_each_class
from agrizoo.weights.creating import load


def open_teacher(name: ModelLike) -> Network:
    found = find_model(name)
    return copy.deepcopy(found).eval() if isinstance(found, Network) else load(found)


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
