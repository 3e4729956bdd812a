"""Measures how often the intervals of `agrizoo compare` hold the true value, on simulated results, for docs/compare.md.

python benchmarks/intervals.py [TRIALS]
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from agrizoo.comparison.intervals import Bootstrap, Ratios
from agrizoo.text import markdown_table


class Case(NamedTuple):
    metric: str
    level: float
    """The typical accuracy or IoU."""
    images: int
    seeds: int = 1


CASES = [
    Case("accuracy", 0.8, 30),
    Case("accuracy", 0.8, 200),
    Case("accuracy", 0.98, 100),
    Case("accuracy", 0.8, 200, seeds=3),
    Case("mean IoU", 0.6, 10),
    Case("mean IoU", 0.6, 50),
    Case("mean IoU", 0.6, 200),
    Case("mean IoU", 0.6, 50, seeds=3),
]


def simulate(case: Case, rng: np.random.Generator) -> list[Ratios]:
    """Return the results of two equally good models. Images differ in difficulty and cover, and seeds in skill."""
    shape = (case.images, 1 if case.metric == "accuracy" else 2)
    difficulty, area = rng.normal(0, 1, shape), rng.lognormal(0, 0.7, shape)
    models = []
    for _ in range(2):
        skill = rng.normal(0, 0.2 if case.seeds > 1 else 0, (case.seeds, 1, 1))
        quality = expit(logit(case.level) + difficulty + skill + rng.normal(0, 0.5, (case.seeds, *shape)))
        if case.metric == "accuracy":
            models.append(Ratios((rng.random(quality.shape) < quality).astype(float), np.ones(quality.shape)))
        else:
            models.append(Ratios(quality * area, np.broadcast_to(area, quality.shape)))
    return models


def coverage(case: Case, trials: int) -> tuple[float, float, float]:
    """Return how often the score's interval and the difference's hold the truth, and how often p is under 0.05."""
    rng = np.random.default_rng(0)
    spread = np.sqrt(1 + 0.5**2 + (0.2**2 if case.seeds > 1 else 0))
    truth = expit(logit(case.level) + rng.normal(0, spread, 1_000_000)).mean()
    outcomes = []
    for _ in range(trials):
        first, second = map(Bootstrap, simulate(case, rng))
        (low, high), paired = first.score(case.metric == "accuracy").interval, second.minus(first)
        outcomes.append([low <= truth <= high, paired.interval[0] <= 0 <= paired.interval[1], paired.p_value < 0.05])
    return tuple(np.mean(outcomes, 0))


def main(trials: str = "1000") -> None:
    header = ["Score", "Images", "Seeds", "Score covered, %", "Difference covered, %", "p under 0.05, %"]
    rows = [
        [f"{case.metric} near {case.level}", str(case.images), str(case.seeds)]
        + [f"{100 * share:.1f}" for share in coverage(case, int(trials))]
        for case in CASES
    ]
    print(markdown_table([header, *rows], left=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
