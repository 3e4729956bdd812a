"""The protocol of Ji & Yang 2025: train LapSRN, rebuild the pictures with it, and train classifiers on both sets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agrizoo.errors import UsageError
from agrizoo.evaluation.scoring import evaluate
from agrizoo.evaluation.seen import join_records
from agrizoo.inference.predictor import Predictor
from agrizoo.papers.pictures import GROUPS, write_originals, write_rebuilt
from agrizoo.papers.study import Study, Tables, Variant
from agrizoo.spec import Resize
from agrizoo.store.folder import CONFIG
from agrizoo.training.initialise import task_of
from agrizoo.weights.create import create_model
from agrizoo.weights.save import save_model

MODELS = ("fehrnet", "vgg16", "googlenet", "resnet18", "resnet34", "mobilenetv3", "srcnn", "edsr")
SCALE = 8
MIN_SIZE = 40
"""An upscaler cannot be scored on smaller pictures."""
ABLATIONS = {
    "without channel attention": {"channel_attention": False},
    "without either attention": {"channel_attention": False, "spatial_attention": False},
}
"""Each row of the paper's ablation drops one more part."""


def run(study: Study) -> Tables:
    """Return the tables of the upscalers, of the classifiers on each set of pictures, and of the ablation."""
    if study.size % SCALE or study.size < MIN_SIZE:
        raise UsageError(f"--size must be at least {MIN_SIZE}, and a multiple of {SCALE}, the factor of LapSRN.")
    original, rebuilt = study.out / "original", study.out / "rebuilt"
    if not original.exists():
        write_originals(study, original)
    group = original / GROUPS if (original / GROUPS).exists() else None

    def train(variants: Sequence[Variant], data: Path) -> dict[str, list[Path]]:
        return {each.title: [study.train(each, data, seed) for seed in range(study.runs)] for each in variants}

    upscalers = {}
    for name in dict.fromkeys(["lapsrn", *(name for name in study.models if task_of(name) == "superres")]):
        variant = Variant(name, arch_args={"scale": SCALE})
        upscalers[variant.title] = [study.train(variant, original, 0)]
    [lapsrn] = upscalers["lapsrn"]
    if not rebuilt.exists():
        write_rebuilt(Predictor(lapsrn, study.device, "torch", "float32"), original, rebuilt)
    tables = study.compare("upscalers", upscalers, original, group=group)
    scores = evaluate(lapsrn, original, "test", device=study.device, engine="torch", precision="float32")
    tables["upscalers"]["pictures"] = {
        name: {key: each.get(key) for key in ("psnr", "noise_variance", "snr")}
        for name, each in {"original": scores["original"], "bicubic": scores["bicubic"], "rebuilt": scores}.items()
    }

    classifiers = [Variant(name) for name in study.models if task_of(name) != "superres"]
    runs = {data: train(classifiers, data) for data in (original, rebuilt) if classifiers}
    for data, each in runs.items():
        tables |= study.compare(data.name, each, data, group=group)
    if fehrnet := next((each for each in classifiers if each.architecture == "fehrnet"), None):
        folder = study.out / "lap_fehrnet"
        rows = {"lap_fehrnet": [_joined(lapsrn, each, folder / each.name) for each in runs[rebuilt][fehrnet.title]]}
        rows[fehrnet.title] = runs[original][fehrnet.title]
        if study.ablations:
            rows |= train([Variant(fehrnet.model, *each) for each in ABLATIONS.items()], original)
        tables |= study.compare("ablation", rows, original, group=group)
        study.curves["ablation"]["lap_fehrnet"] = runs[rebuilt][fehrnet.title]
    return tables


def _joined(lapsrn: Path, fehrnet: Path, out: Path) -> Path:
    """Save the two trained networks as one Lap-FEHRNet, which takes a new picture through both."""
    if (out / CONFIG).exists():
        return out
    upscaler, classifier = create_model(lapsrn), create_model(fehrnet)
    model = create_model("lap_fehrnet", pretrained=False, classes=classifier.spec.classes).eval()
    model.get_submodule("lapsrn").load_state_dict(upscaler.state_dict())
    model.get_submodule("fehrnet").load_state_dict(classifier.state_dict())
    model.spec = replace(
        model.spec,
        trained=True,
        resize=Resize(classifier.spec.input_size // SCALE),
        about=classifier.spec.about,
        seen=join_records(upscaler.spec.seen, classifier.spec.seen),
    )
    return save_model(model, out)
