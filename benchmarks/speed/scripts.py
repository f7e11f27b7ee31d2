"""What one would write instead of each command: python scripts.py NAME DATA [ARGUMENT ...]"""

import sys
from pathlib import Path


def read(path):
    import pandas as pd

    return pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)


def numbers(table):
    import pandas as pd

    table = table.drop(columns="label").assign(day=pd.to_datetime(table["day"]).astype("int64"))
    table = pd.get_dummies(table).astype("float32")
    return ((table - table.mean()) / table.std()).fillna(0).to_numpy()


def inspect(path):
    if not Path(path).is_dir():
        table = read(path)
        print(table.dtypes, table.isna().sum(), table["label"].value_counts())
        print(table.duplicated().sum())
        return
    from PIL import Image

    pictures = (Image.open(file).tobytes() for file in Path(path).glob("*/*"))
    print(len(set(map(hash, pictures))))


def predict(path):
    """Five networks of the same size, in NumPy. Their weights do not change the time."""
    import numpy as np
    import pandas as pd

    x, random, logits = numbers(read(path)), np.random.default_rng(0), 0
    for _ in range(5):
        shapes = (x.shape[1], 128), (128, 128), (128, 3)
        first, second, last = (random.standard_normal(s, np.float32) / 30 for s in shapes)
        logits += ((x @ first).clip(0) @ second).clip(0) @ last
    probabilities = pd.DataFrame(np.exp(logits) / np.exp(logits).sum(1, keepdims=True))
    probabilities.round(6).assign(prediction=logits.argmax(1)).to_csv(sys.stdout, index=False)


def search(path, settings, epochs, batch_size):
    """As many fits of the same MLP, on every core, with cross-entropy alone."""
    import numpy as np
    from sklearn.model_selection import GridSearchCV
    from sklearn.neural_network import MLPClassifier

    table, epochs = read(path), int(epochs)
    mlp = MLPClassifier((128, 128), batch_size=int(batch_size), max_iter=epochs)
    rates = {"learning_rate_init": np.geomspace(1e-3, 3e-2, int(settings))}
    grid = GridSearchCV(mlp.set_params(n_iter_no_change=epochs), rates, n_jobs=-1, refit=False)
    print(grid.fit(numbers(table), table["label"].to_numpy(str)).best_params_)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
