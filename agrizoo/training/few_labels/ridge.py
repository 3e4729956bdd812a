"""Ridge regression on one-hot classes: a linear classifier with a closed form, which few examples can fit."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

MIN_DEVIATION = 1e-3


class Ridge(NamedTuple):
    weight: Tensor
    """K x C."""
    mean: Tensor
    """The mean of each feature."""
    share: Tensor
    """The weighted share of each class, which is its score at `mean`."""

    def __call__(self, features: Tensor) -> Tensor:
        """Return N x K scores: near 1 for the right class, and near 0 for the others."""
        return (features - self.mean) @ self.weight.T + self.share


def fit_ridge(
    features: Tensor, labels: Tensor, classes: int, penalty: float, weights: Tensor, emphasis: Tensor | float = 1.0
) -> Ridge:
    """Fit N x C features to N class indices.

    Args:
        penalty: the weight of the squared coefficients of the standardised features, beside the mean squared error.
        weights: how much each example counts.
        emphasis: the deviation that each feature is scaled to. A larger one is penalised less.
    """
    weights = (weights / weights.sum())[:, None]
    targets = F.one_hot(labels, classes).float()
    mean, share = (weights * features).sum(0), (weights * targets).sum(0)
    scale = emphasis / (features.std(0, correction=0) + MIN_DEVIATION)
    x, y = weights.sqrt() * (features - mean) * scale, weights.sqrt() * (targets - share)
    count, width = x.shape
    if count < width:  # Both forms give the same result, and the smaller system is faster.
        coefficients = x.T @ torch.linalg.solve(x @ x.T + penalty * torch.eye(count), y)
    else:
        coefficients = torch.linalg.solve(x.T @ x + penalty * torch.eye(width), x.T @ y)
    return Ridge(coefficients.T * scale, mean, share)
