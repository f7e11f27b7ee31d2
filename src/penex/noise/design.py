"""Which answers would teach the corrector most about all the other rows: an optimal design."""

import numpy as np
import scipy

from penex.noise.arrays import Floats, Indices


def most_telling(
    kernel: Floats, doubt: Floats, known: Indices, free: Indices, count: int
) -> Indices:
    """Greedily, the `count` rows among `free` that most reduce the variance left in all of those.

    The logits are a Gaussian process with the covariance `kernel`, seen already at the rows
    `known`. A row's `doubt` is both how precisely its answer measures them and how much they
    matter there. So a doubted row with many like it is chosen, and then none of its neighbours.
    """
    seen = kernel[np.ix_(known, known)] + np.diag(1 / doubt[known].astype(float))
    across = kernel[np.ix_(known, free)]
    covariance = kernel[np.ix_(free, free)]
    if len(known):
        covariance -= across.T @ scipy.linalg.solve(seen, across, assume_a="pos").astype(np.float32)
    doubt = doubt[free].astype(np.float32)
    gains, variances = np.square(covariance) @ doubt, covariance.diagonal() + 1 / doubt
    # Each choice takes a rank-one term off the covariance. They are kept apart, which is faster.
    terms, chosen = np.zeros((count, len(free)), np.float32), np.empty(count, np.intp)
    for step in range(count):
        row = chosen[step] = np.argmax(gains / variances)
        term = (covariance[row] - terms[:, row] @ terms) / np.sqrt(variances[row])
        overlaps = covariance @ (doubt * term) - (terms @ (doubt * term)) @ terms
        gains += term * (term * (doubt @ term**2) - 2 * overlaps)
        variances -= term**2
        gains[row], terms[step] = -np.inf, term
    return free[chosen]
