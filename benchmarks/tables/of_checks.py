"""Finding wrong labels, and winning the accuracy back."""

import pandas as pd
from cells import records

RIVALS = ["correcting", "pruning", "alone", "weighting"]
NOISES = {"real": "Real", "uniform": "Uniform", "pairwise": "Pairwise", "feature": "By features"}
FITS = ["given, plain", "given, floor", "given, stated", "true, floor", "true, plain"]
BUDGETS = {"10%": "10%", "5%": "5%", "10%, a tenth wrong": "10%, a tenth of them wrong"}


def draws(case):
    return pd.json_normalize([r for r in records("wrong_labels") if r["case"] == case], sep="/")


def runs(case):
    """A row for each data set and noise, with means over seeds."""
    keys = ["noise", "held_out", "data"]
    return draws(case).groupby(keys, as_index=False).mean(numeric_only=True)


def each_set_and_mean(frame):
    parts = [
        (f"{row.data}{' (held out)' * row.held_out}", frame.loc[[row.Index]])
        for row in frame.itertuples()
    ]
    return [*parts, ("Mean of those", frame)]


def groups(frame):
    real = frame["noise"] == "real"
    yield "Real noise", frame[real]
    yield "of which held out", frame[real & frame["held_out"]]
    yield "Tables", frame[~real]
    yield "of which held out", frame[~real & frame["held_out"]]


def won_back(frame, budget, method):
    """Of the accuracy lost over all these sets, since one set's share is too noisy to average."""
    given = frame["given/accuracy"].mean()
    gain = frame[f"{budget}/{method}/accuracy"].mean() - given
    return f"{gain / (frame['true/accuracy'].mean() - given):z.0%}"


def recovery():
    rows = [
        [title * (n == 0), name, *(won_back(part, budget, m) for m in ["penex", *RIVALS])]
        for budget, title in BUDGETS.items()
        for n, (name, part) in enumerate(groups(runs("checks")))
    ]
    return ["checked", "data", "penex", *RIVALS], rows


def accuracies():
    frame = runs("checks")
    real = frame[frame["noise"] == "real"].sort_values(["held_out", "data"])
    parts = each_set_and_mean(real)
    parts += [
        (f"Tables, {NOISES[n].lower()}", frame[frame["noise"] == n]) for n in list(NOISES)[1:]
    ]
    columns = ["given", "20/penex", "5%/penex", "10%/penex", "true"]

    def cells(means):
        best = max(means[f"10%/{rival}/accuracy"] for rival in RIVALS)
        yield f"{means['wrong']:.0%}"
        yield from (f"{100 * means[f'{column}/accuracy']:.1f}" for column in columns)
        yield f"{100 * best:.1f}"

    header = [
        "data",
        "wrong",
        "no checks",
        "20 checks",
        "5%",
        "10%",
        "true labels",
        "best rival, 10%",
    ]
    return header, [[name, *cells(part.mean(numeric_only=True))] for name, part in parts]


def whole_product():
    columns = ["given", "5%", "10%", "true"]
    parts = each_set_and_mean(runs("product"))

    def cells(means):
        given, *checked, true = (means[f"{column}/accuracy"] for column in columns)
        yield from (f"{100 * each:.1f}" for each in (given, *checked, true))
        yield "; ".join(f"{(each - given) / (true - given):z.0%}" for each in checked)

    header = ["data", "no checks", "5%", "10%", "true labels", "won back"]
    return header, [[name, *cells(part.mean(numeric_only=True))] for name, part in parts]


def harm():
    frame = draws("harm")
    changes = {"20": "20 checks", "10%": "10% checked", "retrained": "no checks, another seed"}

    def cells(part, change):
        points = 100 * (part[f"{change}/accuracy"] - part["given/accuracy"])
        by_set = points.groupby(part["data"]).mean()
        yield f"{points.mean():+z.1f} ± {2 * points.sem():.1f}"
        yield f"{by_set.min():+z.1f} ({by_set.idxmin()})"
        yield f"{points.min():+z.1f}"
        yield f"{(points < -1).sum()} of {len(points)}"

    rows = [
        [NOISES[noise] * (n == 0), title, *cells(part, change)]
        for noise, part in frame.groupby("noise", sort=False)
        for n, (change, title) in enumerate(changes.items())
    ]
    return ["noise", "", "mean", "worst table", "worst draw", "draws that lose over a point"], rows


def finding():
    frame = runs("checks")
    columns = [f"precision/{each}" for each in ("penex", "cleanlab", "penex, 10%", "cleanlab, 10%")]
    parts = [(title, frame[frame["noise"] == noise]) for noise, title in NOISES.items()]
    parts += [("All", frame), ("of which held out", frame[frame["held_out"]])]
    rows = [
        [
            name,
            *(f"{part[column].mean():.3f}" for column in columns),
            f"{part['intervals/covered'].mean():.1%}",
            f"{100 * part['intervals/width'].mean():.0f}",
        ]
        for name, part in parts
    ]
    header = ["penex", "cleanlab", "penex, 10% checked", "cleanlab, 10% checked"]
    return ["noise", *header, "intervals that cover", "their width, points"], rows


def floor():
    def cells(part):
        loss = {name: part[f"{name}/log_loss"] for name in FITS}
        cost = loss["true, floor"] - loss["true, plain"]
        for name in FITS[:3]:
            yield f"{(loss[name] - loss['true, plain']).mean():+.3f}"
        yield from (f"{cost.mean():+z.4f}", f"{cost.max():+z.3f}")

    header = ["data", "no floor", "floor", "floor, share stated", "cost on true labels", "at most"]
    return header, [[name, *cells(part)] for name, part in groups(runs("floor"))]


TABLES = {
    "won back": recovery,
    "accuracy by checks": accuracies,
    "whole product": whole_product,
    "harm": harm,
    "finding": finding,
    "floor": floor,
}
