"""From bad labels to a good model: audit, have a tenth of the rows checked, and fit."""

import tempfile

import numpy as np
from sklearn.datasets import load_digits

import penex

digits = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
train, test = digits[:1200].copy(), digits[1200:]
true = train["target"].to_numpy().copy()

# A careless labeller: most sevens, nines and eights are taken for ones, fours and threes.
slips = np.random.default_rng(0).random(len(true)) < 0.6
train["target"] = train["target"].mask(slips, train["target"].replace({7: 1, 9: 4, 8: 3}))
print(f"Wrong labels: {(train['target'] != true).mean():.0%} of {len(train):,}")

with tempfile.TemporaryDirectory() as folder:
    checked = []
    for _ in range(2):  # the second round asks about what the first left in doubt
        rows = penex.audit(train, target="target", check=60, checked=checked, out=folder).to_check
        checked.append(rows.assign(checked=true[rows["row"] - 1]))  # in place of a person

before = penex.fit(train, target="target").score(test, test["target"])
after = penex.fit(train, target="target", checked=checked).score(test, test["target"])
print(f"Accuracy with the labels as given: {before:.1%}")
print(f"Accuracy after 120 were checked:   {after:.1%}")
