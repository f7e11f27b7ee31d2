"""Time, memory and kernel launches."""

import json
from functools import partial

import pandas as pd
from cells import RESULTS


def speed(suite):
    """PENEX's time, how many times as long each peer takes, and memory beside the first peer's."""
    cases = json.loads((RESULTS / "speed" / f"{suite}.json").read_text())["cases"]
    _, *peers = dict.fromkeys(name for results in cases.values() for name in results)

    def cells(results):
        ours, *others = results.values()
        yield f"{ours['ms']:.3g} ms" if ours["ms"] < 999 else f"{ours['ms'] / 1000:.3g} s"
        for name in peers:
            yield f"{results[name]['ms'] / ours['ms']:.2f}x" if name in results else ""
        yield f"{ours['mb']:,}"
        yield f"{others[0]['mb']:,}" if others else ""

    header = ["case", "penex", *peers, "penex's MB"] + ["the first peer's MB"] * bool(peers)
    return header, [[case, *cells(results)][: len(header)] for case, results in cases.items()]


def launches():
    counts = json.loads((RESULTS / "launches.json").read_text())
    rows = [[loss, *map(str, each.values())] for loss, each in counts.items()]
    return ["loss", "plain torch", "with Triton"], rows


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
            f"{run.test:.1f}",
            f"{run.test / full.test - 1:+.1%}",
            f"{run.seconds:.1f}",
        ]
        for (kind, samples, _), run in means.iterrows()
    ]
    return ["head", "samples", "test perplexity", "change", "seconds"], rows


TABLES = {
    **{f"speed: {path.stem}": partial(speed, path.stem) for path in RESULTS.glob("speed/*.json")},
    "launches": launches,
    "sampled": sampled,
}
