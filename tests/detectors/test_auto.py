"""What `auto` promises beyond the contract, on simulated data."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streamad
from streamad import DetectorOptions, TrainingData
from streamad_detectors.auto import Auto
from streamad_detectors.iforest import IsolationForest
from tests.support import payments, table


def cloud(count, seed, shift=0.0, column=0, width=10):
    rows = np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)
    rows[:, column] += shift
    return rows


TRAFFIC, ORDINARY, NONE = cloud(5000, 0), cloud(1000, 1), cloud(0, 0)


def fit(traffic=TRAFFIC, anomalies=None, false_alarms=None, kind=Auto):
    detector = kind(kind.Options())
    labelled = (traffic[:0] if rows is None else rows for rows in (anomalies, false_alarms))
    detector.fit(TrainingData(traffic, *labelled))
    return detector


def auc(detector, anomalies, ordinary=ORDINARY):
    scores = detector.score(np.concatenate([ordinary, anomalies]))
    return roc_auc_score(np.arange(len(scores)) >= len(ordinary), scores)


@pytest.fixture(scope="module")
def labelled():
    return fit(anomalies=cloud(30, 2, shift=3))


@pytest.mark.parametrize("labels", [3, 30, 3000])
def test_labels_help(labels):
    anomalies = cloud(300, 3, shift=3)
    assert auc(fit(anomalies=cloud(labels, 2, shift=3)), anomalies) > auc(fit(), anomalies) + 0.05


def test_anomalies_unlike_the_labelled_ones_still_rank_high(labelled):
    assert auc(labelled, cloud(300, 3, shift=10, column=5)) > 0.9


def test_wrong_labels_do_little_harm(labelled):
    misled = fit(anomalies=np.concatenate([cloud(30, 2, shift=3), cloud(8, 4)]))
    anomalies = cloud(300, 3, shift=3)
    assert auc(misled, anomalies) > auc(labelled, anomalies) - 0.03


def test_false_alarms_teach_it_what_is_harmless(labelled):
    def harmless(count, seed):
        return cloud(count, seed, shift=np.array([3, 5]), column=[0, 1])

    taught = fit(anomalies=cloud(30, 2, shift=3), false_alarms=harmless(30, 4))
    anomalies, lookalikes = cloud(300, 3, shift=3), harmless(300, 5)
    assert auc(taught, anomalies, lookalikes) > auc(labelled, anomalies, lookalikes) + 0.2


def test_a_broken_relation_between_fields_stands_out_more_than_in_an_isolation_forest():
    def related(rows):
        rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
        return rows

    broken = related(cloud(300, 3))
    broken[:, 1] += 1.5 * np.where(broken[:, 0] > 0, -1, 1)
    traffic, ordinary = related(cloud(5000, 0)), related(cloud(1000, 1))
    iforest = fit(traffic, kind=IsolationForest)
    assert auc(fit(traffic), broken, ordinary) > auc(iforest, broken, ordinary) + 0.15


def test_wide_rows_are_scored_on_all_their_fields():
    detector = fit(cloud(2000, 0, width=100))
    assert (
        auc(detector, cloud(100, 3, shift=15, column=99, width=100), cloud(500, 1, width=100)) > 0.9
    )


def test_a_score_is_exactly_the_same_alone_and_in_any_batch(labelled):
    rows = np.concatenate([ORDINARY[:300], cloud(300, 3, shift=3)])
    alone = [labelled.score(row[None])[0] for row in rows]
    np.testing.assert_array_equal(labelled.score(rows), alone)
    assert len(labelled.score(NONE)) == 0


@pytest.mark.parametrize("name", ["centre", "directions", "precisions", "cuts"])
def test_arrays_of_the_wrong_size_are_refused(labelled, name):
    def restore_and_score(state):
        detector = Auto(DetectorOptions())
        detector.restore(state)
        detector.score(ORDINARY)

    with pytest.raises(ValueError, match="size"):
        restore_and_score(labelled.state() | {name: labelled.state()[name][:-1]})


def test_without_labels_uncommon_categories_do_not_hide_odd_numbers():
    model = streamad.train(table(payments(8000)))
    odd = [record | {"distance": 42, "amount": 220} for record in payments(100, seed=3)]
    assert np.median(model.score(odd)) > 2.2  # one payment in twenty is from the US
