import re
import shlex
import shutil

import pytest
from support import ROOT

import bestline
from bestline import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("bestline ")]


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for command in commands(page):
        assert cli.main(shlex.split(command)[1:]) == 0
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_the_reference_lists_everything_public():
    members = [name for kind in (bestline.Fit, bestline.Projection) for name in dir(kind) if name[0] != "_"]
    flags = re.findall(r'"(--[a-z-]+)"', (ROOT / "src" / "bestline" / "cli.py").read_text())
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert not [name for name in [*bestline.__all__, *members, *flags] if f"`{name}" not in reference]
