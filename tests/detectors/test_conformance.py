"""Every bundled detector keeps the contract. Short schedules keep this quick."""

import numpy as np
import pytest

import streamad
import streamad_detectors
from streamad.testing import check_detector

QUICK = {
    "auto": {},
    "iforest": {"trees": 20},
    "feawad": {"steps": 20, "pretraining_steps": 10, "learning_rate": 0.001, "batch_size": 64},
    "devnet": {"steps": 40, "learning_rate": 0.01},
    "fcn": {"steps": 40, "learning_rate": 0.01},
    "deepsad": {"steps": 30, "pretraining_steps": 10},
    "dagmm": {"steps": 20, "learning_rate": 0.001},
    "capsnet": {"steps": 20, "batch_size": 32},
    "dnn": {"steps": 20},
    "autoencoder": {"steps": 20},
    "randomforest": {"trees": 10},
    "xgboost": {"trees": 10},
    "river:HalfSpaceTrees": {"parameters": {"height": 6}},
    "river:GaussianScorer": {},
    "pyod:ECOD": {},
    "pyod:OCSVM": {},
}


def test_no_bundled_detector_is_left_out():
    assert {name.partition(":")[0] for name in QUICK} == set(
        streamad_detectors.streamad_detectors()
    )


@pytest.mark.parametrize("name", QUICK)
def test_it_keeps_the_contract(name):
    check_detector(name, QUICK[name])


@pytest.mark.parametrize("name", QUICK)
def test_it_goes_through_a_model_file(name, tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 4))
    rows[:10] += 5
    model = streamad.train(
        rows, label=np.arange(200) < 10, detector=name, options=QUICK[name], folds=0
    )
    model.save(tmp_path / "model")
    loaded = streamad.load(tmp_path / "model")
    assert loaded.card.detector == name
    assert loaded.id == model.id
    np.testing.assert_array_equal(loaded.score(rows), model.score(rows))
