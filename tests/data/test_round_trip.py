"""Any table that pandas writes comes back row for row."""

import re

import numpy as np
import pandas as pd
import pytest

from bestline import InputError
from bestline.data.tables import read_table

WORDS = [
    *["Y", "N", "n", "SD", "SE", "Total", "total protein", "Sum", "Mean", "average", "min", "max", "All", "count"],
    *["#1", "#b", "# of cells", "0", "1", "2.5", "x", "y", "NA", "-", "mg", "m/s", "1st", "5V", "σ", "CO₂", "温度"],
    *["a,b", "a;b", "a|b", "a\tb", "two words", 'the "best"', "it's", "two\nlines", "Source: us", "<5", "dose (mg)"],
]


def random_table(rng):
    rows = rng.choice([2, 3, 4, 6, 12, 60])

    def column():
        match rng.integers(6):
            case 0:
                return rng.integers(0, rng.choice([2, 6, 200]), rows)
            case 1:
                return rng.normal(10, 5, rows).round(rng.integers(4))
            case 2:
                return np.where(rng.random(rows) < 0.2, np.nan, rng.integers(1, 9, rows))
            case 3:
                return rng.choice(WORDS, rows)
            case _:
                labels = rng.choice(rng.choice(WORDS, rng.integers(2, 4)), rows)
                return np.sort(labels)[:: rng.choice([-1, 1])] if rng.random() < 0.5 else labels

    columns = [rng.integers(0, 9, rows), *(column() for _ in range(rng.integers(1, 4)))]
    names = rng.choice(WORDS, len(columns), replace=False)
    return pd.DataFrame({str(name): columns[k] for name, k in zip(names, rng.permutation(len(columns)))})


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 1300), marks=pytest.mark.slow)], ids=str)
def test_what_pandas_writes_comes_back(seeds, tmp_path):
    """A row that is called a total and lies beyond the others is refused, until `lines` says that it is data."""
    path, failures, refused = tmp_path / "table.csv", [], 0
    for seed in seeds:
        table = random_table(rng := np.random.default_rng(seed))
        table.to_csv(path, sep=rng.choice(list(",,;\t")), index=rng.random() < 0.3)
        expected, wanted = table.astype("str").fillna(""), list(table)[-1 - seed % 2 :]
        try:
            found = read_table(path, wanted)
        except InputError as error:
            advice = re.search(r"give lines=\((\d+), (\d+)\)", str(error))
            assert advice, (seed, error)
            refused += len(table) > 6  # In fewer rows, most lie beyond the others.
            found = read_table(path, wanted, lines=tuple(map(int, advice.groups())))
        if list(found) != list(table) or found.to_numpy().tolist() != expected.to_numpy().tolist():
            failures.append((seed, path.read_text()[:150]))
    assert not failures and refused <= 0.01 * len(seeds)


def test_rows_labelled_n_are_no_counts(tmp_path):
    for seed in range(25):
        doses = np.random.default_rng(seed).choice([1, 2, 4, 48], 60)
        pd.DataFrame({"dose": doses, "died": ["Y"] * 36 + ["N"] * 24}).to_csv(tmp_path / "t.csv", index=False)
        assert read_table(tmp_path / "t.csv", ["died", "dose"])["died"].eq("Y").mean() == 0.6
