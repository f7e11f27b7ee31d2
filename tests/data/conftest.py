import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Sixty rows with every kind of column, and missing cells."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2023-01-20") + pd.to_timedelta(rng.integers(700, size=60), "D"),
            "price": rng.normal(0, 2000, 60).round(2),
            "count": rng.integers(3000, size=60),
            "town": rng.choice(["Zürich", "São Paulo", "Paris, Texas"], 60),
            "member": rng.random(60) < 0.5,
            "label": ["NA", "müde", "wach"] * 20,
        }
    )
    frame.loc[4, ["day", "price", "town"]] = None
    return frame


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
