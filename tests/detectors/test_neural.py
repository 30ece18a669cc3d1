"""The networks against their papers' equations, and what the shared base promises."""

import itertools

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from torch.nn import functional

import streamad
from streamad import StreamadError, TrainingData
from streamad.model.detectors import make_detector
from streamad_bench.accuracy import ABLATIONS
from streamad_detectors import feawad
from streamad_detectors.capsnet import (
    CapsNetOptions,
    CapsuleNetwork,
    ImageCapsules,
    Routing,
    squash,
)
from streamad_detectors.dagmm import Mixture
from streamad_detectors.dnn import DNN, DNNOptions
from streamad_detectors.feawad import Feawad, FeawadNetwork, FeawadOptions
from streamad_detectors.neural.convolution import primary_convolution
from streamad_detectors.neural.training import minimise

QUICK = {"steps": 5, "pretraining_steps": 5, "batch_size": 16}


@pytest.fixture(autouse=True)
def seeded_torch():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def data(seed=0):
    rows = np.random.default_rng(seed).random((100, 6), np.float32)
    return TrainingData(rows[10:], rows[:10] + 1, rows[:0])


def feawad_scores(training, seed=0, **options):
    detector = Feawad(FeawadOptions(**QUICK | options), seed=seed)
    detector.fit(training)
    return detector.score(data().traffic)


def test_feawads_factors_rebuild_the_row():
    rows = torch.rand(8, 6)
    factors = FeawadNetwork(6, FeawadOptions()).features(rows)
    torch.testing.assert_close(factors["r"].norm(dim=1), torch.ones(8))
    torch.testing.assert_close(factors["reconstruction"] - factors["r"] * factors["e"], rows)


@pytest.mark.parametrize(("is_anomaly", "direction"), [(False, -1), (True, 1)])
def test_feawads_reconstruction_loss_has_a_gradient_that_moves_the_error(is_anomaly, direction):
    # Its scorer sees only the code, so whatever reaches the decoder comes from equation 6.
    network, rows = FeawadNetwork(6, FeawadOptions(factors=["h"])), torch.rand(8, 6)
    before = network.features(rows)["e"].mean()
    network.losses(rows, torch.full((8,), is_anomaly))[0].mean().backward()
    torch.optim.SGD(network.features.decoder.parameters(), lr=0.01).step()
    assert direction * (network.features(rows)["e"].mean() - before) > 1e-3


def test_feawad_feeds_the_error_to_every_layer():
    network = FeawadNetwork(6, FeawadOptions())
    factors, last_inputs = network.features(torch.rand(8, 6)), []
    for layer in (network.first, *network.later):
        layer.register_forward_pre_hook(lambda _, inputs: last_inputs.append(inputs[0][:, -1:]))
    network.score(factors)
    assert [torch.equal(each, factors["e"]) for each in last_inputs] == [True] * 3


def test_each_of_feawads_ablations_is_a_different_model():
    training = data()
    # A margin matters only once it is reached, which these few steps do not do for every one.
    variants = [options for options in ABLATIONS.values() if options.get("margin", 0) <= 0.1]
    assert len({feawad_scores(training, **each).tobytes() for each in variants}) == len(variants)


@pytest.mark.parametrize(
    ("training", "earlier"),
    [
        (data(), {"factors": ["e"]}),
        (data(), {"seed": 1}),
        (data(), {"pretraining_steps": 6}),
        (data(), {"batch_size": 8}),
        (data(), {"pretraining_rate": 0.01}),
        (data(), {"algorithm": "authors", "pretraining_rate": 0.001}),
        (data(1), {}),
    ],
)
def test_a_remembered_pretraining_never_changes_a_result(training, earlier):
    feawad._last_pretraining.clear()
    fresh = feawad_scores(data())
    feawad._last_pretraining.clear()
    feawad_scores(training, **earlier)
    np.testing.assert_array_equal(feawad_scores(data()), fresh)


def test_the_authors_training_is_a_set_of_defaults():
    options = FeawadOptions(algorithm="authors", learning_rate=0.5)
    assert (options.pretraining_steps, options.noise, options.learning_rate) == (2000, 0, 0.5)


def test_feawad_is_not_taught_that_hidden_anomalies_are_ordinary():
    rows = np.random.default_rng(0).normal(0.3, 0.05, (230, 6)).astype(np.float32)
    rows[:40, 0] += 0.6
    hidden, training = rows[10:40], TrainingData(rows[10:], rows[:10], rows[:0])
    scores = []
    for share in (0, 0.15):
        options = FeawadOptions(
            steps=40, pretraining_steps=0, learning_rate=0.003, suspect_share=share
        )
        detector = Feawad(options)
        detector.fit(training)
        scores.append(detector.score(hidden).mean())
    assert scores[1] > scores[0]


def test_training_can_end_at_the_mean_of_its_last_steps():
    weight = torch.zeros(1, requires_grad=True)
    optimiser = torch.optim.SGD([weight], lr=1)
    minimise(lambda: -weight.sum(), itertools.repeat(()), optimiser, 10, "", averaged_steps=4)
    assert weight.item() == pytest.approx((7 + 8 + 9 + 10) / 4)


def test_training_and_loading_leave_torchs_random_state_alone():
    before = torch.get_rng_state()
    detector = DNN(DNNOptions(steps=2))
    detector.fit(data())
    DNN(DNNOptions(steps=2)).restore(detector.state())
    assert torch.equal(torch.get_rng_state(), before)


def test_a_few_false_alarms_count_among_much_traffic():
    rng = np.random.default_rng(0)
    traffic = rng.normal(0, 0.1, (20_000, 2)).astype(np.float32)
    anomalies, harmless = traffic[:10] + np.float32([1, 0]), traffic[:3] + np.float32([1, 1])
    scores = []
    for false_alarms in (harmless[:0], harmless):
        detector = DNN(DNNOptions(steps=60, hidden=[16], learning_rate=0.05))
        detector.fit(TrainingData(traffic, anomalies, false_alarms))
        scores.append(detector.score(harmless).mean())
    assert scores[0] > 0 > scores[1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(StreamadError, match="cannot use the device 'cuda'"):
        DNN(DNNOptions(), device="cuda").fit(data())


def test_dagmms_energy_is_the_mixtures_negative_log_likelihood():
    points, memberships = torch.randn(200, 3) @ torch.randn(3, 3), torch.randn(200, 2).softmax(1)
    mixture = Mixture(2)
    mixture.estimate(points, memberships)
    density = sum(
        weights.mean()
        * multivariate_normal(
            np.average(points, axis=0, weights=weights), np.cov(points.T, aweights=weights, ddof=0)
        ).pdf(points)
        for weights in memberships.T.numpy()
    )
    np.testing.assert_allclose(mixture(points), -np.log(density), atol=2e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-12)])
def test_the_fast_convolution_and_its_gradients_equal_conv2d(dtype, tolerance):
    features = torch.rand(19, 19, 3, 5, dtype=dtype, requires_grad=True)
    kernel = torch.randn(9, 9, 5, 4, dtype=dtype, requires_grad=True)
    direct = functional.conv2d(features.permute(2, 3, 0, 1), kernel.permute(3, 2, 0, 1), stride=2)
    direction = torch.randn(6, 6, 3, 4, dtype=dtype)
    fast, plain = (
        [grid, *torch.autograd.grad(grid, [features, kernel], direction)]
        for grid in (primary_convolution(features, kernel), direct.permute(2, 3, 0, 1))
    )
    for ours, theirs in zip(fast, plain, strict=True):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


@torch.no_grad()
def test_the_image_front_end_is_the_papers_two_convolutions():
    front, images = ImageCapsules(), torch.rand(2, 1, 28, 28)
    first = functional.conv2d(images, front.filters.weight.view(256, 1, 9, 9), front.filters.bias)
    second = functional.conv2d(first.relu(), front.kernel.permute(3, 2, 0, 1), front.bias, stride=2)
    assert (first.shape, second.shape) == ((2, 256, 20, 20), (2, 8 * 32, 6, 6))
    torch.testing.assert_close(front(images.flatten(1)), second.view(2, 8, 1152), atol=1e-4, rtol=0)


def test_routing_equals_the_textbook_procedure():
    routing, primary = Routing(count=5, rounds=3), 3 * torch.randn(4, 8, 5)
    predictions = torch.einsum("bki,jkid->bijd", primary, routing.weights.view(2, 8, 5, 16))
    logits = torch.zeros(4, 5, 2, 1)
    for _ in range(3):
        classes = squash((logits.softmax(2) * predictions).sum(1), dim=2)
        logits = logits + (predictions * classes[:, None]).sum(3, keepdim=True)
    torch.testing.assert_close(routing(primary).transpose(0, 1), classes)


def test_capsnets_loss_reaches_every_weight():
    network = CapsuleNetwork(6, CapsNetOptions())
    network.loss(torch.rand(8, 6), torch.arange(8) < 2).backward()
    assert all(weights.grad.abs().sum() > 0 for weights in network.parameters())


def test_capsnet_learns_images():
    images = np.random.default_rng(0).random((24, 28, 28), np.float32) / 10
    is_anomaly = np.arange(24) % 2 == 0
    images[is_anomaly, 12:16], images[~is_anomaly, :, 12:16] = 1, 1
    rows, options = images.reshape(24, -1), {"image": True, "epochs": 3, "learning_rate": 1e-4}
    model = streamad.train(
        rows[:16], label=is_anomaly[:16], detector="capsnet", options=options, folds=0
    )
    scores = model.score(rows[16:])
    assert scores[::2].min() > scores[1::2].max()


def test_capsnet_refuses_images_of_another_size():
    rows = np.random.default_rng(0).random((30, 10))
    with pytest.raises(StreamadError, match="784 pixels, but these rows have 10"):
        streamad.train(rows, label=np.arange(30) < 9, detector="capsnet", options={"image": True})


@pytest.mark.parametrize("name", ["deepsad", "dagmm", "dnn", "autoencoder"])
def test_one_row_more_than_whole_batches_trains(name):
    rows = np.random.default_rng(0).normal(size=(33, 4)).astype(np.float32)
    options = {"steps": 6, "batch_size": 16} | (
        {"pretraining_steps": 6} if name == "deepsad" else {}
    )
    detector = make_detector(name, options, 0, "cpu")
    detector.fit(TrainingData(rows, rows[:17] + 3, rows[:1]))
    assert np.isfinite(detector.score(rows)).all()
