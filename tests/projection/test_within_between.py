"""Groups whose levels go with their inputs, on simulated rows and with no fit."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special

from bestline.data.structure import Structure
from bestline.projection.within_between import within_between
from bestline.question.question import Question
from bestline.question.reading import read


def grouped(seed=0, gap=0.0, groups=30, size=8, family="gaussian", f=lambda x: -x, level_sd=0.5):
    """`f` holds within groups, and the levels rise by `gap` with the groups' centres. A size of 0 is uneven."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), size or 1 + rng.geometric(0.12, groups))
    x = (centres := rng.normal(size=groups))[group] + rng.normal(0, 0.5, len(group))
    linear = f(x) + (gap * centres + rng.normal(0, level_sd, groups))[group]
    if family == "gaussian":
        y = linear + rng.normal(0, 0.5, len(x))
    else:
        y = rng.binomial(1, special.expit(linear)) if family == "binomial" else rng.poisson(np.exp(1 + linear))
    return pd.DataFrame({"x": x, "y": y, "site": group})


def warned(table, formula="y ~ x", family="gaussian", **options):
    seen = read(table, "y", structure=Structure(family, groups="site"))
    return within_between(Question.ask(seen, formula, **options))


def slopes(warning):
    return [float(number) for number in re.search(r"is (\S+) within groups and (\S+) between", warning).groups()]


def test_the_slopes_are_those_of_the_deviations_and_of_the_means():
    table = grouped(gap=2)
    means = table.groupby("site").transform("mean")
    expected = [np.polyfit(part.x, part.y, 1)[0] for part in (table - means, means)]
    (warning,) = warned(table)
    assert warning.code == "within-between" and slopes(warning) == pytest.approx(expected, rel=0.006)
    assert warned(table.assign(x=table.x + 1e7).sample(frac=1, random_state=0)) == [warning]
    assert warned(table, "y ~ a * exp(k * x)", start={"a": 1, "k": 0.1}) == [warning]
    assert not warned(table.assign(usual=means.x.round(3)), "y ~ x + usual")


@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("count", "log")])
def test_through_a_link_the_slopes_are_a_glm_s(family, link):
    import statsmodels.api as sm

    table = grouped(gap=2, groups=250, family=family)
    usual = table.groupby("site").x.transform("mean")
    kind = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    expected = sm.GLM(table.y, np.c_[np.ones(len(table)), table.x - usual, usual], kind).fit().params.iloc[1:]
    (warning,) = warned(table, family=family, link=link)
    assert f"{link} scale" in warning and slopes(warning) == pytest.approx(list(expected), rel=0.006)


def test_what_has_one_slope_gets_no_warning():
    table = grouped(gap=2)
    assert not warned(table, "y ~ 1")
    assert not warned(table.assign(x=np.resize(np.arange(8), len(table))))
    assert not warned(table.assign(x=table.groupby("site").x.transform("mean")))
    assert not warned(table.assign(y=3 * table.x))


def test_an_input_that_sets_the_levels_is_allowed_for_although_the_formula_leaves_it_out():
    site, alarms = np.repeat(np.arange(30), 8), 0
    for rng in map(np.random.default_rng, range(20)):
        x = (z := rng.normal(size=30)[site]) + rng.normal(0, 0.5, len(site))
        table = pd.DataFrame({"site": site, "x": x, "y": 2 * z - x + rng.normal(0, 0.5, len(site))})
        assert warned(table)
        alarms += bool(warned(table.assign(z=z)))
    assert alarms <= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "link"),
    [
        ({"groups": 8}, "identity"),
        ({"size": 0}, "identity"),
        ({"groups": 250, "f": np.exp, "level_sd": 0.1}, "identity"),
        ({"family": "binomial", "groups": 60}, "logit"),
        ({"family": "count"}, "log"),
    ],
)
def test_false_alarms_are_few_and_a_reversal_is_found(options, link):
    def rate(gap, repeats):
        family = options.get("family", "gaussian")
        return np.mean([bool(warned(grouped(k, gap, **options), family=family, link=link)) for k in range(repeats)])

    assert rate(0, 150) <= 0.03
    assert rate(3, 30) > 0.5
