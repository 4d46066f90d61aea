"""ArviZ's convergence diagnostics, as numbers and as sentences."""

from dataclasses import dataclass

import numpy as np

from bestline.basics.alerts import Alert

R_HAT_LIMIT = 1.01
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
    def warnings(self) -> list[Alert]:
        total, found = self.chains * self.draws, []
        if self.divergences:
            message = (
                f"{self.divergences:,} of {total:,} draws diverged, so the sampler may have missed part of the "
                "posterior. Set target_accept nearer 1, or try another model."
            )
            found.append(Alert("divergences", message))
        if self.r_hat > R_HAT_LIMIT:
            message = f"The chains disagree: R-hat is {self.r_hat:.3f} for {self.r_hat_of}. Raise draws and tune."
            found.append(Alert("chains-disagree", message))
        if self.effective_draws < EFFECTIVE_DRAWS_PER_CHAIN * self.chains:
            message = (
                f"There are only {self.effective_draws:.0f} effective draws of {self.effective_draws_of}, "
                "so the intervals' ends are rough. Raise draws."
            )
            found.append(Alert("few-draws", message))
        if self.at_max_depth > 0.01 * total:
            message = f"{self.at_max_depth:,} of {total:,} draws hit the maximum tree depth. Raise tune."
            found.append(Alert("tree-depth", message))
        return found

    def __str__(self) -> str:
        verdict = "had trouble (see the warnings)" if self.warnings else "is healthy"
        return (
            f"The sampler {verdict}: {self.chains} chains of {self.draws:,} draws, {self.divergences:,} divergences, "
            f"R-hat at most {self.r_hat:.3f}, at least {self.effective_draws:,.0f} effective draws."
        )
