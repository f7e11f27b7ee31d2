"""Draw the README's picture from the safety benchmark's records."""

from cells import DOCS
from matplotlib import rc_context
from matplotlib.figure import Figure
from of_losses import safety_changes

changes = safety_changes().reset_index()
is_noisy = changes["job"].str.startswith("Noisy")
panels = {
    "Clean labels": changes[~is_noisy & (changes["measure"] != "perplexity")],
    "Noisy labels": changes[is_noisy],
}
settings = {
    "default": ("PENEXLoss()", "#0072b2", 0.17),
    "for noisy labels": ("With the setting for noisy labels", "#d55e00", -0.17),
}
ax = Figure(figsize=(6.4, 2.5), layout="constrained").add_subplot()
ax.axvline(0, color="#30343b", lw=1)
for place, jobs in enumerate(panels.values()):
    for column, (label, colour, shift) in settings.items():
        heights = [shift - place] * len(jobs)
        ax.scatter(
            jobs[column], heights, color=colour, alpha=0.6, lw=0, label=None if place else label
        )
ax.set_yticks([0, -1], [f"{title}\n{len(jobs)} jobs" for title, jobs in panels.items()])
ax.set(ylim=(-1.5, 0.5), xlabel="Points gained over cross-entropy, with nothing else changed")
ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
ax.spines[["top", "right", "left"]].set_visible(False)
ax.tick_params(left=False)
with rc_context({"svg.hashsalt": "penex"}):
    ax.figure.savefig(DOCS / "swap.svg", metadata={"Creator": None, "Date": None})
