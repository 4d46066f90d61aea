"""Rows that are not independent, although the user has not said so: copies, groups and series."""

from dataclasses import replace

import numpy as np

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.basics.threads import single_blas_thread
from bestline.data import roles
from bestline.data.candidates import POSSIBLE, Candidate, candidates
from bestline.data.copies import without_copies
from bestline.data.groupings import grouped, is_nested
from bestline.data.observations import Observations
from bestline.inference.components import Finding, MixedModel

_FEWEST_ROWS, _MOST_TESTED = 8, 20_000
# Dependence is left out if it would widen no interval by 7%.
_LEAST_INFLATION = 1.15
# Past the first size a fit with random effects is slow, so it needs clear evidence. Past the second, the user's word.
_SLOW_ROWS, _MOST_ROWS = 5_000, 50_000


@single_blas_thread
def allowing_for_dependence(data: Observations, *, takes_effects: bool) -> Observations:
    """With the groups or time that the table shows, as if they had been named; or a warning, where they cannot be."""
    if data.structure.independent:
        return data
    data = without_copies(data)
    structure = data.structure
    is_possible = takes_effects and not structure.input_errors
    is_possible &= not structure.monotone or structure.kind.keeps_direction
    findings = find_dependence(data, must_be_clear=not is_possible or len(data) > _SLOW_ROWS)
    ignored = [each for each in findings if each.candidate.is_confounded or not is_possible]
    data = replace(data, warnings=(*data.warnings, *map(_warning, ignored)))
    findings = [each for each in findings if not each.candidate.is_confounded and is_possible]
    if findings and len(data) > _MOST_ROWS and not (structure.groups or structure.time):
        raise InputError(
            f"{_described(findings[0])}. Allowing for that in {len(data):,} rows is slow, and ignoring it makes the "
            f"intervals too narrow. Give {_argument(findings[0].candidate)} to allow for it, or independent=True."
        )
    return _adopted(data, findings) if findings else data


def find_dependence(data: Observations, *, must_be_clear: bool = False) -> list[Finding]:
    """By forward selection: each is tested beside those that were declared or found before it."""
    chosen = [Candidate("groups", name, codes, 1.0) for name, codes in data.groupings.items()]
    if data.structure.time:
        chosen.append(Candidate("time", data.structure.time, data.by_row["time"], 1.0))
    listed = [each for each in candidates(data) if _can_join(each, chosen)]
    if not listed or len(data) < _FEWEST_ROWS or not np.ptp(data.y):
        return []
    tested = data.order[np.sort(some_rows(len(data), _MOST_TESTED))]
    if not np.ptp(data.x[tested], axis=0).all() or not np.ptp(data.y[tested]):
        tested = data.order

    def sampled(candidate: Candidate) -> Candidate:
        return replace(candidate, values=candidate.values[tested])

    model = MixedModel.of(data.take(tested))
    findings = list[Finding]()
    null = model.evidence(())
    for declared in chosen:
        null = model.test(sampled(declared), null).evidence
    # These are not taken up, so they must not hide the others.
    confounded = [model.test(sampled(each), null) for each in listed if each.is_confounded]
    clear = [each for each in confounded if _matters(each, POSSIBLE / len(confounded))]
    findings += sorted(clear, key=lambda each: each.chance)[:1]
    listed = [each for each in listed if not each.is_confounded]
    while listed := [each for each in listed if _can_join(each, chosen)]:
        # Candidates of one level share its false alarms.
        levels = [each.level / sum(other.level == each.level for other in listed) for each in listed]
        if must_be_clear or chosen:
            levels = [min(level, POSSIBLE / len(listed)) for level in levels]
        tests = [model.test(sampled(each), null) for each in listed]
        passed = [k for k, test in enumerate(tests) if _matters(test, levels[k])]
        if not passed:
            break
        k = max(passed, key=lambda k: tests[k].evidence.value + np.log(levels[k]))
        candidate = listed.pop(k)
        finding = tests[k]
        # What looked like shared noise may be a part of f that the first features were too coarse for.
        times = finding.candidate.values if candidate.kind == "time" else None
        if (finer := model.grown(finding, times)) is not model:
            model = finer
            null = model.evidence(null.components)
            finding = model.test(sampled(candidate), null)
        if _matters(finding, levels[k]) and (times is None or not model.is_detail_of_f(finding)):
            chosen.append(candidate)
            findings.append(finding._replace(candidate=candidate))
            null = finding.evidence
    return findings


def _matters(finding: Finding, level: float) -> bool:
    return finding.chance < level and finding.inflation > _LEAST_INFLATION


def _can_join(candidate: Candidate, chosen: list[Candidate]) -> bool:
    groupings = [each.values for each in chosen if each.kind == "groups"]
    times = [each.values for each in chosen if each.kind == "time"]
    # Groups already allow for any pattern within each of them.
    if candidate.kind == "time":
        return not chosen
    if any(each.name == candidate.name for each in chosen):
        return False
    if times:
        return not groupings and not roles.is_constant_within(times[0], candidate.values)
    is_same = any(is_nested(own, candidate.values) and is_nested(candidate.values, own) for own in groupings)
    return len(groupings) < limits.GROUPINGS and not is_same


def _described(finding: Finding) -> str:
    name = finding.candidate.name
    rows = f"Rows with the same {name}" if finding.candidate.kind == "groups" else f"Neighbouring rows along {name}"
    if finding.chance > POSSIBLE:
        return f"{rows} may share some of their noise"
    return f"{rows} share about {min(finding.share, 0.99):.0%} of their noise"


def _argument(candidate: Candidate) -> str:
    return f"{candidate.kind}={candidate.name!r}"


def _warning(finding: Finding) -> Alert:
    if finding.candidate.is_confounded:
        name = finding.candidate.name
        message = (
            f"{name} goes with both the inputs and the response, so it was taken as a property of each row, which the "
            f"answer does not adjust for. If it names subjects or sites, give {_argument(finding.candidate)} for the "
            "effects within them. To adjust for it, make it an input."
        )
        return Alert("omitted-column", message)
    message = (
        f"{_described(finding)}. This model takes them as independent, so its intervals may be far too narrow. "
        f"Give {_argument(finding.candidate)} with the default model and no argument that it refuses beside that."
    )
    return (
        Alert("clustered-rows", message) if finding.candidate.kind == "groups" else Alert("serial-correlation", message)
    )


def _adopted(data: Observations, findings: list[Finding]) -> Observations:
    structure = data.structure
    by_row = dict(data.by_row)
    labels = {each.candidate.name: each.candidate.values for each in findings if each.candidate.kind == "groups"}
    for series in (each.candidate for each in findings if each.candidate.kind == "time"):
        structure = replace(structure, time=series.name)
        by_row["time"] = series.values
    notes = [
        f"{_described(each)}, so the fit allows for it as {each.candidate.kind}={each.candidate.name!r} would. "
        f"If the rows are independent, give independent=True."
        for each in findings
    ]
    data = replace(data, by_row=by_row, remarks=(*data.remarks, *notes))
    if labels:
        structure = structure.with_groups(list(labels))
        data = grouped(data, [(name,) for name in labels], labels, "if the rows are independent, give independent=True")
    return replace(data, structure=replace(structure, has_dispersion=True))
