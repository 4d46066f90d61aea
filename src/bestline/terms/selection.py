"""Which features the curve gets: as many as are affordable at first, and then those that a pilot's residuals ask for.

Every feature that is chosen is still shrunk by its prior. Choosing only keeps the sampler from paying for idle ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations, product
from math import comb
from typing import NamedTuple

import numpy as np

from bestline.data.observations import Observations
from bestline.data.seasons import find_waves
from bestline.linalg.covariance import Covariance
from bestline.terms.interaction import multiplied
from bestline.terms.term_list import TermList

# A gradient costs the cube of the features.
MOST_FEATURES = 250
# By the number of curved inputs, the coarsest and finest resolution that each has from the start.
_RESOLUTIONS = {1: (0, 4), 2: (1, 3), 3: (1, 3), 4: (1, 2), 5: (1, 2), 6: (1, 2)}
_FIRST_PRODUCTS = 40
# Of more inputs than this, those that bend most are curved from the start, and the others once they show a bend.
_FIRST_CURVED = 8
# An interaction's products come in tiers, by how far their orders together exceed those of lines.
_TIERS = (0, 1, 3, 5, 7, 10)
# Interactions that are tested in full, in each round.
_SHORTLIST = 8
# The log Bayes factor that a block needs, beyond the log of the number of its kind.
_EVIDENCE = 2.0
# How often noise may give f a season.
_FALSE_SEASONS = 0.001
# In sds. A wild row is cut back to this, so that it alone asks for nothing.
_WILDEST = 2.5


class _Block(NamedTuple):
    """Features that are tested together: the `tested` rows of a `table`, which bring the `added` ones."""

    table: str
    tested: np.ndarray
    added: np.ndarray
    candidates: int


def _grid(column: int, resolutions: range, *, is_detail: bool = False) -> np.ndarray:
    """Coarse resolutions have a knot past each end, which lets a precise curve run on."""
    rows = [(column, r, k, is_detail) for r in resolutions for k in range(-(r < 4), 2**r + 1 + (r < 4))]
    return np.reshape(rows, (-1, 4)).astype(float)


def _products(curve: TermList, inputs: tuple[int, ...], tier: int) -> np.ndarray:
    factors = [
        [
            (j, order)
            for j in np.flatnonzero(curve.axes.owner == i)
            for order in range(1, min(int(curve.axes.orders[j]), tier + 1) + 1)
        ]
        for i in inputs
    ]
    rows = [(*picks, (0, 0))[:3] for picks in product(*factors) if sum(order - 1 for _, order in picks) <= tier]
    return np.array(rows).transpose(0, 2, 1).reshape(-1, 6).astype(float)


def finest_resolutions(x: np.ndarray) -> np.ndarray:
    """For each column: no finer than two knots to a value."""
    return np.array([min(int(np.log2(2 * len(np.unique(values)))), 10) for values in x.T])


def with_seasons(curve: TermList, data: Observations, y: np.ndarray) -> TermList:
    """With those that were given, and along each curved column any others that the rows show."""
    warping, searched = curve.axes.warping, curve.trend.curved
    shares = warping.share(data.x)
    lines = shares - shares.mean(axis=0)
    slopes = np.linalg.lstsq(lines.T @ lines, y @ lines)[0]
    rest = y - lines @ slopes
    if rest.std() < 1e-9 * y.std():  # Rounding has cycles of its own.
        searched = searched[:0]
    seasons = []
    for j, label in enumerate(curve.axes.labels):
        periods = [period / (warping.high - warping.low)[j] for period in data.structure.periods.get(label, ())]
        chance = _FALSE_SEASONS / len(searched) if j in searched else 0
        seasons += [
            (j, round(frequency, 6), order) for frequency, order in find_waves(shares[:, j], rest, periods, chance)
        ]
    return curve.grown(data.x, seasons=seasons) if seasons else curve


def first_features(curve: TermList, x: np.ndarray, y: np.ndarray, finest: np.ndarray, most: int) -> TermList:
    """`finest` limits each column's resolution."""
    coarsest, usual = _RESOLUTIONS.get(len(curve.trend.curved), (1, 0))
    if len(curve.trend.curved) > _FIRST_CURVED:
        lines = np.linalg.qr(np.column_stack([np.ones(len(x)), curve.additive(curve.places(x))[:, : x.shape[1]]]))[0]
        rest = y - lines @ (y @ lines)
        bending = _bending(curve, x, lambda values: values, lines, rest / rest.std().clip(1e-300))
        first = np.argsort(-bending.round(6), kind="stable")[:_FIRST_CURVED]
        curve = curve.grown(x, curved=first)
    # About one knot to a value. Finer ones would only swell the band between values, unless the rows ask for them.
    finest = np.minimum(finest, [round(np.log2(len(np.unique(values)))) for values in x.T])
    knots, products = np.zeros((0, 4)), np.zeros((0, 6))
    for top in range(usual, coarsest - 1, -1):
        knots = np.vstack([_grid(j, range(coarsest, min(top, finest[j]) + 1)) for j in curve.trend.curved])
        if curve.size + len(knots) <= most:
            break
    # All pairs, the smallest first, so that a large category cannot crowd out the others.
    pairs = list(combinations(range(int(curve.axes.owner.max()) + 1), 2))
    room = min(_FIRST_PRODUCTS, most - curve.size - len(knots))
    for tier in _TIERS[:3] if len(pairs) <= room else ():
        blocks = [_products(curve, pair, tier) for pair in pairs]
        for size in sorted({len(block) for block in blocks}):
            wider = np.unique(np.vstack([products, *(block for block in blocks if len(block) == size)]), axis=0)
            products = wider if len(wider) <= room else products
    return curve.grown(x, knots=knots, products=products)


def _evidence(score: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The log Bayes factor of features on the last axis, as if orthogonal, under the best of some shared priors."""
    ratios = 4.0 ** np.arange(-1, 9)[:, None] * (information / information.max(axis=-1, keepdims=True))[..., None, :]
    return np.sum((score**2 / information)[..., None, :] * ratios / (1 + ratios) - np.log1p(ratios), -1).max(-1) / 2


def _bending(curve: TermList, x: np.ndarray, whiten: Callable, span: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """By column, the log Bayes factor of a curve along it, beside the features that have this orthonormal `span`."""
    evidence = np.full(x.shape[1], -np.inf)
    polynomials = curve.axes.polynomials(x, 5)
    for j in np.flatnonzero(curve.axes.orders > 1):
        values = whiten(polynomials[:, j, 1 : 1 + int(curve.axes.orders[j])])
        information = np.sum(values**2, axis=0) - np.sum((span.T @ values) ** 2, axis=0)
        is_new = information > 1e-6 * information.max()
        evidence[j] = _evidence((residuals @ values)[is_new], information[is_new]) if is_new.any() else -np.inf
    return evidence


def _without(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    held = set(map(tuple, known))
    return rows[[tuple(row) not in held for row in rows]] if len(rows) else rows


def _finer(curve: TermList, finest: np.ndarray) -> Iterator[_Block]:
    """For each input, each finer resolution as a whole. A coarse one brings the next too."""
    for j in curve.trend.curved:
        top = curve.smooth.finest(j)
        for r in range(top + 1, min(top + 3, finest[j]) + 1):
            yield _Block(
                "knots",
                _grid(j, range(r, r + 1)),
                _grid(j, range(top + 1, r + 1 + (r < 4))),
                3 * len(curve.trend.curved),
            )


def _interactions(
    curve: TermList, polynomials: np.ndarray, scores: np.ndarray, precision: np.ndarray
) -> Iterator[_Block]:
    """The next tiers of those that f has, and of the pairs and triples that a quick screen finds likeliest."""
    columns, orders = np.nonzero(np.arange(2) < curve.axes.orders[:, None])
    low = polynomials[:, columns, orders + 1]
    lines = polynomials[:, :, 1]
    owner = curve.axes.owner.astype(int)
    inputs = owner.max() + 1
    held = set(curve.interaction.blocks)

    def screen(left: np.ndarray, owners: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
        """By pair of inputs: the sum of their products' squared z, less what chance gives."""
        z = (left.T * (scores * factor) @ left) ** 2 / (left.T**2 * (precision * factor**2) @ left**2).clip(1e-300)
        members = np.eye(inputs)[owners]
        return members.T @ (z - 1.5) @ members

    def shortlist(by_pair: np.ndarray, *first: int) -> dict[tuple[int, ...], float]:
        """The best of the pairs that come after the `first` input, if any."""
        pairs = np.transpose(np.triu_indices(inputs, 1))
        pairs = pairs[pairs[:, 0] > max(first, default=-1)]
        best = np.argsort(-by_pair[*pairs.T], kind="stable")[: _SHORTLIST + len(held)]
        return {(*first, i, j): by_pair[i, j] for i, j in pairs[best].tolist()}

    screened = shortlist(screen(low, owner[columns], 1.0))
    for i in range(inputs - 2):
        by_pair = np.sum([screen(lines[:, owner > i], owner[owner > i], line) for line in lines.T[owner == i]], axis=0)
        screened |= shortlist(by_pair, i)
    likeliest = sorted(screened.keys() - held, key=lambda term: -screened[term])[:_SHORTLIST]
    for term in [*sorted(held), *likeliest]:
        candidates = 2 * comb(inputs, len(term))
        tested = curve.interaction.products
        count = 0
        for tier, following in zip(_TIERS, _TIERS[1:] + _TIERS[-1:]):
            new = _without(_products(curve, term, tier), tested)
            if len(new) and (count := count + 1) <= 2 + (term not in held):
                yield _Block("products", new, _products(curve, term, following if len(new) < 12 else tier), candidates)
                tested = np.vstack([tested, new])


def _own_lines(curve: TermList) -> Iterator[_Block]:
    """For each two-valued input, its products with all lines. Each may be faint where together they are plain."""
    owner = curve.axes.owner
    inputs = range(owner.max() + 1)
    two_valued = [i for i in inputs if curve.axes.orders[owner == i].sum() == 1]
    for i in two_valued:
        products = np.vstack([_products(curve, (min(i, k), max(i, k)), 0) for k in inputs if k != i])
        if len(new := _without(products, curve.interaction.products)):
            yield _Block("products", new, new, len(two_valued))


def more_features(
    curve: TermList,
    x: np.ndarray,
    features: np.ndarray,
    sd: np.ndarray,
    working: np.ndarray,
    covariance: Covariance,
    finest: np.ndarray,
    most: int,
) -> TermList:
    """By score tests on the `working` response, which has this `covariance` about features × Normal(0, `sd`)."""
    from scipy.linalg import qr

    whitened = covariance.whiten(np.column_stack([features * sd, working]))
    span = qr(np.vstack([whitened[:, :-1], np.eye(len(sd))]), mode="economic", check_finite=False)[0][: len(whitened)]
    residuals = (whitened[:, -1] - span @ (whitened[:, -1] @ span)).clip(-_WILDEST, _WILDEST)
    places = curve.places(x)
    polynomials = curve.axes.polynomials(x)
    blocks = [*_finer(curve, finest)]
    if curve.axes.owner.max() > 0:
        blocks += _own_lines(curve)
        blocks += _interactions(
            curve, polynomials, residuals[: len(x)] / covariance.variance**0.5, 1 / covariance.variance
        )
    scored = []
    for block in blocks:
        if block.table == "knots":
            values = covariance.whiten(replace(curve.smooth, knots=block.tested).basis(places))
        else:
            values = covariance.whiten(multiplied(polynomials, block.tested))
        whole = np.sum(values**2, axis=0)
        score = residuals @ values
        # What the curve's own features could follow says nothing of these. Clipping has undone that for the score.
        information = np.maximum(whole - np.sum((span.T @ values) ** 2, axis=0), 1e-9 * whole.max() + 1e-300)
        score -= (residuals @ span) @ (span.T @ values) * (np.abs(residuals).max() == _WILDEST)
        each = _evidence(score[:, None], information[:, None]) - np.log(block.candidates * len(score))
        scored.append((_evidence(score, information) - np.log(block.candidates), each, block))
    room = most - curve.size
    more = {"knots": curve.smooth.knots, "products": curve.interaction.products}
    refined = set[float]()
    # The strongest pattern leaks into the others' scores, so weak ones wait for a later round.
    least = max([_EVIDENCE, *(max(whole, each.max()) / 8 for whole, each, _ in scored)])
    for whole, each, block in sorted(scored, key=lambda item: -max(item[0], item[1].max())):
        standing = block.tested[np.argsort(-each)[: np.sum(each > least)]]
        choices = [block.added, block.tested] if whole > least else []
        if block.table == "knots":
            # One resolution a round, since each can stand in for its neighbours.
            if block.tested[0, 0] in refined:
                continue
            near = np.abs(block.tested[:, None, 2] - standing[:, 2]).min(axis=1, initial=np.inf) <= 2
            is_local = 0 < near.mean() < 0.5
            standing = block.tested[near] + [0, 0, 0, 1]
            choices = [] if is_local else choices[:1]
        for choice in (*choices, standing[: room // 2]):
            if 0 < len(new := _without(choice, more[block.table])) <= room:
                more[block.table] = np.vstack([more[block.table], new])
                room = room - len(new)
                refined |= {new[0, 0]} if block.table == "knots" else set()
                break
    bent = np.zeros(0, int)
    if (is_straight := (curve.axes.orders > 1) & ~np.isin(np.arange(x.shape[1]), curve.trend.curved)).any():
        # A line stays one under its prior, so little evidence is asked for.
        bending = np.where(is_straight, _bending(curve, x, covariance.whiten, span, residuals), -np.inf)
        bent = np.argsort(-bending)[: min(np.sum(bending > least), room // 4)]
    if room == most - curve.size and not len(bent):
        return curve
    return curve.grown(x, [*curve.trend.curved, *bent], **more)
