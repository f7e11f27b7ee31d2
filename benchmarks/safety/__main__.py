"""Is PENEX safe to swap in? Training jobs in which nothing changes but the loss.

    python benchmarks/safety --data DIR [--data DIR]... [--only TEXT]

The folders hold, at any depth: cifar10.npz, Fashion-MNIST's four .gz files, banking77.csv,
bbc_news.csv, ptb.train.txt and ptb.test.txt, and the tables letter, phoneme, satimage and spambase.
Each run is appended to results/safety.jsonl, and runs found there are not repeated.
"""

import argparse
import itertools
import json
import math
from functools import partial
from pathlib import Path

import pretrained
import scratch
import sources
import torch
from torch import nn

import penex

LOG = Path(__file__).parents[1] / "results" / "safety.jsonl"
SEEDS = 3
LOSSES = {
    "cross-entropy": nn.CrossEntropyLoss,
    "default": penex.PENEXLoss,
    "for noisy labels": partial(penex.PENEXLoss, alpha=-0.6, strength=2),
}
BINARY_LOSSES = {
    "cross-entropy": nn.BCEWithLogitsLoss,
    "default": penex.BinaryPENEXLoss,
    "for noisy labels": partial(penex.BinaryPENEXLoss, alpha=-0.8),
}
PUBLISHED = {"published": partial(penex.PENEXLoss, alpha=0.1, normalizer="batch")}
ALPHAS = {f"alpha {a}": partial(penex.PENEXLoss, alpha=a) for a in (-0.95, -0.4, 0.1, 0.5, 3)}


def job(function, score="accuracy", losses=LOSSES, **settings):
    return partial(function, **settings), score, losses


def few_shot(rate, losses=LOSSES):
    return {f"77 classes, SGD at {rate}": job(scratch.few_shot, losses=losses, sgd=rate)}


SWEEP, NOISY = LOSSES | ALPHAS, LOSSES | PUBLISHED
binary = partial(job, losses=BINARY_LOSSES)
segmentation = partial(job, scratch.segmentation, "mIoU")
# The rule was settled on these jobs.
TUNED = {
    "Tagging": job(scratch.tagging, "F1", SWEEP),
    "Segmentation, 92% background": segmentation(),
    "Segmentation, half background": segmentation(side=14),
    "Segmentation, smoothed labels": segmentation(label_smoothing=0.1),
    "Segmentation, 11 classes": segmentation(side=18, garments=range(10)),
    "Segmentation, 11 classes, longer": segmentation(side=18, garments=range(10), epochs=30),
    "77 classes, Adam": job(scratch.few_shot, losses=SWEEP, adam=1e-3),
    **few_shot(0.05),
    **few_shot(0.1),
    **few_shot(0.5, SWEEP),
    "26 letters, SGD at 0.015": job(scratch.table, name="letter", sgd=0.015),
    "26 letters, SGD at 0.15": job(scratch.table, name="letter", sgd=0.15),
    "Cosine head": job(scratch.angular, scale=30, margin=0),
    "ArcFace head": job(scratch.angular, losses=SWEEP, scale=64, margin=0.5),
    "Contrastive, learned scale": job(scratch.contrastive, "recall at 1"),
    "Language model from scratch": job(scratch.language_model, "perplexity"),
    "Binary, spam": binary(scratch.one_logit, name="spambase"),
    "Binary, phonemes": binary(scratch.one_logit, name="phoneme"),
    "Binary segmentation": segmentation(losses=BINARY_LOSSES, binary=True),
    "Multi-label": binary(scratch.multi_label, "average precision"),
    "Noisy CIFAR-10": job(scratch.noisy_cifar10, losses=NOISY),
    "Noisy Fashion-MNIST": job(scratch.noisy_clothes, losses=NOISY),
    "Noisy binary, spam": binary(scratch.one_logit, name="spambase", noise=0.2, epochs=40),
}
# These were first run once the rule was fixed.
HELD_OUT = {
    "Imbalance": job(scratch.imbalance, weighted=False),
    "Imbalance, class weights": job(scratch.imbalance, weighted=True),
    "Segmentation, 6 classes": segmentation(side=22, garments=(0, 3, 5, 8, 9), epochs=12),
    "Segmentation, class weights": segmentation(side=24, weight=torch.tensor([0.2, 1, 1, 1])),
    **few_shot(0.005),
    **few_shot(0.2),
    **{
        f"Satellite pixels, SGD at {rate}": job(scratch.table, name="satimage", sgd=rate)
        for rate in (0.002, 0.02, 0.2)
    },
    "Contrastive, scale 100": job(scratch.contrastive, "recall at 1", scale=100),
    "Distillation": job(scratch.distillation),
    "Mixup": job(scratch.mixup),
    "Multi-label, positive weights": binary(
        scratch.multi_label, "average precision", pos_weight=9.0
    ),
    "Noisy letters": job(scratch.table, losses=NOISY, name="letter", noise=0.2, adam=1e-2),
    "Noisy satellite pixels": job(
        scratch.table, losses=NOISY, name="satimage", noise=0.4, adam=3e-3
    ),
    "Noisy binary, phonemes": binary(scratch.one_logit, name="phoneme", noise=0.2, epochs=40),
    "Fine-tuning ResNet-18": job(pretrained.resnet),
    "Fine-tuning DistilGPT-2": job(pretrained.causal, "perplexity"),
    "Fine-tuning DistilBERT": job(pretrained.masked, "perplexity"),
    "Fine-tuning T5-small": job(pretrained.sequence_to_sequence, "perplexity"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, action="append", required=True)
    parser.add_argument("--only", default="", help="run the jobs whose name has this text")
    arguments = parser.parse_args()
    sources.FOLDERS += arguments.data
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    LOG.touch()
    records = map(json.loads, LOG.read_text().splitlines())
    done = {(record["job"], record["seed"], record["loss"]) for record in records}
    for name, (run, measure, losses) in (TUNED | HELD_OUT).items():
        for seed, loss in itertools.product(range(SEEDS), losses):
            if arguments.only in name and (name, seed, loss) not in done:
                torch.manual_seed(seed)
                score = run(losses[loss])
                about = {"job": name, "held_out": name in HELD_OUT, "measure": measure}
                result = {
                    "loss": loss,
                    "seed": seed,
                    "score": round(score, 3) if math.isfinite(score) else None,
                }
                with LOG.open("a") as file:
                    print(json.dumps(about | result), file=file)


if __name__ == "__main__":
    main()
