"""Compares `Predictor`, from array to mask, with the forward pass alone of other models and runtimes.

python benchmarks/predictor.py [DATA [--peers RUNS] [--plot FILE]] [--size 512] [--precision float32] [--device cuda]

DATA is wheat_canopy. It calibrates int8, and gives the photos and the scores. RUNS is from benchmarks/peers.py.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import torch
from matplotlib.figure import Figure
from peers import TITLES
from PIL import Image

import agrizoo
from agrizoo.bench.worker import time_calls
from agrizoo.engines.base import device_name
from agrizoo.engines.runtime import core, openvino
from agrizoo.exporting.onnx_graphs import runner
from agrizoo.imagery.demo_field import draw_field

PAPERS, OURS, TINY = "reslmffnet.canopy", "scoutnet.canopy", "scoutnet_tiny.canopy"
PLAIN, EAGER = "ResLMFFNet, plain OpenVINO", "ResLMFFNet, eager float32"
ROUNDS = 15


def mirrored(path: Path, size: int) -> np.ndarray:
    pixels = np.asarray(Image.open(path).convert("RGB"))[:size, :size]
    return np.pad(pixels, [(0, size - pixels.shape[0]), (0, size - pixels.shape[1]), (0, 0)], "symmetric")


def normalised(pixels: np.ndarray, spec: agrizoo.ModelSpec) -> torch.Tensor:
    return torch.tensor((pixels / 255 - spec.mean) / spec.std).float().permute(2, 0, 1)[None].contiguous()


def plain_openvino(name: str | Path, batch: torch.Tensor) -> Callable[[], object]:
    """Return a call to a plain OpenVINO conversion at its fastest: with a static shape, and without copies."""
    program = torch.export.export(agrizoo.create_model(name), (batch,))
    graph = openvino.convert_model(program, input=list(batch.shape))
    compiled = core().compile_model(graph, "CPU")
    return lambda: compiled(batch.numpy(), share_inputs=True, share_outputs=True)


def draw(points: dict[str, tuple[float, float]], title: str, path: str) -> None:
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    for (name, point), marker in zip(points.items(), "osD^vP*X<", strict=False):
        axes.scatter(*point, label=name, marker=marker, s=60, zorder=2)
    axes.set(xlabel="Images per second", ylabel="Plant IoU on val", title=title, xlim=(0, None))
    axes.grid(color="0.9")
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


@torch.no_grad()
def main(args: argparse.Namespace, scratch: Path) -> None:
    if args.precision == "float32":  # as on a processor without bfloat16, for `export` too
        core().set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    paths = sorted((args.data / "val/images").iterdir()) if args.data else []
    photos = [mirrored(path, args.size) for path in paths] or [draw_field(args.size, args.size)[0]]
    model, on_cpu = agrizoo.create_model(PAPERS).to(args.device), args.device == "cpu"
    batch = normalised(photos[0], model.spec).to(args.device)
    calls: dict[str, Callable[[], object]] = {EAGER: lambda: model(batch)[0, 0, 0, 0].item()}  # item() waits for a GPU.
    ours: dict[str, str | Path] = {f"{name}, Predictor": name for name in (PAPERS, OURS, TINY)}
    scored: dict[str, str | Path] = {PLAIN: PAPERS}
    if on_cpu:
        agrizoo.export(PAPERS, scratch / "model.onnx")
        session = runner((scratch / "model.onnx").read_bytes())
        calls["ResLMFFNet, ONNX Runtime"] = lambda: session(batch.numpy())
        for name in ("lraspp", "unet_mobilenet") if args.peers else ():
            scored[f"{TITLES[name]}, plain OpenVINO"] = args.peers / name
        calls |= {title: plain_openvino(name, batch) for title, name in scored.items()}
        ours |= {"ScoutNet of 1,000 steps, Predictor": args.peers / "scoutnet"} if args.peers else {}
        for name in (PAPERS, OURS) if args.data else ():
            ours[f"{name} in int8, Predictor"] = agrizoo.export(name, scratch / name, int8=args.data)["output"]
    predictors = {title: agrizoo.Predictor(name, args.device, precision=args.precision) for title, name in ours.items()}
    calls |= {title: lambda predictor=predictor: predictor(photos[0]) for title, predictor in predictors.items()}
    times: dict[str, list[float]] = {title: [] for title in calls}
    for _ in range(ROUNDS):  # The variants alternate, so that a slow period of the machine affects them equally.
        for title, call in calls.items():
            times[title] += time_calls(call, 0.25, min_calls=6)[3:]

    first = predictors[f"{PAPERS}, Predictor"]
    machine = f"{device_name(args.device)}, {first.engine.threads} threads, {first.engine.precision}, {args.size} px"
    print(f"{machine}\n{'':46}{'ms':>7}{'speed':>8}{'IoU':>7}")
    points = {}
    for title, durations in times.items():
        name = (scored | ours).get(title) if args.data else None
        iou = name and agrizoo.evaluate(name, args.data, device=args.device, precision=args.precision)["iou"]["plant"]
        speed = median(times[PLAIN if on_cpu else EAGER]) / median(durations)
        print(f"{title:46}{1000 * median(durations):7.1f}{speed:8.2f}" + (f"{iou:7.3f}" if iou else ""))
        points |= {title: (1 / median(durations), iou)} if iou else {}
    masks = (model(normalised(photo, model.spec).to(args.device))[0].argmax(0).cpu().numpy() for photo in photos)
    equal = [(first(photo).mask == mask).mean() for photo, mask in zip(photos, masks, strict=True)]
    print(f"{PAPERS}'s pixels equal to eager float32's: {np.mean(equal):.3%}, and {min(equal):.3%} in the worst photo")
    if args.plot:
        draw(points, machine, args.plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--plot", help="a file for accuracy against speed")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto", choices=["auto", "float32"], help="of every OpenVINO run")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
