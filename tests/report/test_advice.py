import pytest
import torch
from outcomes import altered, make_outcome

from penex.analysis.results import summarise
from penex.report.advice import advise, code
from penex.training.objectives import COMPARED, OBJECTIVES

EQUALS = {"cross_entropy": 2, "penex_positive": 2, "focal": 2}


@pytest.mark.parametrize(
    ("skills", "headline", "words"),
    [
        ({}, "Keep cross-entropy", "no reason to change"),
        ({"cross_entropy": 4}, "Keep cross-entropy", "more than luck"),
        ({"penex_positive": 4}, "Use PENEX with alpha 0.1", "more than luck"),
        ({"penex_positive": 3, "focal": 4}, "Use Focal loss", "best on validation data"),
        ({"gradient_boosting": 4}, "Keep cross-entropy", "Gradient boosting beat this network"),
        (dict.fromkeys(EQUALS, 1e-3), "No better than guessing", "more rows"),
    ],
)
def test_one_thing_is_advised(skills, headline, words):
    advice = advise(summarise(make_outcome(EQUALS | skills)))
    assert advice.headline == headline
    assert words in advice.reason


def test_a_loss_is_not_advised_on_its_validation_score_or_its_test_score_alone():
    for skill, validation in (2, 0.01), (4, 9):
        outcome = make_outcome(EQUALS | {"focal": skill})
        outcome = altered(outcome, "focal", lambda _, v=validation: {"validation_log_loss": v})
        assert advise(summarise(outcome)).method == "cross_entropy"


@pytest.mark.parametrize("method", COMPARED)
def test_the_lines_to_paste_give_the_loss_that_was_compared(method):
    random = torch.Generator().manual_seed(0)
    logits, labels = torch.randn(32, 4, generator=random), torch.arange(32) % 4
    given = {"logits": logits, "labels": labels, "row_numbers": torch.arange(32)}
    for settings in OBJECTIVES[method].grid:
        exec(code(method, settings), names := given | {"rows": 32, "classes": 4})
        compared = OBJECTIVES[method].build(settings, 32, 4)(*given.values())
        torch.testing.assert_close(names["loss"], compared)
