"""The manual's commands, code and statements run, on the notebooks' graph. So do the notebooks."""

import ast
import re
import shlex
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import create_autospec

import nbformat
import pandas as pd
import pytest
from matplotlib import pyplot
from planted import create, labelled_by_name, purchases
from shortcuts import train_briefly

import kg_neo4j
from kg_neo4j.cli import main
from kg_neo4j.forecasting import fit
from kg_neo4j.models import MODELS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ONLY_PARSED = ("schedule", "serve", "demo", "db")
"""These never end or start a server, and have tests of their own."""
FOUND = {"1": "Queen's University", "2": "transe", "3": "Queen's University", "4": "0,new,ON,Camping"}
"""What each notebook's tables must show."""


def blocks(page):
    return re.findall(r"^```(sh|python|cypher|toml)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(script):
    """The arguments of each `kg-neo4j` line. One may go on after a backslash, or inside double quotes."""
    for line in re.findall(r"""^kg-neo4j ((?:"[^"]*"|\\\n|.)*)""", script, re.M):
        arguments = shlex.split(line.replace("\\\n", ""), comments=True)
        yield [*arguments, "--help"] if arguments[0] in ONLY_PARSED else arguments


@pytest.fixture(autouse=True)
def _brief_training(monkeypatch):
    train_briefly(monkeypatch.setattr)


@pytest.fixture
def _own_registry():
    """Forgets the models that a page registers."""
    registered = set(MODELS)
    yield
    for name in set(MODELS) - registered:
        del MODELS[name]


@pytest.mark.usefixtures("connected", "_own_registry")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_what_a_page_shows_runs(page, run, driver, cypher, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    if page.name == "forecasts.md":
        monkeypatch.setattr(fit, "WINDOW_RANGE", (2, 2))
        edges = [(*edge, {"at": time}) for *edge, time in purchases(customers=30, events=1_000).to_numpy()]
        create(driver, replace(labelled_by_name([edge[:3] for edge in edges]), edges=edges))
    else:
        kg_neo4j.load(driver, "notebooks/nodes.csv", "notebooks/edges.csv")
    names = {"driver": driver, "kg_neo4j": kg_neo4j}
    for language, text in blocks(page):
        match language:
            case "python":
                exec(text, names)
            case "cypher":
                cypher(text)
            case "toml":
                (tmp_path / "shown.toml").write_text(text)
                assert run("--config", "shown.toml", "complete", "--help").exit_code == 0
            case "sh":
                for arguments in commands(text):
                    result = run(*arguments)
                    assert result.exit_code == 0, f"{arguments}\n{result.stderr}"


def test_every_command_option_and_name_has_its_place_in_the_manual():
    commands_page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    python_page = (ROOT / "docs" / "python.md").read_text("utf-8")
    everything = " ".join(page.read_text("utf-8") for page in PAGES)
    for name, command in main.commands.items():
        assert f"| `{name}" in commands_page
        flags = [
            option.opts[0] for each in (command, *getattr(command, "commands", {}).values()) for option in each.params
        ]
        assert not [flag for flag in flags if flag.startswith("--") and flag not in everything]
    assert not [name for name in kg_neo4j.__all__ if name not in python_page]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def run_cell(code, names):
    """What a notebook would show under the cell: the value of its last line."""
    *statements, last = ast.parse(code).body
    if not isinstance(last, ast.Expr):
        return exec(code, names)
    exec(compile(ast.Module(statements), "<cell>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)


@pytest.mark.parametrize("file", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda file: file.stem)
def test_a_notebook_runs(file, driver, connection, tmp_path, monkeypatch):
    """In this process and on the tests' server: a kernel and a server of its own would take most of the time."""
    server = create_autospec(kg_neo4j.LocalServer)
    server.return_value.start.return_value = connection
    monkeypatch.setattr(kg_neo4j, "LocalServer", server)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(file.parent)
    pyplot.switch_backend("agg")
    pyplot.close("all")
    notebook = nbformat.read(file, 4)
    nbformat.validate(notebook)

    names = {}
    shown = [run_cell(cell.source, names) for cell in notebook.cells if cell.cell_type == "code"]
    tables = [value.to_csv() for value in shown if isinstance(value, pd.DataFrame)]
    assert tables
    assert pyplot.get_fignums()
    assert FOUND[file.name[0]] in "".join(tables)
    server.return_value.stop.assert_called_once()
