"""Whether PENEX beat cross-entropy, in plain sentences."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from penex.analysis.intervals import Estimate
from penex.analysis.scores import Fits, Scoreboard, cost, divergences
from penex.training.objectives import BASELINE, PENEX

_NAMES = {"log_loss": "log loss", "accuracy": "accuracy"}  # the metrics that decide
_TUNED = "alpha", "strength"
_FALSE_ALARMS = 0.05  # split evenly over the comparisons behind one claim
_FEW_FITS = {
    1: "Each loss was fitted once, so the intervals leave out",
    2: "Each loss was fitted only twice, so the intervals may understate",
}


@dataclass(frozen=True)
class Contrast:
    """PENEX against a rival on one metric."""

    metric: str
    penex: float
    rival: float
    difference: Estimate

    @property
    def lead(self) -> int:
        """1 if PENEX is detectably better, -1 if the rival is, and otherwise 0."""
        ends = [cost(self.metric, end) for end in (self.difference.low, self.difference.high)]
        return (max(ends) < 0) - (min(ends) > 0)


@dataclass(frozen=True)
class Duel:
    """PENEX against a rival on all that decides: two metrics, and finishing its fits."""

    contrasts: list[Contrast]
    fits: int
    penex_diverged: int
    rival_diverged: int

    @classmethod
    def of(cls, board: Scoreboard, rival: str, rivals: int = 1) -> "Duel":
        ours, theirs = board.penex(), board.fits[rival]
        level = 1 - _FALSE_ALARMS / (len(_NAMES) * rivals)
        contrasts = [
            Contrast(
                metric,
                board.mean(ours, metric).mean,
                board.mean(theirs, metric).mean,
                board.difference(ours, theirs, metric, level),
            )
            for metric in _NAMES
        ]
        return cls(contrasts, len(ours), divergences(ours), divergences(theirs))

    @property
    def outcome(self) -> str:
        # A divergence widens every interval, and would otherwise turn a defeat into a draw.
        leads = [self.rival_diverged - self.penex_diverged, *(c.lead for c in self.contrasts)]
        if max(leads) > 0:
            return "mixed" if min(leads) < 0 else "PENEX wins"
        return "cross-entropy wins" if min(leads) < 0 else "no detectable difference"


def judge(early_stopped: Scoreboard, last_epoch: Scoreboard) -> dict[str, Any]:
    """The outcome, the sentences that explain it, and the numbers behind them."""
    main, late = Duel.of(early_stopped, BASELINE), Duel.of(last_epoch, BASELINE)
    return {
        "outcome": main.outcome,
        "summary": " ".join(_summary(main, early_stopped.penex())),
        "last_epoch": _last_epoch(late),
        "overall": " ".join(_overall(early_stopped, main)),
        "caveats": _caveats(early_stopped),
        "duels": {
            board.protocol: {"outcome": duel.outcome, **asdict(duel)}
            for board, duel in [(early_stopped, main), (last_epoch, late)]
        },
    }


def _summary(duel: Duel, penex: Fits) -> list[str]:
    loss, accuracy = duel.contrasts
    chosen = {
        ", ".join(f"{name} {value:g}" for name, value in fit.settings.items() if name in _TUNED)
        for fit in penex.values()
    }
    settings = f"{min(chosen)}, chosen on" if len(chosen) == 1 else "tuned on each fold's"
    sentences = [
        f"With early stopping and temperature scaling, the log loss of PENEX ({settings} "
        f"validation data) was {_relation(loss)} cross-entropy's: {_numbers(loss)}.",
        f"Its accuracy was {_relation(accuracy)} cross-entropy's: {_numbers(accuracy)}.",
    ]
    if duel.penex_diverged or duel.rival_diverged:
        sentences.insert(0, f"{_diverged(duel)}, which counts against a loss in itself.")
    if duel.outcome == "no detectable difference":
        missed = [max(-c.difference.low, c.difference.high) for c in duel.contrasts]
        sentences.append(
            f"A true difference of up to {missed[0]:.3f} in log loss, or {100 * missed[1]:.1f} "
            "points of accuracy, could have been missed."
        )
    return sentences


def _last_epoch(duel: Duel) -> str:
    outcome = {
        "mixed": "the result is mixed",
        "no detectable difference": "there is no detectable difference",
    }.get(duel.outcome, duel.outcome)
    scores = ", and its ".join(
        f"{_NAMES[c.metric]} is {_pair(c.metric, c.penex, c.rival)}" for c in duel.contrasts
    )
    diverged = f" {_diverged(duel)}." if duel.penex_diverged or duel.rival_diverged else ""
    return (
        f"Against cross-entropy at the last epoch, with no early stopping or temperature, "
        f"{outcome}. "
        f"There PENEX's {scores}.{diverged}"
    )


def _overall(board: Scoreboard, main: Duel) -> list[str]:
    titles = board.outcome.methods | board.outcome.references
    losses = {
        method: board.mean(fits, "log_loss").mean
        for method, fits in board.fits.items()
        if method in board.outcome.methods
    }
    best = min(losses, key=losses.__getitem__)
    rivals = [method for method in board.fits if method not in (BASELINE, *PENEX)]
    defeats = []
    for rival in rivals:
        lost = [c for c in Duel.of(board, rival, len(rivals)).contrasts if c.lead < 0]
        scores = [f"{_NAMES[c.metric]} ({_pair(c.metric, c.rival, c.penex)})" for c in lost]
        if scores:
            defeats.append(f"{titles[rival]} detectably beats PENEX on {' and '.join(scores)}.")
    if not (defeats or main.penex_diverged or any(c.lead < 0 for c in main.contrasts)):
        defeats = ["No method detectably beats PENEX when stopped early."]
    lowest = f"{titles[best]} had the lowest test log loss of the {len(losses)} losses"
    return [f"{lowest} when stopped early ({losses[best]:.3f}).", *defeats]


def _caveats(board: Scoreboard) -> list[str]:
    outcome, caveats = board.outcome, []
    if few := _FEW_FITS.get(len(board.penex())):
        caveats.append(f"{few} the variation between runs. Treat the verdict as provisional.")
    if np.ptp(np.concatenate([outcome.dataset.groups[s.test] for s in outcome.splits])) == 0:
        caveats.append("All test rows are of one group, so the result may not hold for others.")
    for method in PENEX:
        shares = [f.shared for f in board.fits.get(method, {}).values() if f.shared is not None]
        if shares and fmean(shares) < 0.5:
            caveats.append(
                f"{outcome.methods[method]} shared its normaliser across the batch in only about "
                f"{fmean(shares):.0%} of steps. Unshared, it acts much like cross-entropy."
            )
    return caveats


def _relation(contrast: Contrast) -> str:
    return {1: "better than", 0: "not detectably different from", -1: "worse than"}[contrast.lead]


def _pair(metric: str, first: float, second: float) -> str:
    form = ".1%" if metric == "accuracy" else ".3f"
    return f"{first:{form}} against {second:{form}}"


def _numbers(contrast: Contrast) -> str:
    low, high = contrast.difference.low, contrast.difference.high
    span = (
        f"{100 * low:+.1f} and {100 * high:+.1f} points"
        if contrast.metric == "accuracy"
        else f"{low:+.3f} and {high:+.3f}"
    )
    return f"{_pair(contrast.metric, contrast.penex, contrast.rival)}, a difference between {span}"


def _diverged(duel: Duel) -> str:
    return (
        f"PENEX diverged in {duel.penex_diverged} of its {duel.fits} final fits and cross-entropy "
        f"in {duel.rival_diverged}"
    )
