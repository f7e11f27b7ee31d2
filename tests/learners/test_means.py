import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from penex.data.splits import make_fit_splits
from penex.learners.blend import blend
from penex.learners.ensemble import fit_ensemble
from penex.learners.frontends import Frontend
from penex.learners.heads import Probe
from penex.learners.means import Means
from penex.training.examples import Targets

ROWS, CLASSES, PLAIN = 1500, 4, Frontend()


def clusters(spread=1.0):
    random = np.random.default_rng(0)
    true = random.integers(CLASSES, size=ROWS)
    x = spread * random.normal(size=(ROWS, 12)) + 4 * np.eye(12)[true]
    return x.astype(np.float32), true


def fitted(learner, x, labels):
    splits = make_fit_splits(labels, np.arange(ROWS), members=5)
    return fit_ensemble(learner, learner.trials(), splits, x, Targets(CLASSES, wrong_share=0))


def blended(x, labels, **targets):
    candidates = [fitted(each(frontend=PLAIN), x, labels) for each in (Probe, Means)]
    return blend(candidates, Targets(CLASSES, **targets))


def test_without_em_or_shrinkage_it_is_scikit_learns_lda():
    x, true = clusters(spread=2)
    ours = fitted(Means(frontend=PLAIN, shrinkage=0, steps=0), x, true)
    rows = ours.fits[0].split.train
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(x[rows], true[rows]).decision_function(x)
    logits = ours.ensemble.members[0].logits(x)
    centred = [(each - each.mean(1, keepdims=True)).ravel() for each in (logits, theirs)]
    assert np.corrcoef(*centred)[0, 1] > 0.99999


def test_the_blend_does_not_learn_a_confused_pair():
    x, true = clusters()
    is_moved = (true == 0) & (np.random.default_rng(1).random(ROWS) < 0.3 + 0.3 * (x[:, 9] > 0))
    labels = np.where(is_moved, 1, true)
    trusting, wary = (
        (blended(x, labels, wrong_share=each).ensemble.vote({PLAIN: x}).argmax(1) == true).mean()
        for each in (0, None)
    )
    assert wary > trusting + 0.05


@pytest.mark.parametrize("scale", [0, 1])
def test_classes_without_any_spread(scale):
    x, true = clusters(spread=0)
    logits = fitted(Means(frontend=PLAIN), scale * np.tile(x, 30), true).logits
    assert (logits.argmax(1) == true).mean() == pytest.approx(max(scale, 1 / CLASSES), abs=0.05)


def test_a_rare_class_is_left_to_the_log_loss():
    x, true = clusters(spread=3)
    labels = np.where(np.random.default_rng(1).random(ROWS) < 0.9, 0, true)
    assert blended(x, labels).shares == blended(x, labels, wrong_share=0).shares
