"""ArviZ's convergence diagnostics, as numbers and as sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from bestline.basics.alerts import Alert
from bestline.linalg.mixture import Mixture

SAMPLER_CODES = {"divergences", "chains-disagree", "few-draws"}
R_HAT_LIMIT = 1.01
# A hyperparameter may mix slowly with no effect on f. Past this, the chains are in different places.
R_HAT_APART = 1.1
EFFECTIVE_DRAWS_PER_CHAIN = 100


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
        return np.nan_to_num(array_stats.rhat(chains, **axes), nan=1.0), np.fmin(bulk, tail)


@dataclass(frozen=True)
class Health:
    """The worst R-hat and effective sample size over the sampled variables, with the names of those variables."""

    chains: int
    draws: int
    divergences: int
    at_max_depth: int
    r_hat: float
    r_hat_of: str
    effective_draws: float
    effective_draws_of: str

    @classmethod
    def of(cls, variables: dict[str, np.ndarray], statistics: dict[str, np.ndarray]) -> "Health":
        chains, draws = statistics["diverging"].shape
        columns = {name: values.reshape(chains, draws, -1) for name, values in variables.items()}
        names = [name for name, values in columns.items() for _ in range(values.shape[-1])]
        r_hat, effective = convergence(np.concatenate(list(columns.values()), axis=-1))
        effective = np.nan_to_num(effective)
        return cls(
            chains,
            draws,
            int(statistics["diverging"].sum()),
            int(np.sum(statistics.get("reached_max_treedepth", 0))),
            float(r_hat.max()),
            names[int(r_hat.argmax())],
            float(effective.min()),
            names[int(effective.argmin())],
        )

    @property
    def is_mixed(self) -> bool:
        return self.r_hat <= R_HAT_LIMIT and self.effective_draws >= EFFECTIVE_DRAWS_PER_CHAIN * self.chains

    def troubles(self, tolerated_divergences: float) -> list[Alert]:
        """What is wrong with the run, whatever is asked of it."""
        total, found = self.chains * self.draws, []
        if self.divergences > tolerated_divergences * total:
            message = (
                f"{self.divergences:,} of {total:,} draws diverged, so the sampler may have missed part of the "
                "posterior. Set target_accept nearer 1, or try another model."
            )
            found.append(Alert("divergences", message))
        if self.r_hat > R_HAT_APART:
            message = (
                f"The chains disagree: R-hat is {self.r_hat:#.3g} for {self.r_hat_of}. The data may allow two stories, "
                "such as a sharp feature or noise. Look at the trace plot, and raise chains so that each is weighed."
            )
            found.append(Alert("chains-disagree", message))
        return found

    def judge(self, labels: Sequence[str], distribution: Callable[[], Mixture]) -> list[Alert]:
        """Whether there are enough draws for what the user gets: quantities with a component for each draw."""
        if self.is_mixed or self.r_hat > R_HAT_APART:
            return []
        found = distribution()
        draws = np.random.default_rng(0).normal(found.means, found.scales).reshape(self.chains, self.draws, -1)
        r_hat, effective = convergence(draws)
        wanted = EFFECTIVE_DRAWS_PER_CHAIN * self.chains
        # R-hat exceeds 1 by about the chains over the effective draws, so both say how many more are needed.
        short = np.maximum(wanted / np.nan_to_num(effective, nan=wanted), (r_hat - 1) / (R_HAT_LIMIT - 1))
        if short.max() <= 1:
            return []
        k, enough = int(short.argmax()), max(2000, 1000 * ceil(3 * short.max() * self.draws / 1000))
        message = (
            f"There are only {effective[k]:.0f} effective draws of {labels[k]}, with R-hat {r_hat[k]:.3f}, so the "
            f"intervals' ends are rough. Raise draws to {enough:,}."
        )
        return [Alert("few-draws", message)]

    def describe(self, warnings: Sequence[Alert]) -> str:
        cut_short = f", {self.at_max_depth:,} at the maximum tree depth" * bool(self.at_max_depth)
        verdict, reason = "is healthy", ""
        if any(warning.code in SAMPLER_CODES for warning in warnings):
            verdict = "had trouble (see the warnings)"
        elif not self.is_mixed:
            verdict = "mixed slowly, but well enough for f"
            reason = (
                f" The usual limits are R-hat {R_HAT_LIMIT} and {EFFECTIVE_DRAWS_PER_CHAIN * self.chains:,} effective "
                "draws. The draws of f meet both, so raise draws only to study the model's own parameters."
            )
        return (
            f"The sampler {verdict}: {self.chains} chains of {self.draws:,} draws, {self.divergences:,} diverged"
            f"{cut_short}. R-hat is at most {self.r_hat:#.4g} ({self.r_hat_of}), with at least "
            f"{self.effective_draws:,.0f} effective draws ({self.effective_draws_of}).{reason}"
        )
