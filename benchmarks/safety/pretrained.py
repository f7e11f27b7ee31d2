"""Jobs that fine-tune a pretrained model with its own head."""

import copy
from functools import cache

import sources
import torch
import torch.nn.functional as F
from fitting import accuracy, perplexity, train

# An ImageNet class for each of CIFAR-10's, so that the classifier keeps its head.
IMAGENET_CLASSES = torch.tensor([404, 817, 13, 281, 353, 207, 30, 339, 510, 867])
TRAINING_TEXTS, TEST_TEXTS = 48, 32


@cache
def _loaded(kind, name):
    import transformers

    return getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name, dtype=torch.float32)


def _tokens(name, length):
    from transformers import AutoTokenizer

    tokenizer, texts = AutoTokenizer.from_pretrained(name), sources.articles(80)
    encoded = tokenizer(texts, truncation=True, max_length=length, return_tensors="pt")
    return encoded["input_ids"], tokenizer


def _fine_tune(model, predict, loss, rate):
    """`predict` gives the logits and the targets of some texts."""
    train(model, lambda rows: loss(*predict(rows)), TRAINING_TEXTS, batch=4, epochs=1, adam=rate)
    return perplexity(*predict(TRAINING_TEXTS + torch.arange(TEST_TEXTS)))


def causal(make_loss, name="distilbert/distilgpt2"):
    model, (tokens, _) = copy.deepcopy(_loaded("CausalLM", name)), _tokens(name, 33)

    def predict(rows):
        return model(tokens[rows, :-1]).logits.flatten(0, 1), tokens[rows, 1:].flatten()

    return _fine_tune(model, predict, make_loss(), 5e-5)


def masked(make_loss, name="distilbert/distilbert-base-uncased"):
    model, (tokens, tokenizer) = copy.deepcopy(_loaded("MaskedLM", name)), _tokens(name, 40)
    hidden = F.pad(torch.rand(tokens[:, 2:].shape) < 0.2, (1, 1))

    def predict(rows):
        logits = model(tokens[rows].masked_fill(hidden[rows], tokenizer.mask_token_id)).logits
        return logits[hidden[rows]], tokens[rows][hidden[rows]]

    return _fine_tune(model, predict, make_loss(), 5e-5)


def sequence_to_sequence(make_loss, name="google-t5/t5-small"):
    """Continue an article from its beginning."""
    model, (tokens, _) = copy.deepcopy(_loaded("Seq2SeqLM", name)), _tokens(name, 48)

    def predict(rows):
        beginning, rest = tokens[rows].chunk(2, 1)
        logits = model(beginning, decoder_input_ids=F.pad(rest[:, :-1], (1, 0))).logits
        return logits.flatten(0, 1), rest.flatten()

    return _fine_tune(model, predict, make_loss(), 3e-4)


def resnet(make_loss, name="microsoft/resnet-18"):
    """One epoch on 2,000 CIFAR-10 images at 64 pixels."""
    x, y, x_test, y_test = sources.cifar10()
    (x, y), loss = sources.sample(x, IMAGENET_CLASSES[y], 2000), make_loss()
    model = copy.deepcopy(_loaded("ImageClassification", name))

    def logits(images):
        return model((F.interpolate(images, 64, mode="bilinear") / 2 + 0.05) / 0.226).logits

    train(model, lambda rows: loss(logits(x[rows]), y[rows]), len(x), batch=32, epochs=1, adam=2e-4)
    found = torch.cat([logits(part) for part in x_test[:2000].split(100)])
    return accuracy(found, IMAGENET_CLASSES[y_test[:2000]])
