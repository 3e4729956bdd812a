"""Ulku's split: 72 % to train on, 20 % to test on, and 8 % for validation."""

from collections.abc import Mapping, Sequence

from agrizoo.datasets.examples import Example
from agrizoo.datasets.splits import stratified_groups
from agrizoo.errors import DatasetError

TEST, VAL = 0.2, 0.08
MAX_FOLDS = 10
type Parts = dict[str, list[Example]]


def deal(examples: Sequence[Example], groups: Mapping[Example, str] | None, folds: int) -> list[Parts]:
    """Return the `train`, `val` and `test` parts of each fold.

    All folds have the same test part, and each has a val part of its own. The shares count groups, within each class.
    """
    dealt: list[Parts] = [{"train": [], "val": [], "test": []} for _ in range(folds)]
    for stratum in stratified_groups(list(examples), groups):
        tests = max(1, round(TEST * len(stratum)))
        rest = stratum[tests:]
        if len(rest) < max(2, folds):
            label, kind = stratum[0][0].label, "groups" if groups else "images or patches"
            raise DatasetError(
                f"There are {len(stratum)} {kind}{f' of {label}' if isinstance(label, str) else ''}, and this split "
                f"needs {max(2, folds) + tests}: some to train on, some to test on, and some to validate each fold."
            )
        vals = max(1, min(round(VAL * len(stratum)), len(rest) // folds))
        for fold, parts in enumerate(dealt):
            start, stop = fold * vals, (fold + 1) * vals
            chosen = {"train": rest[:start] + rest[stop:], "val": rest[start:stop], "test": stratum[:tests]}
            for name, part in chosen.items():
                parts[name] += [example for group in part for example in group]
    return dealt
