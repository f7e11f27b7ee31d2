"""The benchmark's data sets, as features with given and true labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

REAL = ["music_genre", "trec", "cifar10n_aggregate", "cifar10n_worst"]
REAL += ["ag_news", "hausa", "cifar10n_random"]
TABLES = ["german", "optdigits", "phoneme", "segment", "vehicle"]
TABLES += ["letter", "satimage", "spambase", "splice", "vowel"]
HELD_OUT = {*REAL[4:], *TABLES[5:]}  # the method was tuned on the others
FILES = [name for name in REAL if not name.startswith("cifar")]
NOISES = ["uniform", "pairwise", "feature"]
SHARE = 0.2
REAL_ROWS, TABLE_ROWS, TEST_ROWS = 2000, 1000, 1500


@dataclass(frozen=True)
class Set:
    features: np.ndarray
    given: np.ndarray
    true: np.ndarray
    test_features: np.ndarray
    test_labels: np.ndarray
    is_embedded: bool = False  # the features are of texts or images

    def shuffled(self, seed):
        """In another order, so that other rows are drawn for checking."""
        order = np.random.default_rng(seed).permutation(len(self.given))
        return replace(
            self, features=self.features[order], given=self.given[order], true=self.true[order]
        )

    @property
    def classes(self):
        return int(max(self.true.max(), self.given.max())) + 1


def load(name, noise, seed, data, cache):
    """Real labels come as they are; a table gets `noise` of one of NOISES, or "clean"."""
    path = cache / f"{name}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        read = _table if name in TABLES else _noisy_csv if name in FILES else _images
        np.savez(path, **vars(read(name, data)))
    found = replace(Set(**np.load(path)), is_embedded=name not in [*TABLES, "music_genre"])
    if noise not in NOISES:
        return found
    return replace(found, given=_spoil(found, noise, np.random.default_rng(seed)))


def _spoil(clean, noise, random):
    true, classes, rows = clean.true, clean.classes, len(clean.true)
    chance, other = np.full(rows, SHARE), (true + random.integers(1, classes, rows)) % classes
    if noise == "pairwise":  # half of the classes are each mistaken for the next
        chance, other = 2 * SHARE * (true % 2 == 0), (true + 1) % classes
    if noise == "feature":  # a random linear rule says which rows are wrong, and another how
        x = _standard(clean.features)
        chance = 0.8 * (_rank(x @ random.normal(size=x.shape[1])) > 1 - SHARE / 0.8)
        scores = x @ random.normal(size=(x.shape[1], classes))
        scores[np.arange(rows), true] = -np.inf
        other = (softmax(scores, 1).cumsum(1) < random.random((rows, 1))).sum(1)
    return np.where(random.random(rows) < chance, other, true)


def _standard(features):
    return (features - features.mean(0)) / (features.std(0) + 1e-9)


def _rank(values):
    return values.argsort().argsort() / len(values)


def _table(name, data):
    frame = pd.read_csv(data / "tables" / f"{name}.csv").drop_duplicates()
    labels = pd.factorize(frame.pop("label"), sort=True)[0]
    features = pd.get_dummies(frame).to_numpy(np.float32)
    size = min(TABLE_ROWS, int(0.7 * len(labels)))
    rows = np.arange(len(labels))
    train, test = train_test_split(rows, train_size=size, stratify=labels, random_state=0)
    test = test[:TEST_ROWS]
    return Set(features[train], labels[train], labels[train], features[test], labels[test])


def noisy_rows(name, data):
    """The training and the test rows of a file with real noise."""
    frame = pd.read_csv(data / "noisy" / f"{name}.csv").sample(frac=1, random_state=0)
    train, test = (frame[frame["split"] == part] for part in ("train", "test"))
    return train.head(REAL_ROWS), test.head(TEST_ROWS)


def _noisy_csv(name, data):
    train, test = noisy_rows(name, data)
    frame = pd.concat([train, test])
    classes = sorted(frame["clean_label"].unique())
    given, true = (
        frame[column].map(classes.index).to_numpy() for column in ("label", "clean_label")
    )
    if name == "hausa":  # a language that the sentence encoder does not know
        counts = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True
        )
        features = (
            make_pipeline(counts, TruncatedSVD(256, random_state=0))
            .fit(train["text"])
            .transform(frame["text"])
        )
    elif "text" in frame:
        features = _sentences(frame["text"].tolist())
    else:
        features = frame.filter(like="feature").to_numpy()
    features, n = features.astype(np.float32), len(train)
    return Set(features[:n], given[:n], true[:n], features[n:], true[n:])


@torch.no_grad()
def _sentences(texts):
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    features = np.empty((len(texts), model.config.hidden_size))
    for rows in np.array_split(np.argsort([len(text) for text in texts]), len(texts) // 32):
        batch = [texts[row] for row in rows]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=64, return_tensors="pt")
        mask = tokens["attention_mask"][..., None]
        features[rows] = (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
    return features


@torch.no_grad()
def _images(name, data):
    """DINOv2-small at 98 pixels. Each set of labels is taken on different images."""
    from transformers import AutoModel

    rows = np.arange(REAL_ROWS + TEST_ROWS) + (REAL_ROWS + TEST_ROWS) * REAL.index(name)
    cifar = np.load(data / "cifar10.npz")
    true = cifar["y_train"][rows].astype(np.int64)
    given = np.load(data / "noisy" / "cifar10n.npz")[name.partition("_")[2]][rows].astype(np.int64)
    model = AutoModel.from_pretrained("facebook/dinov2-small")
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    parts = []
    for pixels in torch.from_numpy(cifar["x_train"][rows]).split(32):
        images = ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)
        images = torch.nn.functional.interpolate(images, 98, mode="bicubic")
        with torch.autocast("cpu", enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16"))):
            parts.append(model(pixel_values=images).last_hidden_state[:, 0].float())
    features, n = torch.cat(parts).numpy(), REAL_ROWS
    return Set(features[:n], given[:n], true[:n], features[n:], true[n:])
