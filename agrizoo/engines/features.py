"""The frozen network whose features the input check compares: timm's ImageNet MobileNetV3-Large, without its head.

Its graph is built from the bundled weights when it is needed, with only as many blocks as the check uses. It runs in
OpenVINO in float32 whatever engine runs the model, so that the verdict is the same everywhere and needs no torch.
scripts/write_features.py writes the weights, and the file's metadata gives their licence and credit.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from agrizoo.bands import RGB, normalisation
from agrizoo.engines.runtime import core, openvino

WEIGHTS_FILE = Path(__file__).with_name("features.safetensors")
_STRIDED_BLOCKS = (2, 4, 7, 13)
_FIRST_HARD_SWISH_BLOCK = 7
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
_ops = openvino.opset13


class FeatureExtractor:
    """Gives the mean of each channel of some of the network's layers, for square RGB images of one size.

    Layer 0 is the stem, and layers 1 to 14 are inverted residual blocks.
    """

    def __init__(self, size: int, layers: tuple[int, ...]) -> None:
        graph = _build_graph(size, layers)
        self.width: int = graph.output().shape[1]
        """The length of a feature vector."""
        runtime, compiler = core(), ThreadPoolExecutor(1)  # The graph compiles while the caller loads its model.
        self._request = compiler.submit(lambda: runtime.compile_model(graph, "CPU", _SETTINGS).create_infer_request())
        compiler.shutdown(wait=False)
        self._lock = threading.Lock()

    def wait(self) -> None:
        """Return once the graph is compiled."""
        self._request.result()

    def __call__(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the feature vector of one size x size x 3 image."""
        with self._lock:
            return self._request.result().infer([np.ascontiguousarray(image[None])], share_inputs=True)[0][0]


@cache
def feature_extractor(size: int, layers: tuple[int, ...]) -> FeatureExtractor:
    """Return an extractor that all models in this process share."""
    return FeatureExtractor(size, layers)


def _build_graph(size: int, layers: tuple[int, ...]) -> Any:
    image = _ops.parameter([1, size, size, 3], np.uint8)
    mean, std = 255 * np.array(normalisation(RGB), np.float32).reshape(2, 1, 3, 1, 1)
    x = _ops.divide(_ops.subtract(_ops.transpose(_ops.convert(image, np.float32), [0, 3, 1, 2]), mean), std)
    with safe_open(WEIGHTS_FILE, "numpy") as weights:
        outputs = [_ops.hswish(_convolve(x, weights, "0.stem", stride=2))]
        for number in range(1, max(layers) + 1):
            outputs.append(_inverted_residual(outputs[-1], weights, number))
    pooled = [_ops.reduce_mean(outputs[layer], [2, 3], False) for layer in layers]
    return openvino.Model([_ops.concat(pooled, 1)], [image])


def _inverted_residual(x: Any, weights: Any, number: int) -> Any:
    activate = _ops.hswish if number >= _FIRST_HARD_SWISH_BLOCK else _ops.relu
    names = weights.keys()
    y = x
    if f"{number}.expand.weight" in names:
        y = activate(_convolve(y, weights, f"{number}.expand"))
    y = activate(_convolve(y, weights, f"{number}.depthwise", stride=2 if number in _STRIDED_BLOCKS else 1))
    if f"{number}.squeeze.weight" in names:
        squeezed = _ops.relu(_convolve(_ops.reduce_mean(y, [2, 3], True), weights, f"{number}.squeeze"))
        y = _ops.multiply(y, _ops.hsigmoid(_convolve(squeezed, weights, f"{number}.excite")))
    y = _convolve(y, weights, f"{number}.project")
    return _ops.add(x, y) if x.shape == y.shape else y


def _convolve(x: Any, weights: Any, name: str, stride: int = 1) -> Any:
    """Apply a convolution whose batch norm is folded in, and whose weights have one scale per output channel."""
    weight, scale, bias = (weights.get_tensor(f"{name}.{part}") for part in ("weight", "scale", "bias"))
    kernel = weight.astype(np.float32) * scale.reshape(-1, 1, 1, 1)
    padding = [kernel.shape[-1] // 2] * 2
    if name.endswith("depthwise"):
        y = _ops.group_convolution(x, kernel[:, None], [stride] * 2, padding, padding, [1, 1])
    else:
        y = _ops.convolution(x, kernel, [stride] * 2, padding, padding, [1, 1])
    return _ops.add(y, bias.reshape(1, -1, 1, 1))
