"""What every script in models/ does: sample the model that it states, and report on that model alone."""

import inspect
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bestline
from bestline.api.fits import result_of
from bestline.api.projections import answer_of
from bestline.inference.own import adopt
from bestline.question.curve import Curve
from bestline.question.question import Question
from workbench import diagnostics, plots
from workbench.closed_form import ClosedForm, Integral
from workbench.fast_form import require_same
from workbench.graph import Graph, LeftOut
from workbench.script import for_build, optional, options, read_rows, section

_MOST_LISTED = 30
_FILES = ["trace", "rank", "fit", "projection", "coefficients", "exact", "loo-pit", "coverage", "predictive"]
_FILES = [*(f"{kind}.png" for kind in [*_FILES, "prior-predictive"]), "loo.csv"]


def walk_through(build, fast_form, benchmark, formula, over=None, *, link="identity", **described):
    """Run a model script. The exit status is 1 if a check fails, and 2 for bad input.

    Args:
        build: Makes the PyMC model from a matrix of inputs, the response, and by keyword the values of each column
            that `described` names. f must be computed from `pm.Data("x", inputs)`, or from `features_at`.
        fast_form: The `model` of `bestline.fit` that is meant to be the same, or None.
        benchmark: Simulates a table from a generator, when the user gives none.
        formula: The question for that table.
        over: Its target. That of a user's table is its rows.
        link: As for `Fit.project`.
        described: The arguments of `bestline.fit` that give the kind of rows, such as family and groups.
    """
    arguments = options(Path(inspect.getfile(inspect.unwrap(build))).stem, described)
    try:
        seen, formula, table = read_rows(arguments, benchmark, formula)
        over = over if over and not arguments.file else seen.true_rows if "input_errors" in described else None
        Question.ask(seen, formula, over, link=link)
        arguments.out.mkdir(parents=True, exist_ok=True)
        for name in _FILES:  # What an earlier run left is of another model.
            (arguments.out / name).unlink(missing_ok=True)
        section("The model", inspect.getsource(build))
        inputs, y, by_row = for_build(seen, described)
        with warnings.catch_warnings(action="ignore"):  # The tables show Pareto k.
            graph = Graph(build(inputs.copy(), y.copy(), **by_row), inputs, y)
            walk = Walk(graph, seen, {"formula": formula, "over": over, "link": link}, arguments)
            return walk.report(fast_form, table)
    except (bestline.InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


class Walk:
    """One run of the graph's model, from which every table and plot is made."""

    def __init__(self, graph, seen, question, arguments):
        self.graph, self.seen, self.question, self.arguments = graph, seen, question, arguments
        self.form = self.integral = None
        self.figures, self.checks, self.chains = {}, [], arguments.size["chains"]
        with optional("The closed form"):
            start = graph.model.initial_point(arguments.seed)
            self.form = ClosedForm(graph, [start[value.name] for value in graph.values])
            self.form.require_proper()
        trace = graph.sample(arguments.seed, arguments.size)
        self.points = graph.points(trace)
        self._summarise(trace)
        self.fit = bestline.Fit(
            adopt(graph.written, trace, seen, dict.fromkeys(seen.names, graph.x.name), graph.f.name)
        )
        self.line = self.fit.project(**question)
        self.draws, self.columns = self.line.draws.to_numpy(), {"plain PyMC": self.line.summary()}
        if graph.sampled:
            self.figures |= {kind: self.fit.plot(kind) for kind in ("trace", "rank")}

    def report(self, fast_form, table):
        has_noise = self._find_noise()
        section("Projection", self.line)
        self.figures |= {"fit": self.fit.plot()} | {k: self.line.plot(k) for k in ("projection", "coefficients")}
        with optional("The band for new measurements in fit.png"):
            if not has_noise:
                plots.without_measurements(self.figures["fit"])
                raise LeftOut("The model gives the noise only at its own rows.")
        with optional("The closed form of the coefficients"):
            self._closed_form()
        with optional("The library's fast form"):
            self._fast_form(fast_form, table)
        if len(self.columns) > 1:
            routes = pd.DataFrame({name: column.stack() for name, column in self.columns.items()})
            section("Coefficients by each route", routes)
        with optional("The table of checks"):
            self._checks()
        with optional("Leave-one-out, with its plots and the predictive plot,"):
            self._leave_one_out()
        with optional("Sensitivity"):
            found, scaled = diagnostics.sensitivity(self.graph, self.points, self.draws, self.line.terms)
            section(f"Power-scaling sensitivity of the coefficients to the priors of {', '.join(scaled)}", found)
        with optional("The prior predictive plot"):
            tree = diagnostics.prior_tree(self.graph, self.arguments.seed)
            self.figures["prior-predictive"] = plots.predictive(tree, self.seen.response, "Simulations from the prior")
        for kind, figure in self.figures.items():
            figure.savefig(self.arguments.out / f"{kind}.png", dpi=110)
        print(f"\nSaved {len(self.figures)} plots in {self.arguments.out}")
        return int(not all(abs(row["z"]) <= diagnostics.Z_LIMIT for row in self.checks))

    def _find_noise(self):
        """Whether new measurements can be drawn from the model, and not merely from the residuals."""
        posterior = result_of(self.fit).posterior
        if not posterior.y and self.form:
            with suppress(LeftOut):
                if (sd := self.form.noise_sd(self.seen.x, self.points)) is not None:
                    # One noise value for all inputs keeps a pointwise band smooth.
                    posterior.y = lambda x, draws, rng: posterior.draw(x, draws, rng) + rng.normal(0, sd[draws, None])
        return bool(posterior.y)

    def _summarise(self, trace):
        with optional("ArviZ's summary"):
            sizes = {v.name: value.size for v, value in zip(self.graph.sampled, self.points[0])}
            if not sizes:
                raise LeftOut("Every hyperparameter is fixed, so there are no chains to summarise or plot.")
            names = [name for name, size in sizes.items() if size <= _MOST_LISTED] or list(sizes)
            found = arviz_stats.summary(trace, var_names=names, ci_prob=0.95, round_to="none")
            section("ArviZ summary", pd.DataFrame(found))
            for name in sizes.keys() - names:
                print(f"The {sizes[name]:,} values of {name} are not listed.")

    def _closed_form(self):
        if not self.form:
            return
        self.integral, answer = Integral(self.form, self.points), answer_of(self.line)
        if self.integral.is_grid:
            self.checks += diagnostics.against_grid(self.integral, self.chains)
        if answer.question.link or isinstance(answer.question.formula, Curve):
            raise LeftOut("Those of a curve, or under a link, are not linear in f.")
        exact = self.integral.coefficients(answer.of_f)
        self.columns["closed form"] = exact.summary(self.line.terms, 0.95)
        self.checks += diagnostics.against_mixture(self.line.terms, self.draws, exact)
        self.figures["exact"] = plots.exact(self.line.terms, self.draws, exact)
        names = ", ".join(variable.name for variable in self.form.hyperparameters)
        print(
            f"\nThe closed form is that of this file's model{f', with {names} {self.integral.method}' * bool(names)}."
        )

    def _fast_form(self, fast_form, table):
        if fast_form is None:
            raise LeftOut("The script names none.")
        try:
            fitted = bestline.fit(
                **table, model=fast_form, seed=self.arguments.seed, progress=False, **self.arguments.size
            )
            require_same(self.graph, self.form, fitted)
            line = fitted.project(**self.question, debias=False)
        except bestline.InputError as error:
            raise LeftOut(f"The library refuses it. {error}") from error
        print("\nThe library's fast form and this file are one model: their log densities and their f agree.")
        self.columns["fast form"] = line.summary()
        for k, term in enumerate(line.terms):
            theirs = line.draws.to_numpy()[..., k]
            (row,) = diagnostics.against(term, self.draws[..., k], theirs.mean(), error=array_stats.mcse(theirs))
            self.checks.append(row | {"quantity": f"coefficient[{term}] mean, fast form"})

    def _checks(self):
        if not self.checks:
            raise LeftOut("There is no second route to hold the draws to. Judge them by R-hat and leave-one-out.")
        table = pd.DataFrame(self.checks).set_index("quantity")
        table["ok"] = table["z"].abs() <= diagnostics.Z_LIMIT
        section("Sampled against the other routes, with z in Monte Carlo standard errors", table)

    def _leave_one_out(self):
        rng, response = np.random.default_rng(self.arguments.seed), self.seen.response
        tree = diagnostics.loo_tree(self.graph, self.form, self.points, self.chains, rng)
        loo, pit = arviz_stats.loo(tree, pointwise=True), arviz_stats.loo_pit(tree, pareto_pit=True)["y"]
        table = pd.DataFrame({"elpd ArviZ": loo.elpd_i, "PIT ArviZ": pit, "Pareto k": loo.pareto_k})
        if self.integral:
            table = table.join(self.integral.leave_one_out().add_suffix(" closed form"))
        table.index = self.seen.rows.index.rename("row")
        section("Leave-one-out, a row at a time", table.head(_MOST_LISTED))
        totals = (
            f"{name.removeprefix('elpd ')} {total:.3f}" for name, total in table.filter(like="elpd").sum().items()
        )
        print(f"elpd of all {len(table):,} rows: {', '.join(totals)}")
        if high := int(np.sum(table["Pareto k"] > loo.good_k)):
            print(f"Pareto k is above {loo.good_k:.2f} in {high:,} of them, where ArviZ's estimate is unreliable.")
        table.to_csv(self.arguments.out / "loo.csv")
        title = "Each row simulated from the others" if self.form else "Posterior predictive simulations"
        self.figures["predictive"] = plots.predictive(tree, response, title)
        self.figures["loo-pit"] = plots.loo_pit(tree, response)
        self.figures["coverage"] = plots.loo_pit(tree, response, coverage=True)
