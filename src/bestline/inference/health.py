"""ArviZ's convergence diagnostics, as numbers and as sentences."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from bestline.basics.alerts import Alert

# The limits are those of `arviz.diagnose` and of PyMC's own checks.
R_HAT_LIMIT = 1.01
EFFECTIVE_DRAWS_PER_CHAIN = 100
_LEAST_BFMI = 0.3
_MOST_AT_MAX_DEPTH = 0.05
# Past this, more draws will hardly help: the chains are in different places.
_R_HAT_APART = 1.1


def convergence(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat, and the lesser of bulk and tail effective sample size, of draws (chain, draw, quantity)."""
    from arviz_stats.base import array_stats

    axes = {"chain_axis": 0, "draw_axis": 1}
    half = draws.shape[1] // 2
    # ArviZ wants two chains; the halves of a lone one still show drift.
    chains = draws if len(draws) > 1 else np.stack([draws[0, :half], draws[0, -half:]])
    with np.errstate(all="ignore"):
        bulk = array_stats.ess(draws, method="bulk", **axes)
        tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
        r_hat = array_stats.rhat(chains, **axes)
    # Draws that never move have no R-hat, and are worth nothing.
    is_stuck = np.isnan(r_hat)
    return r_hat, np.where(is_stuck, 0, np.nan_to_num(np.fmin(bulk, tail)))


@dataclass(frozen=True)
class Health:
    """The worst R-hat and effective sample size over the sampled variables, with the names of those variables."""

    chains: int
    draws: int
    divergences: int
    at_max_depth: int
    # None if a variable never moved.
    r_hat: float | None
    r_hat_of: str
    effective_draws: float
    effective_draws_of: str
    # The least of the chains' Bayesian fractions of missing information, if their energies were kept.
    bfmi: float | None = None

    @classmethod
    def of(cls, variables: dict[str, np.ndarray], statistics: dict[str, np.ndarray]) -> "Health":
        from arviz_stats.base import array_stats

        chains, draws = statistics["diverging"].shape
        columns = {name: values.reshape(chains, draws, -1) for name, values in variables.items()}
        names = [name for name, values in columns.items() for _ in range(values.shape[-1])]
        r_hat, effective = convergence(np.concatenate(list(columns.values()), axis=-1))
        worst = int(np.argmax(r_hat))  # A NaN comes first.
        return cls(
            chains,
            draws,
            int(statistics["diverging"].sum()),
            int(np.sum(statistics.get("reached_max_treedepth", 0))),
            float(r_hat[worst]) if np.isfinite(r_hat[worst]) else None,
            names[worst],
            float(effective.min()),
            names[int(effective.argmin())],
            float(np.min(array_stats.bfmi(statistics["energy"]))) if "energy" in statistics else None,
        )

    @property
    def warnings(self) -> list[Alert]:
        total = self.chains * self.draws
        alerts = []
        if self.divergences:
            message = (
                f"{self.divergences:,} of {total:,} draws diverged, so the sampler may have missed part of the "
                "posterior. Set target_accept nearer 1, or try another model."
            )
            alerts.append(Alert("divergences", message))
        alerts += self._mixing()
        symptoms = []
        if self.at_max_depth > _MOST_AT_MAX_DEPTH * total:
            symptoms.append(f"{self.at_max_depth:,} of {total:,} draws reached the maximum tree depth")
        if self.bfmi is not None and self.bfmi < _LEAST_BFMI:
            symptoms.append(f"a chain's E-BFMI is {self.bfmi:.2f}, below {_LEAST_BFMI}")
        if symptoms:
            message = f"The sampler explores slowly: {', and '.join(symptoms)}. Raise tune= and draws=, and compare."
            alerts.append(Alert("slow-exploration", message))
        return alerts

    def _mixing(self) -> list[Alert]:
        if self.r_hat is None:
            message = f"The chains are stuck: {self.r_hat_of} never moved, so it has no R-hat. Look at the trace plot."
            return [Alert("chains-disagree", message)]
        if self.r_hat > _R_HAT_APART:
            message = (
                f"The chains disagree: R-hat is {self.r_hat:#.3g} for {self.r_hat_of}. The data may allow two stories, "
                "such as a sharp feature or noise. Look at the trace plot, and raise chains= so that each is weighed."
            )
            return [Alert("chains-disagree", message)]
        # R-hat exceeds 1 by about the chains over the effective draws, so both say how many more are needed.
        wanted = EFFECTIVE_DRAWS_PER_CHAIN * self.chains
        shortfall = max(wanted / max(self.effective_draws, 1), (self.r_hat - 1) / (R_HAT_LIMIT - 1))
        if shortfall <= 1:
            return []
        message = (
            f"The chains are too short to show that they have converged, which needs an R-hat of at most {R_HAT_LIMIT} "
            f"and {wanted:,} effective draws. Fit with draws={1000 * ceil(2 * shortfall * self.draws / 1000)}."
        )
        return [Alert("few-draws", message)]

    def describe(self) -> str:
        verdict = "had trouble" if self.warnings else "is healthy"
        r_hat = "undefined" if self.r_hat is None else f"{self.r_hat:#.4g}"
        figures = f"{self.divergences:,} divergences, R-hat {r_hat}, {self.effective_draws:,.0f} effective draws"
        return f"The sampler {verdict}: {figures}."

    def details(self) -> str:
        verdict = "had trouble (see the warnings)" if self.warnings else "is healthy"
        cut_short = f", {self.at_max_depth:,} at the maximum tree depth" if self.at_max_depth else ""
        r_hat = "undefined" if self.r_hat is None else f"at most {self.r_hat:#.4g}"
        return (
            f"The sampler {verdict}: {self.chains} chains of {self.draws:,} draws, {self.divergences:,} diverged"
            f"{cut_short}. R-hat is {r_hat} ({self.r_hat_of}), with at least "
            f"{self.effective_draws:,.0f} effective draws ({self.effective_draws_of})."
        )
