"""Run a page's examples, and put what they print into the `output` blocks that follow them."""

import io
import re
import shlex
import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pandas as pd

from bestline import cli

ROOT = Path(__file__).resolve().parents[2]
_EXAMPLE = re.compile(r"^(```(python|sh)\n(.*?)^```\n)(\n```output\n.*?^```\n)?", re.DOTALL | re.MULTILINE)


def commands(code):
    return [shlex.split(line)[1:] for line in code.splitlines() if line.startswith("bestline ")]


def has_examples(text):
    return any(language == "python" or commands(code) for _, language, code, _ in _EXAMPLE.findall(text))


def with_outputs(text, folder):
    """The examples run in `folder`, in order, and share their variables."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    variables = {}

    def run(match):
        example, language, code, has_output = match.groups()
        with redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(code, variables)
            elif any(cli.main(words) for words in commands(code)):
                raise RuntimeError(f"A command failed:\n{code}")
        shown = "\n".join(line.rstrip() for line in printed.getvalue().rstrip().splitlines())
        return example + f"\n```output\n{shown}\n```\n" * bool(has_output)

    with chdir(folder), pd.option_context("display.width", 110, "display.max_columns", 20, "display.precision", 3):
        return _EXAMPLE.sub(run, text)
