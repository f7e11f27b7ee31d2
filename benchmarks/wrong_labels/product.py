"""`audit` and `fit` with their defaults, from the file that a user would bring."""

import tempfile
from pathlib import Path

import sets

import penex


def product(name, data):
    """Test accuracy with no checks, after two rounds of them, and on true labels."""
    train, test = sets.noisy_rows(name, data)
    true, inputs = train["clean_label"].to_numpy(), train.filter(regex="^(text|feature)")
    given = inputs.assign(label=train["label"])

    with tempfile.TemporaryDirectory() as scratch:

        def score(case, table, **options):
            model = penex.fit(table, out=Path(scratch, case), **options)
            return {"accuracy": round(model.score(test[inputs.columns], test["clean_label"]), 4)}

        record = {"rows": len(train)}
        for budget, count in ("5%", len(train) // 40), ("10%", len(train) // 20):
            checked = []
            for _ in range(2):
                out = Path(scratch, "audit")
                rows = penex.audit(given, checked=checked, check=count, out=out).to_check
                checked.append(rows.assign(checked=true[rows["row"] - 1]))
            record[budget] = score(budget, given, checked=checked)
        return record | {
            "given": score("given", given),
            "true": score("true", given.assign(label=true)),
        }
