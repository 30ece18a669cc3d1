"""The protocols split as they say, and let no test row into training."""

import numpy as np
import pytest

from streamad_bench.accuracy import ABLATIONS
from streamad_bench.experiments import FewLabels, OneDigit, Rows, best_threshold, decisions
from streamad_bench.results import Cell, published_figures

# Every feature of a row is the row's number, so that each value can be traced.
ROWS = Rows(np.arange(3000, dtype=np.float32).repeat(40).reshape(-1, 40), np.arange(3000) < 550)


def test_the_few_labels_protocol():
    training, test = FewLabels().split(ROWS, seed=0)
    assert (len(test.features), test.is_anomaly.sum()) == (600, 110)
    assert not set(training.features.ravel()) & set(test.features.ravel())
    known, traffic = training.features[training.is_anomaly], training.features[~training.is_anomaly]
    assert len({*known[:, 0]}) == 30
    assert known.max() < 550
    hidden = traffic[traffic[:, 0] < 550]
    assert len(hidden) / len(traffic) == pytest.approx(0.02, abs=0.001)
    assert (hidden != np.median(hidden, axis=1, keepdims=True)).sum(axis=1).max() == 2


@pytest.mark.parametrize("single_split", [False, True])
def test_each_seed_has_its_own_split_unless_the_authors_is_asked_for(single_split):
    first, second = (FewLabels(single_split=single_split).split(ROWS, seed) for seed in (0, 1))
    for one, other in zip(first, second, strict=True):
        assert np.array_equal(one.features, other.features) == single_split


def test_a_digits_three_sets_are_imbalanced_and_apart():
    numbers = np.arange(22_000)
    images = np.column_stack([numbers % 10, numbers // 256, numbers % 256]).astype(np.uint8)
    mnist = {"x_train": images[:20_000], "x_test": images[20_000:]}
    mnist |= {"y_train": images[:20_000, 0], "y_test": images[20_000:, 0]}
    parts = OneDigit(3).split(mnist, seed=0)
    assert [np.bincount(part.is_anomaly).tolist() for part in parts] == [
        [1500, 150],
        [500, 50],
        [200, 20],
    ]
    assert len(np.unique(np.concatenate([part.features for part in parts]), axis=0)) == 2420
    for part in parts:
        np.testing.assert_array_equal((part.features[:, 0] * 255).round() != 3, part.is_anomaly)


def test_the_threshold_lies_in_the_gap_with_the_best_f1():
    is_anomaly, scores = np.array([0, 1, 0, 0, 0, 1, 1]) == 1, np.array([0, 1, 2, 3, 4, 8, 9.0])
    assert best_threshold(is_anomaly, scores) == 6
    expected = {"accuracy": 6 / 7, "precision": 1, "recall": 2 / 3, "f1": 0.8}
    assert decisions(is_anomaly, scores >= 6) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("benchmark", "method", "metric", "mean"),
    [
        ("paper", "feawad", "auc_roc", 0.941),
        ("paper", "devnet", "auc_pr", 0.815),
        ("mnist", "capsnet", "f1", 0.963),
    ],
)
def test_the_published_figures_have_the_published_means(benchmark, method, metric, mean):
    figures = published_figures(benchmark)
    values = [metrics[metric] for cell, metrics in figures.items() if cell.method == method]
    assert np.mean(values) == pytest.approx(mean, abs=0.0005)


def test_every_ablation_has_its_published_figures():
    assert {Cell(name, "fraud") for name in ABLATIONS} <= published_figures("ablation").keys()
