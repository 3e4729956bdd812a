"""The segmentation loss."""

from segmentation_models_pytorch.losses import DiceLoss
from torch import Tensor
from torch.nn import functional as F

from agrizoo.spec import NODATA

_DICE = DiceLoss("multiclass", ignore_index=NODATA)


def segmentation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus Dice, over the pixels that have a label."""
    if logits.shape[1] == 1:
        logits = F.pad(logits, (0, 0, 0, 0, 1, 0))  # A softmax over (0, x) is the sigmoid of x.
    logits = logits.contiguous()
    labelled = (labels != NODATA).sum().clamp(min=1)
    return F.cross_entropy(logits, labels, ignore_index=NODATA, reduction="sum") / labelled + _DICE(logits, labels)
