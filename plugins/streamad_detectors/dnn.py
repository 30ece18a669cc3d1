"""A six-layer classifier: one of the CapsNet paper's baselines. The widths are ours."""

from pydantic import PositiveInt
from torch import Tensor, nn

from streamad_detectors.neural.base import NeuralDetector, Tensors
from streamad_detectors.neural.layers import scorer
from streamad_detectors.neural.training import Schedule, adam, balanced_batches, minimise


class DNNOptions(Schedule):
    batch_size: PositiveInt = 128
    hidden: tuple[PositiveInt, ...] = (256, 128, 64, 32, 16)


class DNN(NeuralDetector[DNNOptions, nn.Sequential]):
    """Its score is the logit, which unlike the sigmoid of it never rounds to a tie."""

    Options = DNNOptions
    min_anomalies = 5
    scaling = "unit"

    def build(self, width: int) -> nn.Sequential:
        return scorer(width, *self.options.hidden)

    def learn(self, data: Tensors) -> None:
        batches = balanced_batches(data, self.options.batch_size)
        optimiser = adam(self.network, self.options.learning_rate)
        minimise(self.loss, batches, optimiser, self.options.steps, "Training the DNN")

    def loss(self, rows: Tensor, is_anomaly: Tensor, weights: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(
            self.network(rows), is_anomaly.float(), weights, reduction="sum"
        )
