"""What the draws of a curve's coefficients leave open, and the warnings that say so."""

from dataclasses import dataclass

import numpy as np

from bestline.basics.alerts import Alert
from bestline.linalg.mixture import Censored, Empirical
from bestline.question.curve import Curve

# A coefficient is not pinned down if its interval is this many times as wide as its quartiles suggest.
_WIDER = 5
# The share of draws that must prefer another solution, or fail, before an end of a 95% interval is affected.
TAIL = 0.025


@dataclass(frozen=True)
class Identification:
    """Along `null_space` the curve stays as it is. By draw: whether the solver converged, or never left its start."""

    null_space: np.ndarray
    has_converged: np.ndarray
    is_stuck: np.ndarray

    def is_tied(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients by the coefficients, whether each can change while the curve does not."""
        with np.errstate(all="ignore"):
            parts = np.where(self.null_space == 0, 0, gradients[:, None] * self.null_space)
            return ~(np.abs(parts.sum(axis=2)) <= 1e-4 * np.abs(parts).sum(axis=2)).all(axis=1)

    def distribution(self, values: np.ndarray, is_tied: np.ndarray) -> Censored:
        """Of quantities (draws, quantities). A draw that stopped well outside the solved ones was on its way out."""
        solved = values[self.has_converged]
        stopped = values[~self.has_converged & ~self.is_stuck]
        below = above = np.ones(values.shape[1])
        if len(solved) > 2 * TAIL * len(values):
            low, high = np.quantile(np.nan_to_num(solved), [0.005, 0.995], axis=0)
            # Where a curve steepens into a step, its middle only settles at the edge of the solved ones.
            low, high = low - (high - low) / 2, high + (high - low) / 2
            below, above = (
                (out.sum(axis=0) + self.is_stuck.sum()) / len(values) for out in (stopped < low, stopped > high)
            )
        # What does not vary, as a fixed coefficient does not, is known however the solver fared.
        varies = (values != values[0]).any(axis=0) | self.is_stuck.all()
        below, above = (np.where(is_tied, 1, share * varies) for share in (below, above))
        return Censored(values, np.zeros_like(values), below=below, above=above)

    def warnings(self, curve: Curve, draws: np.ndarray) -> list[Alert]:
        alerts = []
        terms = np.array(curve.terms)
        is_tied = self.null_space.any(axis=0)
        failed = int(np.sum(~self.has_converged))
        solved = draws[self.has_converged]
        # A few that stopped among the solved ones change nothing.
        is_astray = (draws < solved.min(axis=0, initial=np.inf)) | (draws > solved.max(axis=0, initial=-np.inf))
        if failed > TAIL * len(draws) or is_astray.any() or self.is_stuck.any():
            cause = "usually because a coefficient runs off without limit"
            if self.is_stuck.sum() > failed / 2:
                cause = "because the solver could not leave its start"
            effect = "That can distort means and sds, but hardly the medians and intervals"
            if failed > TAIL * len(draws):
                effect = "An end of an interval that rests on them is infinite"
            message = (
                f"For {failed:,} of {len(draws):,} draws the curve did not converge, {cause}. They are kept where "
                f"they stopped. {effect}. Give bounds or another start, or simplify the curve."
            )
            alerts.append(Alert("curve-not-converged", message))
        lower, upper = Empirical.of(draws).interval(0.95)
        low, high = Empirical.of(draws).interval(0.5)
        # A normal's 95% interval is 2.9 times its quartiles' range.
        is_loose = (upper - lower > _WIDER * 2.9 * (high - low)) & (high > low)
        is_loose |= (failed > TAIL * len(draws)) & (high - low > np.abs(high + low) / 2)
        # A factor beside a well-known exponent can span decades, only because its input lies far from zero.
        is_loose &= bool(failed) or is_loose[~curve.is_linear].any()
        for which, reason in (
            (is_tied, "each has no effect there, or others can make up for it exactly"),
            (is_loose & ~is_tied, "values far apart fit about as well. Read the interval, not the estimate"),
        ):
            if which.any():
                message = (
                    f"The data do not pin down {', '.join(terms[which])} over this target: {reason}. "
                    "Measure where the curve bends, give bounds, or use a simpler curve."
                )
                alerts.append(Alert("not-identified", message))
        shares = np.mean(draws == curve.bounds[:, None], axis=1) * ~curve.is_fixed * ~is_tied
        for end, k in np.argwhere(shares > TAIL):
            bound = round(float(curve.bounds[end, k]), 299)  # The bound that keeps a coefficient positive reads as 0.
            message = (
                f"{terms[k]} is held at its {('lower', 'upper')[end]} bound, {bound:g}, in "
                f"{shares[end, k]:.0%} of the draws, so the bound sets that end of its interval, not the data, and "
                "the other coefficients make up for it. Widen the bound or change the curve, unless the limit is real."
            )
            alerts.append(Alert("at-bound", message))
        return alerts
