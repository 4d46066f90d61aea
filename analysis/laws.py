"""How often `simplify` recovers a known law from simulated data, beside forward selection by BIC."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from study import Study, seed_from

import bestline
from bestline.api.fits import result_of
from bestline.projection.term_search import library
from bestline.report.plots.canvas import BLUE, GREY, legend, panels

# Each law's terms, with their coefficients. A named curve has its formula instead, and the function itself.
LAWS = {
    "Hooke": {"a": 3},
    "free fall": {"I(a**2)": 4.9},
    "pendulum": {"sqrt(a)": 2},
    "Boyle": {"I(1 / a)": 5},
    "inverse square": {"I(1 / a**2)": 8},
    "Nernst": {"log(a)": 2},
    "sphere": {"I(a**3)": 4.2},
    "Ohm": {"I(a * b)": 1},
    "density": {"I(a / b)": 1},
    "kinetic energy": {"I(a * b**2)": 0.5},
    "Coulomb": {"I(a / b**2)": 2},
    "centripetal": {"I(a**2 / b)": 1},
    "ideal gas": {"I(a * b / c)": 1},
    "potential energy": {"I(a * b * c)": 1},
    "projectile": {"a": 20, "I(a**2)": -4.9},
    "van Deemter": {"a": 1, "I(1 / a)": 3},
    "Bernoulli": {"I(a**2)": 0.5, "b": 2},
    "Gibbs": {"a": 3, "I(b * c)": -1},
    "thin lens": {"I(1 / a)": 1, "I(1 / b)": 1},
    "entropy of a gas": {"log(a)": 1.5, "log(b)": 1},
    "decay": ("exponential_decay(a)", lambda d: 10 * np.exp(-0.9 * d["a"])),
    "enzyme": ("michaelis_menten(a)", lambda d: 10 * d["a"] / (0.7 + d["a"])),
    "spectral line": ("gaussian_peak(a)", lambda d: 5 * np.exp(-((d["a"] - 2.5) ** 2) / 0.8)),
    "pure noise": {},
}
ROWS, INPUTS, NOISE = 80, "abcde", 0.03


def by_bic(fit, data):
    """Forward selection among the same terms, on the rows themselves."""
    observations = result_of(fit).observations
    terms, chosen = list(library(observations, observations.rows, observations.rows)), []

    def bic(some):
        design = np.vstack([np.ones(ROWS), *(term.values for term in some)]).T
        rest = data["y"] - design @ np.linalg.lstsq(design, data["y"])[0]
        return ROWS * np.log(np.mean(rest**2)) + np.log(ROWS) * len(some)

    while bic(longer := min(([*chosen, term] for term in terms), key=bic)) < bic(chosen) and len(longer) < 7:
        chosen = longer
    return {term.text for term in chosen}


def trial(name, rng):
    law, data = LAWS[name], pd.DataFrame(rng.uniform(0.5, 5, (ROWS, len(INPUTS))), columns=list(INPUTS))
    if isinstance(law, dict):
        f, terms = sum(size * data.eval(term.replace("I(", "(")) for term, size in law.items()), set(law)
    else:
        f, terms = law[1](data), {law[0]}
    data["y"] = f + rng.normal(0, NOISE * np.std(f) or 1, ROWS)
    fit = bestline.fit(data, response="y", seed=seed_from(rng), chains=2, draws=150, tune=200, cores=1, progress=False)
    table = fit.simplify()
    formula = table["formula"][table["chosen"]].item()
    found = set(formula.removeprefix("y ~ ").split(" + ")) - {"1"}
    return {"simplify": found == terms, "forward selection": by_bic(fit, data) == terms, "formula": formula}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=5, help="for each law, and six times as many for pure noise")
    study, rows, methods = Study("laws", parser), {}, ["simplify", "forward selection"]
    for name in ["Hooke", "pure noise"] if study.quick else LAWS:
        runs = study.repeat(
            partial(trial, name), 1 if study.quick else study.options.repeats * (6 if not LAWS[name] else 1), name
        )
        rows[name] = {method: runs[method].eq(True).mean() for method in methods} | {"failed": runs["error"].count()}
        rows[name]["a miss"] = next(iter(runs["formula"][runs["simplify"].eq(False)]), "")
    table = pd.DataFrame.from_dict(rows, orient="index")
    figure, (axis,) = panels(1)
    for method, marker, colour in zip(methods, "ox", (BLUE, GREY)):
        axis.plot(table[method], table.index, marker, color=colour, label=method)
    axis.set(xlabel="share of runs with exactly the law's terms")
    axis.tick_params("y", labelsize=7)
    study.figure("recovery", legend(figure))
    table.loc["all laws"] = [*table.drop(index="pure noise")[methods].mean(), table["failed"].sum(), ""]
    study.table("recovery", table)
