"""Forward and backward time of the loss beside its peers, with peak memory.

python benchmarks/loss_speed.py [--compiled] [--variants]
"""

import argparse
import functools
import statistics
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from peers import AuthorsRule

import penex

SHAPES = [(64, 10), (256, 100), (1024, 1000), (65536, 20), (8, 21, 128, 128), (2048, 32000)]
OTHER_SHAPES = [(8, 2), (4096, 2), (500, 5003), (4, 150, 64, 64)]


def median_seconds(steps, seconds=0.5):
    """Peers take turns, so that a slow moment of the machine falls on all of them."""
    times = {name: [] for name in steps}
    for _ in range(5):
        for name, step in steps.items():
            step()
            stop = time.perf_counter() + seconds / 5
            while (start := time.perf_counter()) < stop:
                step()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def peak_megabytes(step):
    """The rise in resident memory during a step (Linux). Reused buffers do not show."""

    def read(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    step()
    return read("VmHWM") - before


def report(title, losses, logits, target):
    logits.requires_grad_()

    def step(loss):
        loss(logits, target).backward()
        logits.grad = None

    steps = {name: functools.partial(step, loss) for name, loss in losses.items()}
    seconds = median_seconds(steps)
    print(title)
    for name, spent in seconds.items():
        ratio, memory = spent / seconds["penex"], peak_megabytes(steps[name])
        print(f"  {name:26}{spent * 1e3:10.3f} ms {ratio:6.2f}x {memory:6.0f} MB", flush=True)


def problem(shape):
    return torch.randn(shape), torch.randint(shape[1], (shape[0], *shape[2:]))


def plain(shapes, compiled):
    for shape in shapes:
        losses = {
            "penex": penex.penex_loss,
            "PENEXLoss": penex.PENEXLoss(),
            "cross-entropy": F.cross_entropy,
            "smoothed cross-entropy": functools.partial(F.cross_entropy, label_smoothing=0.1),
            "authors' rule": AuthorsRule(),
        }
        if compiled:
            torch.compiler.reset()
            losses["compiled cross-entropy"] = torch.compile(lambda z, y: F.cross_entropy(z, y))
            losses["compiled penex"] = torch.compile(penex.penex_loss, fullgraph=True)
        report(shape, losses, *problem(shape))


def variants():
    for shape in [(64, 10), (1024, 1000), (512, 32000)]:
        logits, target = problem(shape)
        cases = {
            "class weights": (logits, target, {"weight": torch.rand(shape[1])}),
            "label smoothing": (logits, target, {"label_smoothing": 0.1}),
            "soft targets": (logits, torch.randn(shape).softmax(1), {}),
            "bfloat16": (logits.bfloat16(), target, {}),
            "transposed": (logits.T.contiguous().T, target, {}),
            "85% ignored": (logits, target.where(torch.rand(shape[0]) > 0.85, -100), {}),
        }
        for name, (case_logits, case_target, options) in cases.items():
            losses = {
                "penex": functools.partial(penex.penex_loss, **options),
                "cross-entropy": functools.partial(F.cross_entropy, **options),
            }
            report(f"{shape}, {name}", losses, case_logits.detach(), case_target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiled", action="store_true", help="needs a C++ compiler")
    parser.add_argument("--variants", action="store_true", help="other shapes and options")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads; ratios are to penex")
    plain(OTHER_SHAPES if arguments.variants else SHAPES, arguments.compiled)
    if arguments.variants:
        variants()
