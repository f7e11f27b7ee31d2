"""What is measured on one data set. Every method trains the same model on the same features."""

from dataclasses import replace

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score

from penex import metrics, noise
from penex.learners import judging
from penex.learners.ensemble import fit_ensemble
from penex.learners.mlp import MLP
from penex.noise.corrector import can_teach
from penex.sklearn import PENEXClassifier
from penex.training.examples import Targets

# A case trains nineteen ensembles, so each has fewer members and epochs than by default.
MEMBERS, EPOCHS, FEW_ROWS = 3, {False: 30, True: 15}, 300  # epochs by `is_embedded`
WEIGHT = 9  # of a checked row, for the rival that weights them up
AUDITS = 50


def floor(data, seed):
    """With and without the floor, on the given and the true labels."""

    def measure(labels, share):
        if data.is_embedded:
            return score(data, seed, labels, members=5, wrong_share=share)
        model = PENEXClassifier(wrong_share=share, random_state=seed).fit(data.features, labels)
        return scores(data, model.predict_proba(data.test_features), model.wrong_share_)

    return {
        "given, floor": measure(data.given, None),
        "given, stated": measure(data.given, float(np.mean(data.given != data.true))),
        "given, plain": measure(data.given, 0),
        "true, floor": measure(data.true, None),
        "true, plain": measure(data.true, 0),
    }


def checks(data, seed):
    """Each way to spend a number of checks."""
    rows, random = len(data.given), np.random.default_rng(seed)
    fitted = train(data, seed, data.given, members=5)
    # cleanlab gets the same predictions, calibrated to the given labels as it expects.
    plain = noise.fit_floor(data.given, logits=fitted.logits, share=0).probabilities(fitted.logits)
    quality = get_label_quality_scores(data.given, plain)
    flagged = find_label_issues(data.given, plain, n_jobs=1)
    unchecked = judging.judge(fitted, np.arange(rows), np.full(rows, -1))
    slips = (data.true + random.integers(1, data.classes, rows)) % data.classes
    careless = np.where(random.random(rows) < 0.1, slips, data.true)
    budgets = {
        "10%": ([rows // 20] * 2, data.true),
        "5%": ([rows // 40] * 2, data.true),
        "10%, a tenth wrong": ([rows // 20] * 2, careless),
        "20": ([20], data.true),
    }
    record = {
        "wrong": float(np.mean(data.given != data.true)),
        "given": score(data, seed, data.given),
        "true": score(data, seed, data.true),
        "precision": {
            "penex": precision(data, unchecked.p_wrong),
            "cleanlab": precision(data, -quality),
        },
        "intervals": intervals(data, unchecked, random),
    }
    for budget, (rounds, answers) in budgets.items():
        correction, ours = after_checks(data, seed, fitted, unchecked, rounds, answers)
        record[budget] = {"penex": ours | {"share": float(correction.p_wrong.mean())}}
        doubted = np.isin(np.arange(rows), np.argsort(quality)[: sum(rounds)])
        if budget != "20":
            record[budget] |= rivals(data, seed, answers, doubted, flagged, random)
        if budget == "10%":
            told = np.where(doubted, data.given != answers, 1 - quality)
            record["precision"]["penex, 10%"] = precision(data, correction.p_wrong)
            record["precision"]["cleanlab, 10%"] = precision(data, told)
    return record


def harm(data, seed):
    """Whether checks cost accuracy where they have least to teach, beside a mere change of seed."""
    rows, fitted = len(data.given), train(data, seed, data.given, members=5)
    unchecked = judging.judge(fitted, np.arange(rows), np.full(rows, -1))
    record = {
        budget: after_checks(data, seed, fitted, unchecked, rounds, data.true)[1]
        for budget, rounds in [("20", [20]), ("10%", [rows // 20] * 2)]
    }
    return record | {
        "given": score(data, seed, data.given),
        "retrained": score(data, seed + 100, data.given),
    }


def after_checks(data, seed, fitted, correction, rounds, answers):
    """The correction after some rounds of checks, and the scores of the model that it trains."""
    checked = np.full(len(data.given), -1)
    for count in rounds:
        chosen = noise.choose(correction, count, checked=checked).rows
        checked[chosen] = answers[chosen]
        correction = judging.judge(fitted, np.arange(len(checked)), checked)
    if can_teach(data.given, checked):  # as in `penex fit`
        return correction, score(data, seed, correction.suggestions, soft=correction.targets)
    return correction, score(data, seed, np.where(checked < 0, data.given, checked))


def rivals(data, seed, answers, doubted, flagged, random):
    drawn = random.permutation(doubted)
    by_doubt, by_lot = (np.where(each, answers, data.given) for each in (doubted, drawn))
    return {
        "correcting": score(data, seed, by_doubt),
        "pruning": score(data, seed, by_doubt, rows=doubted | ~flagged),
        "alone": score(data, seed, by_lot, rows=drawn),
        "weighting": score(data, seed, by_lot, weights=np.where(drawn, WEIGHT, 1.0)),
    }


def intervals(data, unchecked, random):
    """Audits of 10% in two rounds, each of the rows in another order."""
    rows, share, rates = len(data.given), np.mean(data.given != data.true), []
    for order in (random.permutation(rows) for _ in range(AUDITS)):
        checked = np.full(rows, -1)
        beliefs = noise.Correction(
            unchecked.probabilities[order], unchecked.p_wrong[order], data.given[order]
        )
        for _ in range(2):
            chosen = noise.choose(beliefs, rows // 20, checked=checked).rows
            checked[chosen] = data.true[order][chosen]
        rates.append(noise.wrong_share(data.given[order], checked, noise.random_rows(checked)))
    return {
        "covered": float(np.mean([rate.low <= share <= rate.high for rate in rates])),
        "width": float(np.mean([rate.high - rate.low for rate in rates])),
    }


def train(data, seed, labels, rows=slice(None), members=MEMBERS, **targets):
    """The network of `penex fit`, with its first setting."""
    features, labels = pd.DataFrame(data.features[rows]), labels[rows]
    splits = judging.judging_splits(labels, np.arange(len(labels)), seed=seed)[:members]
    learner = MLP(learning_rate=3e-3) if data.is_embedded else MLP()
    learner = learner.sized(len(splits[0].train), effort=2)
    if len(labels) > FEW_ROWS:  # an epoch of fewer is only a few steps
        learner = replace(learner, epochs=EPOCHS[data.is_embedded])
    trials = learner.trials()[:1]
    return fit_ensemble(learner, trials, splits, features, Targets(data.classes, **targets))


def score(data, seed, labels, **options):
    fitted = train(data, seed, labels, **options)
    probabilities = fitted.ensemble.probabilities(pd.DataFrame(data.test_features))
    return scores(data, probabilities, fitted.wrong_share)


def scores(data, probabilities, share):
    return {
        metric.__name__: round(metric(data.test_labels, probabilities=probabilities), 4)
        for metric in (metrics.accuracy, metrics.log_loss)
    } | {"share": round(float(share), 4)}


def precision(data, doubt):
    return round(average_precision_score(data.given != data.true, doubt), 4)
