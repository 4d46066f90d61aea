"""Answers as the records that `--json` prints."""

import json
import math
from dataclasses import asdict
from typing import Any

import pandas as pd

from bestline.projection.answer import Answer
from bestline.projection.contrasts import ContrastAnswer
from bestline.projection.linked import LinkedAnswer
from bestline.report.text import equation, notes


def records(table: pd.DataFrame) -> dict[str, Any]:
    """A table by row label, with null for what JSON cannot hold."""

    def plain(value: Any) -> str | float | None:
        if isinstance(value, str):
            return value
        return float(value) if math.isfinite(value) else None

    return {str(label): {key: plain(value) for key, value in row.items()} for label, row in table.iterrows()}


def listed(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))


def as_json(answer: Answer, level: float) -> dict[str, Any]:
    result, classical, formula = answer.result, answer.least_squares, answer.question.formula

    def baseline(method: Any) -> dict[str, Any] | None:
        return method and {"name": method.name, "errors": method.errors, "coefficients": records(method.summary(level))}

    own: dict[str, Any] = {"by": formula.spread.levels.column.name} if formula.spread else {}
    own |= {"by": answer.question.grouping} if answer.question.grouping else {}
    if isinstance(answer, ContrastAnswer):
        compared, by = answer.contrast.compared, answer.contrast.by
        own = {"input": compared.column.name, "values": compared.labels, "by": by and by.column.name}
        own |= {"scale": answer.contrast.scale, "unadjusted": baseline(answer.baselines["unadjusted"])}
    return own | {
        "formula": answer.question.formula.text,
        "equation": equation(answer),
        "target": answer.question.target.description,
        "cycles": answer.question.cycles,
        "level": level,
        "coefficients": records(answer.summary(level)),
        "least_squares": records(classical.summary(level)) if classical else {},
        "least_squares_hc3": records(classical.summary(level, errors="hc3")) if classical else {},
        "link": answer.question.link.name if answer.question.link else "identity",
        "debiased": bool(answer.debiasing),
        "ratios": records(answer.ratios(level)) if isinstance(answer, LinkedAnswer) and answer.ratio_name else {},
        "classical": baseline(answer.classical),
        "explained": answer.explained if math.isfinite(answer.explained) else None,
        "beyond_data": answer.beyond_data,
        "warnings": answer.warnings,
        "warning_codes": [warning.code for warning in answer.warnings],
        "notes": notes(answer),
        "model": result.name,
        "family": result.observations.structure.family,
        "rows": len(result.observations),
        "seed": result.settings.seed,
        "sampler": result.health and asdict(result.health),
    }
