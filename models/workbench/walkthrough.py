"""What every script in models/ does: sample the model that it states, and report on that model alone."""

import inspect
import sys
import warnings
from functools import partial
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm

import bestline
from bestline.api.fits import result_of
from bestline.api.projections import answer_of
from bestline.diagnostics.sensitivity import power_scaling
from bestline.inference.own import adopt
from bestline.question.question import Question
from bestline.report.page import write_report
from workbench import graph
from workbench.check import Check
from workbench.plots import without_measurements
from workbench.script import for_build, optional, options, read_rows, section

_MOST_LISTED = 15
_OF_FIT = ("fit", "trace", "rank", "loo-pit", "coverage", "predictive", "prior-predictive")
_OF_PROJECTION = ("projection", "coefficients")


def walk_through(build, fast_form, benchmark, formula, over=None, *, exact=None, link="identity", **described):
    """Run a model script. The exit status is 1 if its check fails, and 2 for bad input.

    Args:
        build: Makes the PyMC model from a matrix of inputs, the response, and by keyword the values of each column
            that `described` names. f must be computed from `pm.Data("x", inputs)`, or from `features_at`.
        fast_form: A `model` of `bestline.fit` whose answer is shown beside this one's, or None.
        benchmark: Simulates a table from a generator, when the user gives none.
        formula: The question for that table.
        over: Its target. That of a user's table is its rows.
        exact: Takes what `build` does, and then only by keyword the hyperparameters. It returns an `Exact`.
        link: As for `Fit.project`.
        described: The arguments of `bestline.fit` that give the kind of rows, such as family and groups.
    """
    arguments = options(Path(inspect.getfile(inspect.unwrap(build))).stem, described)
    try:
        data, formula, table = read_rows(arguments, benchmark, formula)
        over = over if over and not arguments.file else data.true_rows if "input_errors" in described else None
        Question.ask(data, formula, over, link=link)
        arguments.out.mkdir(parents=True, exist_ok=True)
        for kind in (*_OF_FIT, *_OF_PROJECTION, "exact"):  # What an earlier run left is of another model.
            (arguments.out / f"{kind}.png").unlink(missing_ok=True)
        section("The model", inspect.getsource(build))
        inputs, y, by_row = for_build(data, described)
        with warnings.catch_warnings(action="ignore"):  # The tables show Pareto k.
            walk = Walk(build(inputs.copy(), y.copy(), **by_row), data, arguments)
            walk.project({"formula": formula, "over": over, "link": link}, fast_form, table)
            if exact:
                known = [by_row[name] for name in inspect.signature(exact).parameters if name in by_row]
                walk.compare(partial(exact, inputs, y, *known), {"formula": formula, "over": over})
            return walk.conclude()
    except (bestline.InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


class Walk:
    """One run of a model, from which every table and plot is made."""

    def __init__(self, model, data, arguments):
        if not {"f", "x"} <= model.named_vars.keys():
            raise bestline.InputError('Name the mean response "f", and compute it from pm.Data("x", inputs).')
        self.model, self.data, self.arguments = model, data, arguments
        self.out = arguments.out
        self.check = None
        self.fit = self.sample({})
        posterior = self.fit.trace["posterior"]
        if names := [v.name for v in graph.sampled(model) if posterior[v.name][0, 0].size <= _MOST_LISTED]:
            summary = arviz_stats.summary(self.fit.trace, var_names=names, ci_prob=0.95, round_to="none")
            section("ArviZ's summary, of all but the long vectors", pd.DataFrame(summary))

    def sample(self, fixed):
        asked = self.arguments
        # With fixed noise, a far start can stick.
        starts = fixed and {name: draws.data[0, -1] for name, draws in self.fit.trace["posterior"].items()}
        trace = graph.sample(self.model, fixed, starts, asked.target_accept, random_seed=asked.seed, **asked.size)
        for name, value in fixed.items():
            trace["posterior"][name] = 0 * self.fit.trace["posterior"][name] + value
        return bestline.Fit(adopt(self.model, trace, self.data, dict.fromkeys(self.data.names, "x"), "f"))

    def project(self, question, fast_form, table):
        self.line = self.fit.project(**question)
        section("Projection", self.line)
        with optional("The library's answer"):
            if fast_form:
                theirs = bestline.fit(
                    **table, model=fast_form, seed=self.arguments.seed, progress=False, **self.arguments.size
                )
                routes = {"this script": self.line, "bestline.fit": theirs.project(**question, debias=False)}
                summaries = pd.DataFrame({name: line.summary().stack() for name, line in routes.items()})
                section("Beside the library's own form of this model, which takes no edit", summaries)

    def compare(self, exact, question):
        with optional("The check"):
            self.check = Check(exact, self.fit, self.sample, question)
            section(f"NUTS against the closed form, {self.check.method}. z is in Monte Carlo errors", self.check.table)
            self.check.plot().savefig(self.out / "exact.png", dpi=110)

    def conclude(self):
        with optional("Leave-one-out"):
            self._leave_one_out()
        with optional("Sensitivity"):
            self._sensitivity()
        for kind in (*_OF_FIT, *_OF_PROJECTION):
            with optional(f"The {kind} plot"):
                self._figure(kind).savefig(self.out / f"{kind}.png", dpi=110)
        if self.arguments.report:
            checks = self.check and self.check.table
            write_report(answer_of(self.line), self.out / "report.html", " ".join(sys.argv), checks=checks)
        verdict = self._verdict()
        print(f"\nThe plots are in {self.out}\n\n{verdict}")
        return int(verdict.startswith("Verdict: FAILED"))

    def _figure(self, kind):
        if kind == "prior-predictive" and (self.model.potentials or self._has_flat_prior()):
            raise bestline.InputError("A flat prior or a potential cannot be simulated.")
        figure = (self.line if kind in _OF_PROJECTION else self.fit).plot(kind)
        # Some models give the noise only at their own rows.
        return without_measurements(figure) if kind == "fit" and not result_of(self.fit).posterior.y else figure

    def _has_flat_prior(self):
        return any(isinstance(variable.owner.op, pm.Flat | pm.HalfFlat) for variable in self.model.free_RVs)

    def _leave_one_out(self):
        loo = self.fit.loo()
        table = pd.DataFrame(
            {"elpd ArviZ": loo.elpd_i, "Pareto k": loo.pareto_k}, self.data.rows.index[loo.elpd_i["row"]]
        )
        if self.check and self.check.left_out is not None:
            table["elpd closed form"] = self.check.left_out[loo.elpd_i["row"]]
        table.to_csv(self.out / "loo.csv")
        section("Leave-one-out, a row at a time", table.head(_MOST_LISTED))
        print(f"Of all {len(table):,} rows:\n{table.filter(like='elpd').sum().to_string()}")
        if high := int(np.sum(table["Pareto k"] > loo.good_k)):
            print(f"Pareto k is above {loo.good_k:.2f} in {high:,} of them, where ArviZ's estimate is unreliable.")

    def _sensitivity(self):
        """In the sampler's coordinates, as in the library, so that scaling a log-normal prior keeps its median."""
        model, values = self.model, result_of(self.fit).draws.values
        transforms = {v.name: getattr(model.rvs_to_transforms[v], "name", "") for v in graph.sampled(model)}
        # The weights of `Terms` take their whole prior from the others.
        scaled = [name for name, transform in transforms.items() if transform != "scores"]
        if not scaled or self._has_flat_prior():
            raise bestline.InputError("It needs proper priors to scale.")
        log_prior = graph.log_density(model, scaled + [potential.name for potential in model.potentials], values)
        for name in (name for name in scaled if transforms[name] == "log"):
            log_prior += np.log(values[name]).reshape(len(log_prior), -1).sum(axis=1)
        log_likelihood = graph.log_density(model, [variable.name for variable in model.observed_RVs], values)
        table = power_scaling(answer_of(self.line), log_prior, log_likelihood)
        section(f"Power-scaling sensitivity to the priors of {', '.join(scaled)}", table)

    def _verdict(self):
        health = result_of(self.fit).health
        troubles = [warning.code for warning in health.warnings] if health else []
        sampler = f"The sampler had trouble ({', '.join(troubles)})" if troubles else "The sampler is healthy"
        if not self.check:
            return f"Verdict: NOT CHECKED. {sampler}, and there is no closed form to hold it to."
        gap = f"the largest gap is {self.check.table['z'].abs().max():.1f} Monte Carlo standard errors"
        if not self.check.table["ok"].all():
            advice = "If you changed the model on purpose, change `exact` to match, or pass exact=None."
            return f"Verdict: FAILED. {sampler}, and its draws differ from the closed form: {gap}. {advice}"
        return (
            f"Verdict: {'IN DOUBT' if troubles else 'PASSED'}. {sampler}, and its draws match the closed form: {gap}."
        )
