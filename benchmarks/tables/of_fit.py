"""`fit` on tables, images and text, beside its rivals."""

from functools import partial

import pandas as pd
from cells import RESULTS, over_data_sets, records

SCORES = ["accuracy", "log loss"]


def beside_catboost():
    """A row for each table and noise level: means over the seeds that both have finished."""
    runs = pd.read_json(RESULTS / "fit_tables.jsonl", lines=True)
    runs["accuracy"] *= 100
    for name in "accuracy", "log_loss":  # out of fold
        for part in "with_penex", "without_penex":
            runs[f"{part} {name}"] = runs[part].map(lambda s, name=name: s[name], "ignore")
    runs["share"] = runs["shares"].map(lambda shares: shares["mlp"], "ignore")
    keys = ["group", "data", "noise"]
    ours, theirs = (runs[runs["model"] == name] for name in ("penex", "catboost"))
    both = ours.merge(theirs, on=[*keys, "seed"], suffixes=("", " catboost"))
    return both.groupby(keys, sort=False).mean(numeric_only=True).reset_index()


def fit_summary():
    def cells(runs):
        gain = runs["accuracy"] - runs["accuracy catboost"]
        yield over_data_sets(gain, 1, "+")
        yield f"{(gain > 0).sum()} of {len(gain)}"
        yield over_data_sets(runs["log_loss"] - runs["log_loss catboost"], 3, "+")
        yield f"{runs['share'].mean():.0%}"
        added = runs["with_penex accuracy"] - runs["without_penex accuracy"]
        yield over_data_sets(100 * added, 1, "+")

    runs = beside_catboost()
    rows = [
        [group, f"{noise:.0%}", *cells(part)]
        for (group, noise), part in pd.concat([runs.assign(group="all"), runs]).groupby(
            ["group", "noise"]
        )
    ]
    header = ["tables", "noise", "accuracy, in points", "ahead on", "log loss"]
    return ([*header, "the network's share", "points that it adds out of fold"], rows)


def fit_by_table():
    def cells(runs):
        for _, run in runs.sort_values("noise").iterrows():
            yield from (f"{run['accuracy']:.1f}", f"{run['accuracy catboost']:.1f}")

    groups = beside_catboost().groupby(["data", "group"], sort=False)
    header = ["table", "group", "`fit`", "CatBoost", "`fit`, with noise", "CatBoost, with noise"]
    return header, [[*names, *cells(runs)] for names, runs in groups]


def fit_times():
    runs = pd.json_normalize(records("fit_times"))
    cases = {"fit": "fit, 1,500 rows", "predict": "predict, 1,000 rows", "row": "one row"}
    rows = []
    for case, title in cases.items():
        ours, theirs = runs[f"{case}.penex.ms"], runs[f"{case}.catboost.ms"]
        scale, unit = (1, "ms") if case == "row" else (1000, "s")
        times = (f"{each.median() / scale:.2g} {unit}" for each in (ours, theirs))
        ratios = (theirs / ours).agg(["median", "min", "max"])
        rows.append([title, *times, *(f"{ratio:.2f}x" for ratio in ratios)])
    return ["case", "penex", "CatBoost", "ratio", "its least", "its greatest"], rows


def scores(found):
    return f"{100 * found['accuracy']:.1f}", f"{found['log_loss']:.3f}"


def pretrained_quality():
    cases, rows = records("pretrained/quality"), []
    for group, is_tuned in ("tuning", True), ("held out", False):
        own = [each for each in cases if each["tuned_on"] == is_tuned]
        for each in own:
            facts = f"{each['data']}, {group}", *(f"{count:,}" for count in each["rows"])
            both = *scores(each["penex"]), *scores(each["rival"])
            rows.append([*facts, f"{each['wrong']:.0%}", *both])
        for labels in "clean", "noisy":
            alike = [each for each in own if each["labels"] == labels]
            ours, theirs = (
                pd.DataFrame(e[who] for e in alike).mean() for who in ("penex", "rival")
            )
            rows.append([f"**Mean, {group}**", "", "", labels, *scores(ours), *scores(theirs)])
    header = ["data", "training rows", "test rows", "wrong labels", *SCORES]
    return [*header, *(f"the rival's {name}" for name in SCORES)], rows


def pretrained_cases(part, title):
    cases = records(f"pretrained/{part}")
    rows = [[title.format(**each), *scores(each.get("penex") or each["rival"])] for each in cases]
    return ["{:,} training and {:,} test images".format(*cases[0]["rows"]), *SCORES], rows


def pretrained_resolution():
    cases = sorted(records("pretrained/resolution"), key=lambda e: (e["model"], e["side"]))
    rows = [[f"`{e['model']}`", str(e["side"]), str(e["cpu_ms"]), *scores(e)] for e in cases]
    return ["network", "pixels", "CPU ms an image", *SCORES], rows


def pretrained_photographs():
    names = "images", "cores", "seconds", "cpu_seconds"
    rows = [[f"{each[name]:,}" for name in names] for each in records("pretrained/photographs")]
    return ["images", "cores", "seconds", "CPU seconds"], rows


TABLES = {
    "pretrained: quality": pretrained_quality,
    "pretrained: cifar10n": partial(pretrained_cases, "cifar10n", "{case}"),
    "pretrained: scratch": partial(pretrained_cases, "scratch", "`{model}`"),
    "pretrained: resolution": pretrained_resolution,
    "pretrained: photographs": pretrained_photographs,
    "fit: summary": fit_summary,
    "fit: tables": fit_by_table,
    "fit: times": fit_times,
}
