"""Rewrite the manual's printed outputs, figures, gallery and reference from the code."""

import argparse
import re
import tempfile
from pathlib import Path

import gallery
import interface
import matplotlib
from PIL import Image

from examples import ROOT, has_examples, with_outputs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GENERATED = re.compile(r"^<!-- generated: (\w+) -->\n(.*?)^<!-- end -->\n", re.DOTALL | re.MULTILINE)


def keep_figures(text, folder):
    """Those that the text shows and the folder has. Few colours keep them small."""
    for name in re.findall(r"figures/([\w-]+\.png)", text):
        if (folder / name).exists():
            Image.open(folder / name).convert("RGB").quantize(128).save(ROOT / "docs/figures" / name, optimize=True)


def generated(name):
    with tempfile.TemporaryDirectory() as folder:
        tables = {"reference": interface.reference, "warnings": interface.warnings}
        text = tables[name]() if name in tables else gallery.entry(name, Path(folder))
        keep_figures(text, Path(folder))
    return f"<!-- generated: {name} -->\n\n{text}\n\n<!-- end -->\n"


def regenerate(page, wanted):
    if has_examples(page.read_text()) and wanted(page.stem):
        with tempfile.TemporaryDirectory() as folder:
            page.write_text(text := with_outputs(page.read_text(), Path(folder)))
            keep_figures(text, Path(folder))
    for name, _ in GENERATED.findall(page.read_text()):
        if wanted(page.stem) or wanted(name):
            part = generated(name)
            page.write_text(GENERATED.sub(lambda m, n=name, new=part: new if m[1] == n else m[0], page.read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="pages, or scripts of the gallery, without suffix (default: all)")
    names = parser.parse_args().names
    matplotlib.use("Agg")
    for each in PAGES:
        regenerate(each, lambda name: not names or name in names)
