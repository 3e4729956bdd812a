"""Compares a step of `train`, including its data loading, with a plain eager float32 step on a ready batch.

python benchmarks/training.py DATA [--model reslmffnet] [--float32] [--steps 6]
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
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

ROUNDS, LONG_RUN = 4, 3600
PLAIN = "plain eager float32"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="reslmffnet")
    parser.add_argument("--float32", action="store_true", help="as on a processor without bfloat16")
    parser.add_argument("--steps", type=int, default=6, help=f"the steps of each loop, in each of {ROUNDS} rounds")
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

    times: dict[str, list[float]] = {name: [] for name in (PLAIN, *objectives)}
    processor_times: dict[str, list[float]] = {name: [] for name in times}

    def measure(name: str, step: Callable[[], None]) -> None:
        start = time.process_time()
        times[name] += time_calls(step, 0, args.steps)
        processor_times[name].append((time.process_time() - start) / args.steps)

    with loop.adapted_layers():
        for _ in range(ROUNDS):  # The variants alternate, so that a slow period of the machine affects them equally.
            measure(PLAIN, plain_step)
            for name in objectives:
                with hardware.reusing_memory():
                    measure(name, our_step)
    stream.close()

    print(f"{args.model} on {device_name(device)}, {torch.get_num_threads()} threads, {loop.precision}")
    for name, durations in times.items():
        step, ratio = median(durations), median(times[PLAIN]) / median(durations)
        print(f"{name:24}{1000 * step:6.0f} ms  {ratio:.2f} times as fast  (first step {durations[0]:.0f} s)")
        step, ratio = median(processor_times[name]), median(processor_times[PLAIN]) / median(processor_times[name])
        print(f"{'    by processor time':24}{1000 * step:6.0f} ms  {ratio:.2f} times as fast")
    print(f"Waiting for data: {sum(waits[1:]) / len(waits[1:]) / min(map(median, times.values())):.1%} of a step")


if __name__ == "__main__":
    main()
