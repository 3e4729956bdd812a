"""Compares a step of `train`, including its data loading, with a plain eager float32 step on a ready batch.

python benchmarks/training.py DATA [--model reslmffnet] [--float32]
"""

import argparse
import copy
import tempfile
import time
from itertools import cycle
from pathlib import Path
from statistics import median

import torch

from agrizoo.bench.worker import time_calls
from agrizoo.engines.base import device_name
from agrizoo.training import hardware
from agrizoo.training.batches import Batches
from agrizoo.training.loop import Loop
from agrizoo.training.losses import Objective
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run

ROUNDS, STEPS, LONG_RUN = 4, 6, 3600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="reslmffnet")
    parser.add_argument("--float32", action="store_true", help="as on a processor without bfloat16")
    args = parser.parse_args()
    recipe = {"precision": "float32" if args.float32 else "auto"}
    run = prepare_run(
        args.model, args.data, Path(tempfile.gettempdir(), "unused"), Options(recipe=recipe, scratch=True)
    )
    device, batches = run.distributed.device, Batches(run.dataset, run.model.spec, run.recipe, 0)

    plain = Objective(copy.deepcopy(run.model), run.recipe, torch.float32, torch.contiguous_format).to(device).train()
    optimiser = torch.optim.AdamW(plain.parameters(), 1e-4)
    ready = cycle([[part.contiguous().to(device) for part in batches.batch(number)] for number in range(4)])

    def plain_step() -> None:
        loss = plain(*next(ready))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()

    loop, stream, waits = (
        Loop(run.model, batches, run.distributed, pretrained=False),
        batches.stream(0, 1, lambda _: 1),
        [],
    )
    loop.train_mode()
    objectives = {"train, in a short run": loop.objective}
    if hardware.should_compile(run.model, run.recipe, device, LONG_RUN):
        objectives["train, compiled"] = hardware.compile_with_fallback(loop.objective)

    def our_step() -> None:
        start = time.perf_counter()
        batch = next(stream)
        waits.append(time.perf_counter() - start)
        loop.step(objectives[name], batch, 0.02)

    times: dict[str, list[float]] = {name: [] for name in ("plain eager float32", *objectives)}
    with hardware.sensitive_layers_in_float32(run.model, device):
        for _ in range(ROUNDS):  # The variants alternate, so that a slow period of the machine affects them equally.
            times["plain eager float32"] += time_calls(plain_step, 0, STEPS)
            for name in objectives:
                with hardware.reusing_memory():
                    times[name] += time_calls(our_step, 0, STEPS)
    stream.close()

    print(f"{args.model} on {device_name(device)}, {torch.get_num_threads()} threads, {loop.precision}")
    for name, durations in times.items():
        step, ratio = median(durations), median(times["plain eager float32"]) / median(durations)
        print(f"{name:24}{1000 * step:6.0f} ms  {ratio:.2f} times as fast  (first step {durations[0]:.0f} s)")
    print(f"Waiting for data: {sum(waits[1:]) / len(waits[1:]) / min(map(median, times.values())):.1%} of a step")


if __name__ == "__main__":
    main()
