"""What `fit` says of its model, and the page that it writes."""

import html
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
from sklearn import metrics as sk

import penex
from penex.analysis.assessment import Sample, is_worse
from penex.analysis.wording import judge_model
from penex.data import load
from penex.learners.decision import Decision
from penex.report.model import render_model
from penex.workflows.fit import member_splits
from penex.workflows.retests import nested_splits, split_by_time

QUICK = {"epochs": 6, "trials": 1, "workers": 1}
TYPED = "<script>x</script>"


def section(page, name):
    text = re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<.*?>", " ", text)).split())


def fraud(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(3), columns=["a", TYPED, "c"])
    is_fraud = frame[TYPED] + 1.2 * random.normal(size=rows) > 3.63
    return frame.assign(label=np.where(is_fraud, f"fraud {TYPED}", "ok"))


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "a model"
    frame = pd.concat([fraud(4000).assign(split="train"), fraud(10_000, 1).assign(split="test")])
    penex.fit(frame, out=out, **QUICK)
    model, test = penex.load(out), frame[4000:]
    return model, (out / "report.html").read_text(), test["label"] != "ok", model.predict(test)


def test_a_rare_class_is_found_and_its_probability_stays_calibrated(rare):
    model, _, is_fraud, predictions = rare
    chances, flagged = predictions.iloc[:, 1], predictions["prediction"] != "ok"
    assert flagged[is_fraud].mean() > 0.15
    assert chances.mean() == pytest.approx(is_fraud.mean(), rel=0.35)
    assert chances[flagged].mean() == pytest.approx(is_fraud[flagged].mean(), rel=0.4)
    assert flagged.equals(chances >= model.decision.threshold)
    assert (model.with_threshold(0).predict(fraud(9))["prediction"] != "ok").all()


def test_the_scores_are_those_of_the_saved_models_own_predictions(rare):
    model, page, is_fraud, predictions = rare
    chances, flagged = predictions.iloc[:, 1], predictions["prediction"] != "ok"
    expected = {
        name: getattr(sk, f"{name}_score")(is_fraud, flagged)
        for name in ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
    } | {"auc": sk.roc_auc_score(is_fraud, chances), "log_loss": sk.log_loss(is_fraud, chances)}
    assert {name: model.about["test"][name] for name in expected} == pytest.approx(expected, 1e-3)
    (passed, false), (missed, found) = sk.confusion_matrix(is_fraud, flagged)
    for cell in f"{found} found", f"{missed} missed", f"{false} false", f"{passed:,} rightly":
        assert f" {cell}" in section(page, "mistakes")
    for threshold, rows, right in model.about["details"]["trade_off"]["steps"]:
        assert [rows, right] == [(chances >= threshold).sum(), is_fraud[chances >= threshold].sum()]


def test_the_page_leads_with_the_verdict_and_keeps_users_text_as_text(rare):
    model, page = rare[:2]
    top = html.unescape(page[: page.index("<main")])
    assert re.search(r"<h1>Finds \d+% of 'fraud", top)
    assert "always answering 'ok' gives 9" in top
    assert "penex audit" in top
    assert "<script" not in page
    assert re.findall(r'(?:href="|src="|url\()([^#"][^")]*)', page) == ["data:,"]
    assert re.search("penex predict '[^']*a model' NEW_DATA", section(page, "next"))
    foremost = model.about["details"]["columns"][0]
    assert foremost["name"] == TYPED
    assert foremost["share"] > 0.5
    assert foremost["highest"]["value"].startswith("from 0.")


def test_the_page_needs_no_matplotlib():
    code = (
        "import sys, penex.workflows.fit, penex.cli.tables; sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_user_says_what_to_optimise():
    model = penex.fit(fraud(1500), optimise="Balanced accuracy", positive="OK", **QUICK)
    assert model.classes[model.decision.positive] == "ok"
    assert model.about["validation"]["balanced_accuracy"] > 0.7
    with pytest.raises(penex.InputError, match="`optimise` must be accuracy, balanced_accuracy"):
        penex.fit(fraud(1500), optimise="auc")
    with pytest.raises(penex.InputError, match="`positive` is 'yes', but the classes are"):
        penex.fit(fraud(1500), positive="yes")


def test_a_model_of_format_1_keeps_the_likeliest_class():
    assert penex.load(Path(__file__).parents[1] / "format-1" / "model").decision == Decision()


def test_random_labels_are_called_out(caplog, tmp_path):
    frame = fraud(300).assign(label=np.random.default_rng(1).choice(["yes", "no"], 300))
    model = penex.fit(frame, out=tmp_path, **QUICK | {"epochs": 20, "trials": 2})
    assert model.about["verdict"]["outcome"] == "guessing"
    assert "no more than luck" in caplog.text
    assert "<h1>No better than guessing</h1>" in (tmp_path / "report.html").read_text()


def test_a_small_lead_is_confirmed_on_rows_that_chose_nothing():
    frame = fraud(36)  # too few rows for even a flawless model to pass at once
    frame["label"] = frame["a"] > 0
    about = penex.fit(frame, **QUICK | {"epochs": 30}).about
    assert (about["nested"]["rows"], about["verdict"]["outcome"]) == (36, "better")
    dataset = load(frame)
    for each in nested_splits(dataset, member_splits(dataset, 5, 0)):
        rows = np.concatenate([each.split.train, each.split.validation, each.scored])
        assert sorted(rows) == list(range(36))


@pytest.mark.parametrize("drifts", [False, True])
def test_a_dated_table_is_checked_on_its_latest_rows(drifts, caplog):
    frame = fraud(600).assign(day=pd.date_range("2020-01-01", periods=600))
    frame["born"] = pd.date_range("1950-01-01", periods=600)[::-1]
    frame["label"] = (frame["a"] > 0) ^ (drifts & (frame.index >= 480))
    about = penex.fit(frame.sample(frac=1, random_state=0), **QUICK).about
    latest = about["latest"]
    assert (latest["column"], latest["since"], latest["rows"]) == ("day", "2021-04-25", 120)
    assert latest["accuracy"] < 0.2 if drifts else latest["accuracy"] > 0.9
    assert about["verdict"]["headline"].startswith("Worse on the latest rows") == drifts
    assert ("does worse on the latest 120" in caplog.text) == drifts


def test_no_group_or_day_or_test_row_crosses_into_the_latest_rows():
    rows = np.arange(400)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows // 7, "D")
    frame = fraud(400).assign(label=rows % 2, day=days.where(rows % 50 > 0), shop=rows // 30)
    frame["split"] = np.where(rows < 390, "train", "test")
    by_time = split_by_time(load(frame, groups="shop"), seed=0)
    earlier = frame.iloc[np.concatenate([by_time.split.train, by_time.split.validation])]
    latest = frame.iloc[by_time.scored]
    assert earlier["day"].max() < latest["day"].min()
    assert not set(earlier["shop"]) & set(latest["shop"])
    assert set(latest["split"]) == {"train"}
    assert split_by_time(load(fraud(400).assign(label=rows % 2)), seed=0) is None


def test_the_latest_rows_reach_back_until_they_hold_two_classes():
    frame = fraud(400).assign(day=pd.date_range("2020-01-01", periods=400))
    frame["label"] = (frame.index % 2 == 0) & (frame.index < 260)
    assert split_by_time(load(frame), seed=0).scored.tolist() == list(range(240, 400))


def test_text_beside_columns_is_weighed_as_a_column(tmp_path):
    frame = samples.texts().assign(noise=fraud(120)["a"])
    model = penex.fit(frame, model=samples.text_backbone(tmp_path), **QUICK)
    assert model.about["details"]["columns"][0]["name"] == "text"


def simulated(classes, rows, skill=2.0, seed=0):
    random = np.random.default_rng(seed)
    target = random.integers(classes, size=rows)
    weights = random.random((rows, classes), np.float32)
    weights[np.arange(rows), target] *= skill
    decision = Decision(1 if classes == 2 else None)
    probabilities = weights / weights.sum(1, keepdims=True)
    return Sample(target, np.arange(rows), probabilities, decision, np.ones(classes, int))


def test_a_drop_by_luck_is_rarely_called_worse():
    usual = [simulated(2, 400, seed=seed).scores() for seed in range(100)]
    for skill, least, most in (2, 0, 0.03), (1, 0.8, 1):
        later = [simulated(2, 100, skill, seed).scores() for seed in range(100, 200)]
        assert least <= np.mean([*map(is_worse, later, usual)]) <= most
    # Nor is a model of the earlier rows that does as badly on those.
    assert not any(is_worse(each | {"earlier": each}, usual[0]) for each in later)


@pytest.mark.parametrize(("classes", "rows"), [(2, 1), (3, 200), (77, 1000), (2000, 3000)])
def test_the_page_stays_small_and_whole_with_any_number_of_classes(rare, classes, rows):
    sample, names = simulated(classes, rows, 3), [f"{TYPED}{number}" for number in range(classes)]
    scores = {"validation": sample.scores() | {"evidence": 99}, "test": sample.scores()}
    details = rare[0].about["details"] | sample.details() | {"columns": []}
    verdict = judge_model(scores, details, names, sample.decision, names[0])
    about = rare[0].about | scores | {"details": details, "verdict": verdict}
    model = replace(rare[0], classes=names, about=about, decision=sample.decision)
    page = render_model(model, Path("model"))
    assert "<script" not in page
    assert len(page) < 200_000
    assert len(json.dumps(about, allow_nan=False)) < 100_000
    assert f"{scores['test']['balanced_accuracy']:.1%}" in section(page, "scores")
