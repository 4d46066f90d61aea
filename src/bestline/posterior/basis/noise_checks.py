"""Warn of noise that the model cannot describe: none at all, rare bursts, or wild rows."""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.batches import chunks
from bestline.families.count import Poisson
from bestline.posterior.basis.frame import ModelFrame, Point
from bestline.posterior.basis.integrated import link_at_mode
from bestline.posterior.basis.known_errors import LEAST_NOISE

# A row is a burst if chance would seldom give so large a one in the whole table, and it is this many times its mean.
_SELDOM, _BURST = 0.02, 4
# A row is discounted if it pulls at f with less than this share of what its residual would under a normal.
_DISCOUNTED, _MOST_NAMED = 0.2, 20


def noise_warnings(rows: ModelFrame, typical: Point) -> list[Alert]:
    return [*_exact(rows, typical), *_bursts(rows, typical), *_discounted(rows, typical)]


def _exact(rows: ModelFrame, typical: Point) -> list[Alert]:
    if "noise_sd" not in typical or rows.data.errors is not None or typical["noise_sd"] > LEAST_NOISE:
        return []
    message = f"The noise is at the model's floor, {LEAST_NOISE:.0e} of the response's sd: the data look exact."
    return [Alert("noise-floor", message)]


def _bursts(rows: ModelFrame, typical: Point) -> list[Alert]:
    """A few huge counts raise the fitted dispersion, so they are judged by the scatter of the other rows."""
    from scipy import stats

    if not isinstance(rows.family, Poisson) or rows.effects:
        return []
    count = rows.y * rows.size
    mean = np.concatenate([rows.family.mean(rows.take(p).curve(typical)) for p in chunks(len(rows))]) * rows.size
    is_usual = count < _BURST * mean + _BURST
    if is_usual.all():
        return []
    usual = mean * max(count[is_usual].sum(), 0.5) / mean[is_usual].sum()
    dispersion = max(np.sum(((count - usual) ** 2 - usual)[is_usual]) / np.sum(usual[is_usual] ** 2), 0.1)
    # Leaving out the largest rows understates the others' dispersion, which is doubled for that.
    chance = stats.nbinom.sf(count - 1, 0.5 / dispersion, 1 / (1 + 2 * dispersion * usual))
    is_burst = ~is_usual & (chance < _SELDOM / len(count))
    if not is_burst.any() or (share := count[is_burst].sum() / count.sum()) < 1 / np.sqrt(len(count)):
        return []
    message = (
        f"The counts come in rare bursts: {is_burst.sum():,} of {len(count):,} rows hold {share:.0%} of the total, the "
        f"largest in row {rows.data.rows.index[np.argmax(count * is_burst)]}. The mean rests on how often those "
        "happen, which so few cannot tell, so its interval may be too narrow. Add rows, or fit the bursts apart."
    )
    return [Alert("rare-bursts", message)]


def _discounted(rows: ModelFrame, typical: Point) -> list[Alert]:
    if not rows.family.is_robust:
        return []
    link = link_at_mode(rows, typical)
    misses = rows.y - link
    pulls = rows.about(link, typical).response - link
    wild = np.flatnonzero((np.abs(pulls) < _DISCOUNTED * np.abs(misses)) & ~rows.data.is_censored)
    if not len(wild):
        return []
    named = rows.data.rows.index[wild[np.argsort(-np.abs(misses[wild]))][:_MOST_NAMED]]
    listed = ", ".join(map(str, named)) + ", …" * (len(wild) > _MOST_NAMED)
    message = (
        f"{len(wild):,} of {len(rows):,} rows lay so far from f that they were discounted, the furthest first: "
        f"row{'s' * (len(wild) > 1)} {listed}. If such values are real, f is the typical response and not the mean."
    )
    return [Alert("discounted-rows", message)]
