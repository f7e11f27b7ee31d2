"""The fused head, exact and sampled, forward and backward. Memory is beyond the gradients."""

from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from timing import by, measure, median_seconds

import penex

CHUNKS = (128, 256, 512, 1024)
SAMPLES = 256


class Case(NamedTuple):
    rows: int
    width: int
    classes: int = 50257
    spread: float = 0.0  # of the rows' offsets, about -100 if it is not 0
    ignored: float = 0.0
    bias: bool = False


CASES = {
    "": [Case(2048, 64), Case(2048, 256), Case(1024, 768)],
    ", offsets that disagree": [Case(1024, 768, spread=20)],
    ", 85% ignored": [Case(2048, 256, ignored=0.85)],
    ", with a bias": [Case(777, 333, 91001, bias=True)],
}
LARGER_CASES = [Case(20480, 64), Case(2048, 64, 502570)]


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
    return partial(F.linear_cross_entropy, options=options)


def without_onednn(*tensors):
    """As on an Intel processor, or one without AVX-512: by the same products as the peers."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        step(penex.linear_penex_loss, *tensors)


def exact(case, thorough=True):
    tensors = problem(case)
    chunks = {size: partial(step, chunked(size), *tensors) for size in CHUNKS}
    times = median_seconds(chunks, 1e-3, rounds=1) if thorough else {CHUNKS[0]: 0}
    runs = {"penex": partial(step, penex.linear_penex_loss, *tensors)}
    runs["torch's chunked head"] = chunks[min(times, key=times.get)]
    if thorough:  # these hold all the logits
        torch.compiler.reset()
        runs["compiled plain head"] = partial(step, torch.compile(plain), *tensors)
        runs["plain head"] = partial(step, plain, *tensors)
        runs["three products"] = bare_products(*tensors[:2])
        runs["penex, without oneDNN"] = partial(without_onednn, *tensors)
    gradients = sum(tensor.nbytes for tensor in tensors[:3] if tensor is not None) >> 20
    results = measure(runs, rounds=2 if thorough else 1)
    return {name: each | {"mb": max(0, each["mb"] - gradients)} for name, each in results.items()}


def sampled(rows, width, classes):
    """A step with SGD's update, for Zipf's frequencies."""
    frequencies = 1 / torch.arange(1.0, classes + 1, dtype=torch.float64)
    shares = frequencies / frequencies.sum()
    edges = shares.cumsum(0)
    head = penex.LinearPENEXLoss(
        width, classes, num_samples=SAMPLES, frequencies=frequencies, sparse=True
    )
    optimizer, input = torch.optim.SGD(head.parameters(), 0.1), torch.randn(rows, width)

    def draw(count):
        return torch.searchsorted(edges[:-1], torch.rand(count, dtype=torch.float64))

    def sampled_softmax(input, target):
        drawn = draw(SAMPLES)
        used = torch.cat([target, drawn])
        own, others = F.embedding(used, head.linear.weight, sparse=True).split([rows, SAMPLES])
        own_shift, shifts = shares[used].log().float().split([rows, SAMPLES])
        logits = (input @ others.T - shifts).masked_fill(target[:, None] == drawn, -torch.inf)
        logits = torch.cat([((input * own).sum(1) - own_shift)[:, None], logits], 1)
        return F.cross_entropy(logits, torch.zeros_like(target))

    def update(loss):
        optimizer.zero_grad()
        loss(input.detach().requires_grad_(), draw(rows)).backward()
        optimizer.step()

    return measure(
        {"penex": partial(update, head), "sampled softmax": partial(update, sampled_softmax)}
    )


def cases():
    for remark, each in CASES.items():
        for case in each:
            yield by(case[:3]) + remark, exact(case)
    for case in LARGER_CASES:
        yield by(case[:3]), exact(case, thorough=False)
    for shape in (1024, 64, 50_000), (1024, 64, 5_000_000):
        yield f"{by(shape)}, {SAMPLES} samples", sampled(*shape)
