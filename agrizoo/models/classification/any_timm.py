"""`timm:NAME`: any classifier of timm, as timm builds it."""

from typing import Any

import timm
from timm.models import PretrainedCfg
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.errors import UnknownModelError, suggest
from agrizoo.models.base import Network
from agrizoo.models.layers.resample import has_free_size


def timm_config(name: str, tag: str | None) -> PretrainedCfg:
    """Return timm's description of an architecture's weights, or of its default weights if there is no tag.

    Only names in timm's own registry pass, so that a saved model cannot make timm open a folder or a repository.
    """
    if name not in timm.list_models():
        raise UnknownModelError(f"timm has no model '{name}'. {suggest(name, timm.list_models())}")
    tags = [each.partition(".")[2] for each in timm.list_models(f"{name}.*", include_tags=True)]
    if tag and tag not in tags:
        raise UnknownModelError(f"timm's {name} has no tag '{tag}'. {suggest(tag, tags)}")
    return timm.get_pretrained_cfg(f"{name}.{tag}" if tag else name) or PretrainedCfg()


class TimmClassifier(Network):
    """Wraps one of timm's classifiers. If that takes only one size, as a ViT does, its input is resized.

    Args:
        tag: timm's tag, such as `a1_in1k`. It can change the network's input size.
    """

    traces_exactly = False

    def __init__(self, name: str, in_chans: int, num_classes: int, tag: str | None = None) -> None:
        super().__init__()
        config = timm_config(name, tag)
        self.body: Any = timm.create_model(name, pretrained_cfg=config, in_chans=in_chans, num_classes=num_classes)
        self.fixed_size = tuple(config.input_size[1:]) if config.fixed_input_size else None
        self.smallest_side = config.min_input_size[-1] if config.min_input_size else 32

    def compute(self, image: Tensor) -> Tensor:
        return self.body(self._fitted(image))

    def compute_features(self, image: Tensor) -> Tensor:
        return self.body.forward_features(self._fitted(image))

    def _fitted(self, image: Tensor) -> Tensor:
        if self.fixed_size is None or (not has_free_size(image) and image.shape[2:] == self.fixed_size):
            return image
        return F.interpolate(image, self.fixed_size, mode="bilinear")

    def head(self) -> list[nn.Module]:
        classifier = self.body.get_classifier()
        return list(classifier) if isinstance(classifier, tuple) else [classifier]  # A distilled network has two.

    def stored(self) -> nn.Module:
        return self.body
