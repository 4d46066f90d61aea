"""Notice groups that the user has not declared: an unused column whose rows share their residuals."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.batches import chunks
from bestline.basics.threads import single_blas_thread
from bestline.data.names import matching_columns
from bestline.data.observations import Observations
from bestline.inference.result import ZooResult
from bestline.question.syntax import mentioned

# For all columns together.
_FALSE_ALARMS = 0.005
# With two labels a column is a missing input, and no sample of groups.
_FEWEST_GROUPS, _LEAST_MEAN_SIZE = 3, 1.5
# A warning is for intervals that should be at least a tenth wider.
_LEAST_INFLATION = 1.2
_MOST_COLUMNS = 200
# Whole numbers may be a measurement if this share of them occurs only once. They are then cut into this many bands.
_LONE_VALUES, _BANDS = 0.25, 8


@single_blas_thread
def with_clusters_noticed(result: ZooResult, frame: pd.DataFrame) -> ZooResult:
    """The warning joins the observations', since it is saved with them and the table is not."""
    seen = result.observations
    names = [
        seen.response,
        *mentioned(seen.response),
        *seen.names,
        *seen.structure.columns(frame.columns),
        seen.structure.time or "",
    ]
    used = {header for name in names for header in matching_columns(name, frame.columns)}
    unused = frame.loc[seen.kept, ~frame.columns.isin(used)].iloc[:, :_MOST_COLUMNS]
    candidates = (
        [] if seen.structure.groups else [(name, c) for name, v in unused.items() if (c := _codes(v, seen)) is not None]
    )
    if not candidates:
        return result
    probes = result.posterior.spread(10)
    f = np.hstack([result.posterior.pointwise(seen.x[part], probes).mean for part in chunks(len(seen))])
    # Both must agree: one wild row is no cluster, nor is a band of the input where the noise has another shape.
    scores = special.ndtri(pd.Series(seen.y - f).rank().to_numpy() / (len(seen) + 1))
    tests = (
        (*max(_shared(scores, codes), _shared(seen.y - f, codes)), name)
        for name, codes in candidates
        if not _is_measurement(unused[name], codes, scores)
    )
    chance, share, groups, name = min(tests, default=(1.0, 0.0, 0, ""))
    if chance * len(candidates) > _FALSE_ALARMS:
        return result
    message = (
        f"Rows with the same {name} share about {share:.0%} of their noise, in {groups:,} groups. This fit takes them "
        f"as independent, so its intervals may be far too narrow. If {name} names a subject, batch or site, fit with "
        f"groups={name!r}, or --groups. If it is a cause, make it an input."
    )
    return replace(result, observations=replace(seen, warnings=(*seen.warnings, Alert("clustered-rows", message))))


def _codes(cells: pd.Series, seen: Observations) -> np.ndarray | None:
    """Each row's group, or -1, if the column could name groups: measurements with decimals do not."""
    try:
        codes, labels = pd.factorize(cells.replace("", None))
    except TypeError:  # Its cells are lists, or the like.
        return None
    if not _FEWEST_GROUPS <= len(labels) <= np.sum(codes >= 0) / _LEAST_MEAN_SIZE:
        return None
    if any(re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*(?:[eE][-+]?\d+)?", str(label).strip()) for label in labels):
        return None
    # Stretches of a declared time, such as years, share noise that the fit allows for.
    is_stretches = "time" in seen.by_row and np.mean(np.diff(codes[np.argsort(seen.by_row["time"])]) == 0) > 0.5
    return None if is_stretches else codes


def _is_measurement(cells: pd.Series, codes: np.ndarray, scores: np.ndarray) -> bool:
    """Whether these are numbers that tie by chance: many occur once, and near ones share residuals as equal ones do."""
    rows = pd.DataFrame({"value": pd.to_numeric(cells, errors="coerce").astype(float), "score": scores})[codes >= 0]
    by_value = rows.groupby("value")["score"].agg(["mean", "size"])
    if rows["value"].isna().any() or len(by_value) < 2 * _BANDS or np.mean(by_value["size"] == 1) < _LONE_VALUES:
        return False
    return _shared(by_value["mean"].to_numpy(), np.arange(len(by_value)) * _BANDS // len(by_value))[0] < 0.01


def _shared(values: np.ndarray, codes: np.ndarray) -> tuple[float, float, int]:
    """One-way analysis of variance: its p-value, or 1 if the effect is slight; the shared share; and the groups."""
    values, codes = values[codes >= 0] - values[codes >= 0].mean(), codes[codes >= 0]
    sizes = np.bincount(codes)
    between, freedom = np.sum(np.bincount(codes, values) ** 2 / sizes), (len(sizes) - 1, len(values) - len(sizes))
    ratio = between / freedom[0] / max((values @ values - between) / freedom[1], 1e-300)
    typical = (len(values) - sizes @ sizes / len(values)) / freedom[0]
    share = (ratio - 1) / (ratio - 1 + typical)
    matters = 1 + (sizes @ sizes / len(values) - 1) * share > _LEAST_INFLATION
    return float(special.fdtrc(*freedom, ratio)) if matters else 1.0, share, len(sizes)
