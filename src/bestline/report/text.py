"""Answers in plain words, rounded to their uncertainty."""

import math
from collections.abc import Sequence
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.advice import spelt
from bestline.basics.alerts import Alert
from bestline.basics.printing import printable
from bestline.data.groupings import two_level_columns
from bestline.inference.result import Result, ZooResult
from bestline.projection.answer import Answer
from bestline.projection.contrasts import ContrastAnswer
from bestline.projection.groups import GroupsAnswer
from bestline.projection.linked import LinkedAnswer
from bestline.projection.omitted import omitted_inputs
from bestline.question.curve import Curve
from bestline.question.target import OBSERVED

_MOST_NAMED, _MOST_GROUPS = 5, 60


def rounded(value: float, sd: float) -> str:
    """The value to the second significant digit of its sd."""
    if not math.isfinite(value):
        return "unknown"
    if not 0 < sd < math.inf:
        return f"{value:.6g}"
    place = math.floor(math.log10(max(sd, 1e-13 * abs(value)))) - 1
    value = round(value, -place) + 0.0
    # The sd decides where it can, so that an interval's ends are written alike.
    if value and not (-7 < place < 6 or (-9 < place < 0 and abs(value) > 1e-3)):
        return f"{value:.{max(math.floor(math.log10(abs(value))) - place, 0)}e}"
    return f"{value:.{max(-place, 0) if value or place > -7 else 0}f}"


def _precisely(value: float, sd: float) -> str:
    return rounded(value, sd) if sd > 1e-13 * abs(value) else repr(float(value))


def _overall(answer: Answer) -> Answer:
    return answer.population if isinstance(answer, GroupsAnswer) else answer


def equation(answer: Answer) -> str:
    """With the digits that it needs to evaluate well within its uncertainty. For a contrast, what it is of."""
    if isinstance(answer, GroupsAnswer):
        return f"{equation(answer.population)}, on average over groups of {answer.question.grouping}"
    response = answer.result.observations.quantity
    if isinstance(answer, ContrastAnswer):
        name, scale = answer.contrast.compared.column.name, answer.contrast.scale_name
        others = ", with the other inputs held fixed" * (
            len(answer.result.observations.inputs) > len(answer.contrast.columns)
        )
        return (
            f"The {scale} that {name} makes to {answer.contrast.subject}{others}"
            if scale == "difference"
            else (f"The {scale} between values of {name}, for {answer.contrast.subject}{others}")
        )
    answer = answer.centred
    formula = answer.question.formula
    response = f"{link.name}(E[{response}])" if (link := answer.question.link) else response
    if isinstance(formula, Curve):
        return f"{response} = {formula.written(map(_precisely, answer.typical, answer.precision))}"

    def line(terms: list[str], places: Any) -> str:
        text = ""
        for term, mean, sd in zip(terms, answer.distribution.mean[places], answer.precision[places]):
            number = _precisely(abs(mean), sd)
            sign = ("-" if mean < 0 else "") if not text else " - " if mean < 0 else " + "
            text += sign + (number if term == "Intercept" else f"{number} * {term}")
        return " + ".join([text, *(offset if offset.isidentifier() else f"({offset})" for offset in formula.offsets)])

    if not (spread := formula.spread):
        return f"{response} = {line(answer.terms, slice(None))}"
    each = zip(spread.places, spread.levels.labels)
    return f"{response} = " + "; ".join(
        f"{line(spread.plain, p)} for {spread.levels.column.name} = {label}" for p, label in each
    )


def estimates(summary: pd.DataFrame) -> list[list[str]]:
    """For each term: its estimate, and its interval."""
    if "median" in summary:
        return [_with_interval(*row) for row in summary[["median", "lower", "upper"]].to_numpy()]
    rows = []
    for mean, sd, lower, upper in summary.to_numpy():
        # A few wild draws can make the sd far larger than the interval.
        sd = min(sd, upper - lower)
        rows.append(
            [rounded(mean, sd), f"{rounded(lower, sd)} to {rounded(upper, sd)}" if math.isfinite(sd) else "unknown"]
        )
    return rows


def ratios(answer: Answer, level: float) -> list[list[str]]:
    """A header and a row per term, for an answer through a link that has more than an intercept; or else nothing."""
    if not isinstance(answer, LinkedAnswer) or not answer.ratio_name or (table := answer.ratios(level)).empty:
        return []
    rows = []
    for term, row in zip(table.index, table.to_numpy()):
        # Ends that are far apart each need digits of their own.
        cells = [rounded(value, min((row[2] - row[1]) / 4, value / 3)) for value in row]
        rows.append([term, cells[0], f"{cells[1]} to {cells[2]}"])
    return [["per unit of", answer.ratio_name, f"{100 * level:g}% interval"], *rows]


def side_by_side(answer: Answer, level: float) -> list[list[str]]:
    """A header, then a row per term, with the classical answers on the right; or a row per group."""
    if isinstance(answer, GroupsAnswer):
        return _by_group(answer, level)
    table = _by_term(answer, level)
    if isinstance(answer, ContrastAnswer) or (centred := answer.centred) is answer:
        return table
    # The equation is written about a nearer origin, and each of its numbers must be found in the table.
    is_moved = np.abs(centred.distribution.mean - answer.distribution.mean) > 0.2 * centred.distribution.sd
    pairs = zip(answer.terms, _by_term(centred, level)[1:], is_moved)
    origin = centred.question.formula.origin
    return table + [[f"{term} at {origin}", *row[1:]] for term, row, is_shown in pairs if is_shown]


def _by_group(answer: GroupsAnswer, level: float) -> list[list[str]]:
    count, terms = len(answer.each), answer.population.terms
    table = answer.summary(level)
    # A term's own rows are rounded alike.
    cells = estimates(table.assign(sd=np.repeat(np.median(table["sd"].to_numpy().reshape(-1, count), axis=1), count)))
    rows = [[label, *chain(*cells[k::count])] for k, label in enumerate(answer.question.labels[:_MOST_GROUPS])]
    more = [[f"and {count - len(rows):,} more", *["..."] * (2 * len(terms))]] * (count > len(rows))
    header = [answer.question.grouping, *chain(*([term, f"{100 * level:g}% interval"] for term in terms))]
    return [header, *rows, *more, ["average", *chain(*estimates(answer.population.summary(level)))]]


def _by_term(answer: Answer, level: float) -> list[list[str]]:
    interval = f"{100 * level:g}% interval"
    is_ratio = isinstance(answer, ContrastAnswer) and answer.contrast.is_ratio
    header = ["term", "bestline", interval]
    columns = [estimates(answer.summary(level))]
    for name, baseline in answer.baselines.items():
        header += [name, interval + (f" ({baseline.errors})" if baseline and len(header) == 3 else "")]
        table = baseline.summary(level) if baseline else None
        if table is not None and is_ratio:
            table = table.assign(median=table["mean"])
        columns.append([["unknown"] * 2] * len(answer.terms) if table is None else estimates(table))
    if isinstance(curve := answer.question.formula, Curve):
        for column, k in product(columns, curve.is_fixed.nonzero()[0]):
            column[k] = [f"{curve.point[k]:.10g}", "fixed"]
    return [header, *([term, *chain(*cells)] for term, *cells in zip(answer.terms, *columns))]


def _within_groups(answer: Answer) -> list[str]:
    data = answer.result.observations
    notes = []
    for grouping, columns in two_level_columns(data).items() if answer.debiasing else ():
        inputs = dict.fromkeys(data.layout[j][0] for j in columns)
        if names := [column.name for column in inputs if column in answer.question.formula.columns.values()]:
            notes.append(
                f"The effect of {', '.join(names)} is that within groups of {grouping}. Comparisons between groups "
                "count only as far as they agree with it, and the classical fit pools the two."
            )
    return notes


def _baseline_note(answer: Answer) -> str:
    data, _, which = answer.question.relevant
    rows = f"the {len(data):,} rows with {which}" if which else "the rows"
    if isinstance(answer, ContrastAnswer):
        model = answer.question.link.glm if answer.question.link else "line"
        note = f"The regression fits one {model} in all the inputs to {rows}. Unadjusted leaves the others out."
        note += " Both use the sampling weights." * (answer.question.target.sampling_weights is not None)
        note += " Each is unknown if the rows cannot determine all its terms." * (None in answer.baselines.values())
        note += " A regression's odds ratio is conditional, so it lies further from 1." * (
            answer.contrast.scale == "odds"
        )
    else:
        note = f"The classical fit is to {rows}, wherever they fell, and not over the target."
    return note + " It takes the inputs as exact, which flattens its slopes." * bool(data.structure.input_errors)


def _formula_notes(answer: Answer) -> list[str]:
    if isinstance(answer, ContrastAnswer):
        name = answer.contrast.compared.column.name
        return [
            f"This is an effect of {name} only if the inputs include every common cause of {name} and the response, "
            f"and none that {name} itself changes."
        ]
    if not answer.question.formula.columns:
        return ["The formula is a constant: it gives the mean of f over the target, and follows none of its variation."]
    fit = "The formula fits f worse than a constant would over the target."
    if round(explained := answer.explained, 3) >= 0:
        share = "over 99.9%" if explained > 0.999 else f"{max(explained, 0):.1%}"
        fit = f"The formula follows {share} of the variation of f over the target (not R²: it leaves out the noise)."
    return [fit]


def _omitted(answer: Answer) -> list[str]:
    if isinstance(answer, ContrastAnswer) or not (omitted := omitted_inputs(answer.question, answer.rule)):
        return []
    named = ", ".join(omitted[:_MOST_NAMED]) + f" and {len(omitted) - _MOST_NAMED} more" * (len(omitted) > _MOST_NAMED)
    return [
        f"The formula does not adjust for {named}, which it leaves out although its terms go with "
        f"{'them' if len(omitted) > 1 else 'it'}. For the difference that one input makes, ask for a contrast."
    ]


def decisions(answer: Answer) -> list[str]:
    """The notes that are particular to this answer, and so are always printed."""
    own = _overall(answer)
    question = own.question
    subset = [_baseline_note(own)] if question.relevant[2] and answer is own else []
    return [*subset, *_omitted(own), *question.formula.notes, *question.target.notes, *answer.result.decisions]


def notes(answer: Answer) -> list[str]:
    own = _overall(answer)
    target = own.question.target
    observed = (
        'The interval is for these rows\' own inputs. For the population that they sample, give over="population".'
    )
    standing = {
        "The answer is debiased: the rows' residuals correct the model's own projection.": answer.debiasing,
        "A group's own answer is partly pooled: it is drawn towards the others', the more so the fewer its rows.": (
            answer is not own or target.group
        ),
        f"{answer.beyond_data:.0%} of the answer's uncertainty lies beyond the data.": answer.beyond_data >= 0.005,
        observed: target.description == OBSERVED and answer is own,
        "The interval is for these target rows themselves, not for a population that they sample.": (
            target.description.endswith("target rows")
        ),
        "The interval includes the chance in which rows were sampled.": target.sample,
    }
    said = [_baseline_note(own)] * (answer is own) + [note for note, applies in standing.items() if applies]
    return [
        *dict.fromkeys([*said, *_within_groups(answer), *_formula_notes(own), *decisions(answer), *answer.result.notes])
    ]


def setting(answer: Answer) -> str:
    result = answer.result
    seed = f", with seed {result.settings.seed}" * isinstance(result, ZooResult)
    source = f"From {len(result.observations):,} rows, by {result.maker}{seed}."
    source += f" f depends on {', '.join(result.observations.names)}."
    verb = "Averaged" if isinstance(_overall(answer), ContrastAnswer) else "Best"
    cycles = ", without f's cycles" * (not answer.question.cycles)
    return f"{verb} over {answer.question.target.description}{cycles}. {source}"


def aligned(rows: list[list[str]]) -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )


def _with_interval(estimate: Any, lower: Any, upper: Any) -> list[str]:
    """Rounded by the interval's nearer end, which may be a date or infinite."""
    if not isinstance(estimate, float):
        shown = ["unbounded" if pd.isna(day) else str(day) for day in (estimate, lower, upper)]
    else:
        sd = min((gap / 2 for gap in (abs(estimate - lower), abs(upper - estimate)) if 0 < gap < math.inf), default=0)
        if not math.isfinite(estimate) or not sd:
            sd = min((abs(end) / 3 for end in (lower, upper) if lower < upper and 0 < abs(end) < math.inf), default=0)

        def end(value: float) -> str:
            # Ends that lie decades from the estimate need digits of their own.
            is_far = value * estimate > 0 and not 0.1 < value / estimate < 10
            return str(value) if math.isinf(value) else rounded(value, abs(value) if is_far else sd)

        shown = [rounded(estimate, sd), end(lower), end(upper)]
        if not math.isfinite(estimate) and math.isinf(lower) and math.isinf(upper):
            return ["unknown", "unknown"]
    return [shown[0], f"{shown[1]} to {shown[2]}" if shown[1] != "unknown" else "unknown"]


def derived(table: pd.DataFrame, level: float) -> list[list[str]]:
    """A header, then a row for each quantity; as are the next two."""
    rows = [
        [
            str(name),
            *_with_interval(row.median, row.lower, row.upper),
            f"undefined in {row.undefined:.1%} of draws" * bool(row.undefined),
        ]
        for name, row in zip(table.index, table.itertuples())
    ]
    return [["quantity", "estimate", f"{100 * level:g}% interval", ""], *rows]


def inverted(table: pd.DataFrame, level: float) -> list[list[str]]:
    rows = [
        [
            f"{row.reading:.10g}",
            *_with_interval(row.estimate, row.lower, row.upper),
            row.warning and f"[{row.warning.code}]",
        ]
        for row in table.itertuples()
    ]
    return [["reading", str(table.columns.name), f"{100 * level:g}% interval", ""], *rows]


def optimum(table: pd.DataFrame, level: float) -> list[list[str]]:
    rows = [
        [
            str(name),
            *([median, ""] if isinstance(median, str) else _with_interval(median, lower, upper)),
            warning and f"[{warning.code}]",
        ]
        for name, median, lower, upper, warning in table.itertuples()
    ]
    return [[f"at the {table.attrs['goal']}", "estimate", f"{100 * level:g}% interval", ""], *rows]


def components(table: pd.DataFrame, level: float) -> list[list[str]]:
    rows = [[str(name), *cells] for name, cells in zip(table.index, estimates(table))]
    return [["sd, correlation or time scale", "estimate", f"{100 * level:g}% interval"], *rows]


def suggested(table: pd.DataFrame) -> str:
    shown = table.to_string(index=False, float_format="{:.6g}".format, formatters={"narrowing": "{:.0%}".format})
    return f"Measure next, in this order. Narrowing is the expected fall in the answer's sd, so far:\n{shown}"


def footnotes(table: pd.DataFrame) -> str:
    return "".join(f"\n{warning.line}" for warning in dict.fromkeys(table["warning"]) if warning)


def simplified(table: pd.DataFrame, level: float) -> list[list[str]]:
    rows = [
        [row.formula, str(row.Index), *_with_interval(row.error, row.lower, row.upper), "chosen" * bool(row.chosen)]
        for row in table.itertuples()
    ]
    return [["formula", "size", "error", f"{100 * level:g}% interval", ""], *rows]


def remarks(warnings: Sequence[Alert], sentences: Sequence[str]) -> list[str]:
    return [*(warning.line for warning in warnings), *map(spelt, sentences)]


def describe(answer: Answer, level: float = 0.95, *, is_verbose: bool = False) -> str:
    said = notes(answer) if is_verbose else [*decisions(answer), answer.result.sampling]
    tables = [aligned(table) for table in (side_by_side(answer, level), ratios(answer, level)) if table]
    parts = [f"{equation(answer)}\n{setting(answer)}", *tables, "\n".join(remarks(answer.warnings, said))]
    return printable("\n\n".join(parts))


def describe_result(result: Result) -> str:
    observations = result.observations
    seed = f", seed {result.settings.seed}" * isinstance(result, ZooResult)
    title = f"{result.name} model of {observations.response} on {', '.join(observations.names)}"
    said = remarks(result.warnings, [*result.decisions, result.sampling])
    return printable("\n".join([f"{title}: {len(observations):,} rows{seed}.", *said]))
