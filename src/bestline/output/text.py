"""Answers in plain words, rounded to their uncertainty."""

import math
from typing import Any

import pandas as pd

from bestline.basics.alerts import Alert
from bestline.inference.result import Result, ZooResult
from bestline.projection.answer import Answer


def rounded(value: float, sd: float) -> str:
    """The value to the second significant digit of its sd."""
    if not math.isfinite(value):
        return "unknown"
    if not 0 < sd < math.inf:
        return f"{value:.6g}"
    place = math.floor(math.log10(max(sd, 1e-13 * abs(value)))) - 1
    value = round(value, -place) + 0.0
    if value and not (-9 < place < 6 and abs(value) > 1e-5):
        return f"{value:.{max(math.floor(math.log10(abs(value))) - place, 0)}e}"
    return f"{value:.{max(-place, 0) if place > -9 else 0}f}"


def equation(response: str, summary: pd.DataFrame) -> str:
    text = ""
    for term, row in summary.iterrows():
        number = rounded(abs(row["mean"]), row["sd"])
        sign = ("-" if row["mean"] < 0 else "") if not text else " - " if row["mean"] < 0 else " + "
        text += sign + (number if term == "Intercept" else f"{number} * {term}")
    return f"{response} = {text}"


def estimates(summary: pd.DataFrame) -> list[list[str]]:
    """For each term: its estimate, and its interval."""
    return [
        [rounded(mean, sd), f"{rounded(lower, sd)} to {rounded(upper, sd)}" if math.isfinite(sd) else "unknown"]
        for mean, sd, lower, upper in summary.to_numpy()
    ]


def side_by_side(answer: Answer, level: float) -> list[list[str]]:
    """A header, then a row per term, with least squares on the right."""
    ours, classical = estimates(answer.summary(level)), answer.least_squares
    theirs = estimates(classical.summary(level, errors="hc3")) if classical else [["unknown"] * 2] * len(ours)
    header = ["term", "bestline", f"{100 * level:g}% interval", "least squares*", f"{100 * level:g}% interval (HC3)"]
    return [header, *([term, *left, *right] for term, left, right in zip(answer.terms, ours, theirs))]


def notes(answer: Answer) -> list[str]:
    explained = answer.explained
    if explained < 0:
        fit = "The formula fits f worse than a constant would over the target."
    else:
        share = "over 99.9%" if explained > 0.999 else f"{explained:.1%}"
        fit = (
            f"The formula follows {share} of the variation of f, the mean response, over the target. "
            "That leaves out the noise: it is not R², and says nothing of how strong the relation is."
        )
    dates = [
        f"{column.name} is a date: slopes are per day, and its zero is 1970-01-01."
        for column in answer.result.observations.inputs
        if column.kind == "date"
    ]
    beyond = f"{answer.beyond_data:.0%} of the answer rests on inputs beyond the data."
    return [
        "* Least squares ignores the target: it fits the formula to the rows, wherever they fell.",
        fit,
        *([] if any(beyond[:-1] in w for w in answer.warnings) else [beyond]),
        *dates,
        *answer.result.notes,
    ]


def warning_line(warning: Alert) -> str:
    return f"Warning: {warning} [{warning.code}]"


def setting(answer: Answer) -> str:
    result = answer.result
    seed = f", with seed {result.settings.seed}" * isinstance(result, ZooResult)
    source = f"From {len(result.observations):,} rows, by {result.maker}{seed}."
    return f"Best over {answer.question.target.description}. {source}"


def describe(answer: Answer, level: float = 0.95) -> str:
    rows = side_by_side(answer, level)
    widths = [max(map(len, column)) for column in zip(*rows)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n".join(
        [
            equation(answer.result.observations.response, answer.summary(level)),
            setting(answer),
            "",
            *table,
            "",
            *notes(answer),
            *map(warning_line, answer.warnings),
        ]
    )


def records(table: pd.DataFrame) -> dict[str, Any]:
    """A table by row label, with null for what JSON cannot hold."""
    return {
        str(label): {key: float(value) if math.isfinite(value) else None for key, value in row.items()}
        for label, row in table.iterrows()
    }


def as_json(answer: Answer, level: float) -> dict[str, Any]:
    from dataclasses import asdict

    result, classical = answer.result, answer.least_squares
    return {
        "formula": answer.question.formula.text,
        "target": answer.question.target.description,
        "level": level,
        "coefficients": records(answer.summary(level)),
        "least_squares": records(classical.summary(level)) if classical else {},
        "least_squares_hc3": records(classical.summary(level, errors="hc3")) if classical else {},
        "explained": answer.explained,
        "beyond_data": answer.beyond_data,
        "warnings": answer.warnings,
        "warning_codes": [warning.code for warning in answer.warnings],
        "notes": notes(answer),
        "model": result.name,
        "rows": len(result.observations),
        "seed": result.settings.seed,
        "sampler": result.health and asdict(result.health),
    }


def describe_result(result: Result) -> str:
    observations, seed = result.observations, f", seed {result.settings.seed}" * isinstance(result, ZooResult)
    title = f"{result.name} model of {observations.response} on {', '.join(observations.names)}"
    lines = [f"{title}: {len(observations):,} rows{seed}.", *result.notes]
    return "\n".join([*lines, *map(warning_line, result.warnings)])
