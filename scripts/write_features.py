"""Write the weights of the input check's feature extractor, from timm's ImageNet MobileNetV3-Large on the Hub.

python scripts/write_features.py

The statistics of every saved model are measured with these weights, so other weights would need a new model format.
"""

from collections.abc import Iterator

import safetensors.torch
import timm
import torch
from torch import Tensor, nn

from agrizoo.engines.features import WEIGHTS_FILE
from agrizoo.spec import FEATURE_LAYERS

SOURCE = "timm/mobilenetv3_large_100.ra_in1k@96f46a1c52932f27492dff66c72378eb99b443a7"
CREDIT = f"From {SOURCE} (Wightman), Apache-2.0. ImageNet's own terms are for non-commercial research."
MAX_FLOAT16_VALUES = 10_000
"""Larger tensors are stored in int8. The small ones are the most sensitive to rounding, and take little room."""


def convolutions(model: nn.Module) -> Iterator[tuple[str, nn.Conv2d, nn.BatchNorm2d | None]]:
    """Yield each convolution of the stem and the first 14 blocks, with its name in the file and its batch norm."""
    yield "0.stem", model.conv_stem, model.bn1
    first, *blocks = [block for stage in model.blocks[:6] for block in stage][: FEATURE_LAYERS[-1]]
    yield "1.depthwise", first.conv_dw, first.bn1
    yield "1.project", first.conv_pw, first.bn2
    for number, block in enumerate(blocks, 2):
        yield f"{number}.expand", block.conv_pw, block.bn1
        yield f"{number}.depthwise", block.conv_dw, block.bn2
        yield f"{number}.project", block.conv_pwl, block.bn3
        if not isinstance(block.se, nn.Identity):
            yield f"{number}.squeeze", block.se.conv_reduce, None
            yield f"{number}.excite", block.se.conv_expand, None


def stored(conv: nn.Conv2d, norm: nn.BatchNorm2d | None) -> dict[str, Tensor]:
    """Fold the batch norm into the convolution, and divide each output channel's weights by a scale."""
    if norm is not None:
        conv = nn.utils.fuse_conv_bn_eval(conv, norm)
    scale = conv.weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / 127
    weight = conv.weight / scale.reshape(-1, 1, 1, 1)
    weight = weight.half() if weight.numel() <= MAX_FLOAT16_VALUES else weight.round().to(torch.int8)
    return {"weight": weight, "scale": scale, "bias": conv.bias}


@torch.no_grad()
def main() -> None:
    model = timm.create_model(f"hf-hub:{SOURCE}", pretrained=True).eval()
    tensors = {
        f"{name}.{part}": tensor.contiguous()
        for name, conv, norm in convolutions(model)
        for part, tensor in stored(conv, norm).items()
    }
    WEIGHTS_FILE.write_bytes(safetensors.torch.save(tensors, {"credit": CREDIT}))


if __name__ == "__main__":
    main()
