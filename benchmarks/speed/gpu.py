"""Forward and backward time on a GPU, with peak memory: the kernels, plain torch and their peers.

python benchmarks/speed/gpu.py [--out FILE] [--no-compiled]

To try the script itself without a GPU, set TRITON_INTERPRET=1 and add --device cpu.
"""

import argparse
import functools
import json
import os
from importlib.metadata import version
from pathlib import Path

import torch
import torch.nn.functional as F
from head import bare_products, chunked, plain, step
from timing import median_seconds, peak_megabytes

import penex

# The targets are for the first of each, on an H100 or H200.
DENSE = [
    ((4096, 128256), torch.bfloat16),
    ((8192, 50257), torch.float16),
    ((4096, 32000), torch.float32),
    ((16, 21, 512, 512), torch.bfloat16),
    ((256, 1000), torch.bfloat16),
    ((64, 10), torch.float32),
]
HEADS = [  # rows, width, classes; the spread of the rows' offsets, which at 20 stops their sharing
    ((4096, 4096, 128256), 0),
    ((4096, 4096, 128256), 20),
    ((8192, 768, 50257), 0),
]
CHUNKS = (512, 1024, 2048)
KERNELS, PLAIN = "penex, Triton", "penex, plain torch"


def switched(loss):
    """`loss` with the kernels on, and with them off."""

    def call(switch, *arguments, **options):
        os.environ["PENEX_TRITON"] = switch
        return loss(*arguments, **options)

    return {KERNELS: functools.partial(call, "1"), PLAIN: functools.partial(call, "0")}


def dense_runs(shape, dtype, compiled):
    logits = torch.randn(shape, dtype=dtype, requires_grad=True)
    target = torch.randint(shape[1], (shape[0], *shape[2:]))
    losses = switched(penex.penex_loss) | {"cross-entropy": F.cross_entropy}
    losses["penex, for noisy labels"] = switched(penex.PENEXLoss(alpha=-0.6, strength=2))[KERNELS]
    if compiled:
        losses["compiled cross-entropy"] = torch.compile(lambda z, y: F.cross_entropy(z, y))
        losses["compiled penex"] = torch.compile(penex.penex_loss, fullgraph=True)

    def run(loss):
        return torch.autograd.grad(loss(logits, target), logits)

    return {name: functools.partial(run, loss) for name, loss in losses.items()}


def head_runs(shape, spread, compiled):
    rows, width, classes = shape
    input = torch.randn(rows, width, dtype=torch.bfloat16)
    weight = torch.randn(classes, width, dtype=torch.bfloat16).mul_(width**-0.5)
    if spread:
        input[:, 0], weight[:, 0] = spread * input[:, 0], 1
    tensors = input.requires_grad_(), weight.requires_grad_(), None, torch.randint(classes, (rows,))
    losses = switched(penex.linear_penex_loss) | {"linear, cross-entropy": plain}
    if hasattr(F, "linear_cross_entropy"):
        losses |= {f"torch, chunks of {size}": chunked(size) for size in CHUNKS}
    if compiled:
        losses["compiled linear, cross-entropy"] = torch.compile(plain)
    runs = {name: functools.partial(step, loss, *tensors) for name, loss in losses.items()}
    return runs | {"three products": bare_products(input, weight)}


def extra_megabytes(run, device):
    """Peak memory beyond the inputs and the gradients that `run` returns."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        gradients = run()
        peak = (torch.cuda.max_memory_allocated() - before) / 2**20
    else:
        gradients, peak = run(), peak_megabytes(run)
    return max(0, peak - sum(gradient.nbytes for gradient in gradients or ()) / 2**20)


def measure(runs, device):
    """Milliseconds and megabytes for each run that fits in memory."""
    # As in training, the host queues several steps before it waits.
    steps, seconds = (5, 0.5) if device.type == "cuda" else (1, 0.01)

    def queue(run):
        for _ in range(steps):
            run()
        torch.get_device_module(device).synchronize()

    megabytes = {}
    for name, run in runs.items():
        try:
            run()  # compiles
            megabytes[name] = extra_megabytes(run, device)
        except torch.OutOfMemoryError:
            print(f"  {name}: out of memory")
    times = median_seconds(
        {name: functools.partial(queue, runs[name]) for name in megabytes}, seconds
    )
    return {name: {"ms": times[name] / steps * 1e3, "mb": megabytes[name]} for name in times}


def report(title, build, device):
    print(title)
    torch.manual_seed(0)
    torch.compiler.reset()
    with device:
        runs = build()
    results = measure(runs, device)
    for name, result in results.items():
        ratio = result["ms"] / results.get(KERNELS, result)["ms"]
        print(f"  {name:32}{result['ms']:9.3f} ms{ratio:7.2f}x{result['mb']:7.0f} MB", flush=True)
    return results


def verdicts(dense, head):
    """Each target, and whether it is met. A run that did not fit in memory meets none."""

    def figure(results, name, unit="ms"):
        return results.get(name, {}).get(unit, float("nan"))

    speed = figure(dense, "cross-entropy") / figure(dense, KERNELS)
    time = figure(head, KERNELS) / figure(head, "three products")
    gigabytes = figure(head, KERNELS, "mb") * 2**20 / 1e9
    gain = min(figure(results, PLAIN) / figure(results, KERNELS) for results in (dense, head))
    return {
        f"dense loss: {speed:.2f}x as fast as cross-entropy, for at least 2": speed >= 2,
        f"head: {time:.3f}x the time of three products, for at most 1.05": time <= 1.05,
        f"head: {gigabytes:.2f} GB beyond inputs and gradients, for under 0.5": gigabytes < 0.5,
        f"both: at least {gain:.2f}x as fast as plain torch, for over 1": gain > 1,
    }


def main(device, compiled, out):
    on_gpu = device.type == "cuda"
    if on_gpu and not torch.cuda.is_available():
        raise SystemExit(
            f"this benchmark needs a CUDA GPU, and torch {torch.__version__} sees none"
        )
    if not on_gpu and os.environ.get("TRITON_INTERPRET") != "1":
        raise SystemExit("on a CPU the kernels run only with TRITON_INTERPRET=1")
    machine = {
        "device": torch.cuda.get_device_name() if on_gpu else "Triton's interpreter, tiny sizes",
        "cuda": torch.version.cuda,
        **{package: version(package) for package in ("torch", "triton", "penex")},
    }
    print(machine, "Ratios are to the kernels. Memory is beyond inputs and gradients.", sep="\n")

    results = {"dense": {}, "head": {}}
    for kind, build, cases in [("dense", dense_runs, DENSE), ("head", head_runs, HEADS)]:
        for shape, option in cases:
            shape = shape if on_gpu else tuple(2 + size % 7 for size in shape)
            title = f"{kind} {shape}, " + (str(option) if kind == "dense" else f"spread {option}")
            runs = functools.partial(build, shape, option, compiled)
            results[kind][title] = report(title, runs, device)

    targets = verdicts(*(next(iter(cases.values())) for cases in results.values()))
    print("Targets, which are set for an H100 or H200:")
    for target, met in targets.items():
        print(f"  {'met' if met else 'MISSED':8}{target}")
    if out:
        with out.open("a") as file:
            print(json.dumps(machine | results | {"targets": targets}), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--compiled", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--out", type=Path, help="a file of JSON lines to add this run to")
    arguments = parser.parse_args()
    main(torch.device(arguments.device), arguments.compiled, arguments.out)
