"""Each conformance check fails a detector that deserves it."""

import itertools

import numpy as np
import pytest

from streamad import Detector, StreamadError
from streamad.testing import CHECKS, check_detector


class Sound(Detector):
    def fit(self, data):
        self.centre = data.traffic.mean(axis=0)

    def score(self, rows):
        return np.abs(rows - self.centre).sum(axis=1)

    def state(self):
        return {"centre": self.centre}

    def restore(self, state):
        self.centre = state["centre"]


class Overflows(Sound):
    def score(self, rows):
        return np.exp(super().score(rows) / 4)


class GivesAColumn(Sound):
    def score(self, rows):
        return super().score(rows)[:, None]


class NormalisesEachBatch(Sound):
    def score(self, rows):
        return super().score(rows) / (1 + super().score(rows).max())


class Smooths(Sound):
    def score(self, rows):
        return super().score(rows) + 0.01 * np.roll(super().score(rows), 1)


class LearnsWhileScoring(Sound):
    def score(self, rows):
        self.centre = 0.99 * self.centre + 0.01 * rows.mean(axis=0)
        return super().score(rows)


class ShufflesItsData(Sound):
    def fit(self, data):
        np.random.default_rng(self.seed).shuffle(data.traffic)
        super().fit(data)


class CentresInPlace(Sound):
    def score(self, rows):
        rows -= self.centre
        return np.abs(rows).sum(axis=1)


class SavesRoughly(Sound):
    def state(self):
        return {"centre": self.centre.round(1)}


class SavesObjects(Sound):
    def state(self):
        return {"centre": self.centre.astype(object)}


class IgnoresTheSeed(Sound):
    fits = itertools.count()

    def fit(self, data):
        self.centre = data.traffic.mean(axis=0) + next(self.fits) / 1000


class NeedsTenRows(Sound):
    def fit(self, data):
        self.centre = data.traffic[np.arange(10)].mean(axis=0)


class DividesByTheSpread(Sound):
    def fit(self, data):
        spread = data.traffic.std(axis=0) if len(data.traffic) > 3 else 1
        self.centre = data.traffic.mean(axis=0) / spread


class UpsideDown(Sound):
    def score(self, rows):
        return -super().score(rows)


FAULTS = {
    Overflows: "finite_scores",
    GivesAColumn: "finite_scores",
    NormalisesEachBatch: "batch_invariance",
    Smooths: "order_invariance",
    LearnsWhileScoring: "scoring_changes_nothing",
    ShufflesItsData: "inputs_stay_unchanged",
    CentresInPlace: "inputs_stay_unchanged",
    SavesRoughly: "save_and_load",
    SavesObjects: "save_and_load",
    IgnoresTheSeed: "same_seed_same_model",
    NeedsTenRows: "tiny_training_sets",
    DividesByTheSpread: "degenerate_training_sets",
    UpsideDown: "obvious_anomalies_rank_high",
}
NAMES = {check.__name__ for check in CHECKS}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("faulty", "check"), FAULTS.items())
def test_a_check_passes_a_sound_detector_and_fails_a_faulty_one(faulty, check):
    check_detector(Sound, skip=NAMES - {check})
    with pytest.raises(AssertionError, match=f"(?m)^{check}: "):
        check_detector(faulty)


def test_every_check_has_a_faulty_detector():
    assert set(FAULTS.values()) == NAMES


def test_a_check_can_be_skipped():
    check_detector(UpsideDown, skip=["obvious_anomalies_rank_high"])


def test_a_name_that_no_plugin_offers_is_one_error():
    with pytest.raises(StreamadError, match="did you mean 'iforest'"):
        check_detector("iforrest")
