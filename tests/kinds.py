"""Simulated tables of each kind that the default model takes, with the arguments that describe them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special
from support import SMALL

import bestline

KINDS = {
    "yes-no": {"response": "yes"},
    "proportions": {"response": "successes", "trials": "n"},
    "counts": {"response": "count", "exposure": "hours"},
    "groups": {"response": "y", "groups": "unit"},
    "time": {"response": "y", "time": "day"},
    "groups-time": {"response": "y", "groups": "unit", "time": "day", "standard_errors": 0.1},
    "yes-no-groups": {"response": "yes", "groups": "unit"},
    "counts-time": {"response": "count", "exposure": "hours", "time": "day"},
    "proportions-groups-time": {"response": "successes", "trials": "n", "groups": "unit", "time": "day"},
    "input-errors": {"response": "y", "input_errors": {"x": "x_se"}, "standard_errors": 0.1},
    "gamma": {"response": "cost", "family": "gamma"},
    "beta-groups": {"response": "share", "family": "beta", "groups": "unit"},
    "student": {"response": "y", "family": "student"},
    "censored": {"response": "reading", "censored": "off_scale", "family": "gaussian"},
    "gengamma": {"response": "capped", "censored": "over_cap", "family": "gengamma"},
    "crossed": {"response": "y", "groups": ["unit", "room"]},
    "monotone": {"response": "y", "monotone": {"x": "increasing"}},
    "student-censored-nested": {
        "response": "reading",
        "family": "student",
        "censored": "off_scale",
        "groups": "unit/half",
    },
    "counts-crossed-monotone": {
        "response": "count",
        "exposure": "hours",
        "groups": ["unit", "room"],
        "monotone": {"x": "increasing"},
    },
}


QUICK_KINDS = {"yes-no", "counts", "groups"}


def table(rows=48, seed=0):
    """Eight units of unequal sizes, on uneven days with one tie."""
    rng = np.random.default_rng(seed)
    x, z, unit = rng.normal(size=rows), rng.uniform(1, 3, rows), np.r_[np.arange(8), rng.integers(8, size=rows - 8)]
    day, n, hours = np.cumsum(rng.uniform(0.5, 2, rows)), rng.integers(5, 30, rows), rng.uniform(1, 5, rows)
    day[1] = day[0]
    link = x + 0.3 * np.sin(2 * x) + 0.4 * rng.normal(size=8)[unit]
    columns = {"x": x, "z": z, "unit": np.array(list("abcdefgh"))[unit], "day": day, "n": n, "hours": hours}
    return pd.DataFrame(
        columns
        | {
            "x_se": rng.uniform(0.1, 0.3, rows),
            "y": 10 + 3 * link + rng.normal(0, 0.9, rows),
            "yes": rng.binomial(1, special.expit(link)),
            "successes": rng.binomial(n, special.expit(link)),
            "count": rng.poisson(hours * np.exp(0.5 + 0.6 * link)),
        }
    ).assign(
        room=np.resize(list("pqrstu"), rows),
        half=np.resize(list("12"), rows),
        reading=lambda rows: rows["y"].clip(upper=12.5),
        cost=rng.gamma(5, np.exp(3 + 0.6 * link) / 5),
        share=rng.beta(20 * special.expit(link), 20 * special.expit(-link)),
        off_scale=lambda rows: rows["y"] > 12.5,
        capped=lambda rows: rows["cost"].clip(upper=35),
        over_cap=lambda rows: rows["cost"] > 35,
    )


def fit_kind(kind, data=None, **options):
    """The table's units do differ, so a kind that is to have no other effects must say so."""
    arguments = {"inputs": ["x"], "independent": True, **KINDS[kind], **SMALL, **options}
    return bestline.fit(table() if data is None else data, **arguments)


fitted = cache(fit_kind)


def line(kind):
    return f"{KINDS[kind]['response']} ~ x"
