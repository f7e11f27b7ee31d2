"""One epoch of Penn Treebank with the sampled head, full cross-entropy and sampled softmax.

    python benchmarks/sampled.py FOLDER

FOLDER holds ptb.train.txt, ptb.valid.txt and ptb.test.txt. Each run goes to results/sampled.jsonl,
and is not repeated. Times are processor time on one thread.
"""

import argparse
import json
import time
from operator import itemgetter
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import penex
from penex.loss.head.proposal import Proposal, draw_rates
from penex.loss.head.sampled import sampled_logits

LOG = Path(__file__).parent / "results" / "sampled.jsonl"
CONTEXT, EMBEDDING, WIDTH, BATCH = 3, 32, 96, 1024
RATES, SEEDS = (0.007, 0.014, 0.028), (0, 1)
HEADS = [("chunked", None)] + [(kind, n) for n in (256, 32) for kind in ("penex", "softmax")]


class SampledSoftmax(nn.Module):
    """With the logQ correction on every logit and accidental hits removed, on PENEX's samples."""

    def __init__(self, samples, frequencies):
        super().__init__()
        self.linear = nn.Linear(WIDTH, len(frequencies))
        self.proposal = Proposal(len(frequencies), samples, frequencies)
        self.log_rates = torch.from_numpy(draw_rates(frequencies.numpy(), samples)).float().log()

    def forward(self, hidden, target):
        parts = hidden, self.linear.weight, self.linear.bias
        logits = sampled_logits(*parts, target[:, None], self.proposal, 1, sparse=False)
        logits.detach()[:, 0] -= self.log_rates[target]
        return F.cross_entropy(logits, torch.zeros_like(target))


class Model:
    """Predicts a word from the three before it."""

    def __init__(self, words, kind, samples, rate):
        counts = words["train"][:, -1].bincount().double()
        classes, frequencies = len(counts), counts**0.75
        embedding = nn.Embedding(classes, EMBEDDING)
        nn.init.normal_(embedding.weight, std=0.1)
        hidden = nn.Linear(CONTEXT * EMBEDDING, WIDTH)
        self.body = nn.Sequential(embedding, nn.Flatten(), hidden, nn.Tanh())
        if kind == "penex":
            self.head = penex.LinearPENEXLoss(
                WIDTH, classes, bias=True, num_samples=samples, frequencies=frequencies
            )
        elif kind == "softmax":
            self.head = SampledSoftmax(samples, frequencies)
        else:  # full cross-entropy, which is fastest in chunks of 128 rows
            options = nn.LinearCrossEntropyOptions(batch_chunk_size=128)
            self.head = nn.LinearCrossEntropyLoss(WIDTH, classes, bias=True, options=options)
        self.head.linear.bias.data.copy_((counts / counts.sum()).log())
        parameters = [*self.body.parameters(), *self.head.parameters()]
        self.optimizer = torch.optim.Adam(parameters, rate, fused=True)

    def step(self, windows):
        self.optimizer.zero_grad()
        self.head(self.body(windows[:, :-1]), windows[:, -1]).backward()
        self.optimizer.step()

    def perplexity(self, windows):
        weight, bias = self.head.linear.parameters()
        hidden = self.body(windows[:, :-1])
        scores = penex.linear_evaluate(hidden, weight, windows[:, -1], linear_bias=bias)
        return round(scores.log_loss.exp().item(), 2)


def read(folder):
    texts = {
        split: (folder / f"ptb.{split}.txt").read_text().replace("\n", " <eos> ").split()
        for split in ("train", "valid", "test")
    }
    index = {word: number for number, word in enumerate(dict.fromkeys(texts["train"]))}
    return {
        split: torch.tensor([index[word] for word in ["<eos>"] * CONTEXT + text]).unfold(
            0, CONTEXT + 1, 1
        )
        for split, text in texts.items()
    }


def timed(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def train(words, kind, samples, rate, seed):
    torch.manual_seed(seed)
    model = Model(words, kind, samples, rate)
    batches = words["train"][torch.randperm(len(words["train"]))].split(BATCH)
    seconds = 0
    for number, batch in enumerate(batches):
        model.optimizer.param_groups[0]["lr"] = rate * (1 - number / len(batches))
        seconds += timed(model.step, batch)
    scores = {split: model.perplexity(words[split]) for split in ("valid", "test")}
    return scores | {"seconds": round(seconds, 1)}


def quality(words):
    """Every head tries the same rates with the first seed, and keeps the best on validation."""
    LOG.touch()
    done = [json.loads(line) for line in LOG.read_text().splitlines()]

    def result(**run):
        for record in done:
            if run.items() <= record.items():
                return record
        done.append(run | train(words, **run))
        with LOG.open("a") as file:
            print(json.dumps(done[-1]), file=file)
        return done[-1]

    def tune(kind, samples):
        runs = [result(kind=kind, samples=samples, rate=rate, seed=SEEDS[0]) for rate in RATES]
        return {
            "kind": kind,
            "samples": samples,
            "rate": min(runs, key=itemgetter("valid"))["rate"],
        }

    settings = [tune(*head) for head in HEADS]
    for setting in settings:
        for seed in SEEDS:
            print(result(**setting, seed=seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    torch.set_num_threads(1)
    quality(read(parser.parse_args().folder))
