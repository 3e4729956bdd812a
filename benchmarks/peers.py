"""Train the fast segmenters that a user could install instead of ScoutNet, and ScoutNet, with one recipe.

python benchmarks/peers.py DATA RUNS [NAME...]

Each starts from the same ImageNet MobileNetV3-Large, and has the default recipe's 1,000 steps.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from torch import Tensor, nn
from torchvision.models.segmentation import lraspp_mobilenet_v3_large

import agrizoo

TITLES = {"scoutnet": "ScoutNet", "lraspp": "torchvision LR-ASPP", "unet_mobilenet": "smp U-Net/MobileNetV3"}


@agrizoo.register_model("lraspp", size_multiple=16)
class LRASPP(nn.Module):
    def __init__(self, num_classes: int = 2) -> None:
        super().__init__()
        self.whole = lraspp_mobilenet_v3_large(num_classes=num_classes, weights_backbone=None)

    def forward(self, image: Tensor) -> Tensor:
        return self.whole(image)["out"]


def initial_model(name: str) -> nn.Module:
    """Return a segmentation network with the ImageNet backbone."""
    if name == "scoutnet":
        return agrizoo.create_model("scoutnet.imagenet", num_classes=2)
    if name == "lraspp":
        model = agrizoo.create_model("lraspp", num_classes=2)
        backbone = model.module.whole.backbone
    else:
        model = agrizoo.create_model("unet_resnet18", num_classes=2, encoder="tu-mobilenetv3_large_100")
        backbone = model.body.encoder
    classifier = agrizoo.create_model("mobilenetv3.imagenet")
    # The three libraries name the layers differently, but have them in the same order.
    backbone.load_state_dict(dict(zip(backbone.state_dict(), classifier.body.state_dict().values(), strict=False)))
    for layer in backbone.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 0.1  # torchvision's 0.01 is for runs a hundred times as long
    model.spec = replace(model.spec, about=classifier.spec.about)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("runs", type=Path)
    parser.add_argument("names", nargs="*", default=TITLES)
    args = parser.parse_args()
    for name in args.names:
        agrizoo.train(initial_model(name), args.data, args.runs / name, recipe={"compile": False}, resume=True)
