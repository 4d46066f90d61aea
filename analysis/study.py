"""What every study script shares: its options, its repetitions and its output folder."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bestline.basics.runner import Task, repeat

# The benchmark problems are the model scripts' own.
sys.path.append(str(Path(__file__).resolve().parents[1] / "models"))


class Study:
    def __init__(self, name: str, parser: argparse.ArgumentParser | None = None) -> None:
        parser = parser or argparse.ArgumentParser()
        parser.description = sys.modules["__main__"].__doc__
        parser.add_argument("--quick", action="store_true", help="a few repetitions, to see that it runs")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--out", type=Path, default=Path("out") / name, help="a rerun resumes from this folder")
        parser.add_argument("--workers", type=int, help="default: one per core")
        parser.add_argument("--scheduler", help="the address of a Dask scheduler")
        self.options = parser.parse_args()
        self.quick, self.seed, self.out = self.options.quick, self.options.seed, self.options.out
        self.out.mkdir(parents=True, exist_ok=True)

    def running(self, name: str) -> dict[str, Any]:
        """The runner's options for one part of the study."""
        file = f"{name.replace('/', '-').replace(' ', '-')}-seed{self.seed}{'-quick' * self.quick}.jsonl"
        options = {"seed": self.seed, "workers": self.options.workers, "scheduler": self.options.scheduler}
        return options | {"checkpoint": self.out / "repetitions" / file}

    def repeat(
        self, task: Task, count: int, name: str, *, stream: str | None = None, settings: Any = None
    ) -> pd.DataFrame:
        """Parts with one `stream` see the same random numbers, and so the same data sets."""
        return repeat(task, count, name=stream or name, settings=settings, **self.running(name))

    def table(self, name: str, table: pd.DataFrame) -> None:
        table.to_csv(self.out / f"{name}.csv")
        print(f"\n{name}\n{table.to_string(float_format='{:.4g}'.format)}")

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=100)


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def ratio_interval(above: np.ndarray, below: np.ndarray) -> tuple[float, float]:
    """A 95% bootstrap interval for the ratio of two paired means."""
    picks = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    low, high = np.quantile(above[picks].mean(axis=1) / below[picks].mean(axis=1), [0.025, 0.975])
    return low, high
