import shlex
import sys

import numpy as np
import pandas as pd
import pytest
import samples

import penex
from penex.cli import main
from penex.learners.frontends import Pretrained

QUICK = {"epochs": 10, "workers": 1}


def spoiled(rows=600, seed=0):
    """A table in which a rule turns many "low" into "high", and its true labels."""
    table = samples.table(rows, seed, ("low", "<mid>", "high")).drop(columns="split")
    true = table["label"].copy()
    table.loc[(true == "low") & (table["noise"] > -0.7), "label"] = "high"
    return table, true


def fill(path, true):
    table = pd.read_csv(path)
    table.assign(checked=true[table["row"] - 1].to_numpy()).to_csv(path, index=False)
    return set(table["row"])


def run(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", shlex.split(line))
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0


def test_two_rounds_and_a_fit_by_the_commands_that_are_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, true = spoiled()
    table.to_csv(data := tmp_path / "my data.csv", index=False)
    before, out = data.read_bytes(), tmp_path / "a"
    run("penex audit 'my data.csv' --out a --epochs 10 --workers 1 --check 30", monkeypatch)
    assert "lower bound" in capsys.readouterr().out
    fits, first = set(out.glob("fits/*")), fill(out / "to-check.csv", true)
    answers = (out / "to-check.csv").read_bytes()

    run(
        "penex audit 'my data.csv' --out a --epochs 10 --workers 1 --checked a/to-check.csv",
        monkeypatch,
    )
    printed = dict(
        line.split(":", 1) for line in capsys.readouterr().out.splitlines() if ":" in line
    )
    assert (out / "to-check-1.csv").read_bytes() == answers
    assert set(out.glob("fits/*")) == fits
    assert not first & fill(out / "to-check.csv", true)
    report = (out / "report.html").read_text("utf-8")
    assert "95% interval" in report
    assert "<mid>" not in report
    labels = pd.read_csv(out / "labels.csv")
    assert list(labels) == ["row", "label", "suggestion", "p_wrong"]
    assert labels["p_wrong"].is_monotonic_decreasing
    assert labels.sort_values("row")["label"].tolist() == table["label"].tolist()

    run(f"{printed['Model']} --checked a/to-check.csv --trials 1", monkeypatch)
    new, expected = spoiled(seed=1)
    assert (new["label"] == expected).mean() < 0.85
    assert (penex.load("model").predict(new)["prediction"] == expected).mean() > 0.96
    share = penex.load("model").about["wrong_share"]
    assert share == pytest.approx((table["label"] != true).mean(), abs=0.04)
    assert data.read_bytes() == before


@pytest.fixture(scope="module")
def checked():
    table, true = spoiled()
    chosen = penex.audit(table, check=120, **QUICK).to_check
    return chosen.assign(checked=true[chosen["row"] - 1].to_numpy())


def test_checks_give_intervals_and_the_confusion(checked):
    table, true = spoiled()
    found = penex.audit(table, checked=checked[["row", "checked"]], **QUICK).summary
    share = (table["label"] != true).mean()
    assert found["wrong_share"] == pytest.approx(share, abs=0.03)
    assert found["random_checks"]["low"] < share < found["random_checks"]["high"]
    assert found["true_accuracy"]["low"] < 1 - share < found["true_accuracy"]["high"]
    assert (found["confusions"][0]["label"], found["confusions"][0]["suggestion"]) == (
        "high",
        "low",
    )


def test_bare_row_numbers_for_other_rows_are_refused(checked):
    with pytest.raises(penex.InputError, match="no better than chance"):
        penex.audit(spoiled(seed=1)[0], checked=checked[["row", "checked"]], **QUICK)


def test_checks_of_test_rows_score_the_model_and_do_not_teach_it():
    table, true = spoiled()
    table["split"], table["customer"] = np.repeat(["train", "test"], 300), np.arange(600) + 10**5
    checked = table[["customer"]].assign(checked=true)[300:]
    plain = penex.fit(table, drop="customer", trials=1, **QUICK)
    told = penex.fit(table, checked=checked, trials=1, **QUICK)
    pd.testing.assert_frame_equal(plain.predict(table), told.predict(table))
    assert told.about["test"]["accuracy"] < 0.88 < plain.about["test"]["accuracy"]


def test_no_rows_to_check_and_a_class_of_one_row(tmp_path):
    table = spoiled(40)[0]
    table.loc[0, "label"] = "alone"
    found = penex.audit(table, out=tmp_path, check=0, **QUICK)
    assert (len(found.labels), len(pd.read_csv(tmp_path / "to-check.csv"))) == (40, 0)


@pytest.mark.parametrize("columns", [{}, {"size": np.arange(120) % 7}])
def test_features_are_computed_once_for_all_rounds(columns, tmp_path, monkeypatch):
    texts, options = (
        samples.texts().assign(**columns),
        QUICK | {"model": samples.text_backbone(tmp_path / "bert")},
    )
    chosen = penex.audit(texts, out=tmp_path / "first", **options).to_check
    assert chosen["text"].tolist() == texts["text"][chosen["row"] - 1].tolist()
    monkeypatch.setattr(Pretrained, "features", None)
    options["checked"] = chosen.assign(checked=chosen["label"])
    assert penex.audit(texts, out=tmp_path / "second", **options).summary["wrong_share"] < 0.05
    if not columns:  # ranking a table's columns encodes a sample of its texts again
        penex.fit(texts, out=tmp_path / "model", trials=1, **options)


def test_checks_teach_through_words_that_the_network_does_not_know(tmp_path):
    random = np.random.default_rng(0)
    true = random.choice(["hill", "river"], 400)
    words = {"hill": ["dutse", "tudu", "sama"], "river": ["kogi", "ruwa", "kifi"]}
    lines = [
        " ".join([*random.choice(words[each], 2), *random.choice(list("qxzjkvw"), 4)])
        for each in true
    ]
    table = pd.DataFrame({"text": lines, "label": true})
    table.loc[table["text"].str.contains("sama"), "label"] = "river"  # a keyword rule's mistake
    checked = pd.DataFrame({"row": np.arange(1, 41), "checked": true[:40]})
    model = samples.text_backbone(tmp_path / "bert")
    found = penex.audit(table, checked=checked, model=model, text="text", **QUICK).labels
    assert (table["label"] != true).mean() > 0.2
    assert (found["suggestion"] != true[found["row"] - 1]).mean() < 0.02


def test_texts_with_no_term_in_common(tmp_path):
    table = pd.DataFrame({"text": list("abcdefghijklmnopqrstuvwxyz"), "label": ["x", "y"] * 13})
    model = samples.text_backbone(tmp_path / "bert")
    assert penex.audit(table, model=model, text="text", **QUICK).labels["p_wrong"].notna().all()
