"""Rebuild the docs' tables from the recorded runs.

    python benchmarks/tables.py

results/reproduce holds copies of the results.json of `penex reproduce`, each named for its
experiment and preset. The other records are written by the scripts of the same name.
"""

import json
import re
import runpy
from functools import partial
from pathlib import Path

import pandas as pd
from scipy import stats

from penex.reproduction.published import EXPERIMENTS
from penex.training.objectives import COMPARED, OBJECTIVES

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"
TITLES = {method: objective.title for method, objective in OBJECTIVES.items()}
METRICS = {"accuracy": "accuracy", "log_loss": "log loss"}
SETTINGS = ["default", "for noisy labels"]
RANKED = {method: TITLES[method] for method in COMPARED}
RANKED["penex_recommended"] = "PENEX, the setting for noisy labels"
NOISES = ["none", "20% uniform", "40% uniform", "20% pairwise", "real"]


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def over_data_sets(values, digits, sign=""):
    """The mean, with Student's 95% interval."""
    radius = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():{sign}.{digits}f} ± {radius:.{digits}f}"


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


def signed(value, digits=1):
    return "" if pd.isna(value) else f"{round(value, digits) + 0:+.{digits}f}"


def safety(held_out, losses):
    """Each job that has the last of `losses`."""
    scores, changes = safety_runs().loc[held_out], safety_changes().loc[held_out]
    rows = [
        [*job, f"{scores.loc[job, 'cross-entropy']:.1f}", *map(signed, row)]
        for job, row in changes[losses].dropna(subset=losses[-1:]).iterrows()
    ]
    return markdown(["job", "score", "cross-entropy", *losses], rows)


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
    return markdown(["gain over cross-entropy", "jobs", "count", *SETTINGS], rows)


def ranking(column):
    """A row for each kind of noise and data set, and a column for each loss: means over seeds."""
    runs = pd.read_json(RESULTS / "ranking.jsonl", lines=True)
    means = runs.pivot_table(column, ["noise", "data"], "method")[list(RANKED)]
    return means.loc[NOISES] * (100 if column == "accuracy" else 1)


def ranking_summary():
    """Over all the noisy cases, with intervals over data sets."""
    accuracy, log_loss = (ranking(name).loc[NOISES[1:]] for name in METRICS)

    def cells(method):
        for table, digits in [(accuracy, 1), (log_loss, 3)]:
            change = (table[method] - table["cross_entropy"]).groupby("data").mean()
            yield f"{table[method].groupby('data').mean().mean():.{digits}f}"
            yield "" if method == "cross_entropy" else over_data_sets(change, digits, "+")

    header = ["loss", "accuracy", "change", "log loss", "change"]
    return markdown(header, [[title, *cells(method)] for method, title in RANKED.items()])


def ranking_by_noise(column, digits):
    means = ranking(column).groupby("noise").mean().loc[NOISES]
    rows = [[title, *(f"{x:.{digits}f}" for x in means[key])] for key, title in RANKED.items()]
    return markdown(["loss", *NOISES], rows)


def ranking_by_data_set():
    accuracy = ranking("accuracy")
    changes = (accuracy["penex_recommended"] - accuracy["cross_entropy"]).unstack("noise")[NOISES]
    return markdown(
        ["data", *NOISES], [[data, *map(signed, row)] for data, row in changes.iterrows()]
    )


def reproduced(name, preset):
    return json.loads((RESULTS / "reproduce" / f"{name}-{preset}.json").read_text())


def title(method, results):
    alpha = results["methods"][method]["settings"].get("alpha")
    return f"Bare PENEX, alpha {alpha:g}" if method in COMPARED and alpha else TITLES[method]


def with_radius(estimate):
    return f"{estimate['mean']:.3f} ± {estimate['high'] - estimate['mean']:.3f}"


def full_protocol():
    results, rows = reproduced("noisy-cifar10", "full"), []
    columns = "accuracy", "log_loss", "brier", "batch_ece", "ece"

    def plain(scores):
        return (f"{scores[name]:.3f}" if name in scores else "" for name in columns)

    for method, published in results["published"].items():
        if method in ("cross_entropy", "penex_authors"):
            rows.append([TITLES[method], "published", *plain(published)])
    for method, ours in results["methods"].items():
        for ending in "last_epoch", "early_stopped":
            cells = (with_radius(ours[ending][name]) for name in columns)
            rows.append([title(method, results), f"ours, {ending.replace('_', ' ')}", *cells])
    other = json.loads((RESULTS / "log_penalty.json").read_text())["last_epoch"]
    rows.append(["The authors' other penalty", "ours, last epoch", *plain(other)])
    header = ["loss", "run", "accuracy", "log loss", "Brier", "ECE by batch", "ECE"]
    return markdown(header, rows)


def small(ending):
    columns = [reproduced(name, "cpu") for name in EXPERIMENTS]

    def cell(results, method):
        return "<br>".join(with_radius(results["methods"][method][ending][m]) for m in METRICS)

    rows = [
        [title(method, columns[0]), *(cell(results, method) for results in columns)]
        for method in columns[0]["methods"]
    ]
    return markdown(["loss", *(results["title"] for results in columns)], rows)


def differences():
    columns = [reproduced(name, "cpu") for name in EXPERIMENTS]
    rows = [[results["title"], "; ".join(results["differences"])] for results in columns]
    return markdown(["data", "differs from the paper's set-up by"], rows)


def speed(suite):
    """PENEX's time, and how many times as long each peer takes, both with peak memory."""
    cases = json.loads((RESULTS / "speed" / f"{suite}.json").read_text())["cases"]
    names = list(dict.fromkeys(name for results in cases.values() for name in results))

    def cell(name, results):
        if name not in results:
            return ""
        ms, megabytes = results[name]["ms"], results[name]["mb"]
        time = f"{ms:.3g} ms" if ms < 999 else f"{ms / 1000:.3g} s"
        figure = time if name == "penex" else f"{ms / results['penex']['ms']:.2f}x"
        return figure + (f", {megabytes:,} MB" if megabytes else "")

    rows = [[case, *(cell(name, results) for name in names)] for case, results in cases.items()]
    return markdown(["case", *names], rows)


def sampled():
    """Each head at the rate that did best on validation with the first seed."""
    runs = pd.read_json(RESULTS / "sampled.jsonl", lines=True).fillna(0)
    setting = ["kind", "samples", "rate"]
    best = runs[runs["seed"] == 0].groupby(setting[:2], sort=False)["valid"].idxmin()
    means = runs.groupby(setting).mean().loc[list(runs.loc[best, setting].itertuples(index=False))]
    names = {"chunked": "Full cross-entropy", "penex": "PENEX", "softmax": "Sampled softmax"}
    full = means.iloc[0]
    rows = [
        [
            names[kind],
            f"{samples:.0f}" if samples else "",
            f"{run.test:.1f} ({run.test / full.test - 1:+.2%})",
            f"{run.seconds:.1f} ({full.seconds / run.seconds:.1f}x)",
        ]
        for (kind, samples, _), run in means.iterrows()
    ]
    return markdown(["head", "samples", "test perplexity", "seconds"], rows)


def beside_catboost():
    """A row for each table and noise level: means over the seeds that both have finished."""
    runs = pd.read_json(RESULTS / "fit_tables.jsonl", lines=True)
    runs["accuracy"] *= 100
    for name in METRICS:  # out of fold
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
    return markdown([*header, "the network's share", "points that it adds out of fold"], rows)


def fit_by_table():
    def cells(runs):
        for _, run in runs.sort_values("noise").iterrows():
            for name, digits in ("accuracy", 1), ("log_loss", 3):
                yield f"{run[name]:.{digits}f} / {run[f'{name} catboost']:.{digits}f}"

    groups = beside_catboost().groupby(["data", "group"], sort=False)
    header = [
        "table",
        "group",
        "accuracy",
        "log loss",
        "accuracy with noise",
        "log loss with noise",
    ]
    return markdown(header, [[*names, *cells(runs)] for names, runs in groups])


def fit_times():
    if not (path := RESULTS / "fit_times.jsonl").exists():
        return ""
    runs = pd.json_normalize(list(map(json.loads, path.read_text().splitlines())))

    def spread(values, unit):
        return f"{values.median():.2g}{unit} ({values.min():.2g} to {values.max():.2g})"

    cases = {"fit": "fit, 1,500 rows", "predict": "predict, 1,000 rows", "row": "one row"}
    rows = []
    for case, title in cases.items():
        ours, theirs = runs[f"{case}.penex.ms"], runs[f"{case}.catboost.ms"]
        scale, unit = (1, " ms") if case == "row" else (1000, " s")
        times = (spread(each / scale, unit) for each in (ours, theirs))
        rows.append([title, *times, spread(ours / theirs, "x")])
    for _, run in runs[runs["fit.penex.ms"].isna()].iterrows():
        cost = f"{run['large.penex.ms'] / 1000:.0f} s, {run['large.penex.mb']:,.0f} MB"
        rows.append([f"fit, {run['data']} of 49 columns", cost, "", ""])
    return markdown(["case", "penex", "CatBoost", "penex takes"], rows)


def pretrained(part):
    path = RESULTS / "pretrained" / f"{part}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def both(scores):
    return f"{100 * scores['accuracy']:.1f} / {scores['log_loss']:.3f}"


def pretrained_quality():
    cases, rows = pretrained("quality"), []
    for group, is_tuned in ("tuning", True), ("held out", False):
        own = [each for each in cases if each["tuned_on"] == is_tuned]
        for each in own:
            sizes = " / ".join(f"{count:,}" for count in each["rows"])
            facts = f"{each['data']}, {group}", sizes, f"{each['wrong']:.0%}"
            rows.append([*facts, both(each["penex"]), both(each["rival"])])
        for labels in "clean", "noisy":
            alike = [each for each in own if each["labels"] == labels]
            means = (pd.DataFrame([e[who] for e in alike]).mean() for who in ("penex", "rival"))
            rows.append([f"**Mean, {group}**", "", labels, *map(both, means)])
    return markdown(["data", "training / test rows", "wrong labels", "`fit`", "the rival"], rows)


def pretrained_cifar10n():
    cases = pretrained("cifar10n")
    rows = [[each["case"], both(each.get("penex") or each["rival"])] for each in cases]
    return markdown(
        ["{:,} training and {:,} test images".format(*cases[0]["rows"]), "scores"], rows
    )


def pretrained_scratch():
    cases = pretrained("scratch")
    rows = [[f"`{each['model']}`", both(each["penex"])] for each in cases]
    return markdown(
        ["{:,} training and {:,} test images".format(*cases[0]["rows"]), "scores"], rows
    )


def pretrained_resolution():
    cases = sorted(pretrained("resolution"), key=lambda each: (each["model"], each["side"]))
    rows = [[f"`{e['model']}`", str(e["side"]), str(e["cpu_ms"]), both(e)] for e in cases]
    return markdown(["network", "pixels", "CPU ms an image", "scores"], rows)


def pretrained_photographs():
    names = "images", "cores", "seconds", "cpu_seconds"
    rows = [[f"{each[name]:,}" for name in names] for each in pretrained("photographs")]
    return markdown(["images", "cores", "seconds", "CPU seconds"], rows) if rows else ""


def wrong_labels(table):
    return markdown(*table())


WRONG_LABELS = runpy.run_path(str(RESULTS.with_name("wrong_labels") / "tables.py"))["TABLES"]
TABLES = {
    **{name: partial(wrong_labels, table) for name, table in WRONG_LABELS.items()},
    "pretrained: quality": pretrained_quality,
    "pretrained: cifar10n": pretrained_cifar10n,
    "pretrained: scratch": pretrained_scratch,
    "pretrained: resolution": pretrained_resolution,
    "pretrained: photographs": pretrained_photographs,
    "fit: summary": fit_summary,
    "fit: tables": fit_by_table,
    "fit: times": fit_times,
    **{f"speed: {path.stem}": partial(speed, path.stem) for path in RESULTS.glob("speed/*.json")},
    "sampled": sampled,
    "safety": safety_summary,
    "safety: tuned on": partial(safety, False, SETTINGS),
    "safety: held out": partial(safety, True, SETTINGS),
    "safety: published": partial(safety, False, [*SETTINGS, "published"]),
    "safety: alphas": partial(safety, False, [f"alpha {a}" for a in (-0.95, -0.4, 0.1, 0.5, 3)]),
    "ranking": ranking_summary,
    "ranking: accuracy": partial(ranking_by_noise, "accuracy", 1),
    "ranking: log loss": partial(ranking_by_noise, "log_loss", 3),
    "ranking: by data set": ranking_by_data_set,
    "full protocol": full_protocol,
    "last epoch": lambda: small("last_epoch"),
    "early stopped": lambda: small("early_stopped"),
    "differences": differences,
}


def rebuilt(page):
    """`page`, with the table after each comment `<!-- NAME -->` made anew."""
    return re.sub(
        r"(<!-- (.*) -->\n\n)(\|.*\n)*", lambda found: found[1] + TABLES[found[2]](), page
    )


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(rebuilt(page.read_text("utf-8")), "utf-8")
