"""Time and peak memory of `penex.metrics` beside scikit-learn and SciPy, on the same input."""

import platform
import timeit
import tracemalloc
from collections.abc import Callable

import numpy as np
import sklearn
from scipy import optimize, special
from sklearn import calibration
from sklearn import metrics as sk

from penex import metrics

SHAPES = [(200, 10), (100_000, 10), (5_000, 1_000)]

Job = Callable[[], object]


def jobs(rows: int, classes: int) -> dict[str, tuple[Job, Job]]:
    """Ours, and the same number from scikit-learn. Its temperature search is SciPy's."""
    random = np.random.default_rng(0)
    logits = 3 * random.standard_normal((rows, classes), dtype=np.float32)
    y = (logits / 2 + random.gumbel(size=logits.shape)).argmax(1)
    p, labels = special.softmax(logits, 1), np.arange(classes)

    def scaled_loss(log_temperature: float) -> float:
        scaled = logits / float(np.exp(log_temperature))
        return -special.log_softmax(scaled, 1)[np.arange(rows), y].mean()

    return {
        "accuracy": (
            lambda: metrics.accuracy(y, probabilities=p),
            lambda: sk.accuracy_score(y, p.argmax(1)),
        ),
        "log loss": (
            lambda: metrics.log_loss(y, probabilities=p),
            lambda: sk.log_loss(y, p, labels=labels),
        ),
        "log loss of logits": (
            lambda: metrics.log_loss(y, logits=logits),
            lambda: sk.log_loss(y, special.softmax(logits, 1), labels=labels),
        ),
        "Brier": (
            lambda: metrics.brier(y, probabilities=p),
            lambda: sk.brier_score_loss(y, p, labels=labels),
        ),
        "reliability": (
            lambda: metrics.reliability(y, probabilities=p),
            lambda: calibration.calibration_curve(p.argmax(1) == y, p.max(1), n_bins=15),
        ),
        "temperature": (
            lambda: metrics.fit_temperature(y, logits=logits),
            lambda: optimize.minimize_scalar(scaled_loss, bounds=(-9, 9), options={"xatol": 1e-4}),
        ),
    }


def measure(job: Job) -> tuple[float, float]:
    """The best time in milliseconds, and the peak memory in MB."""
    tracemalloc.start()
    once = timeit.timeit(job, number=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * min(timeit.repeat(job, number=1, repeat=max(3, int(0.1 / once)))), peak / 1e6


def main() -> None:
    print(f"{platform.machine()}, NumPy {np.__version__}, scikit-learn {sklearn.__version__}\n")
    print("| metric | float32 scores | ms | peer's ms | speed-up | peak MB | peer's MB |")
    print("| --- " * 7 + "|")
    for rows, classes in SHAPES:
        for name, pair in jobs(rows, classes).items():
            (time, peak), (peer_time, peer_peak) = map(measure, pair)
            print(
                f"| {name} | {rows:,} x {classes:,} | {time:.3f} | {peer_time:.3f} "
                f"| {peer_time / time:.1f}x | {peak:.2f} | {peer_peak:.2f} |"
            )


if __name__ == "__main__":
    main()
