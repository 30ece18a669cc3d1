"""CapsNet's primary convolution (9x9, stride 2, 19x19 to 6x6) in an eighth of the multiplications.

Done directly it is 97% of the network's arithmetic. Along each axis, the even and the odd pixels
meet the even and the odd taps in two ordinary convolutions, and each of those is a product of
polynomials. Toom-Cook (Winograd) evaluates the polynomials at a few points, multiplies the values
and interpolates: 19 multiplications where the direct way has 54, or 361 for 2,916 on both axes.
"""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

SIDE, TAPS, OUTPUTS = 19, 9, 6


def _evaluation(points: int, coefficients: int) -> NDArray[np.float64]:
    """The matrix that takes a polynomial's coefficients to its values."""
    # The points are tangents of evenly spread angles, which keeps float32's error near 2e-5.
    angles = np.pi * np.arange(points)[:, None] / points
    powers = np.arange(coefficients)
    return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]


@cache
def _transforms() -> tuple[NDArray[np.float64], ...]:
    """For one axis: from pixels to points, from taps to points, and from points to outputs."""
    pixels, taps = np.zeros((SIDE, SIDE)), np.zeros((SIDE, TAPS))
    outputs = np.zeros((OUTPUTS, SIDE))
    for parity in (0, 1):
        phase = slice(parity, None, 2)
        points = len(range(SIDE)[phase])
        pixels[phase, phase] = np.linalg.inv(_evaluation(points, points)).T
        taps[phase, phase] = _evaluation(points, points - OUTPUTS + 1)
        outputs[:, phase] = _evaluation(points, OUTPUTS).T
    return pixels, taps, outputs


def _on_both_axes(transform: Tensor, grid: Tensor) -> Tensor:
    """Transform the first two axes, by products that need no copy of the grid."""
    after, before = transform.shape
    rows = transform @ grid.reshape(before, -1)
    both = torch.bmm(transform.expand(after, -1, -1), rows.view(after, before, -1))
    return both.view(after, after, *grid.shape[2:])


def primary_convolution(features: Tensor, kernel: Tensor) -> Tensor:
    """From (19, 19, batch, channels) and (9, 9, channels, filters) to (6, 6, batch, filters)."""
    pixels, taps, outputs = map(features.new_tensor, _transforms())
    products = _on_both_axes(pixels, features) @ _on_both_axes(taps, kernel)
    return _on_both_axes(outputs, products)
