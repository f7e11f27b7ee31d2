"""Jobs that train from scratch. Each takes a maker of the loss, and returns one score."""

import math

import sources
import torch
import torch.nn.functional as F
from fitting import accuracy, classify, mlp, overlap, perplexity, train
from sklearn.metrics import average_precision_score
from torch import nn


def tagging(make_loss):
    """Padded sentences, in which rules tag one word in twenty."""
    x, y = torch.zeros(6000, 32, dtype=torch.long), torch.full((6000, 32), -100)
    numbers = sources.vocabulary()
    for row, words in enumerate(sources.sentences("train")[: len(x)]):
        words = words[:32]
        x[row, : len(words)] = torch.tensor([numbers.get(word, 0) for word in words])
        contexts = zip(["", *words], words, [*words[1:], ""], strict=False)
        y[row, : len(words)] = torch.tensor([_tag(*context) for context in contexts])
    embedding = nn.Embedding(2000, 32)
    embedding.register_forward_hook(lambda module, inputs, output: output.mT)
    model = nn.Sequential(
        embedding, nn.Conv1d(32, 48, 3, padding=1), nn.ReLU(), nn.Conv1d(48, 5, 1)
    )
    classify(model, make_loss(), x[:4000], y[:4000], batch=32, epochs=3, adam=3e-3)
    live = y[4000:] >= 0
    return overlap(model(x[4000:]).argmax(1)[live], y[4000:][live], range(1, 5))[1]


def _tag(before, word, after):
    person, company = before in ("mr.", "ms.", "mrs."), after.rstrip(".") in ("inc", "corp", "co")
    amount = word == "N" and after in ("million", "billion", "cents", "years")
    rules = person, company, "$" in (before, word), amount
    return next((tag for tag, applies in enumerate(rules, 1) if applies), 0)


def segmentation(make_loss, side=32, garments=(1, 7, 8), binary=False, epochs=6, **options):
    """A garment on a noisy canvas, of which 92% is background if `side` is 32."""

    def scenes(images, labels, count):
        wanted = torch.isin(labels, torch.tensor(garments))
        images, labels = sources.sample(images[wanted], labels[wanted], count)
        x, y = 0.15 * torch.randn(count, 1, side, side), torch.zeros(count, side, side).long()
        for row, (top, left) in enumerate(torch.randint(side - 13, (count, 2)).tolist()):
            window = row, ..., slice(top, top + 14), slice(left, left + 14)
            x[window] += images[row]
            y[window] = (images[row, 0] > 0.2) * (1 + garments.index(labels[row]))
        return x, (y == 1)[:, None].float() if binary else y

    def block(before, after, **shape):
        return nn.Conv2d(before, after, 3, **shape), nn.BatchNorm2d(after), nn.ReLU()

    data, classes = sources.clothes(), 1 if binary else 1 + len(garments)
    (x, y), (x_test, y_test) = scenes(*data[:2], 800), scenes(*data[2:], 400)
    model = nn.Sequential(
        *block(1, 8, stride=2, padding=1),
        *block(8, 16, padding=2, dilation=2),
        *block(16, 16, padding=2, dilation=2),
        nn.Conv2d(16, 4 * classes, 1),
        nn.PixelShuffle(2),
    )
    logits = classify(model, make_loss(**options), x, y, batch=8, epochs=epochs, adam=3e-3)(x_test)
    if binary:
        return overlap(logits > 0, y_test, [1])[0]
    return overlap(logits.argmax(1), y_test, range(1, classes))[0]


def few_shot(make_loss, **rate):
    """Ten rows for each of 77 classes."""
    x, y, x_test, y_test = sources.intents(1000)
    x, y = sources.per_class(x, y, [10] * 77)
    model = classify(mlp(1000, 128, 77), make_loss(), x, y, batch=32, epochs=30, **rate)
    return accuracy(model(x_test), y_test)


def table(make_loss, name, noise=0.0, **rate):
    x, y, x_test, y_test = sources.table(name, 2000)
    model, y = mlp(x.shape[1], 128, 128, int(y.max()) + 1), sources.mislabel(y, noise)
    return accuracy(classify(model, make_loss(), x, y, batch=64, epochs=30, **rate)(x_test), y_test)


def imbalance(make_loss, weighted):
    """The commonest class has 100 times the rows of the rarest, and the test set is balanced."""
    x, y, x_test, y_test = sources.clothes()
    counts = torch.logspace(1, -1, 10).mul(200).round()
    x, y = sources.per_class(x, y, counts.int().tolist())
    loss = make_loss(weight=counts.mean() / counts if weighted else None)
    model = classify(mlp(196, 128, 128, 10), loss, x, y, batch=64, epochs=20, adam=1e-3)
    return accuracy(model(x_test), y_test)


def angular(make_loss, scale, margin):
    """Logits are scaled cosines, and ArcFace adds a margin to the angle of the target's."""
    x, y, x_test, y_test = sources.intents(600)
    (x, y), loss = sources.sample(x, y, 2500), make_loss()
    hidden = nn.Linear(600, 128), nn.BatchNorm1d(128), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(128, 64), nn.BatchNorm1d(64))
    model.centres = nn.Parameter(nn.init.xavier_uniform_(torch.empty(77, 64)))

    def cosines(inputs):
        return F.normalize(model(inputs)) @ F.normalize(model.centres).T

    def batch_loss(rows):
        plain = cosines(x[rows])
        widened = (plain.clamp(-0.99999, 0.99999).acos() + margin).clamp(max=math.pi).cos()
        return loss(scale * widened.where(F.one_hot(y[rows], 77).bool(), plain), y[rows])

    train(model, batch_loss, len(x), batch=64, epochs=10, adam=2e-3)
    return accuracy(cosines(x_test), y_test)


def contrastive(make_loss, scale=None):
    """Match the top of each image to its bottom, as CLIP matches texts. None learns the scale."""
    x, y, x_test, _ = sources.clothes()
    x, loss = sources.sample(x, y, 6400)[0], make_loss()
    towers = nn.ModuleList(mlp(98, 96, 96, 32) for _ in range(2))
    towers.log_scale = nn.Parameter(torch.tensor(math.log(scale or 1 / 0.07)), scale is None)

    def similarities(images):
        halves = zip(towers, (images - 0.28).chunk(2, 2), strict=True)
        top, bottom = (F.normalize(tower(half)) for tower, half in halves)
        return top @ bottom.T * towers.log_scale.exp()

    def batch_loss(rows):
        logits, own = similarities(x[rows]), torch.arange(len(rows))
        return (loss(logits, own) + loss(logits.T, own)) / 2

    train(towers, batch_loss, len(x), batch=128, epochs=8, adam=2e-3)
    galleries = x_test.split(1000)
    return sum(accuracy(similarities(each), torch.arange(1000)) for each in galleries) / 10


def distillation(make_loss):
    """A small student learns a cross-entropy teacher's probabilities at a temperature of 4."""
    x, y, x_test, y_test = sources.clothes()
    (x, y), loss, schedule = sources.sample(x, y, 6000), make_loss(), {"batch": 64, "adam": 2e-3}
    teacher = classify(mlp(196, 256, 256, 10), F.cross_entropy, x, y, epochs=8, **schedule)
    student, soft = mlp(196, 32, 10), (teacher(x) / 4).softmax(1)
    classify(student, lambda logits, q: 16 * loss(logits / 4, q), x, soft, epochs=15, **schedule)
    return accuracy(student(x_test), y_test)


def mixup(make_loss):
    x, y, x_test, y_test = sources.clothes()
    (x, y), loss, model = sources.sample(x, y, 4000), make_loss(), mlp(196, 128, 128, 10)
    y, shares = F.one_hot(y).float(), torch.distributions.Beta(0.4, 0.4)

    def batch_loss(rows):
        share, others = shares.sample(), rows.flip(0)
        return loss(model(x[rows].lerp(x[others], share)), y[rows].lerp(y[others], share))

    train(model, batch_loss, len(x), batch=64, epochs=25, adam=1e-3)
    return accuracy(model(x_test), y_test)


def language_model(make_loss):
    """An LSTM on 120,000 words."""

    def windows(part, count):
        words = [word for sentence in sources.sentences(part) for word in sentence][: count + 1]
        numbers = torch.tensor([sources.vocabulary().get(word, 0) for word in words])
        return numbers[:-1].view(-1, 20), numbers[1:].view(-1, 20)

    (x, y), (x_test, y_test), loss = windows("train", 120_000), windows("test", 20_000), make_loss()
    layers = nn.Embedding(2000, 48), nn.LSTM(48, 48, batch_first=True), nn.Linear(48, 2000)

    def logits(words):
        return layers[2](layers[1](layers[0](words))[0]).flatten(0, 1)

    def batch_loss(rows):
        return loss(logits(x[rows]), y[rows].flatten())

    train(nn.ModuleList(layers), batch_loss, len(x), batch=20, epochs=2, adam=1e-2)
    return perplexity(logits(x_test), y_test.flatten())


def noisy_cifar10(make_loss):
    """A small convolutional network on 3,000 images, a fifth of them mislabelled."""
    x, y, x_test, y_test = sources.cifar10()
    x, y = sources.sample(x, y, 3000)
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 4, stride=2, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Dropout(0.5), mlp(1024, 128, 10)),
    ).to(memory_format=torch.channels_last)
    classify(model, make_loss(), x, sources.mislabel(y, 0.2), batch=64, epochs=40, adam=1e-3)
    return accuracy(torch.cat([model(part) for part in x_test.split(250)]), y_test)


def noisy_clothes(make_loss):
    x, y, x_test, y_test = sources.clothes()
    (x, y), model = sources.sample(x, y, 2000), mlp(196, 128, 128, 10)
    classify(model, make_loss(), x, sources.mislabel(y, 0.2), batch=64, epochs=50, adam=2e-3)
    return accuracy(model(x_test), y_test)


def one_logit(make_loss, name, noise=0.0, epochs=10):
    x, y, x_test, y_test = sources.table(name, 2000)
    model, y = mlp(x.shape[1], 128, 128, 1), sources.mislabel(y, noise)[:, None].float()
    classify(model, make_loss(), x, y, batch=64, epochs=epochs, adam=2e-3)
    return accuracy(F.pad(model(x_test), (1, 0)), y_test)


def multi_label(make_loss, pos_weight=None):
    """Which of 77 intents occur in three texts joined together. The score is average precision."""

    def joined(x, y, count):
        rows = torch.randint(len(x), (count, 3))
        return x[rows].sum(1), F.one_hot(y[rows], 77).amax(1).float()

    data = sources.intents(600)
    (x, y), (x_test, y_test) = joined(*data[:2], 6000), joined(*data[2:], 3000)
    loss = make_loss(pos_weight=pos_weight and torch.full((77,), pos_weight))
    model = classify(mlp(600, 128, 77), loss, x, y, batch=64, epochs=10, adam=5e-3)
    return 100 * average_precision_score(y_test, model(x_test))
