"""A model script's entry in the zoo's gallery: its code, and what a run of it shows."""

import ast
import re
import subprocess
import sys

from examples import ROOT

_PLOTS = {
    "projection": "The data, f and the projection",
    "exact": "The draws' distribution beside the closed form's",
    "loo-pit": "ArviZ's LOO-PIT plot",
    "predictive": "The predictive check",
}


def code(name):
    source = (ROOT / "models" / f"{name}.py").read_text()
    build = next(node for node in ast.parse(source).body if getattr(node, "name", None) == "build")
    return f"```py\n{ast.get_source_segment(source, build)}\n```"


def entry(name, folder):
    """The script's plots are left in `folder`, under the names that the entry gives them."""
    words = [sys.executable, ROOT / "models" / f"{name}.py", "--out", folder]
    printed = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    table = re.search(r"== Projection\n.*?\n\n(.*?)\n\n", printed, re.DOTALL)[1]
    method = re.search(r"== NUTS against the closed form, (.*?)\. z", printed)[1]
    verdict = f"The check is {method}. {printed.splitlines()[-1]}"
    plots = [
        f"![{title}](figures/{file.rename(folder / f'zoo-{name}-{kind}.png').name})"
        for kind, title in _PLOTS.items()
        if (file := folder / f"{kind}.png").exists()
    ]
    table = "\n".join(line.rstrip() for line in table.splitlines())
    return "\n\n".join([code(name), f"```output\n{table}\n```", verdict, "\n".join(plots)])
