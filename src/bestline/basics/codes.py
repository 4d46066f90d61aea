"""Every warning's stable code, with what it means and what to do. The manual's table is made from this one."""

CODES = {
    "beyond-data": (
        "Over half of a coefficient's variance, or the best setting, lies where nothing was measured",
        "Measure there (`bestline suggest`), or narrow the target. Read the interval as a guess",
    ),
    "residuals-contradict": (
        "The rows put a coefficient far from f's own, for a model or an option that leaves f uncorrected",
        "Project with `debias=True`, or fit with the default model",
    ),
    "serial-correlation": (
        "Neighbouring rows share their noise, and the model or the arguments that you chose cannot allow for that",
        "Use the default model, which does",
    ),
    "clustered-rows": (
        "The same for rows in groups. Or repeats of the same inputs share an error, and the default model has "
        "counted them as one measurement",
        "Use the default model, and give `--groups` a column that names each sample",
    ),
    "omitted-column": (
        "An unused column of labels goes with both the inputs and the response. The answer pools its labels, and is "
        "for these ones",
        "Give it as `--groups` for the effects within them, or make it an input",
    ),
    "random-walk": (
        "The series shows no clear pull back towards a line. Debiased answers allow for a long memory, and f "
        "follows the slow changes",
        "If they are noise, a fit to the series' changes is sharper",
    ),
    "rare-bursts": (
        "A few counts are far larger than the others' overdispersion explains",
        "Read the interval as too narrow. Add rows, or fit the bursts apart",
    ),
    "little-overlap": (
        "For much of a contrast's target, hardly any similar row has one of the compared values",
        "Narrow the target to where all the values occur",
    ),
    "weights-not-applied": (
        "With `debias=False` or `input_errors`, sampling weights shape the target but not the residuals",
        "Leave `debias` at its default",
    ),
    "mostly-censored": (
        "Over half of the measurements over the target would be censored, or all the rows of one category are",
        "Narrow the target, or read the answer as resting on the noise's assumed shape",
    ),
    "discounted-rows": (
        "Student t noise gave the named rows almost no weight",
        "Check them. If they are real and you want the mean, use the Gaussian family",
    ),
    "not-monotone": (
        "Without the constraint, f clearly goes the other way somewhere",
        "Check the direction, or leave `monotone` out",
    ),
    "few-groups": (
        "There are under five groups",
        "Make the column a categorical input, or accept the prior's say",
    ),
    "separation": (
        "Some terms set the successes apart from the failures, or set apart counts that are all zero",
        "Trust the sign and not the size",
    ),
    "link-out-of-range": (
        "Some draws of f have no finite coefficients under the link",
        "Narrow the target, or fit with `--family`",
    ),
    "copied-rows": (
        "Many rows are exact copies, which look like measurements without noise. If the whole table is repeated, or "
        "nearly every repeated setting has only one value, each is fitted once, and counts in the target as before",
        "Remove copies. If they are repeats of one sample or site, name it in `groups`",
    ),
    "far-out-row": (
        "One value lies over ten times the others' range from them",
        "Check that row. To discount such responses, fit with `--family student`",
    ),
    "rows-left-out": (
        "A used column has an empty cell, or NA, NaN, N/A, #N/A or null",
        "Fill the cells, or accept the loss",
    ),
    "rows-skipped": (
        "Rows that cannot be data, such as units, comments or totals, were skipped. The warning names them",
        "Check that they are what it says",
    ),
    "doubtful-rows": (
        "Rows that may be totals or comments were kept as data, since they lie among the others or you gave `--lines`",
        "Delete them if they are no data",
    ),
    "missing-value-code": (
        "A value lies apart from all the others and was fitted, since it looks like no code, leaving it out changes "
        "little, or you gave other `--na-values`",
        "Give it in `--na-values`, if it means missing",
    ),
    "assumed-codes": (
        "In `from_pymc`: the model does not hold the table's rows, so a category's codes were taken to count from"
        " 0 in its order",
        "Give the table that the model was fitted to",
    ),
    "look-alike-categories": (
        "Two groups' short labels differ only in case",
        "Spell them one way, if they are one group",
    ),
    "divergences": (
        "NUTS met a region that it could not follow",
        "`--target-accept 0.999`; the default has already tried 0.99",
    ),
    "chains-disagree": (
        "An R-hat is above 1.1, or a chain is stuck. The data may allow two stories, such as a sharp feature or noise",
        "Look at the trace plot, raise `--chains`, and measure near the feature",
    ),
    "few-draws": (
        "A hyperparameter or weight has under 100 effective draws a chain, or R-hat above 1.01",
        "Raise `--draws` to the number given",
    ),
    "slow-exploration": (
        "Over 5% of the draws reached the maximum tree depth, or a chain's E-BFMI is below 0.3",
        "Raise `--tune` and `--draws`, and see whether the answer moves",
    ),
    "prior-ignored": (
        '`method="optimize"` maximises the likelihood',
        "Use NUTS, or fix the value",
    ),
    "noise-floor": (
        "The data look free of noise",
        "Check that they are. The interval errs on the wide side",
    ),
    "coarse-basis": (
        "f has detail that a large table's inducing points cannot follow",
        "Raise `--basis-size`, or drop irrelevant inputs",
    ),
    "rough-average": (
        "f or a term varies faster than the finest quadrature",
        "Give the target as rows",
    ),
    "curve-not-converged": (
        "For some draws a curve's coefficient runs off without limit",
        "Give bounds, or use a simpler curve",
    ),
    "not-identified": (
        "The data do not pin down a curve's coefficient",
        "Measure where the curve bends, give bounds, or use a simpler curve",
    ),
    "two-solutions": (
        "Two sets of a curve's coefficients fit about as well, or two inputs give one reading",
        "Give bounds or `monotone`, to choose one",
    ),
    "at-bound": (
        "A bound holds a curve's coefficient back, so the bound sets that end of its interval",
        "Widen the bound or change the curve, unless the limit is real",
    ),
    "outside-range": (
        "A reading lies outside the calibrated range",
        "Dilute the sample, or add standards",
    ),
    "unbounded": (
        "The curve is too flat there to bound the input behind a reading",
        "Dilute the sample, or add standards",
    ),
    "no-reading": (
        "A reading is empty",
        "Fill it in",
    ),
    "cycle-moves-answer": (
        "The target covers a cycle of f unevenly, so the best slope is not the trend's",
        "For the trend, project with `cycles=False`",
    ),
    "at-edge": (
        "The best setting may be at the end of an input's measured range, where the search stops",
        "Measure beyond that end",
    ),
    "ridge": (
        "Two inputs make up for each other at the best setting",
        "Read the pair from the plot, or fix one with `at`",
    ),
    "two-peaks": (
        "The best setting may be at either of two places",
        "Measure at both",
    ),
    "flat": (
        "f changes too little along an input for the rows to say where it is best",
        "Choose that input on other grounds, or measure more",
    ),
    "unsettled-choice": (
        "More than one level of a category may be the best",
        "Measure more at the levels that the warning names",
    ),
    "high-pareto-k": (
        "In `compare`: one row or group alone decides some hyperparameter",
        "Distrust the leave-one-out figure, not the coefficients",
    ),
    "not-fitted": (
        "In `compare`: one model refused the table",
        "Read its reason",
    ),
    "checks-failed": (
        "In the report: the sampler's error exceeds its estimate",
        "Raise `--draws` and `--tune`; if it stays, try another model",
    ),
    "noise-shape": (
        "In the report: LOO-PIT fails ArviZ's uniformity test at 1%. With many rows, skewed or rounded noise is enough",
        "Trust the coefficients and f more than the band for new measurements",
    ),
    "no-residuals": (
        "In `least_squares`: there are as many terms as rows",
        "Drop terms, or add rows",
    ),
}
