"""LMFFNet and ResLMFFNet with fewer layout changes and one convolution less."""

import torch
from torch import nn

from agrizoo.models.layers.conv import conv
from agrizoo.models.segmentation.lmffnet import LMFFNet


def tune_lmffnet(network: LMFFNet) -> None:
    """Swap the layers in place. Any that a user has replaced are left alone."""
    if type(network.shrink) is nn.AvgPool2d:
        # Pooling a few bands makes OpenVINO change the layout of the image, and of each map that it is joined to.
        bands = len(network.spec.bands)
        mean = conv(bands, bands, 3, stride=2)
        mean.weight.data = torch.eye(bands)[:, :, None, None].repeat(1, 1, 3, 3) / 9
        network.set_submodule("shrink", mean)

    # The first FFM-B ends in a linear 1x1 convolution, and only convolutions read it, so they can include it.
    mix, readers = network.ffm_b1.mix, (network.down2.conv, network.decoder.middle)
    if all(type(layer) is nn.Conv2d for layer in (mix, *readers)) and mix.bias is None:
        for layer in readers:
            layer.weight.data = torch.einsum("oihw,ij->ojhw", layer.weight, mix.weight[..., 0, 0])
        network.set_submodule("ffm_b1.mix", nn.Identity())
