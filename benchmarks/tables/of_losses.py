"""The safety benchmark, and the ranking of the losses."""

from functools import partial

import pandas as pd
from cells import RESULTS, over_data_sets, signed

from penex.training.objectives import COMPARED, OBJECTIVES

SETTINGS = ["default", "for noisy labels"]
RANKED = {method: OBJECTIVES[method].title for method in COMPARED}
RANKED["penex_recommended"] = "PENEX, the setting for noisy labels"
NOISES = ["none", "20% uniform", "40% uniform", "20% pairwise", "real"]


def safety_runs():
    """A row for each job and a column for each loss: means over seeds."""
    runs = pd.read_json(RESULTS / "safety.jsonl", lines=True)
    return runs.pivot_table("score", ["held_out", "job", "measure"], "loss", sort=False)


def safety_changes():
    """From cross-entropy, in points or, for perplexity, in percent with the sign turned."""
    scores = safety_runs()
    changes = scores.sub(scores["cross-entropy"], axis=0)
    is_perplexity = scores.index.get_level_values("measure") == "perplexity"
    changes[is_perplexity] = -100 * changes.div(scores["cross-entropy"], axis=0)[is_perplexity]
    return changes.drop(columns="cross-entropy")


def safety(held_out, losses):
    """Each job that has the last of `losses`."""
    scores, changes = safety_runs().loc[held_out], safety_changes().loc[held_out]
    rows = [
        [*job, f"{scores.loc[job, 'cross-entropy']:.1f}", *map(signed, row)]
        for job, row in changes[losses].dropna(subset=losses[-1:]).iterrows()
    ]
    return (["job", "score", "cross-entropy", *losses], rows)


def safety_summary():
    changes, rows = safety_changes()[SETTINGS].reset_index(), []
    is_noisy, is_text = changes["job"].str.startswith("Noisy"), changes["measure"] == "perplexity"
    for title, chosen, summary in [
        ("Clean labels, worst job, in points", ~is_noisy & ~is_text, "min"),
        ("Clean labels, mean, in points", ~is_noisy & ~is_text, "mean"),
        ("Language models, worst job, in percent of perplexity", is_text, "min"),
        ("Noisy labels, mean, in points", is_noisy, "mean"),
    ]:
        for held_out, jobs in changes[chosen].groupby("held_out"):
            figures = map(signed, jobs[SETTINGS].agg(summary))
            rows.append([title, "held out" if held_out else "tuned on", str(len(jobs)), *figures])
    return (["gain over cross-entropy", "jobs", "count", *SETTINGS], rows)


def ranking(column):
    """A row for each kind of noise and data set, and a column for each loss: means over seeds."""
    runs = pd.read_json(RESULTS / "ranking.jsonl", lines=True)
    means = runs.pivot_table(column, ["noise", "data"], "method")[list(RANKED)]
    return means.loc[NOISES] * (100 if column == "accuracy" else 1)


def ranking_summary():
    """Over all the noisy cases, with intervals over data sets."""
    accuracy, log_loss = (ranking(name).loc[NOISES[1:]] for name in ("accuracy", "log_loss"))

    def cells(method):
        for table, digits in [(accuracy, 1), (log_loss, 3)]:
            change = (table[method] - table["cross_entropy"]).groupby("data").mean()
            yield f"{table[method].groupby('data').mean().mean():.{digits}f}"
            yield "" if method == "cross_entropy" else over_data_sets(change, digits, "+")

    header = ["loss", "accuracy", "change", "log loss", "change"]
    return (header, [[title, *cells(method)] for method, title in RANKED.items()])


def ranking_by_noise(column, digits):
    means = ranking(column).groupby("noise").mean().loc[NOISES]
    rows = [[title, *(f"{x:.{digits}f}" for x in means[key])] for key, title in RANKED.items()]
    return (["loss", *NOISES], rows)


def ranking_by_data_set():
    accuracy = ranking("accuracy")
    changes = (accuracy["penex_recommended"] - accuracy["cross_entropy"]).unstack("noise")[NOISES]
    return (["data", *NOISES], [[data, *map(signed, row)] for data, row in changes.iterrows()])


TABLES = {
    "safety": safety_summary,
    "safety: tuned on": partial(safety, False, SETTINGS),
    "safety: held out": partial(safety, True, SETTINGS),
    "safety: published": partial(safety, False, [*SETTINGS, "published"]),
    "safety: alphas": partial(safety, False, [f"alpha {a}" for a in (-0.95, -0.4, 0.1, 0.5, 3)]),
    "ranking": ranking_summary,
    "ranking: accuracy": partial(ranking_by_noise, "accuracy", 1),
    "ranking: log loss": partial(ranking_by_noise, "log_loss", 3),
    "ranking: by data set": ranking_by_data_set,
}
