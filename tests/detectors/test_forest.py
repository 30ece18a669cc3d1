import numpy as np
import pytest
from sklearn import ensemble

from streamad import StreamadError, TrainingData
from streamad_detectors.forest import Forest, Tree
from streamad_detectors.iforest import IsolationForest, IsolationForestOptions

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(600, 5)).astype(np.float32)


def flattened(fitted):
    return Forest.from_trees(Tree.from_sklearn(t.tree_, t.tree_.value[:, 0, 0]) for t in fitted)


def fitted_forest(rows=ROWS, leaves=None):
    noise = np.random.default_rng(1).normal(size=len(rows))
    return ensemble.RandomForestRegressor(5, max_leaf_nodes=leaves, random_state=0).fit(rows, noise)


@pytest.mark.parametrize("leaves", [2, 31, 32, 33, None])
def test_a_forest_scores_as_scikit_learn_does_in_batches_of_any_size(leaves):
    fitted = fitted_forest(leaves=leaves)
    forest = Forest.from_state(flattened(fitted).state())
    scores = forest.score(ROWS)
    np.testing.assert_allclose(scores, 5 * fitted.predict(ROWS), atol=1e-5)
    parts = np.split(ROWS, [0, 1, 16, 32, 97, 354])
    np.testing.assert_array_equal(np.concatenate([forest.score(p) for p in parts]), scores)


def test_a_split_between_neighbouring_floats_keeps_them_apart():
    rows = (1000 + np.arange(20) * np.spacing(np.float32(1000))).astype(np.float32)[:, None]
    fitted = fitted_forest(rows)
    np.testing.assert_allclose(flattened(fitted).score(rows), 5 * fitted.predict(rows), atol=1e-5)


DAMAGE = {
    "a root past the end": ("roots", lambda a: a + 10_000),
    "no trees": ("roots", lambda a: a[:0]),
    "a child past the end": ("child", lambda a: a + 1),
    "a loop": ("child", np.zeros_like),
    "signed indices": ("feature", lambda a: -a.astype(np.int32)),
    "a column that is not there": ("feature", lambda a: a + 1),
    "a leaf that rows can leave": ("threshold", np.zeros_like),
    "a short array": ("value", lambda a: a[:-1]),
    "a score that is no number": ("value", lambda a: a * np.nan),
}


@pytest.mark.parametrize(("name", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_arrays_are_refused(name, damage):
    state = flattened(fitted_forest(leaves=8)).state()
    with pytest.raises(StreamadError, match="damaged"):
        Forest.from_state(state | {name: damage(state[name])}).score(ROWS)


def test_iforest_gives_the_scores_of_scikit_learn():
    detector = IsolationForest(IsolationForestOptions(trees=20), seed=3)
    detector.fit(TrainingData(ROWS, ROWS[:0], ROWS[:0]))
    expected = (
        -ensemble.IsolationForest(n_estimators=20, random_state=3).fit(ROWS).score_samples(ROWS)
    )
    np.testing.assert_allclose(detector.score(ROWS), expected, atol=1e-5)
