"""The default model's terms, for a PyMC model of the user's own."""

from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError
from bestline.data.observations import observe
from bestline.zoo import Adaptive
from bestline.zoo.default.frame import SampledFrame
from bestline.zoo.default.pilot import with_design


class Terms:
    """The terms that the default model would choose for a measured response. The manual gives each one's equations.

    Each term has a `size`, which is its number of features and may be 0. Its `weight_sd` takes its hyperparameters by
    name, as numbers or PyMC variables in your units, and gives the prior sd of each of its weights.

    Args:
        inputs: A matrix with a row for each measurement and a column for each input.
        y: The response.

    Attributes:
        input_sd: The sd of each input, or half the range of one with two values.
        line: Takes a `slope_size` for each input.
        curved: The positions of the inputs that have a trend and a smooth.
        trend: Takes a `bend_size`, `quadratic_size` and `cubic_size` for each of those.
        smooth: Takes a `smooth_slope`, `rough_slope`, `length_scale`, `curve_tilt` and `curve_power` for each of those,
            a `local_size` for each label in its `local`, and a `detail_size` for each in its `detailed`.
        interaction: Takes an `interaction_size` and `interaction_decay` for each of its `names`.
        season: Takes a `season_size` for each of its `names`.
        basis: A function from a matrix of inputs to the features: a level of 1, and then those of each term in turn.
        below: The same for what the features gain below the data's range, for each multiple of a turn there.
        above: The same above that range.
        noise_basis: The same for the columns in which the logarithm of the noise's sd is linear.
        noise_scales: The default's prior scale for the coefficient of each of those columns.
        weights: `weights(sd, noise_sd, sigma)` adds Normal(0, `sd`) weights to the current PyMC model, and returns
            them. They are sampled in coordinates that follow the noise's level and each row's sd, which changes only
            the sampler's speed.

    Raises:
        InputError: If the two do not line up, or hold anything but finite numbers that vary.

    Example:
        >>> terms = bestline.Terms([[1], [2], [3], [4], [5]], [1.1, 3.9, 9.2, 15.8, 25.1])
        >>> terms.line.size, terms.trend.size, terms.interaction.size
        (1, 4, 0)
    """

    def __init__(self, inputs: Any, y: Any) -> None:
        try:
            table = pd.DataFrame(np.asarray(inputs, float)).add_prefix("x").assign(y=np.asarray(y, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"inputs and y must be numbers, with a row of inputs for each y ({error}).") from error
        if table.isna().any(axis=None):
            raise InputError("inputs and y must have no missing value. Leave those rows out.")
        table.attrs["na_values_given"] = dict.fromkeys(table, 0)
        data = observe(table, "y")
        model = Adaptive()
        model.require_suited(data)
        self._design = model.prepare(data.sorted).design
        self._arrays = with_design(data, self._design).approximation.arrays(SampledFrame(data, self._design))
        self._curve = curve = self._design.curve
        self.line = curve.terms[1]
        self.trend = curve.trend
        self.smooth = curve.smooth
        self.interaction, self.season = curve.interaction, curve.season
        self.input_sd = curve.axes.sd
        self.curved = curve.trend.curved
        self.noise_scales = self._design.noise.scales

    def basis(self, x: np.ndarray) -> np.ndarray:
        return self._curve.features(x)

    def below(self, x: np.ndarray) -> np.ndarray:
        return self._curve.turns(x)[0]

    def above(self, x: np.ndarray) -> np.ndarray:
        return self._curve.turns(x)[1]

    def noise_basis(self, x: np.ndarray) -> np.ndarray:
        return self._design.noise.terms(self._curve, x, self.basis(x))

    def weights(self, sd: Any, noise_sd: Any, sigma: Any) -> Any:
        from bestline.zoo.default.graph import curve_weights

        unit = self._design.unit
        return unit * curve_weights(self._arrays, sd / unit, noise_sd / unit, sigma / unit)
