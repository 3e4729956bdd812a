"""The U-Net of segmentation-models-pytorch, the baseline that most projects start from."""

import segmentation_models_pytorch as smp
from torch import Tensor, nn

from agrizoo.errors import UsageError, require_choice
from agrizoo.models.base import Network


class SmpUNet(Network):
    """A U-Net decoder on a classification backbone.

    Args:
        encoder: the name of one of that library's encoders, or `tu-` followed by the name of a timm model.
    """

    size_multiple = 32

    def __init__(self, in_chans: int, num_classes: int, encoder: str = "resnet18") -> None:
        super().__init__()
        if not encoder.startswith("tu-"):
            require_choice("encoder", encoder, smp.encoders.get_encoder_names())
        elif ":" in encoder:  # A config.json must not make timm read from `hf-hub:` or `local-dir:`.
            raise UsageError(f"encoder must be a name, not the location '{encoder}'.")
        self.encoder_name = encoder
        self.names_every_layer = self.traces_exactly = encoder.startswith("resnet")
        self.body = smp.Unet(encoder, encoder_weights=None, in_channels=in_chans, classes=num_classes)

    def compute(self, image: Tensor) -> Tensor:
        return self.body(image)

    def head(self) -> list[nn.Module]:
        return [self.body.segmentation_head]

    def stored(self) -> nn.Module:
        return self.body

    def backbone(self) -> tuple[str, nn.Module]:
        return self.encoder_name, self.body.encoder
