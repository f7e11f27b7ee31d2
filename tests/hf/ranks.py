"""What each process runs under torchrun. Findings go to a JSON file in the given folder."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from hf import tiny
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from penex import penex_loss

STEPS, ROWS = 100, 128


def problem():
    torch.manual_seed(0)
    x = torch.randn(STEPS + 20, ROWS, 4)
    y = torch.distributions.Categorical(logits=2 * x[..., :3]).sample()
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))
    return model, x[:STEPS], y[:STEPS], (x[STEPS:].flatten(0, 1), y[STEPS:].flatten())


def fit(model, x, y):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for inputs, target in zip(x, y, strict=True):
        optimizer.zero_grad()
        penex_loss(model(inputs), target).backward()
        optimizer.step()


@torch.no_grad()
def log_loss(model, inputs, target):
    return F.cross_entropy(model(inputs), target).item()


def train(wrapper, trouble, rank):
    model, x, y, held_out = problem()
    x, y = x[:, rank::2], y[:, rank::2]
    if rank == 1 and trouble == "all ignored":
        y = torch.full_like(y, -100)
    if rank == 1 and trouble == "fewer rows":
        x, y = x[:, :40], y[:, :40]
    if rank == 1 and trouble == "fewer batches":
        x, y = x[:-15], y[:-15]

    if wrapper == "fsdp2":
        fit(fully_shard(model), x, y)
        return log_loss(model, *held_out)
    wrapped = DistributedDataParallel(model)
    with wrapped.join():
        fit(wrapped, x, y)
    if rank == 0:  # validating on one rank alone hangs a loss that communicates
        penex_loss(model(held_out[0]), held_out[1])
    return log_loss(model, *held_out)


def trainer_step(folder):
    """Two padded micro-batches a process must make the step of one whole batch."""
    net, data = tiny.model("gpt2"), tiny.examples("gpt2")
    for example in data[2:4]:  # the second process's first micro-batch
        example["labels"][:] = -100
    run = tiny.accumulating(net, data, folder, size=2, steps=2, per_device_eval_batch_size=2)
    tiny.assert_step_descends(run, tiny.formula(*tiny.predictions("gpt2", net, data), shared=False))
    return {
        "processes": run.args.world_size,
        "eval_loss": run.evaluate()["eval_loss"],
        "log_loss": F.cross_entropy(*tiny.predictions("gpt2", net, data)).item(),
    }


def trainer_resumes(folder):
    whole, resumed = tiny.whole_and_resumed(folder, stop=1)
    return all(torch.equal(whole[name], resumed[name]) for name in whole)


# FSDP2's own forward pass communicates, so its ranks need equally many batches under any loss.
CASES = [
    *[(w, t) for w in ("ddp", "fsdp2") for t in ("none", "fewer rows", "all ignored")],
    ("ddp", "fewer batches"),
]

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    dist.init_process_group("gloo", timeout=timedelta(seconds=120))
    rank = dist.get_rank()
    findings = {" ".join(case): train(*case, rank) for case in CASES}
    findings |= {"trainer": trainer_step(folder), "resumes": trainer_resumes(folder)}
    (folder / f"{rank}.json").write_text(json.dumps(findings))
    dist.destroy_process_group()
