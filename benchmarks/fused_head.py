"""Forward and backward time of the fused head beside its peers, in float32, with peak memory.

python benchmarks/fused_head.py [CASE ...] [--rounds N] [--memory]

The compiled peer needs a C++ compiler.
"""

import argparse
import functools
import multiprocessing
import statistics
import time
from typing import NamedTuple

import torch
import torch.nn.functional as F
from loss_speed import peak_megabytes

import penex

CHUNKS = (128, 256, 512, 1024)


class Case(NamedTuple):
    rows: int
    width: int
    classes: int = 50257
    spread: float = 0.0  # of the rows' offsets, about -100 if it is not 0
    ignored: float = 0.0
    bias: bool = False


CASES = {
    "narrow": Case(2048, 64),
    "medium": Case(2048, 256),
    "wide": Case(1024, 768),
    "unshared": Case(1024, 768, spread=20),
    "ignored": Case(2048, 256, ignored=0.85),
    "untuned": Case(777, 333, 91001, bias=True),
}
LARGER_CASES = [
    Case(rows, 64, classes, spread)
    for spread in (0, 20)
    for rows, classes in [(20480, 50257), (2048, 502570)]
]


def problem(case):
    torch.manual_seed(0)
    input = torch.randn(case.rows, case.width)
    weight = torch.randn(case.classes, case.width).mul_(case.width**-0.5)
    if case.spread:
        input[:, 0], weight[:, 0] = case.spread * input[:, 0] - 100, 1
    bias = torch.zeros(case.classes, requires_grad=True) if case.bias else None
    target = torch.randint(case.classes, (case.rows,))
    target[torch.rand(case.rows) < case.ignored] = -100
    return input.requires_grad_(), weight.requires_grad_(), bias, target


def plain(input, weight, target, linear_bias):
    return F.cross_entropy(F.linear(input, weight, linear_bias), target)


def step(loss, input, weight, bias, target):
    leaves = [leaf for leaf in (input, weight, bias) if leaf is not None]
    return torch.autograd.grad(loss(input, weight, target, linear_bias=bias), leaves)


def bare_products(input, weight):
    """The three products of a plain head, into buffers that already exist."""
    input, weight = input.detach(), weight.detach()
    logits, input_out, weight_out = input @ weight.T, input.clone(), weight.clone()

    def run():
        torch.mm(input, weight.T, out=logits)
        torch.mm(logits, weight, out=input_out)
        torch.mm(logits.T, input, out=weight_out)

    return run


def chunked(size):
    options = torch.nn.LinearCrossEntropyOptions(batch_chunk_size=size)
    return functools.partial(F.linear_cross_entropy, options=options)


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def extra_megabytes(case, name):
    """Peak memory beyond inputs and gradients, in a new process, which has no buffers to reuse."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_extra_megabytes, (case, name))


def _extra_megabytes(case, name):
    loss = {"penex": penex.linear_penex_loss, "plain": plain}.get(name) or chunked(name)
    step(loss, *problem(case._replace(rows=64, classes=512)))  # loads the libraries' code
    tensors = problem(case)
    gradients = sum(tensor.nbytes for tensor in tensors[:3] if tensor is not None) / 2**20
    return peak_megabytes(lambda: step(loss, *tensors)) - gradients


def report(case, rounds):
    tensors = problem(case)
    torch.compiler.reset()
    losses = {"penex": penex.linear_penex_loss, "compiled": torch.compile(plain), "plain": plain}
    losses |= {size: chunked(size) for size in CHUNKS}
    runs = {name: functools.partial(step, loss, *tensors) for name, loss in losses.items()}
    runs["three products"] = bare_products(*tensors[:2])

    for name in runs.keys() - CHUNKS[1:]:  # to warm up
        runs[name]()
    for size in sorted(CHUNKS, key=lambda size: seconds(runs[size]))[2:]:
        del runs[size]

    # Peers take turns, so that a slow moment of the machine falls on all of them.
    times = [{name: seconds(run) for name, run in runs.items()} for _ in range(rounds)]
    print(case)
    medians = {name: statistics.median(turn[name] for turn in times) for name in runs}
    for name, median in medians.items():
        title = f"chunked by {name}" if name in CHUNKS else name
        print(f"  {title:18}{median * 1e3:8.0f} ms{median / medians['penex']:7.2f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory", action="store_true", help="in place of time")
    arguments = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads; ratios are to penex")
    if arguments.memory:
        for name in arguments.cases or CASES:
            peaks = {
                peer: round(extra_megabytes(CASES[name], peer)) for peer in ("penex", 256, "plain")
            }
            print(f"{CASES[name]}: {peaks} MB", flush=True)
        for case in LARGER_CASES:
            print(f"{case}: {extra_megabytes(case, 'penex'):.0f} MB", flush=True)
    else:
        for name in arguments.cases or CASES:
            report(CASES[name], arguments.rounds)
