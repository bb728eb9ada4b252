"""Every example in the docs, the docstrings and examples/ runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import loadstone as ls
from datasets import simulate

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_print_what_it_shows_and_its_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text()
    assert "```python" not in text, "write examples as pycon blocks, which are checked"
    source = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    assert runner.run(examples).failed == 0
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(ls.__path__, "loadstone.")]
    modules = [importlib.import_module(name) for name in names if "._core_" not in name]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_script_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_comparison_runs_on_a_users_file(tmp_path):
    np.save(tmp_path / "mine.npy", simulate(200, 12, 2))
    command = [sys.executable, ROOT / "benchmarks/compare.py", "mine.npy", "--only", "choosing"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "mine.npy: 200 x 12, 2 factors" in result.stdout, result.stderr
    assert (tmp_path / "comparison.png").exists()
