"""Text in any language, alone or beside a table's other columns."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import samples

import penex
from penex.data import load
from penex.learners import defaults
from penex.learners.families import choose_learner
from penex.learners.frontends import Terms
from penex.learners.terms import hashed_terms
from penex.learners.words import Vocabulary

SCRIPTS = {
    "thai": ["อร่อย ดีมาก ชอบ สะอาด", "แย่ ช้า เค็ม สกปรก"],
    "chinese": ["香 甜 脆 嫩", "咸 腻 糊 臭"],
    "hindi": ["अच्छा बढ़िया सुंदर", "बुरा खराब गंदा"],
}
QUICK = {"epochs": 20, "trials": 1}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return samples.text_backbone(tmp_path_factory.mktemp("encoder"))


def reviews(script, rows, seed=0):
    """Without spaces, so that no two rows share a whole word."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % 2
    texts = ["".join(random.choice(SCRIPTS[script][label].split(), 8)) for label in labels]
    return pd.DataFrame({"text": texts, "label": labels})


def notes_and_size(rows, seed=0):
    """Four classes, of which the notes tell one half and the size the other."""
    frame, random = samples.texts(rows, seed), np.random.default_rng(seed + 100)
    is_large = random.random(rows) < 0.5
    frame["size"] = (6 * is_large + random.normal(size=rows)).round(2)
    frame["label"] += np.where(is_large, ", large", ", small")
    return frame.rename(columns={"text": "notes"})


def accuracy(model, frame):
    return (model.predict(frame.drop(columns="label"))["prediction"] == frame["label"]).mean()


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_that_the_encoder_lacks_is_learned_as_a_bag_of_words(script, encoder, tmp_path):
    model = penex.fit(reviews(script, 80), model=encoder, out=tmp_path / "model", **QUICK)
    new, loaded = reviews(script, 30, seed=1), penex.load(tmp_path / "model")
    assert accuracy(loaded, new) == 1
    assert any("cannot read 100% of the text" in note for note in model.about["notes"])
    texts = [*new["text"], "", "unheard of"]
    pd.testing.assert_frame_equal(loaded.predict(texts), model.predict(texts), atol=1e-5)


def test_terms_in_fewer_than_three_texts_are_not_kept():
    texts = ["write to ann@example.org"] * 5 + ["ann@example.org wrote", "to do", "to be"]
    frame = Terms().features(np.array(texts, object), np.arange(len(texts)), None)
    kept = set(Vocabulary.fit(frame).terms)
    assert kept <= set(np.frombuffer(hashed_terms("to"), "<u4"))
    assert len(kept) == 3  # "<to", "to>" and "<to>"


def test_terms_ignore_case_and_the_form_of_accents():
    assert hashed_terms("Café STRASSE") == hashed_terms("cafe\u0301  straße")
    assert hashed_terms("not good") != hashed_terms("good not")


@pytest.mark.parametrize(
    ("text", "is_english"),
    [("apple and pear, or a plum", True), ("Apfel und Birne", False), ("香甜脆嫩 fig", False)],
)
def test_the_default_encoder_follows_the_language(text, is_english, encoder, monkeypatch, tmp_path):
    other = str(shutil.copytree(encoder, tmp_path / "multilingual"))
    monkeypatch.setattr(defaults, "ENGLISH_ENCODER", encoder)
    monkeypatch.setattr(defaults, "MULTILINGUAL_ENCODER", other)
    dataset = load([f"{text} {row}" for row in range(40)], target=np.arange(40) % 2)
    assert choose_learner(dataset).frontend.model == (encoder if is_english else other)


@pytest.mark.parametrize("has_encoder", [True, False])
def test_text_and_columns_are_used_together(has_encoder, encoder, tmp_path):
    train, new = notes_and_size(300), notes_and_size(100, seed=1)
    train.loc[:5, "notes"] = new.loc[0, "notes"] = None
    model = penex.fit(train, model=encoder if has_encoder else None, out=tmp_path / "m", **QUICK)
    assert any("only as a bag of words" in note for note in model.about["notes"]) != has_encoder
    loaded = penex.load(tmp_path / "m")
    assert accuracy(loaded, new) > 0.93
    new.to_csv(tmp_path / "new.csv", index=False)
    pd.testing.assert_frame_equal(
        loaded.predict(tmp_path / "new.csv"), model.predict(new), atol=1e-4
    )
    pd.testing.assert_frame_equal(loaded.predict(new[:1]), model.predict(new)[:1], atol=1e-4)


def test_two_columns_of_text_are_both_read(encoder):
    def pairs(rows, seed):
        first, second = samples.texts(rows, seed), samples.texts(rows, seed + 1)
        label = first["label"] + second["label"]
        return pd.DataFrame({"title": first["text"], "body": second["text"], "label": label})

    assert accuracy(penex.fit(pairs(200, 0), model=encoder, **QUICK), pairs(50, 2)) > 0.9


def test_compare_reads_text_beside_columns(encoder, tmp_path):
    options = {"seeds": 1, "train_size": 200, "model": encoder, **QUICK}
    penex.compare(notes_and_size(1000), out=tmp_path, **options)
    results = json.loads((tmp_path / "results.json").read_bytes())
    assert "on the columns and on frozen features" in results["settings"]["model"]
    assert (
        results["protocols"]["early_stopped"]["cross_entropy"]["scores"]["accuracy"]["mean"] > 0.9
    )


def test_audit_reads_text_beside_columns(encoder, tmp_path):
    frame = notes_and_size(300)
    frame.loc[:2, "label"] = frame["label"][:3].str.replace(r"^\w+", _other_kind, regex=True)
    frame.loc[3:5, "label"] = frame["label"][3:6].str.replace(r"\w+$", _other_kind, regex=True)
    penex.audit(frame, model=encoder, out=tmp_path, epochs=20)
    assert {1, 2, 3, 4, 5, 6} <= set(pd.read_csv(tmp_path / "labels.csv")["row"][:10])


def _other_kind(match):
    return {"fruit": "tool", "tool": "fruit", "large": "small", "small": "large"}[match[0]]
