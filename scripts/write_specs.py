"""Write the specs of the released tags that we did not train: the thresholds, and timm's ImageNet weights."""

import json
from dataclasses import replace

from huggingface_hub import ModelCard

import agrizoo
from agrizoo.bands import INDICES
from agrizoo.catalogue import ARCHITECTURES, Architecture
from agrizoo.files import MAX_SETTINGS_BYTES
from agrizoo.models.segmentation.threshold import INDEX_DEFAULTS
from agrizoo.spec import About, Resize
from agrizoo.store.folder import BUNDLED, CARD, CONFIG, MAX_WEIGHTS_BYTES, WEIGHTS, checksum
from agrizoo.store.hub import Repository
from agrizoo.weights.build import default_spec
from agrizoo.weights.from_timm import SPDX, imagenet_classes

THRESHOLDS = {
    "exg": About(
        "Nothing. The threshold of 0.1 was the best of nine on the training photos of Eschikon Wheat Segmentation.",
        "Anything green counts as plant, and plants that are yellow, dark or in deep shade count as soil.",
    ),
    "ndvi": About(
        "Nothing. The threshold of 0.5 is a rule of thumb.",
        "It needs reflectance, with red and near infrared on one scale. It is wrong on bands that were stretched "
        "separately, and sparse or stressed plants may fall below the threshold.",
    ),
}


def write_imagenet(arch: Architecture, repository: Repository) -> None:
    config = json.loads(repository.download(CONFIG, MAX_SETTINGS_BYTES).read_bytes())["pretrained_cfg"]
    spec = replace(
        default_spec(arch),
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
        resize=Resize(config["input_size"][-1], config["crop_pct"], config["interpolation"]),
        classes=imagenet_classes(),
        trained=True,
        about=About(
            f"ImageNet-1k, by others. The file is fetched from {repository.id} on the Hub, at {repository.revision}.",
            "It knows ImageNet's 1,000 everyday classes, and no crop disease. Use it for fine-tuning.",
            SPDX[ModelCard.load(repository.download(CARD, MAX_SETTINGS_BYTES)).data.license],
            f"ImageNet weights from timm (Wightman), {repository.id}. ImageNet's own terms are for non-commercial "
            "research.",
        ),
        sha256=checksum(repository.download(WEIGHTS, MAX_WEIGHTS_BYTES).read_bytes()),
    )
    folder = BUNDLED / f"{arch.name}.imagenet"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CONFIG).write_text(spec.to_json(), "utf-8")


if __name__ == "__main__":
    for index, about in THRESHOLDS.items():
        bands, cut = INDEX_DEFAULTS[index]
        if index in INDICES:  # As a band, the index needs no scale, and can also come from a file.
            bands = (index,)
        model = agrizoo.create_model("threshold", bands=bands, index=index, cut=cut)
        model.spec = replace(model.spec, about=replace(about, license="Apache-2.0", credit="None is required."))
        agrizoo.save_model(model, BUNDLED / f"threshold.{index}")
    for arch in ARCHITECTURES:
        if source := arch.tags.get("imagenet"):
            write_imagenet(arch, Repository.parse(source))
