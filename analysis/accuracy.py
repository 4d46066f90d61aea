"""The default model beside least squares and a projected scikit-learn GP, on problems whose best slope is known."""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from cases import cases_of
from scipy.linalg import cho_solve
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, WhiteKernel
from study import Study, seed_from

import bestline
from bestline.report.plots.canvas import BLUE, GREY, legend, panels

METHODS = ("bestline", "stock GP", "least squares")


def stock_gp(data, points):
    """scikit-learn's GP, with a line and a smooth part at their most likely sizes, projected over the target."""
    centre, scale = data.mean(), data.std()
    x, y = ((data - centre) / scale).to_numpy().T
    kernel = 1.0 * DotProduct() + 1.0 * RBF(1.0, (0.05, 100)) + WhiteKernel(0.3, (1e-10, 10))
    with warnings.catch_warnings(action="ignore"):
        gp = GaussianProcessRegressor(kernel).fit(x[:, None], y)
    at, counts = np.unique(points, return_counts=True)
    row = scale["y"] * counts * (at - points.mean()) / (len(points) * points.var())
    # The slope is a weighted sum of f, so the kernel is summed in blocks, without its white part.
    at, signal = (at[:, None] - centre["x"]) / scale["x"], gp.kernel_.k1
    cross = row @ signal(at, gp.X_train_)
    prior = sum(row[k : k + 500] @ signal(at[k : k + 500], at) @ row for k in range(0, len(at), 500))
    slope, half = cross @ gp.alpha_, 1.96 * np.sqrt(max(prior - cross @ cho_solve((gp.L_, True), cross), 0))
    return slope, slope - half, slope + half


def answers(kind, name, chains, draws, rng):
    case = cases_of(kind)[name]
    data, ends = case.draw(rng), ["mean", "lower", "upper"]
    size = {"chains": chains, "draws": draws, "tune": min(draws, 500), "cores": 1, "progress": False}
    line = bestline.fit(data, response="y", seed=seed_from(rng), **size).project("y ~ x", case.target)
    return {
        "bestline": line.summary().loc["x", ends].to_numpy(),
        "stock GP": np.array(stock_gp(data, case.points)),
        "least squares": line.least_squares.summary(errors="hc3").loc["x", ends].to_numpy(),
        # Short chains would always warn.
        "warned": "sampler is healthy" not in repr(line) if draws >= 1000 else np.nan,
    }


def score(case, runs):
    """By method. A failed fit is a miss. The interval score is the width plus 40 times any miss."""
    done, rows = runs[runs["error"].isna()], {}
    for method in METHODS:
        mean, lower, upper = np.array(list(done[method]), float).reshape(-1, 3).T
        miss, width = np.maximum(lower - case.slope, case.slope - upper).clip(0), upper - lower
        rows[method] = {
            "error": np.mean((mean - case.slope) ** 2),
            "score": np.mean(width + 40 * miss),
            "coverage": np.sum(miss == 0) / len(runs),
            "gross": np.sum(miss > width) / len(runs),
            "warned": done["warned"].astype(float).mean() * (method == "bestline"),
            "failed": len(runs) - len(done),
        }
    table = pd.DataFrame(rows).T
    gains = np.log((table.loc["least squares"] / table)[["error", "score"]].clip(0.01, 100))
    return table.assign(log_gain=gains["error"], log_score=gains["score"], group=case.group)


def summary(board, by):
    groups = board.groupby([*by, "method"], sort=False)
    table = np.exp(groups[["log_gain", "log_score"]].mean()).set_axis(["gain", "score gain"], axis=1)
    counts = {"cases": groups.size(), "failed": groups["failed"].sum()}
    return table.join(groups[["coverage", "gross", "warned"]].mean()).assign(**counts)


def plot(board):
    figure, axes = panels(2)
    for axis, column, label in zip(axes, ("log_gain", "log_score"), ("squared error", "interval score")):
        for method, colour in (("bestline", BLUE), ("stock GP", GREY)):
            axis.ecdf(np.exp(board[column].xs(method, level="method").dropna()), color=colour, label=method)
        axis.axvline(1, color="black", linewidth=0.8)
        axis.set(xscale="log", xlabel=f"least squares' {label} over the method's", ylabel="share of cases below")
    return legend(figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--cases", choices=["survey", "curves"], default="survey")
    parser.add_argument("--repeats", type=int, help="default: 5 for the survey, and 40 for the curves")
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--draws", type=int, default=250)
    study = Study("accuracy", parser)
    options, scores = study.options, {}
    repeats = 2 if study.quick else options.repeats or {"survey": 5, "curves": 40}[options.cases]
    for name, case in list(cases_of(options.cases).items())[: 3 if study.quick else None]:
        task = partial(answers, options.cases, name, options.chains, options.draws)
        scores[name] = score(case, study.repeat(task, repeats, f"{name} {options.chains}x{options.draws}", stream=name))
    board = pd.concat(scores, names=["case", "method"])
    board.to_csv(study.out / f"{options.cases}-cases.csv")
    study.table(f"{options.cases}-groups", summary(board, ["group"]))
    study.table(f"{options.cases}-overall", summary(board, []))
    study.figure(options.cases, plot(board))
