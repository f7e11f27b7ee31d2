"""`penex.metrics` beside scikit-learn and SciPy, on the same float32 scores."""

import numpy as np
from scipy import optimize, special
from sklearn import calibration
from sklearn import metrics as sk
from timing import by, measure

from penex import metrics

SHAPES = [(200, 10), (100_000, 10), (10_007, 1_009)]


def jobs(rows, classes):
    """Ours, and the same number from scikit-learn. Its temperature search is SciPy's."""
    random = np.random.default_rng(0)
    logits = 3 * random.standard_normal((rows, classes), dtype=np.float32)
    y = (logits / 2 + random.gumbel(size=logits.shape)).argmax(1)
    p, labels = special.softmax(logits, 1), np.arange(classes)

    def scaled_loss(log_temperature):
        scaled = logits / float(np.exp(log_temperature))
        return -special.log_softmax(scaled, 1)[np.arange(rows), y].mean()

    return {
        "accuracy": (
            lambda: metrics.accuracy(y, probabilities=p),
            lambda: sk.accuracy_score(y, p.argmax(1)),
        ),
        "log loss": (
            lambda: metrics.log_loss(y, probabilities=p),
            lambda: sk.log_loss(y, p, labels=labels),
        ),
        "log loss of logits": (
            lambda: metrics.log_loss(y, logits=logits),
            lambda: sk.log_loss(y, special.softmax(logits, 1), labels=labels),
        ),
        "Brier": (
            lambda: metrics.brier(y, probabilities=p),
            lambda: sk.brier_score_loss(y, p, labels=labels),
        ),
        "reliability": (
            lambda: metrics.reliability(y, probabilities=p),
            lambda: calibration.calibration_curve(
                p.argmax(1) == y, p.max(1), n_bins=15, strategy="uniform"
            ),
        ),
        "temperature": (
            lambda: metrics.fit_temperature(y, logits=logits),
            lambda: optimize.minimize_scalar(scaled_loss, bounds=(-9, 9), options={"xatol": 1e-4}),
        ),
    }


def cases():
    for shape in SHAPES:
        for name, (ours, theirs) in jobs(*shape).items():
            yield f"{name}, {by(shape)}", measure({"penex": ours, "scikit-learn": theirs}, 0.1, 3)
