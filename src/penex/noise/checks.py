"""Which rows to check, and what those drawn at random say about all the others.

The random rows are the first of one fixed shuffle. So any number of rounds add up to one random
sample, which can be recognised from the checked rows alone.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from penex.errors import InputError
from penex.noise.arrays import UNCHECKED, Floats, Indices, checked_classes, softmax
from penex.noise.corrector import Correction
from penex.noise.design import most_telling

_SHUFFLE = 20_270_104
_FEWEST_RANDOM = 5
# The share of rows drawn at random, and the doubt that every row is given on top of its own.
# Until some rows are checked, the errors that the model has learned arouse no doubt.
_FIRST_ROUND, _LATER_ROUNDS = (1 / 3, 0.03), (0.2, 0.002)
_CHECKED_DOUBT = 0.1  # a typical row's, before its answer was known
_MOST_DESIGNED = 500  # in a round; any more are simply the most doubted


class Choice(NamedTuple):
    """Rows to check, in an order such that stopping early keeps the mix."""

    rows: Indices
    random: NDArray[np.bool_]  # which of them were drawn at random


class Rate(NamedTuple):
    """A share of all rows, with its 95% interval, from a random sample of this many."""

    estimate: float
    low: float
    high: float
    rows: int


def choose(
    correction: Correction, count: int, *, checked: ArrayLike | None = None, unsure: ArrayLike = ()
) -> Choice:
    """The rows that would teach most: some at random, the rest doubted and typical of others.

    `correction` is what `correct` gave. Neither the `checked` rows nor the `unsure` ones, which
    a checker saw and could not tell, are chosen again.
    """
    if not isinstance(correction, Correction):
        raise InputError(f"Give the result of `correct`, not {type(correction).__name__}.")
    if count < 0:
        raise InputError(f"The number of rows to check cannot be negative; got {count}.")
    likeliest, sample = correction.probabilities.max(1), correction.sample
    answers = checked_classes(checked, len(likeliest))
    known, taken = answers != UNCHECKED, _seen(answers, unsure)
    share, least_doubt = _LATER_ROUNDS if known.any() else _FIRST_ROUND
    doubt = np.where(known, _CHECKED_DOUBT, likeliest * (1 - likeliest) + least_doubt)
    order = _shuffled(len(doubt))
    order = order[~taken[order]]
    count = min(count, len(order))
    random = order[: int(np.ceil(share * count))]
    known[random] = taken[random] = True
    seen, free = np.flatnonzero(known[sample]), np.flatnonzero(~taken[sample])
    designed = min(count - len(random), len(free), _MOST_DESIGNED)
    telling = sample[most_telling(correction.kernel, doubt[sample], seen, free, designed)]
    taken[telling] = True
    rest = order[~taken[order]]
    rest = rest[likeliest[rest].argsort(kind="stable")[: count - len(random) - designed]]
    doubted = np.concatenate([telling, rest])
    places = [np.linspace(0, 1, len(part), endpoint=False) for part in (random, doubted)]
    mixed = np.concatenate(places).argsort(kind="stable")
    return Choice(np.concatenate([random, doubted])[mixed], mixed < len(random))


def random_rows(checked: ArrayLike, *, unsure: ArrayLike = ()) -> Indices:
    """The random sample that rounds of `choose` have built up, if any.

    It ends where skipped rows would widen an interval more than further answers would narrow it.
    """
    answers = checked_classes(checked, np.size(checked))
    order = _shuffled(len(answers))
    sizes = np.arange(1, len(order) + 1)
    skipped = (~_seen(answers, unsure)[order]).cumsum() / sizes
    size = int(np.argmin(2 / np.sqrt(sizes) + skipped)) + 1
    return order[: size if size >= _FEWEST_RANDOM and skipped[size - 1] < 0.25 else 0]


def wrong_share(labels: ArrayLike, checked: ArrayLike, random: ArrayLike) -> Rate | None:
    """The share of wrong labels, from the rows `random`. None if none of them has an answer.

    The interval is Clopper and Pearson's, widened to hold whatever the unanswered rows may be.
    """
    rate = true_accuracy(labels, checked, random)
    return rate and Rate(1 - rate.estimate, 1 - rate.high, 1 - rate.low, rate.rows)


def true_accuracy(predicted: ArrayLike, checked: ArrayLike, random: ArrayLike) -> Rate | None:
    """As `wrong_share`, for classes `predicted` out of fold by a model that saw no checks."""
    predicted, rows = np.asarray(predicted), _row_numbers(random, np.size(checked), "random")
    if predicted.ndim != 1 or predicted.dtype.kind not in "biu":
        raise InputError(
            f"Give one class index for each row; got {predicted.dtype} of shape {predicted.shape}."
        )
    answers = checked_classes(checked, len(predicted))[rows]
    right, missing = int((answers == predicted[rows]).sum()), int((answers == UNCHECKED).sum())
    if missing == len(rows):
        return None
    least, most = (
        scipy.stats.binomtest(each, len(rows)).proportion_ci() for each in (right, right + missing)
    )
    return Rate(right / (len(rows) - missing), float(least.low), float(most.high), len(rows))


def look_unrelated(labels: Indices, logits: Floats, answers: Indices) -> bool:
    """Whether the answers for these rows seem to be about other rows.

    An answer should follow the label, or the model, or the model's choice among the other classes
    if only corrections are listed. Each account is tested against answers in random order.
    """
    rows, confirmed = np.arange(len(answers)), answers == labels
    beliefs = softmax(logits.astype(float)) + 1e-12
    own, answered = beliefs[rows, labels], beliefs[rows, answers]
    accounts = np.stack([confirmed, answered, ~confirmed * answered / (beliefs.sum(1) - own)])
    ratios = accounts / (np.bincount(answers)[answers] / len(answers))
    # Log likelihood ratios, if an account holds for a tenth of the rows, and if for most.
    weak, strong = (np.log(share * ratios + 1 - share).sum(1).max() for share in (0.1, 0.7))
    return bool(strong < -np.log(1000) and weak < np.log(10))


def _shuffled(rows: int) -> Indices:
    # Unlike Generator's, RandomState's stream is the same in every version of NumPy.
    return np.random.RandomState(_SHUFFLE).permutation(rows)


def _seen(answers: Indices, unsure: ArrayLike) -> NDArray[np.bool_]:
    seen = answers != UNCHECKED
    seen[_row_numbers(unsure, len(answers), "unsure")] = True
    return seen


def _row_numbers(rows: ArrayLike, count: int, name: str) -> Indices:
    numbers = np.asarray(rows)
    if numbers.size and (
        numbers.dtype.kind not in "iu" or not 0 <= numbers.min() <= numbers.max() < count
    ):
        raise InputError(f"`{name}` must hold row numbers from 0 to {count - 1}.")
    return np.unique(numbers).astype(np.intp)
