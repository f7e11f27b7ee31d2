"""Which pretrained network reads a dataset, if the user names none."""

import re
from typing import Any

from penex.data import Dataset
from penex.errors import InputError, MissingExtraError
from penex.learners.frontends import Pretrained, as_frame, text_columns

NO_MODEL = "none"
IMAGE_ENCODER = "facebook/dinov2-small"
ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MANY_IMAGES, _SIDE_FOR_MANY = 10_000, 154  # two fifths of the work at its own 224 pixels
_LEAST_ENGLISH = 0.6  # news and questions in English have 0.9, and Hausa has 0.2
_MOST_UNREADABLE = 0.2
_WITHOUT_ONE = {
    "images": "A small network was trained from scratch instead. With a few hundred photographs, "
    "expect it to get a third right where the pretrained one gets nine tenths.",
    "table": "The table's text is read only as a bag of words, and not by penex compare.",
}


def has_text(dataset: Dataset) -> bool:
    return dataset.kind == "text" or (
        dataset.kind == "table" and bool(text_columns(dataset.inputs))
    )


def has_columns(dataset: Dataset) -> bool:
    """Any but free text."""
    return dataset.kind == "table" and len(text_columns(dataset.inputs)) < dataset.inputs.shape[1]


def choose_frontend(dataset: Dataset, model: str | None, fine_tune: bool) -> Pretrained | None:
    """None to do without. If that was not the user's wish, `dataset.notes` gains the reason."""
    if dataset.kind == "table" and fine_tune:
        raise InputError("`fine_tune` is for images and text alone; name the text with `text`.")
    if dataset.kind == "table" and not has_text(dataset):
        if model not in (None, NO_MODEL):
            raise InputError("`model` is for images and text; name a text column with `text`.")
        return None
    is_needed = fine_tune or not (dataset.kind == "images" or has_columns(dataset))
    if model == NO_MODEL:
        if is_needed:
            raise InputError("Text and `fine_tune` need a pretrained network; leave out `model`.")
        return None
    if model:
        return _named(dataset, Pretrained(model, frozen=not fine_tune))
    try:
        return _default(dataset, frozen=not fine_tune)
    except (InputError, MissingExtraError) as error:
        if is_needed:
            raise
        dataset.notes.append(f"{error} {_WITHOUT_ONE[dataset.kind]}")
        return None


def _named(dataset: Dataset, frontend: Pretrained) -> Pretrained:
    frontend.check_reads("text" if has_text(dataset) else "images")
    if has_text(dataset):
        share = _unreadable_share(_sample(dataset), frontend.backbone.tokenizer)
        if share > _MOST_UNREADABLE:
            dataset.notes.append(
                f"{frontend.model} cannot read {share:.0%} of the text's words. Leave out `model` "
                "for a network that suits its language."
            )
    return frontend


def _default(dataset: Dataset, frozen: bool) -> Pretrained:
    if dataset.kind == "images":
        side = _SIDE_FOR_MANY if len(dataset.inputs) > _MANY_IMAGES else None
        frontend = Pretrained(IMAGE_ENCODER, frozen, side=side)
    else:
        frontend = Pretrained(ENGLISH_ENCODER, frozen)
        if _known_share(_sample(dataset), frontend.backbone.tokenizer) < _LEAST_ENGLISH:
            frontend = Pretrained(MULTILINGUAL_ENCODER, frozen)
    _ = frontend.backbone  # loads it
    return frontend


def _sample(dataset: Dataset) -> list[str]:
    frame = as_frame(dataset.inputs[:: 1 + len(dataset.inputs) // 1000])
    return [text[:1000] for text in frame[text_columns(frame)].fillna("").to_numpy().flat]


def _known_share(texts: list[str], tokenizer: Any) -> float:
    """The share of letters that are in words which the tokenizer has whole."""
    words, vocabulary = re.findall(r"[^\W\d_]+", " ".join(texts).lower()), tokenizer.get_vocab()
    known = sum(len(word) for word in words if word.isascii() and word in vocabulary)
    return known / sum(map(len, words)) if words else 1.0


def _unreadable_share(texts: list[str], tokenizer: Any) -> float:
    """The share of tokens that stand for any unknown word."""
    tokens = [token for text in texts for token in tokenizer.tokenize(text)]
    return tokens.count(tokenizer.unk_token) / (len(tokens) or 1)
