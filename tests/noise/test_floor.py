import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from penex import InputError, metrics, noise
from penex.noise.floor import floor_log_loss


def draw(share, classes=4, rows=4000, seed=0):
    """The true class's logits, and labels of which `share` are wrong at random."""
    random = np.random.default_rng(seed)
    logits = 5 * random.normal(size=(rows, classes))
    true = (logits + random.gumbel(size=logits.shape)).argmax(1)
    other = (true + random.integers(1, classes, rows)) % classes
    return logits, np.where(random.random(rows) < share, other, true), true


@pytest.mark.parametrize(("share", "classes"), [(0.1, 2), (0.2, 4), (0.4, 10)])
def test_finds_the_share_and_the_true_scale(share, classes):
    logits, labels, true = draw(share, classes)
    floor = noise.fit_floor(labels, logits=logits / 3)
    assert floor.share == pytest.approx((labels != true).mean(), abs=0.025)
    ours = metrics.log_loss(true, probabilities=floor.probabilities(logits / 3))
    assert ours < metrics.log_loss(true, logits=logits) + 0.01


def test_clean_labels_get_plain_temperature_scaling():
    plain = 0
    for seed in range(40):
        logits, labels, _ = draw(0, rows=300, seed=seed)
        floor = noise.fit_floor(labels, logits=logits)
        plain += floor == noise.Floor(metrics.fit_temperature(labels, logits=logits), 0)
    assert plain >= 37


@pytest.mark.parametrize("base_rate", [0.005, 0.05])
def test_a_rare_class_is_not_explained_away(base_rate):
    random = np.random.default_rng(0)
    x = random.normal(size=50_000)
    labels = (random.random(len(x)) < base_rate + softmax(np.c_[0 * x, 3 * x - 8], 1)[:, 1]).astype(
        int
    )
    model = LogisticRegression().fit(np.c_[x], labels)
    logits = model.predict_log_proba(np.c_[x])
    mean = noise.fit_floor(labels, logits=logits).probabilities(logits)[:, 1].mean()
    assert mean == pytest.approx(labels.mean(), rel=0.1)


def test_a_stated_share_is_used_even_if_it_is_zero():
    logits, labels, _ = draw(0.2)
    plain = metrics.fit_temperature(labels, logits=logits)
    assert noise.fit_floor(labels, logits=logits, share=0) == noise.Floor(plain, 0)
    stated = noise.fit_floor(labels, probabilities=softmax(logits, 1), share=0.2)
    assert stated.share == 0.2
    assert stated.temperature == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("share", [-0.1, 0.75, 20, float("nan")])
def test_an_impossible_share_is_refused(share):
    logits, labels, _ = draw(0, rows=20)
    with pytest.raises(InputError, match=r"below 0\.75"):
        noise.fit_floor(labels, logits=logits, share=share)


def test_the_quick_loss_is_near_an_optimisers():
    logits, labels, _ = draw(0.2, rows=1000)
    logits /= metrics.fit_temperature(labels, logits=logits)

    def loss(point):
        own = softmax(point[0] * logits, 1)[np.arange(1000), labels]
        return -np.log((1 - point[1]) * own + point[1] / 4).mean()

    best = minimize(loss, [2, 0.2], bounds=[(1, 8), (0.01, 0.9)]).fun
    quick = floor_log_loss(labels, np.stack([logits, 0 * logits]))
    assert quick == pytest.approx([best, np.log(4)], abs=0.006)


def test_probabilities_of_exactly_zero_and_one():
    _, labels, true = draw(0.2, rows=1000)
    floor = noise.fit_floor(labels, probabilities=np.eye(4)[true])
    assert floor.probabilities([0, -40, -40, -40])[0] == pytest.approx(0.8, abs=0.04)


def test_errors_that_the_model_has_learned_do_not_make_it_surer():
    logits, labels, _ = draw(0)  # as if nearly half of these were wrong by a rule
    assert (logits.argmax(1) != labels).mean() < 0.33
    assert noise.fit_floor(labels, logits=logits, share=0.45) == noise.fit_floor(
        labels, logits=logits
    )
