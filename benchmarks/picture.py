"""Draw the README's picture from the recorded runs on noisy CIFAR-10."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from tables import DOCS, reproduced, title

from penex import plots
from penex.report.figures import FEATURED

results = reproduced("noisy-cifar10", "full")
ax = Figure(figsize=(6.4, 2.8), layout="constrained").add_subplot()
for method, colour in reversed(FEATURED.items()):
    (run,) = results["methods"][method]["runs"]
    label = f"{title(method, results)}: ends at {run['last_epoch']['accuracy']:.1%} on clean labels"
    curve = {label: run["history"]["accuracies"]}
    plots.learning_curves(curve, ylabel="Accuracy on noisy labels", ax=ax, color=colour, lw=1.2)
ax.set(ylim=(0.58, 0.72), xlim=(0, 200))
ax.set_title("CIFAR-10 with a tenth of the labels redrawn: held-out images", size=10)
ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
ax.spines[["top", "right"]].set_visible(False)
with rc_context({"svg.hashsalt": "penex"}):
    ax.figure.savefig(DOCS / "noisy-cifar10.svg", metadata={"Creator": None, "Date": None})
