"""Search a library of simple terms for the few that best follow given values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

from bestline.data.observations import Observations
from bestline.formulas.expressions import Expression, quoted

# Of one input: how each factor is written, and how elaborate it counts as.
_FACTORS = {"{}": 0, "{}**2": 1, "1/{}": 1, "sqrt({})": 1, "log({})": 1, "{}**3": 2, "1/{}**2": 2, "1/sqrt({})": 2}
# Of two fits that are as good to within this factor a point, the plainer is taken.
_PRICE = 1.1
_BEAM = 6
# Products of every form are made among this many inputs, and products of three among as many.
_MOST_COMBINED = 10


@dataclass(frozen=True)
class LawTerm:
    """`values` has a row for each coefficient."""

    text: str
    values: np.ndarray
    elaborateness: int


def _product(factors: tuple[str, ...]) -> str:
    above = [f for f in factors if f[:2] != "1/"]
    below = [f[2:] for f in factors if f[:2] == "1/"]
    text = " / ".join([" * ".join(above) or "1", *below])
    return text if factors == (text,) and "**" not in text else f"I({text})"


def library(observations: Observations, rows: pd.DataFrame, whole: pd.DataFrame) -> Iterator[LawTerm]:
    """FormulaTerms at `rows`, if they are defined over the `whole` target."""
    factors: dict[str, dict[str, tuple[np.ndarray, int]]] = {}
    for column in observations.inputs:
        if not column.levels and (everywhere := whole[column.name].to_numpy(float)).std() > 0:
            forms: Mapping[str, int] = _FACTORS if column.kind == "number" else {"{}": 0}
            is_positive = everywhere.min() > 0
            x = {column.name: rows[column.name].to_numpy(float)}
            factors[column.name] = {
                (text := form.format(quoted(column.name))): (Expression(text, x).evaluate(x)[0], cost)
                for form, cost in forms.items()
                if is_positive or form.startswith("{}") or (form == "sqrt({})" and everywhere.min() == 0)
            }
    names = list(factors)
    singles = []
    for count in (1, 2, 3):
        for group in combinations(names if count == 1 else names[:_MOST_COMBINED], count):
            for picks in product(*(factors[name].items() for name in group)):
                texts = tuple(text for text, _ in picks)
                cost = sum(cost for _, (_, cost) in picks)
                is_ratio = all("**" not in text and "(" not in text for text in texts)
                if (
                    count == 1
                    or cost <= 4 - count
                    or (count == 3 and is_ratio)
                    or (count == 2 and cost == 3 and "1/" in "".join(texts))
                ):
                    term = LawTerm(
                        _product(texts), np.prod([values for _, (values, _) in picks], axis=0)[None], cost + count - 1
                    )
                    if count == 1:
                        singles.append(term)
                    yield term
    for column in observations.inputs:
        if column.levels and set(rows[column.name]) == set(column.levels):
            indicators = np.array([rows[column.name] == level for level in column.levels[1:]], float)
            yield LawTerm(quoted(column.name), indicators, 0)
            for term in singles:
                # Written with I(), so that formulaic does not add the first category's own slope.
                for level, indicator in zip(column.levels, [1 - indicators.sum(axis=0), *indicators]):
                    if not set(level) & set("'\"`\\") and not term.elaborateness:
                        yield LawTerm(
                            f"I({term.text} * ({quoted(column.name)} == '{level}'))", term.values * indicator, 1
                        )


def best_by_size(terms: list[LawTerm], weights: np.ndarray, f: np.ndarray, most: int) -> dict[int, list[LawTerm]]:
    """For each number of coefficients, an intercept included, the terms that a beam search with swaps finds best."""
    root = np.sqrt(weights)
    columns = np.vstack([term.values for term in terms] or [np.zeros((0, len(f)))]) * root
    columns -= np.outer(columns @ root, root)
    columns /= np.linalg.norm(columns, axis=1, keepdims=True).clip(1e-300)
    sizes = np.array([len(term.values) for term in terms], int)
    owner = np.repeat(np.arange(len(terms)), sizes)
    first = np.cumsum(sizes) - sizes
    prices = _PRICE ** np.array([term.elaborateness for term in terms])
    wanted = f * root - (f @ weights) * root
    floor = 1e-20 * wanted @ wanted + 1e-300
    losses = {frozenset[int](): float(wanted @ wanted)}

    def extend(chosen: frozenset[int]) -> None:
        """Record the few best ways to add one term."""
        basis = np.linalg.qr(columns[np.isin(owner, list(chosen))].T)[0]
        rest = wanted - basis @ (basis.T @ wanted)
        overlap = columns @ basis
        lengths = 1 - np.sum(overlap**2, axis=1)
        gains = np.where(lengths > 1e-9, (columns @ rest) ** 2 / lengths.clip(1e-9), -np.inf)[first]
        for k in np.flatnonzero(sizes > 1):
            block = columns[owner == k].T - basis @ overlap[owner == k].T
            fit, _, rank, _ = np.linalg.lstsq(block, rest, rcond=1e-6)
            gains[k] = np.sum((block @ fit) ** 2) if rank == sizes[k] and k not in chosen else -np.inf
        priced = np.maximum(rest @ rest - gains, floor) * prices * prices[list(chosen)].prod()
        for k in {*np.argsort(priced)[:_BEAM], *np.flatnonzero(sizes > 1)}:
            if np.isfinite(priced[k]):
                losses[chosen | {int(k)}] = priced[k]

    def leaders(size: int) -> list[frozenset[int]]:
        return sorted((chosen for chosen in losses if 1 + sizes[list(chosen)].sum() == size), key=losses.__getitem__)[
            :_BEAM
        ]

    done: set[frozenset[int]] = set()
    for size in [*range(1, most + 1), *range(most - 1, 1, -1)] if terms else ():
        # Each leader, and each one of this size or the next with a term taken out, until nothing new turns up.
        for _ in range(4):
            near = {chosen - {k} for s in (size, size + 1) for chosen in leaders(s)[:2] for k in chosen}
            near |= {chosen - {k, j} for chosen in leaders(size + 1)[:1] for k, j in combinations(chosen, 2)}
            for chosen in ({*leaders(size)} if size < most else set()) | near:
                if chosen not in done:
                    done.add(chosen)
                    extend(chosen)
    return {size: [terms[k] for k in sorted(best[0])] for size in range(1, most + 1) if (best := leaders(size))}
