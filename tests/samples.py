"""Small learnable datasets, and pretrained networks that need no download."""

from io import BytesIO

import numpy as np
import pandas as pd
from PIL import Image

QUICK = {"epochs": 4, "trials": 2}
PIXELS = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)
LABELS = np.arange(12) % 2  # of those images
WORDS = {"fruit": ["apple", "pear", "plum", "fig"], "tool": ["saw", "axe", "drill", "file"]}


def table(rows=300, seed=0, classes=("low", "NA", "high")):
    """The class follows `size`, moved up by one for red things. The last third is for testing."""
    random = np.random.default_rng(seed)
    level, red = random.integers(2, size=rows), random.random(rows) < 0.5
    return pd.DataFrame(
        {
            "size": (10 * level + random.normal(size=rows)).round(3),
            "colour": np.where(red, "red", "blue"),
            "noise": random.normal(size=rows).round(3),
            "split": np.where(np.arange(rows) < 2 * rows // 3, "train", "test"),
            "label": np.array(classes)[level + red],
        }
    )


def encoded(image, kind="PNG", **options):
    """The bytes of a file that holds this image or array."""
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def image_folder(folder, each=30, seed=0):
    random = np.random.default_rng(seed)
    for channel, name in enumerate(["red", "green"]):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            pixels = random.integers(80, size=(*random.integers(20, 50, 2), 3), dtype=np.uint8)
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(folder / name / f"{number:02}.png")
    return folder


def texts(rows=120, seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(list(WORDS), rows)
    lines = [" ".join(random.choice(WORDS[label], random.integers(3, 12))) for label in labels]
    return pd.DataFrame({"text": lines, "label": labels})


def text_backbone(folder, family="bert"):
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS["fruit"], *WORDS["tool"]]
    transformers.set_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 32}
    config = transformers.BertConfig(
        vocab_size=len(words), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    if family == "t5":
        config = transformers.T5Config(
            vocab_size=len(words), d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2
        )
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return str(folder)


def image_backbone(folder):
    import transformers

    transformers.set_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    transformers.ResNetModel(config).save_pretrained(folder)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 24}).save_pretrained(folder)
    return str(folder)
