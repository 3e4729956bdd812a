"""`Predictor`, from array to mask, beside the bare forward pass of eager torch and of a plain OpenVINO conversion.

python benchmarks/predictor.py [--size 512] [--precision auto] [PHOTO...]
"""

import argparse
import warnings
from statistics import median

import numpy as np
import torch
from PIL import Image

import agrizoo
from agrizoo.bench.timing import time_calls
from agrizoo.engines.devices import device_name
from agrizoo.engines.runtime import core, openvino
from agrizoo.imagery.sample import draw_field

MODEL = "reslmffnet.canopy"
ROUNDS = 15


def mirrored(path: str, size: int) -> np.ndarray:
    pixels = np.asarray(Image.open(path).convert("RGB"))[:size, :size]
    return np.pad(pixels, [(0, size - pixels.shape[0]), (0, size - pixels.shape[1]), (0, 0)], "symmetric")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", help="cut or mirrored to the size; by default a drawn field")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--precision", default="auto", choices=["auto", "float32"], help="of both OpenVINO runs")
    args = parser.parse_args()
    photos = [mirrored(path, args.size) for path in args.photos] or [draw_field(args.size, args.size)[0]]
    model, predictor = agrizoo.create_model(MODEL), agrizoo.Predictor(MODEL, "cpu", precision=args.precision)

    def normalised(pixels: np.ndarray) -> torch.Tensor:
        values = (pixels / 255 - model.spec.mean) / model.spec.std
        return torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None].contiguous()

    batch = normalised(photos[0])
    with warnings.catch_warnings(action="ignore"):
        graph = openvino.convert_model(model, example_input=batch, input=list(batch.shape))
    plain = core().compile_model(graph, "CPU", {} if args.precision == "auto" else {"INFERENCE_PRECISION_HINT": "f32"})
    calls = {
        "eager float32, forward": lambda: model(batch),
        "plain OpenVINO, forward": lambda: plain(batch.numpy(), share_inputs=True, share_outputs=True),
        "Predictor, array to mask": lambda: predictor(photos[0]),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):  # in turns, so that a slow spell of the machine falls on all alike
        for name, call in calls.items():
            times[name] += time_calls(call, 0, fewest=8)[3:]

    print(f"{device_name('cpu')}, {predictor.engine.threads} threads, {predictor.engine.precision}, {args.size} px")
    ours = median(times["Predictor, array to mask"])
    for name, durations in times.items():
        print(f"{name:26}{1000 * median(durations):7.1f} ms   Predictor takes {ours / median(durations):.2f} of this")
    equal = [(predictor(photo).mask == model(normalised(photo))[0].argmax(0).numpy()).mean() for photo in photos]
    print(f"Pixels equal to eager float32's: {np.mean(equal):.3%}, and {min(equal):.3%} in the worst of {len(equal)}")


if __name__ == "__main__":
    main()
