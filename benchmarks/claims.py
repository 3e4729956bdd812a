"""Tests the papers' claims at equal budgets, over three seeds or folds, for docs/claims.md.

python benchmarks/claims.py {beet_weeds,five_crops} DATA OUT

It resumes if it is run again.
"""

import sys
from pathlib import Path

import agrizoo

BEET = {"seeds": 3, "scratch": True, "bands": "nir,green,red"}
BEET_RECIPE = {"steps": 160, "crop": 160, "batch_size": 4, "scale": [0.8, 1.6], "dropout": True}
CROPS = {"folds": 3, "recipe": {"epochs": 6, "crop": 128, "grow": 1}}
STUDIES = {
    "beet_weeds": {
        "ResLMFFNet": ("reslmffnet", BEET | {"recipe": BEET_RECIPE}),
        "LMFFNet": ("lmffnet", BEET | {"recipe": BEET_RECIPE}),
        "ResLMFFNet on NDVI": ("reslmffnet", BEET | {"recipe": BEET_RECIPE, "use": "ndvi"}),
    },
    "five_crops": {
        "FEHRNet": ("fehrnet.imagenet", CROPS),
        "FEHRNet without channel attention": ("fehrnet.imagenet", CROPS | {"arch_args": {"channel_attention": False}}),
        "FEHRNet without spatial attention": ("fehrnet.imagenet", CROPS | {"arch_args": {"spatial_attention": False}}),
        "ResNet-18": ("resnet18.imagenet", CROPS),
        "MobileNetV3": ("mobilenetv3.imagenet", CROPS),
    },
}


def main(study: str, data: str, out: str) -> None:
    for title, (model, options) in STUDIES[study].items():
        summary = agrizoo.cross_validate(model, data, Path(out, title), resume=True, **options)
        scores = (
            f"{row['metric']} {row['class_name'] or ''} {row['mean']:.3f} ± {row['deviation']:.3f}"
            for row in summary["scores"]
            if row["metric"] in ("iou", "miou", "accuracy", "macro_f1")
        )
        print(title, *scores, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
