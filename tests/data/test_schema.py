"""Release 0.2.0 made these models and predictions. Never remake them."""

import json
from pathlib import Path

import numpy as np
import pytest

import penex

FORMAT_1 = Path(__file__).parents[1] / "format-1"
FOLDER = FORMAT_1 / "preprocessing"


@pytest.mark.parametrize(
    ("model", "data"), [(FOLDER / "model", "new.csv"), (FORMAT_1 / "kinds" / "conv", "deep")]
)
def test_a_schema_of_version_1_keeps_its_preprocessing(model, data):
    """Merged case, NA as a word, 1/31/50 in 2050, any currency, and a range for each image."""
    expected = json.loads((FOLDER / "expected.json").read_bytes())[data]
    predictions = penex.load(model).predict(FOLDER / data).filter(like="p_")
    np.testing.assert_allclose(predictions.iloc[:, 0], expected, atol=1e-6)
