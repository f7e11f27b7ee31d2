"""Blends of learners whose logits are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from penex.data.splits import make_fit_splits
from penex.learners.base import Learner
from penex.learners.blend import blend
from penex.learners.ensemble import fit_ensemble
from penex.training.examples import Targets
from penex.training.validation import History, Trained

ROWS = 6000
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)), columns=["a", "b", "junk"])
TRUTH = expit(4 * FRAME["a"] + 2 * FRAME["b"]).to_numpy()
LABELS = (RANDOM.random(ROWS) < TRUTH).astype(int)


@dataclass(frozen=True, kw_only=True)
class Column(Learner):
    column: str

    name = "column"
    title = property(lambda self: self.column)

    def train(self, examples, trials, seed, context):
        return [Trained(History(best_log_loss=1))]

    def predictor(self, weights):
        return lambda frame, device: np.outer(frame[self.column], [0, 1])


def blended(columns, labels=LABELS, soft=None):
    splits = make_fit_splits(labels, np.arange(ROWS), members=5)
    learners, plain = [Column(column=each) for each in columns], Targets(2, wrong_share=0)
    fitted = [fit_ensemble(each, each.trials(), splits, FRAME, plain) for each in learners]
    return blend(fitted, Targets(2, soft=soft))


@pytest.mark.parametrize("case", ["clean", "noisy", "soft"])
def test_independent_evidence_adds_up_to_the_true_probability(case):
    flipped = np.random.default_rng(1).random(ROWS) < (0.2 if case == "noisy" else 0)
    soft = np.stack([1 - TRUTH, TRUTH], 1, dtype=np.float32) if case == "soft" else None
    fitted = blended(["a", "b", "junk"], LABELS ^ flipped, soft)
    assert fitted.shares == pytest.approx([2 / 3, 1 / 3, 0], abs=0.05)
    assert {member.learner.column for member in fitted.ensemble.members} == {"a", "b"}
    probabilities = fitted.ensemble.probabilities(FRAME)
    assert np.abs(probabilities[:, 1] - TRUTH).mean() < 0.025
    unseen = fitted.out_of_fold(np.arange(len(FRAME)))
    np.testing.assert_allclose(softmax(unseen, 1), probabilities, atol=1e-5)
    assert fitted.wrong_share == pytest.approx(flipped.mean(), abs=0.03)


def test_it_says_what_the_first_candidate_contributed():
    about = blended(["a", "b", "junk"]).describe()
    assert about["model"] == "a blend of a, and b"
    alone = [np.mean((FRAME[name] > 0) == LABELS) for name in FRAME]
    assert [each["accuracy"] for each in about["learners"]] == pytest.approx(alone)
    assert about["without_penex"]["accuracy"] == pytest.approx(alone[1], abs=0.01)
    assert about["validation"]["log_loss"] < about["learners"][0]["log_loss"] - 0.05

    useless = blended(["junk", "a"]).describe()
    assert (useless["model"], useless["without_penex"]) == (
        "a",
        pytest.approx(useless["validation"]),
    )
    assert blended(["a"]).describe()["without_penex"] is None


def test_a_learner_that_resists_noise_gets_no_more_where_that_costs_accuracy(monkeypatch):
    usual = blended(["a", "b"]).shares
    monkeypatch.setattr(Column, "resists_noise", property(lambda self: self.column == "b"))
    assert blended(["a", "b"]).shares == usual
