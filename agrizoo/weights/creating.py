"""`create_model`: one factory for architectures, released weights and saved folders."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agrizoo.files import FilePath
from agrizoo.models.base import Network
from agrizoo.store.folder import WEIGHTS, ModelFolder
from agrizoo.store.names import resolve, trained_folder
from agrizoo.weights.adapting import adapt, with_bands, with_classes
from agrizoo.weights.building import build, default_spec, forgotten
from agrizoo.weights.tensors import head_digest, load_bytes


def create_model(
    name: FilePath,
    pretrained: bool | None = None,
    num_classes: int | None = None,
    in_chans: int | None = None,
    classes: Sequence[str] | None = None,
    bands: Sequence[str] | None = None,
    **arch_args: Any,
) -> Network:
    """Build a network, as an ordinary `nn.Module` with a `spec`. Loaded weights are in eval mode.

    Args:
        name: an architecture (`reslmffnet`), released weights (`reslmffnet.canopy`) or a saved folder.
        pretrained: None loads weights if the name identifies any. True takes an architecture's default
            weights, and raises if it has none. False gives fresh weights.
        num_classes: the number of logits; 1 is one logit for two classes.
        in_chans: the number of bands, where they have no names.
        classes: class names in order. Other classes than the weights' replace the head alone.
        bands: band names in order. Filters carry over by name.
        **arch_args: the architecture's own arguments, such as `dropout`.
    """
    source = resolve(name)
    folder = trained_folder(source) if pretrained else source.folder
    saved = folder.spec if folder else default_spec(source.architecture)
    saved = replace(saved, arch_args=saved.arch_args | arch_args)
    spec = with_bands(with_classes(saved, num_classes, classes), in_chans, bands)
    if folder is None or (pretrained is not None and not pretrained):
        return build(forgotten(spec))
    model = load(replace(folder, spec=saved))
    return model if spec == saved else adapt(model, spec)


def load(folder: ModelFolder) -> Network:
    """The model in a folder, in eval mode."""
    weights = folder.read_weights()
    model = build(folder.spec)
    load_bytes(model, weights, str(folder.path / WEIGHTS))
    model.fresh_head = head_digest(model)
    return model.eval()
