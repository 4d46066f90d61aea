import doctest
import inspect
import re
import shutil

import gallery
import interface
import nbformat
import pytest
from nbclient import NotebookClient
from regenerate import GENERATED, PAGES
from support import ROOT, SAMPLER_CODES

import bestline
from bestline.basics.codes import CODES
from examples import has_examples, with_outputs

PUBLIC = interface.public()
CALLED = [name for name, thing in PUBLIC.items() if interface.signature(thing) is not None]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in PAGES if has_examples(path.read_text())], ids=lambda path: path.name)
def test_the_examples_run_and_warn_as_shown(path, tmp_path):
    def warnings(text):
        # The sampler's own come and go with the machine's rounding.
        found = set(re.findall(r"^Warning: .*\[([\w-]+)]$", text, re.MULTILINE))
        return found - SAMPLER_CODES - {"curve-not-converged"}

    fresh = with_outputs(path.read_text(), tmp_path)
    assert "```output\n\n" not in fresh and warnings(fresh) == warnings(path.read_text())


def test_an_output_is_replaced_by_what_its_example_prints(tmp_path):
    text = "```python\nx = 2\n```\n\n```python\nprint(x + 1)\n```\n\n```output\nstale\n```\n"
    assert with_outputs(text, tmp_path) == text.replace("stale", "3")


def test_the_readmes_links_lead_somewhere():
    """`make docs` checks those of the other pages."""
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)", (ROOT / "README.md").read_text()):
        assert (ROOT / path).exists(), path
        assert not anchor or re.search(f"(?im)^#+ {anchor.replace('-', '.')}$", (ROOT / path).read_text()), anchor


def test_the_reference_is_current_and_lists_everything_public():
    assert dict(GENERATED.findall(page("reference")))["reference"].strip() == interface.reference()
    flags = re.findall(r'"(--[a-z-]+)"', (ROOT / "src" / "bestline" / "cli.py").read_text())
    assert not [name for name in [*bestline.__all__, *flags] if f"`{name}" not in page("reference")]


def test_the_gallery_has_each_scripts_current_code():
    entries = dict(GENERATED.findall(page("zoo")))
    assert entries.keys() == {path.stem for path in (ROOT / "models").glob("*.py")}
    assert not [name for name, entry in entries.items() if gallery.code(name) not in entry]


def test_every_warning_is_explained():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    codes = set(re.findall(r'Alert\(\s*"([\w-]+)"', source))
    assert codes == CODES.keys()
    assert dict(GENERATED.findall(page("troubleshooting")))["warnings"].strip() == interface.warnings()


@pytest.mark.parametrize("name", CALLED)
def test_a_docstring_is_whole(name):
    thing = PUBLIC[name]
    parts = interface.sections(thing)
    assert {each.name.strip("*") for each in parts.get("parameters", ())} == set(interface.signature(thing).parameters)
    assert "raises" in parts and ">>>" in parts["admonition"].description
    assert ("returns" in parts) == (inspect.isfunction(thing) and thing.__annotations__["return"] is not None)


def run_example(name, variables):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), variables, name, None, None)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, clear_globs=False).failed
    return example.globs


@pytest.fixture(scope="module")
def fit_and_line():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return run_example("Projection", run_example("Fit", {"bestline": bestline}))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CALLED, "InputError"])
def test_a_docstrings_example(name, fit_and_line, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_example(name, fit_and_line)


@pytest.mark.slow
def test_in_a_notebook_each_result_and_plot_shows_once():
    cells = {
        'import bestline\nfit = bestline.fit("examples/simulated_drag.csv", response="force")\nfit': "text/html",
        'line = fit.project("force ~ speed")\nline': "text/html",
        "line.comparison()": "text/html",
        "line.plot()": "image/png",
        'fit.plot("loo-pit")': "image/png",
        "import matplotlib.pyplot as plt\n_, axes = plt.subplots(1, 2)\nfit.plot(ax=axes[0])\nline.plot(ax=axes[1])": (
            "image/png"
        ),
        "fit.plot()": "image/png",
    }
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": ROOT}}).execute()
    for cell, kind in zip(notebook.cells, cells.values()):
        assert sum(kind in output.get("data", ()) for output in cell.outputs) == 1, cell.source
