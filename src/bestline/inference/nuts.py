"""Run nutpie's NUTS on a compiled density."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel
from tqdm import tqdm

from bestline.basics.errors import InputError
from bestline.compiling.affine import Affine
from bestline.compiling.density import Density, copy_position
from bestline.inference.result import STATISTICS, Settings

_FIRST_POINTS, _MAX_DEPTH = 50, 10
_NO_POINT = "The sampler found no point where this model can explain the data. Check fixed values and priors"


@dataclass(frozen=True)
class Run:
    """`positions` is (chains × draws, size), chain by chain; each statistic is (chains, draws)."""

    positions: np.ndarray
    statistics: dict[str, np.ndarray]

    def with_chains(self, chains: np.ndarray, other: "Run") -> "Run":
        """With those of another run in place of these `chains`."""
        positions = self.positions.reshape(*self.statistics["diverging"].shape, -1).copy()
        positions[chains] = other.positions.reshape(len(chains), *positions.shape[1:])
        statistics = {name: values.copy() for name, values in self.statistics.items()}
        for name, values in statistics.items():
            values[chains] = other.statistics[name]
        return Run(np.vstack([*positions]), statistics)


def sample(
    density: Density, settings: Settings, affine: Affine | None = None, *, cores: int, progress: bool, **options: Any
) -> Run:
    """In any `affine` coordinates, though the positions are the density's own. `options` are nutpie's."""
    chains = settings.chains
    draws = settings.draws
    tune = settings.tune or 0
    density = affine.density(density) if affine else density
    options = {"maxdepth": _MAX_DEPTH} | options
    length = len(density.start)
    size = density.kept

    def first_point(seed: int) -> np.ndarray:
        # Through this function nutpie holds the density's arrays, which other chains still read after one has failed.
        return density.start + np.random.default_rng(seed).uniform(-0.5, 0.5, length)

    # nutpie needs a gradient without zeros. It would say so while other chains still run, and they crash an exit.
    if not any(density(first_point(seed))[1].all() for seed in range(_FIRST_POINTS)):
        raise InputError(f"{_NO_POINT}.")
    model = CompiledPyMCModel(
        dims={},
        compiled_logp_func=density.function,
        compiled_expand_func=copy_position,
        initial_point_func=first_point,
        shared_data={},
        shared_var_keys={},
        user_data=density.table,
        n_expanded=size,
        shape_info=(["position"], [slice(0, size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=length,
        _shapes={"position": (size,)},
        _coords={},
    )
    with tqdm(
        total=chains * (tune + draws), desc="Sampling", unit="draw", disable=not progress, file=sys.stderr, leave=False
    ) as bar:

        def advance(states: list) -> None:
            bar.update(sum(state.finished_draws for state in states) - bar.n)

        # A blocking call would swallow Ctrl-C and return the draws so far.
        sampler = nutpie.sample(
            model,
            draws=draws,
            tune=tune,
            chains=chains,
            cores=cores,
            seed=settings.seed,
            target_accept=settings.target_accept,
            progress_bar=False,
            progress_callback=advance if progress else None,
            return_raw_trace=True,
            blocking=False,
            **options,
        )
        try:
            positions, statistics = sampler.wait().get_arrow_trace()
        except KeyboardInterrupt:
            sampler.cancel()
            raise
        except RuntimeError as error:
            with suppress(RuntimeError):
                sampler.cancel()
            raise InputError(f"{_NO_POINT} ({str(error).splitlines()[0]}).") from error
    drawn = np.vstack(
        [pyarrow.array(chain["position"]).flatten().to_numpy().reshape(-1, size)[tune:] for chain in positions]
    )
    kept = {
        ours: np.array([pyarrow.array(chain[theirs]).to_numpy(zero_copy_only=False)[tune:] for chain in statistics])
        for theirs, ours in STATISTICS.items()
    }
    # nutpie also flags a trajectory that ends at its planned integration time, which is no fault.
    kept["reached_max_treedepth"] &= kept["tree_depth"] >= options["maxdepth"]
    return Run(affine.positions(drawn) if affine else drawn, kept)
