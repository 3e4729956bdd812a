"""Compares the time of `Predictor` on one 512 px image in each type of array with its time on 8-bit RGB.

python benchmarks/input_types.py [MODEL]
"""

import sys
from statistics import median

import numpy as np

import agrizoo
from agrizoo.bench.worker import time_calls
from agrizoo.engines.base import device_name
from agrizoo.imagery.demo_field import draw_field

ROUNDS = 15


def main(model: str = "scoutnet.canopy") -> None:
    pixels = draw_field(512, 512)[0]
    deep = np.uint16(256) * pixels + np.random.default_rng(0).integers(0, 256, pixels.shape, np.uint16)
    alpha = np.uint8(255) * (np.add.outer(range(512), range(512)) > 300)
    arrays = {
        "uint8": pixels,
        "uint8, with a transparent corner": np.dstack([pixels, alpha]),
        "uint16": deep,
        "float32": np.float32(deep / 65535),
        "float64": deep / 65535,
    }
    predictor, times = agrizoo.Predictor(model), {name: [] for name in arrays}
    for _ in range(ROUNDS):
        for name, array in arrays.items():
            times[name] += time_calls(lambda array=array: predictor(array), 0.1, min_calls=5)[2:]
    print(f"{model} on {device_name(predictor.engine.device)}, {predictor.engine.precision}")
    for name, durations in times.items():
        print(f"{name:36}{1000 * median(durations):7.1f} ms{median(durations) / median(times['uint8']):6.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
