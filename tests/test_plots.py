import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from penex import plots

TARGET = [0, 1, 0, 0]
PROBABILITIES = [[0.6, 0.4], [0.7, 0.3], [0.9, 0.1], [0.8, 0.2]]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_reliability_diagram_plots_accuracy_against_confidence(ax):
    assert plots.reliability_diagram(TARGET, probabilities=PROBABILITIES, bins=4, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.65, 0.5], [0.85, 1]])


def test_margin_distribution_is_cumulative(ax):
    plots.margin_distribution(TARGET, probabilities=PROBABILITIES, ax=ax)
    margins, shares = ax.lines[-1].get_data()
    np.testing.assert_allclose(np.exp(margins), [3 / 7, 6 / 4, 4, 9])
    np.testing.assert_allclose(shares, [0.25, 0.5, 0.75, 1])


def test_an_infinite_margin_can_be_drawn(ax):
    plots.margin_distribution([0, 1, 0], probabilities=[[1, 0], [1, 0], [0.6, 0.4]], ax=ax)
    ax.figure.draw_without_rendering()
    assert np.isfinite(ax.get_xlim()).all()


def test_learning_curves_start_at_epoch_1_and_leave_gaps(ax):
    plots.learning_curves({"a": [3, None, 1]}, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_data(), [[1, 2, 3], [3, np.nan, 1]])


def test_names_stay_text(ax):
    names = ["_a", r"$\nonsense$", "<b>"]
    plots.learning_curves({name: [1, 2] for name in names}, ax=ax)
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names


def test_a_second_model_joins_the_first_on_a_new_figure():
    pyplot.switch_backend("agg")
    ax = plots.reliability_diagram(TARGET, probabilities=PROBABILITIES, label="one")
    plots.reliability_diagram(TARGET, logits=PROBABILITIES, label="two", ax=ax)
    pyplot.close(ax.figure)
    assert len(ax.lines) == 3  # with one diagonal
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["one", "two"]


def test_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import penex.plots"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[cli]"' in error.splitlines()[-1]
