"""Building blocks of the networks."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn


def dense(inputs: int, outputs: int) -> nn.Linear:
    """A layer with Glorot-normal weights and no bias to begin with."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def perceptron(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Dense layers with an activation between them, and none after the last."""
    layers = [part for sizes in pairwise(widths) for part in (dense(*sizes), activation())]
    return nn.Sequential(*layers[:-1])


def scorer(*widths: int) -> nn.Sequential:
    """A perceptron that ends in one number a row."""
    return perceptron(*widths, 1).append(nn.Flatten(0))


def deviation_loss(values: Tensor, is_anomaly: Tensor, margin: float) -> Tensor:
    """For each row, how far it is from 0 if it is ordinary, or short of the margin if it is not."""
    return torch.where(is_anomaly, (margin - values).relu(), values.abs())
