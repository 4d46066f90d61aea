"""The default model against least squares, on problems whose best linear approximation is known."""

import argparse
from functools import partial

import arviz_stats
import numpy as np
import pandas as pd
from cases import all_cases, scoreboard
from study import Study, seed_from

import bestline
from bestline.output.plots.canvas import BLUE, GREEN, GREY, legend, panels


def answer(name, chains, draws, rng):
    case = all_cases().get(name) or all_cases(with_survey=True)[name]
    data = case.draw(rng)
    size = {"chains": chains, "draws": draws, "tune": draws, "cores": 1, "progress": False}
    fit = bestline.fit(data, response="y", inputs=case.inputs, seed=seed_from(rng), **size)
    projection = fit.project(case.formula, case.over)
    record = {
        "ours": projection.summary().loc[case.terms[0], ["mean", "lower", "upper"]].to_numpy(),
        "theirs": np.array(scoreboard().least_squares(case, data)),
        "warned": bool(projection.warnings),
    }
    if chains >= 4:
        r_hat = arviz_stats.rhat(projection.draws.to_dataset())["coefficients"].max()
        record["clean"] = bool(r_hat <= 1.01 and not fit.trace["sample_stats"]["diverging"].any())
    return record


def score(case, runs):
    done = runs[runs["error"].isna()]

    def measure(column):
        mean, lower, upper = np.stack(done[column]).T
        covered = np.sum((lower <= case.truth) & (case.truth <= upper)) / len(runs)
        return np.mean((mean - case.truth) ** 2), covered, np.median(upper - lower)

    (error, cover, width), (their_error, their_cover, their_width) = measure("ours"), measure("theirs")
    scores = {
        "group": case.group,
        "gain": their_error / error,
        "cover": cover,
        "hc3": their_cover,
        "width": width / their_width,
    }
    return (
        scores
        | {key: done[key].astype(float).mean() for key in ("warned", "clean") if key in done}
        | {"failed": len(runs) - len(done)}
    )


def plot(board):
    figure, (gain, cover) = panels(2, height=0.19 * len(board) + 1)
    rows = np.arange(len(board))[::-1]
    gain.barh(rows, board["gain"].clip(upper=1000) - 1, left=1, color=BLUE)
    gain.set(
        xscale="log",
        xlabel="least squares' squared error\nover bestline's (to 1,000)",
        ylim=(-1, len(board)),
        yticks=rows,
        yticklabels=board.index,
    )
    gain.axvline(1, color=GREY)
    cover.plot(board["hc3"], rows, "x", color=GREY, label="least squares, HC3")
    cover.plot(board["cover"], rows, "o", color=BLUE, label="bestline")
    cover.axvline(0.95, color=GREEN, label="nominal")
    cover.set(xlabel="coverage of 95% intervals", yticks=rows, yticklabels=[], ylim=gain.get_ylim())
    cover.grid(axis="y", alpha=0.3)
    return legend(figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--cases", default="scoreboard", help="scoreboard, further, survey, or names with commas")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--draws", type=int, default=250)
    study = Study("accuracy", parser)
    options, cases = study.options, all_cases(with_survey=study.options.cases == "survey")
    groups = ("simulated", "real") if options.cases == "scoreboard" else (f"{options.cases} ",)
    names = [name for name, case in cases.items() if case.group.startswith(groups)] or options.cases.split(",")
    scores = {}
    for name in names[:3] if study.quick else names:
        task, count = (partial(answer, name, options.chains, options.draws), 2 if study.quick else options.repeats)
        scores[name] = score(
            cases[name], study.repeat(task, count, f"{name} {options.chains}x{options.draws}", stream=name)
        )
    board = pd.DataFrame.from_dict(scores, orient="index").rename_axis("case")
    study.table("scores", board)
    study.figure("scores", plot(board))
    scoreboard().verdict(board.assign(group=board["group"].str.split().str[-1]))
