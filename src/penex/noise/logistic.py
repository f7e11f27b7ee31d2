"""Multinomial logistic regression on labels of which a few are wrong."""

import numpy as np
import scipy

from penex.noise.arrays import Floats, Indices, softmax

_CHECKER_ETA = 0.04  # the floor under a checker's answers, which bounds one mistake's pull
_STOPPING = {"maxiter": 60, "ftol": 1e-5}


def log_likelihood(probabilities: Floats, answers: Indices) -> float:
    """Of a checker's answers, given these probabilities of the true class."""
    right = (1 - _CHECKER_ETA) * probabilities[np.arange(len(answers)), answers]
    return float(np.log(right + _CHECKER_ETA / probabilities.shape[1]).sum())


def fit_logistic(
    scores: Floats, answers: Indices, usual: Floats, penalty: float, kernel: Floats | None = None
) -> tuple[Floats, Floats]:
    """The weights and coefficients of the logits `scores @ weights + kernel @ coefficients`.

    `scores` has shape (rows, classes, weights). A squared `penalty` holds the weights near `usual`,
    and `kernel` is the prior covariance of the other term.
    """
    rows, classes, count = scores.shape
    flat, answered = scores.reshape(-1, count), (np.arange(rows), answers)
    # L-BFGS converges fast in the coordinates where the prior is white.
    root: Floats = np.zeros((rows, 0))
    if kernel is not None:
        root = np.linalg.cholesky(kernel.astype(np.float64) + 1e-2 * np.eye(rows))

    def loss_and_gradient(vector: Floats) -> tuple[float, Floats]:
        shift, white = vector[:count], vector[count:].reshape(-1, classes)
        errors = softmax((flat @ (usual + shift)).reshape(rows, classes) + root @ white)
        right = (1 - _CHECKER_ETA) * errors[answered]
        likelihood = right + _CHECKER_ETA / classes
        errors[answered] -= 1
        errors *= (right / likelihood)[:, None]
        loss = penalty * shift @ shift + np.square(white).sum() / 2 - np.log(likelihood).sum()
        slopes = errors.ravel() @ flat + 2 * penalty * shift, (root.T @ errors + white).ravel()
        return loss, np.concatenate(slopes)

    start = np.zeros(count + root.shape[1] * classes)
    best = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options=_STOPPING
    ).x
    coefficients = best[count:].reshape(-1, classes)
    if kernel is not None:
        coefficients = scipy.linalg.solve_triangular(root, coefficients, trans="T", lower=True)
    return usual + best[:count], coefficients.astype(np.float32)
