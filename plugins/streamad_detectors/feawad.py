"""FEAWAD: an autoencoder's code, residual and error, scored by a network that few labels train.

Zhou, Song, Zhang, Liu, Zhu and Liu, "Feature Encoding with AutoEncoders for Weakly-supervised
Anomaly Detection", IEEE TNNLS 2021. Equation numbers are the paper's.
"""

from copy import deepcopy
from hashlib import sha256
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from streamad_detectors.neural.base import NeuralDetector, Tensors
from streamad_detectors.neural.layers import dense, deviation_loss, perceptron
from streamad_detectors.neural.training import (
    Schedule,
    adam,
    balanced_batches,
    minimise,
    unlabelled_batches,
)

CODE_WIDTH = 64
EPSILON = 1e-6

Factor = Literal["h", "r", "e", "reconstruction"]

# Folds and ablations repeat one pretraining, which is most of the work, so the last one is kept.
_last_pretraining: dict[tuple[object, ...], dict[str, Any]] = {}


class FeawadOptions(Schedule):
    steps: PositiveInt = 600
    learning_rate: PositiveFloat = 1e-4
    pretraining_steps: NonNegativeInt = 2000
    factors: tuple[Factor, ...] = Field(("h", "r", "e"), min_length=1)
    """What the scorer sees: the code, the residual's direction, its length, the reconstruction."""
    error_to_every_layer: bool = True
    margin: PositiveFloat = 5.0
    """The paper's a0."""
    reconstruction_weight: NonNegativeFloat = 1.0
    """The paper's lambda."""


class FeatureEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = perceptron(width, width, 128, CODE_WIDTH).append(nn.ReLU())
        self.decoder = perceptron(CODE_WIDTH, 128, width).append(nn.ReLU())

    def forward(self, rows: Tensor) -> dict[Factor, Tensor]:
        code = self.encoder(rows)  # (1)
        reconstruction = self.decoder(code)  # (2)
        residual = reconstruction - rows
        error = residual.norm(dim=1, keepdim=True)  # (3)
        direction = residual / (error + EPSILON)  # (4)
        return {"h": code, "r": direction, "e": error, "reconstruction": reconstruction}

    def loss(self, rows: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.decoder(self.encoder(rows)), rows)


class FeawadNetwork(nn.Module):
    def __init__(self, width: int, options: FeawadOptions) -> None:
        super().__init__()
        self.options = options
        self.features = FeatureEncoder(width)
        self.repeats_error = options.error_to_every_layer and "e" in options.factors
        widths = {"h": CODE_WIDTH, "r": width, "e": 1, "reconstruction": width}
        self.first = dense(sum(widths[name] for name in options.factors), 256)
        self.later = nn.ModuleList(
            [dense(256 + self.repeats_error, 32), dense(32 + self.repeats_error, 1)]
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.score(self.features(rows))

    def score(self, factors: dict[Factor, Tensor]) -> Tensor:
        hidden: Tensor = self.first(torch.cat([factors[name] for name in self.options.factors], 1))
        for layer in self.later:  # (5)
            hidden = hidden.relu()
            hidden = layer(torch.cat([hidden, factors["e"]], 1) if self.repeats_error else hidden)
        return hidden[:, 0]

    def loss(self, rows: Tensor, is_anomaly: Tensor, weights: Tensor) -> Tensor:
        factors, margin = self.features(rows), self.options.margin
        reconstruction = deviation_loss(factors["e"][:, 0], is_anomaly, margin)  # (6)
        deviation = deviation_loss(self.score(factors), is_anomaly, margin)  # (7)
        return weights @ (deviation + self.options.reconstruction_weight * reconstruction)  # (8)


class Feawad(NeuralDetector[FeawadOptions, FeawadNetwork]):
    Options = FeawadOptions
    min_anomalies = 5
    scaling = "unit"

    def build(self, width: int) -> FeawadNetwork:
        return FeawadNetwork(width, self.options)

    def learn(self, data: Tensors) -> None:
        self._pretrain(data.traffic)
        torch.manual_seed(self.seed + 1)  # The same batches, whether pretraining ran or was kept.
        batches = balanced_batches(data, self.options.batch_size)
        optimiser = adam(self.network.parameters(), self.options.learning_rate)
        minimise(self.network.loss, batches, optimiser, self.options.steps, "Training FEAWAD")

    def _pretrain(self, traffic: Tensor) -> None:
        features, options = self.network.features, self.options
        steps, size, rate = options.pretraining_steps, options.batch_size, options.learning_rate
        digest = sha256(traffic.cpu().numpy().data).digest()
        key = (digest, traffic.shape, traffic.device, self.seed, steps, size, rate)
        if weights := _last_pretraining.get(key):
            features.load_state_dict(weights)
        elif steps:
            torch.manual_seed(self.seed + 2)  # The same batches, whatever the scorer's size.
            batches, optimiser = (
                unlabelled_batches(traffic, size),
                adam(features.parameters(), rate),
            )
            minimise(features.loss, batches, optimiser, steps, "Pretraining FEAWAD")
            _last_pretraining.clear()
            _last_pretraining[key] = deepcopy(features.state_dict())
