"""f on the link's scale: a list of terms, whose features stand side by side in the list's order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bestline.basics.batches import some_rows
from bestline.data.observations import Observations
from bestline.terms import smooth
from bestline.terms.axes import SAMPLE, Axes, Places
from bestline.terms.base import Additive, Spectrum, Term
from bestline.terms.continuation import Continuation
from bestline.terms.interaction import Interaction, multiplied
from bestline.terms.line import Level, Line
from bestline.terms.monotone import Monotone
from bestline.terms.season import Season
from bestline.terms.smooth import Smooth
from bestline.terms.trend import Trend


@dataclass(frozen=True)
class TermList:
    """It has one term of each kind, which may have no features. All but the level are centred by their `means`."""

    terms: tuple[Term, ...]
    means: np.ndarray
    beyond: Continuation

    @classmethod
    def of(cls, data: Observations, *, is_curved: bool) -> Self:
        """With no knots, products or seasons yet."""
        axes = Axes.of(data, is_curved=is_curved)
        curved = np.flatnonzero(axes.orders > 1)
        terms = (
            Level(axes),
            Line(axes) if is_curved else Line(axes, fade=0.0),
            Trend(axes, curved),
            Smooth(axes, curved, np.zeros((0, 4)), smooth.WIDTH, np.zeros(len(axes.labels)), data.is_blurred),
            Interaction(axes, np.zeros((0, 6))),
            Season(axes, np.zeros((0, 3))),
        )
        return cls(terms, np.zeros(1), Continuation(np.ones((2, len(axes.labels))))).centred(data.x)

    def _term(self, kind: type) -> Any:
        return next((term for term in self.terms if isinstance(term, kind)), None)

    @property
    def axes(self) -> Axes:
        return self.terms[0].axes

    @property
    def trend(self) -> Trend:
        return self._term(Trend)

    @property
    def smooth(self) -> Smooth:
        return self._term(Smooth)

    @property
    def interaction(self) -> Interaction:
        return self._term(Interaction)

    @property
    def season(self) -> Season:
        return self._term(Season)

    @property
    def monotone(self) -> Monotone | None:
        return self._term(Monotone)

    def with_term(self, new: Term) -> Self:
        """In place of the one of its kind, or else last."""
        by_kind = {type(term): term for term in (*self.terms, new)}
        return replace(self, terms=tuple(by_kind.values()))

    def grown(self, x: np.ndarray, curved: Any = None, knots: Any = (), products: Any = (), seasons: Any = ()) -> Self:
        """With other curved columns, or more knots, products or seasons, and centred anew on the rows `x`."""

        def joined(held: np.ndarray, more: Any) -> np.ndarray:
            return np.unique(np.vstack([held, *more]), axis=0)

        curved = self.trend.curved if curved is None else np.unique(curved).astype(int)
        wider = self.with_term(replace(self.trend, curved=curved))
        wider = wider.with_term(replace(self.smooth, curved=curved, knots=joined(self.smooth.knots, knots)))
        wider = wider.with_term(Interaction(self.axes, joined(self.interaction.products, products)))
        return wider.with_term(Season(self.axes, joined(self.season.cycles, seasons))).centred(x)

    def centred(self, x: np.ndarray) -> Self:
        features = replace(self, means=np.zeros(1)).features(x[some_rows(len(x), SAMPLE)])
        return replace(self, means=np.r_[0, features[:, 1:].mean(axis=0)])

    def positions(self, kind: type) -> np.ndarray:
        """Of the features of one kind of term."""
        return np.flatnonzero(np.repeat([isinstance(term, kind) for term in self.terms], self._sizes))

    @cached_property
    def _sizes(self) -> list[int]:
        return [term.size for term in self.terms]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def labels(self) -> list[str]:
        return [label for term in self.terms for label in term.labels]

    @property
    def blocks(self) -> np.ndarray:
        """For each feature, a code for its input or interaction."""
        return pd.factorize(pd.Series([str(block) for term in self.terms for block in term.blocks]))[0]

    @cached_property
    def additive_columns(self) -> np.ndarray:
        return np.concatenate([term.columns for term in self.terms if isinstance(term, Additive)])

    def additive(self, places: Places) -> np.ndarray:
        """The features of one column each, before any centring or constraint."""
        return np.hstack([term.basis(places) for term in self.terms if isinstance(term, Additive)])

    def places(self, x: np.ndarray) -> Places:
        return self.beyond.places(self.axes, np.asfortranarray(x))  # NumPy is quickest along the long axis.

    def features(self, x: np.ndarray) -> np.ndarray:
        """(points, features)"""
        places = self.places(x)
        features = np.hstack([term.basis(places) for term in self.terms])
        if monotone := self.monotone:
            is_held = np.isin(self.additive_columns, monotone.columns)
            features[:, self.positions(Additive)[is_held]] = monotone.interpolated(places)[:, is_held]
            products = self.interaction.products
            is_held = (np.isin(products[:, :3], monotone.columns) & (products[:, 3:] > 0)).any(axis=1)
            if is_held.any():
                features[:, self.positions(Interaction)[is_held]] = multiplied(
                    monotone.factors(places), products[is_held]
                )
        features -= self.means
        return features

    def turns(self, x: np.ndarray) -> np.ndarray:
        """(below or above, points, features): what the features gain beyond the data, for each multiple of a turn."""
        turns = np.zeros((2, len(x), self.size))
        additive = self.positions(Additive)
        if len(self.trend.curved):
            turns[..., additive] = self.beyond.turns(self, x)
        if self.monotone:  # Its ramps turn instead.
            turns[..., additive[np.isin(self.additive_columns, self.monotone.columns)]] = 0
        return turns

    def prior(self, pm: Any, unit: float) -> list[Spectrum]:
        """That of each term that has any features. `unit` is the size of a large change in f."""
        # One size for all of an input's curvature, so that a line stays one.
        labels = self.axes.labels_of(self.trend.curved)
        nonlinearity = pm.LogNormal("nonlinearity", np.log(unit) + self.axes.log_share - 0.6, 1.05, labels)
        return [term.prior(pm, unit, nonlinearity) for term in self.terms if term.size]

    @property
    def has_normal_weights(self) -> bool:
        """Whether their prior is Normal(0, `weight_sd`) and nothing else."""
        return not self.monotone

    @property
    def cycles(self) -> list[tuple[int, float]]:
        return self.season.lengths

    def bends(self, is_chosen: np.ndarray) -> np.ndarray:
        """The positions of the features that let f bend along the chosen columns."""
        return np.concatenate([self.positions(type(t))[is_chosen[t.columns]] for t in (self.trend, self.smooth)])
