"""The default detector: bagged randomised trees, or an isolation forest without labels."""

import numpy as np

from streamad import Detector, Matrix, Scores, State, TrainingData
from streamad_detectors.forest import Forest, Tree
from streamad_detectors.iforest import IsolationForest, IsolationForestOptions

TREES = 100


class Auto(Detector):
    def fit(self, data: TrainingData) -> None:
        if len(data.anomalies):
            rng = np.random.default_rng(self.seed)
            self.forest = Forest.from_trees(_grow(data, rng) for _ in range(TREES))
        else:
            unsupervised = IsolationForest(IsolationForestOptions(), seed=self.seed)
            unsupervised.fit(data)
            state = unsupervised.state()
            self.restore(state | {"value": -state["value"]})

    def score(self, rows: Matrix) -> Scores:
        return self.forest.score(rows)

    def state(self) -> State:
        return self.forest.state()

    def restore(self, state: State) -> None:
        self.forest = Forest.from_state(state)


def _grow(data: TrainingData, rng: np.random.Generator) -> Tree:
    from sklearn.tree import ExtraTreeClassifier  # slow to import, and not needed for scoring

    drawn = rng.integers(len(data.traffic), size=max(256, 8 * len(data.anomalies)))
    rows = np.concatenate([data.anomalies, data.traffic[drawn], data.false_alarms])
    labels = np.arange(len(rows)) < len(data.anomalies)
    tree = ExtraTreeClassifier(random_state=rng.integers(2**31)).fit(rows, labels).tree_
    return Tree.from_sklearn(tree, tree.value[:, 0, 1] / TREES)
