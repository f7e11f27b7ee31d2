"""Find and correct wrong labels, from any model's out-of-fold probabilities.

Labels are class indices. `checked` has a class index for each row that someone has checked, and
-1 for every other row.
"""

from penex.errors import needs_extra

with needs_extra("sklearn", "penex.noise"):
    from penex.noise.checks import Choice, Rate, choose, random_rows, true_accuracy, wrong_share
    from penex.noise.corrector import Correction, correct
    from penex.noise.floor import Floor, fit_floor

__all__ = [
    "Choice",
    "Correction",
    "Floor",
    "Rate",
    "choose",
    "correct",
    "fit_floor",
    "random_rows",
    "true_accuracy",
    "wrong_share",
]
