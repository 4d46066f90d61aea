"""The parts of `speed.py` that time the default model: beside mgcv and Bambi, and as tables grow."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from timing import command, seconds

import bestline
from bestline.api.projections import answer_of

MGCV = """
suppressMessages(library(mgcv))
rows <- read.csv(commandArgs(TRUE)[1]); inputs <- setdiff(names(rows), "y")
invisible(gam(y ~ s(x), data = data.frame(x = 1:50, y = sin(1:50)), method = "REML"))
cat(system.time({
  family <- if (all(rows$y %in% 0:1)) binomial() else gaussian()
  smooths <- reformulate(sprintf("s(%s)", inputs), "y")
  model <- if (nrow(rows) > 1e4) bam(smooths, family, rows, discrete = TRUE) else
    gam(smooths, family, rows, method = "REML")
  line <- qr.coef(qr(model.matrix(reformulate(inputs), rows)), predict(model, type = "lpmatrix"))
  line %*% vcov(model) %*% t(line)
})[["elapsed"]])
"""
# Rows, inputs, and whether the response is yes or no.
SIZES = [(30, 1, False), (400, 4, False), (1000, 10, False), (2000, 10, True), (100_000, 3, False)]
BRIEF = {"draws": 20, "tune": 20}
fit = partial(bestline.fit, response="y", seed=1, progress=False)


def additive(rng, rows, inputs, is_binary=False):
    table = pd.DataFrame(x := rng.normal(size=(rows, inputs))).add_prefix("x")
    f = np.tanh(x[:, 0]) + 0.3 * x[:, -1] ** 2
    return table.assign(y=1 * (rng.logistic(size=rows) < f) if is_binary else rng.normal(f, 0.3))


def tables(study, rng, sizes):
    for rows, inputs, is_binary in sizes[: 1 if study.quick else None]:
        yield f"{'yes or no, ' * is_binary}inputs {inputs}, rows {rows:,}", additive(rng, rows, inputs, is_binary)


def answer(table, **options):
    return repr(fit(table, **options).project("y ~ ."))


def mgcv(study, rng):
    """A warm default fit and its printed line, beside R's additive model and the same projection. It needs Rscript."""
    record, script, file = {}, study.out / "mgcv.R", study.out / "table.csv"
    script.write_text(MGCV)
    for name, table in tables(study, rng, SIZES):
        table.to_csv(file, index=False)
        answer(table[:150], **BRIEF)
        record[name] = seconds(partial(answer, table)), float(command(["Rscript", script, file]))
    return record


def _ours(table, **size):
    found = answer_of(fit(table, **size).project("y ~ 1", debias=False))
    posterior = found.result.posterior
    return posterior.draw(found.result.observations.x[:20], np.arange(posterior.count), None)


def _bambis(term, table, draws=1000, tune=500):
    import bambi

    terms = {term.format(name): f"of_{name}" for name in table.columns.drop("y")}
    # Bambi cannot scale a spline's prior by itself for this family.
    binary = {"family": "bernoulli", "priors": {"common": bambi.Prior("Normal", mu=0, sigma=2.5)}, "auto_scale": False}
    model = bambi.Model("y ~ " + " + ".join(terms), table, **binary if table["y"].nunique() == 2 else {})
    model.set_alias(terms)  # nutpie cannot take a comma in a name.
    trace = model.fit(draws, tune, chains=4, random_seed=1, inference_method="nutpie", progressbar=False)
    f = model.predict(trace, data=table[:20], inplace=False)["posterior"][model.family.likelihood.parent]
    return f.to_numpy().reshape(4 * draws, -1)


def bambi(study, rng):
    """Effective draws of f a second over a whole warm call: the median bulk ESS at 20 rows, with nutpie for both."""

    def rate(sample, table):
        drawn = []
        with warnings.catch_warnings(action="ignore"):
            sample(table, **BRIEF)
            taken = seconds(lambda: drawn.append(sample(table, **BRIEF if study.quick else {})))
        return np.median(array_stats.ess(drawn[0].reshape(4, -1, 20), chain_axis=0, draw_axis=1)) / taken

    splines, hsgp = partial(_bambis, "bs({}, df=9)"), partial(_bambis, "hsgp({}, m=15, c=1.5)")
    # With ten inputs, HSGP terms take many minutes.
    return {
        name: (rate(_ours, table), rate(splines, table), rate(hsgp, table) if table.shape[1] < 10 else None)
        for name, table in tables(study, rng, SIZES[:4])
    }


def _kinds(rng, rows):
    plain = additive(rng, rows, 1)
    y, group = plain["y"], np.arange(rows) // 10
    return {
        "Gaussian": (plain, {}),
        "yes or no": (additive(rng, rows, 1, True), {}),
        "counts": (plain.assign(y=rng.poisson(np.exp(np.tanh(y)) * 3)), {"family": "count"}),
        "Student t": (plain, {"family": "student"}),
        "censored": (plain.assign(y=y.clip(upper=1), high=y > 1), {"censored": "high"}),
        "groups": (plain.assign(y=y + rng.normal(size=rows)[group], group=group), {"groups": "group"}),
        "crossed groups": (plain.assign(group=group, other=np.arange(rows) % 7), {"groups": ["group", "other"]}),
        "monotone": (plain.assign(y=y - 0.3 * plain["x0"] ** 2), {"monotone": {"x0": "increasing"}}),
        "time": (plain.assign(y=y + 0.3 * np.sin(np.arange(rows) / 3), t=np.arange(rows)), {"time": "t"}),
        "input errors": (plain, {"input_errors": {"x0": 0.2}}),
    }


def growth(study, rng):
    """A warm fit and its printed line, with 2 chains of 200 draws: ten times the rows, and three noisy inputs."""
    size, record = {"chains": 2, "target_accept": 0.9} | (BRIEF if study.quick else {"draws": 200, "tune": 200}), {}

    def timed(table, described):
        inputs = [name for name in table if name.startswith("x")]
        return seconds(partial(answer, table, inputs=inputs, **size | described))

    def megabytes(table, described):
        # Tracing slows the sampler many times, and the number of draws does not change how memory grows with rows.
        tracemalloc.start()
        timed(table, described | {"method": "optimize"})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    few, many = (_kinds(rng, rows) for rows in ((50, 500) if study.quick else (500, 5000)))
    for kind in list(few)[: 1 if study.quick else None]:
        timed(few[kind][0][:100], few[kind][1] | BRIEF)
        record[f"{kind}, ten times the rows"] = [of(*each[kind]) for of in (timed, megabytes) for each in (few, many)]
    if not study.quick:
        table = additive(rng, 100, 3)
        one, three = ({"input_errors": dict.fromkeys(table.columns[:count], 0.3)} for count in (1, 3))
        timed(table[:15], three | BRIEF)
        record["three noisy inputs for one"] = [of(table, each) for of in (timed, megabytes) for each in (one, three)]
    return record


def reports(study, rng):
    """The report of a line, beside its fit."""
    record = {}
    for name, table in tables(study, rng, SIZES):
        fit(table[:150], **BRIEF).project("y ~ x0").report(page := study.out / "report.html")
        fits = []
        taken = seconds(lambda table=table, fits=fits: fits.append(fit(table, **BRIEF if study.quick else {})))
        repr(line := fits[0].project("y ~ ."))
        record[name] = seconds(partial(line.report, page)), taken
    return record
