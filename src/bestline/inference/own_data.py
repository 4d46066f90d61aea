"""How a user's PyMC model holds the table: what goes into each `pm.Data`, and the scale that it observes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from scipy.stats import rankdata

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, unknown
from bestline.data.observations import Observations
from bestline.formulas.expressions import Expression


class Holdings:
    """`maps` take the encoded inputs, with a column of ones after them, to each container's columns."""

    def __init__(self, model: Any, trace: Any, observations: Observations) -> None:
        self._model, self._trace, self._data = model, trace, observations
        self._explains = list(ancestors([*model.observed_RVs, *model.potentials]))
        self.warnings: list[Alert] = []

    def maps(self, containers: Mapping[str, str]) -> dict[str, np.ndarray]:
        """`containers` names the `pm.Data` of each input."""
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self._data.names):
            if containers[name] not in (known := [variable.name for variable in self._model.data_vars]):
                raise unknown(f"pm.Data for the input {name!r}:", containers[name], known)
            positions.setdefault(containers[name], []).append(position)
        # The model's rows are told apart by their response and their numeric inputs.
        ours, theirs = [np.zeros(len(self._data))], [np.zeros(len(self._data))]
        pairs = [(self._data.y, self._rows(self._observed(v))) for v in self._model.observed_RVs]
        for name, among in positions.items():
            if (held := self._rows(self._held(name))) is not None and held.shape[1] == len(among):
                numeric = [k for k, position in enumerate(among) if not self._data.inputs[position].levels]
                pairs += [(self._data.codes[:, among[k]], held[:, k]) for k in numeric if self._is_fitted(name)]
        for given, held in pairs:
            if held is not None and np.array_equal(np.sort(rankdata(given)), np.sort(rankdata(held))):
                ours, theirs = [*ours, rankdata(given)], [*theirs, rankdata(held)]
        keys = np.column_stack(ours), np.column_stack(theirs)
        return {name: self._map(name, among, keys) for name, among in positions.items()}

    def response_scale(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """From the one observed variable's values to the response's, if it holds the response or its column."""
        data = self._data
        observed = self._observed(self._model.observed_RVs[0]).ravel()
        scales: list[Callable[[np.ndarray], np.ndarray]] = [np.asarray]
        if data.is_transformed and len((text := Expression(data.response)).names) == 1:
            scales.append(lambda values: text.evaluate({text.names[0]: values})[0])
        return next((scale for scale in scales if _is_among(*sorted([scale(observed), data.y], key=len))), None)

    def _as_sampled(self, group: str, name: str, now: Callable[[], Any]) -> np.ndarray:
        """The trace remembers what `pm.set_data` has since replaced."""
        is_kept = group in self._trace.children and name in self._trace[group].data_vars
        return np.asarray(self._trace[group][name] if is_kept else now(), float)

    def _held(self, name: str) -> np.ndarray:
        return self._as_sampled("constant_data", name, self._model[name].get_value)

    def _observed(self, variable: Any) -> np.ndarray:
        value = self._model.rvs_to_values[variable]
        return self._as_sampled("observed_data", variable.name, lambda: value.eval(mode="FAST_COMPILE"))

    def _is_fitted(self, name: str) -> bool:
        return any(variable is self._model[name] for variable in self._explains)

    def _rows(self, values: np.ndarray) -> np.ndarray | None:
        """As a matrix with a row for each of the table's complete ones, if it has as many."""
        kept = self._data.kept
        if values.ndim in {1, 2} and kept is not None and len(values) == len(kept):
            values = values[kept]
        return values.reshape(len(values), -1) if values.ndim in {1, 2} and len(values) == len(self._data) else None

    def _copies(self, name: str) -> Iterator[np.ndarray | None]:
        """What may hold the table as this container codes it. A GP has its rows apart from its conditional's."""
        yield self._rows(self._held(name))
        for variable in [] if self._is_fitted(name) else self._explains:
            if isinstance(variable, Constant | SharedVariable):
                values = variable.data if isinstance(variable, Constant) else variable.get_value()
                yield self._rows(values.astype(float)) if isinstance(values, np.ndarray) else None

    def _map(self, name: str, positions: list[int], keys: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        data = self._data
        shape = self._model[name].get_value().shape
        columns = [data.inputs[position] for position in positions]
        encoded = [k for k, (column, _) in enumerate(data.layout) if column in columns]
        plain = np.eye(len(data.layout) + 1)[:, encoded]
        if np.array_equal(self._rows(self._held(name)), data.x[:, encoded]):  # type: ignore[arg-type]
            return plain
        if len(shape) not in {1, 2} or (shape[1] if len(shape) == 2 else 1) != len(positions):
            raise InputError(
                f"pm.Data {name!r} has shape {shape}, but inputs gives it {len(positions)} columns. "
                "It must be a vector, or a matrix with a column for each input, in their order."
            )
        copies = [copy for copy in self._copies(name) if copy is not None and copy.shape[1] == len(positions)]
        affine = np.zeros((len(plain), len(positions)))
        for k, (column, given) in enumerate(zip(columns, data.codes[:, positions].T)):
            parts = [(j, level) for j, (owner, level) in enumerate(data.layout) if owner == column]
            if column.levels:
                codes = next((c for copy in copies if (c := _codes(given, copy[:, k], keys)) is not None), None)
                is_held = codes is not None
                codes = np.arange(len(column.levels)) if codes is None else codes
                affine[-1, k] = codes[0]
                for j, level in parts:
                    affine[j, k] = codes[column.levels.index(level)] - codes[0]
            else:
                affine[parts[0][0], k] = 1
                gaps = (np.abs(np.sort(copy[:, k]) - np.sort(given)).max() for copy in copies)
                is_held = any(gap <= 1e-6 * np.abs(given).max() for gap in gaps)
            # Otherwise the answer would silently be per unit of something else, or for another category.
            if not is_held and copies and self._is_fitted(name):
                raise InputError(
                    f"pm.Data {name!r} does not hold the table's {column.name!r}. Give the model its inputs in the "
                    "table's units, and rescale them inside it. Give each category one whole number."
                )
            if not is_held and column.levels:
                message = (
                    f"The model does not hold the table's rows, so its codes for {column.name!r} are taken to count "
                    f"from 0 in this order: {', '.join(column.levels)}. Give the table that it was fitted to."
                )
                self.warnings.append(Alert("assumed-codes", message))
        return affine


def _codes(given: np.ndarray, held: np.ndarray, keys: tuple[np.ndarray, np.ndarray]) -> np.ndarray | None:
    """The model's number for each category: that of the same rows, in whatever order it has them."""
    if np.array_equal(*keys):
        keys = (np.arange(len(given))[:, None],) * 2

    def rows_of(values: np.ndarray, key: np.ndarray) -> dict[tuple, float]:
        return {tuple(sorted(map(tuple, key[values == value]))): value for value in np.unique(values)}

    count = len(np.unique(given))
    if np.any(held % 1 != 0) or len(np.unique(held)) != count:
        return None
    ours, theirs = rows_of(given, keys[0]), rows_of(held, keys[1])
    return np.array([theirs[rows] for rows in ours]) if len(ours) == count and ours.keys() == theirs.keys() else None


def _is_among(few: np.ndarray, many: np.ndarray) -> bool:
    """To the precision of a float32."""
    many = np.append(np.sort(many), np.inf)
    slack = 1e-6 * np.abs(few)
    return bool(np.all(many[np.searchsorted(many[:-1], few - slack)] <= few + slack))
