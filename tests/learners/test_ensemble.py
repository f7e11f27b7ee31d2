"""The learner interface, through a family that is no network, and out-of-fold logits."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import samples
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import penex
from penex.data import load
from penex.data.splits import make_fit_splits
from penex.data.tables.encoding import TableEncoder
from penex.learners import families
from penex.learners.base import Learner
from penex.learners.ensemble import Ensemble, fit_ensemble
from penex.learners.mlp import MLP
from penex.training.examples import Targets
from penex.training.objectives import Trial
from penex.training.validation import History, Trained, Validator


@dataclass(frozen=True, kw_only=True)
class Linear(Learner):
    name, title, encoder = "logistic", "a linear model", TableEncoder

    def trials(self):
        return [Trial(self.name, {"alpha": alpha}) for alpha in (1e9, 1.0)]

    def train(self, examples, trials, seed, context):
        (trial,), x, y = trials, examples.features, examples.labels
        model = LogisticRegression(**trial.settings).fit(x[examples.train], y[examples.train])
        weights = {"slopes": np.asfortranarray(model.coef_.T), "intercepts": model.intercept_}
        validator, history = Validator(examples, np.random.default_rng(seed)), History()
        validator.record([history], 1, self.predictor(weights)(x[validator.rows], None)[None])
        return [Trained(history, weights)]

    def predictor(self, weights):
        return lambda rows, device: rows @ weights["slopes"] + weights["intercepts"]


def fit(learner, data, members=5):
    splits = make_fit_splits(data.labels, data.groups, data.parts, members=members)
    return fit_ensemble(
        learner, learner.trials()[:2], splits, data.inputs, Targets(3, wrong_share=0)
    )


def test_another_family_is_tuned_blended_saved_and_loaded(tmp_path, monkeypatch):
    data = load(samples.table())
    linear, networks = fit(Linear(), data), fit(MLP(epochs=3, widths=(8,)), data)
    assert linear.trial.settings == {"alpha": 1.0}
    members = [replace(m, vote=m.vote / 2) for f in (linear, networks) for m in f.ensemble.members]
    penex.Model(data.classes, {}, data.schema, Ensemble(members)).save(tmp_path)

    monkeypatch.setitem(families.LEARNERS, "logistic", f"{__name__}:Linear")
    test = data.parts == "test"
    predictions = penex.load(tmp_path).predict(samples.table()[test])
    expected = softmax((linear.logits + networks.logits)[test] / 2, 1)
    np.testing.assert_allclose(predictions.iloc[:, 1:], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "parts"),
    [(150, ["train"]), (150, ["train", "validation", "test"]), (27_000, ["train"])],
)
def test_every_row_gets_logits_from_members_that_never_trained_on_it(rows, parts):
    @dataclass(frozen=True, kw_only=True)
    class Memoriser(Learner):
        """Votes for class 0 on the rows that it trained on, and otherwise for class 1."""

        name = title = "memoriser"

        def train(self, examples, trials, seed, context):
            seen = examples.features["x"].to_numpy()[examples.train]
            return [Trained(History(best_log_loss=1), {"seen": seen})]

        def predictor(self, weights):
            return lambda frame, device: np.eye(3)[1 - frame["x"].isin(weights["seen"])]

    x = np.random.default_rng(0).normal(size=rows)
    frame = pd.DataFrame({"x": x, "label": np.arange(rows) % 3})
    if len(parts) > 1:
        frame["split"] = np.repeat(parts, rows // 3)
    fitted = fit(Memoriser(), load(frame))
    np.testing.assert_array_equal(fitted.logits, np.tile([0, 1, 0], (rows, 1)))


def test_a_lone_member_says_which_rows_it_held_out():
    fitted = fit(Linear(), load(samples.table().drop(columns="split")), members=1)
    judged = np.flatnonzero(fitted.logits.any(1))
    assert judged.tolist() == fitted.fits[0].split.validation.tolist()
