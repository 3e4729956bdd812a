"""An engine that returns a segmentation network's class probabilities. The other engines never compute them."""

import torch

from agrizoo.engines.graph import for_each_class
from agrizoo.engines.torch_engine import TorchEngine, cudnn_settings
from agrizoo.models.base import Network
from agrizoo.store.folder import ModelFolder
from agrizoo.weights.create import load_network


class ProbabilityEngine(TorchEngine):
    """Returns N x H x W x K probabilities in float32."""

    def __init__(self, model: ModelFolder | Network, device: str) -> None:
        super().__init__(load_network(model), device, "float32")

    def compute(self, batch: torch.Tensor) -> torch.Tensor:
        with cudnn_settings():
            return for_each_class(self.graph.output(batch)).softmax(1).permute(0, 2, 3, 1)
