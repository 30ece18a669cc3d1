import numpy as np

from streamad.model.calibration import Calibration
from streamad.model.reference import ordinary_rows


def scores(count, mean, seed):
    return np.random.default_rng(seed).normal(mean, 1, count)


TRAFFIC = scores(20_000, 0, seed=0)


def test_hidden_anomalies_that_stand_clear_are_dropped():
    kept = ordinary_rows(np.append(TRAFFIC, scores(400, 12, seed=1)), scores(30, 12, seed=2), 0.001)
    assert kept[: len(TRAFFIC)].all()
    assert kept[len(TRAFFIC) :].mean() < 0.1


def test_where_anomalies_overlap_the_traffic_at_most_the_alert_rate_is_dropped():
    assert ordinary_rows(TRAFFIC, scores(30, 2.3, seed=2), 0.001).mean() >= 0.999


def test_a_detector_that_ties_everything_loses_no_rows():
    assert ordinary_rows(np.ones(100), np.ones(30), 0.001).all()


def test_being_out_of_range_counts_for_little_where_it_is_common():
    def rarity(strays):
        excess = (np.arange(len(TRAFFIC)) < strays).astype(float)
        return Calibration.fit(TRAFFIC, excess, out_of_range=True)(np.zeros(1), np.ones(1))[0]

    assert rarity(strays=2) > 3
    assert rarity(strays=400) < 1
