import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from penex.learners.base import Context
from penex.learners.linear import Linear
from penex.training.examples import Examples, Targets


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_soft", [False, True])
def test_it_finds_what_scikit_learn_finds(layout, is_soft):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 4)).astype(np.float32)
    soft = softmax(x[:, :3] + np.float32([1, 0, 0]), 1)
    labels = (np.log(soft) + random.gumbel(size=soft.shape)).argmax(1)
    rows, learner = np.arange(300), Linear(penalties=(10,))
    examples = Examples(layout(x), labels, Targets(3, soft=soft if is_soft else None), rows, rows)
    (trained,) = learner.train(examples, learner.trials(), 0, Context())

    weights = soft if is_soft else np.eye(3)[labels]
    oracle = LogisticRegression(alpha=10).fit(
        x.repeat(3, 0), np.tile([0, 1, 2], 300), weights.ravel()
    )
    logits = learner.predictor(trained.best)(layout(x), None)
    np.testing.assert_allclose(softmax(logits, 1), oracle.predict_proba(x), atol=0.01)
