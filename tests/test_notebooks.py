import json
import runpy
import tomllib
from pathlib import Path

import nbformat
import pytest

import evalkit as ek
from evalkit.cli import main

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
executed = runpy.run_path(ROOT / "notebooks" / "refresh.py")["executed"]
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture
def folder(tmp_path, monkeypatch, warm_cache):
    """The notebooks' folder as `evalkit init` leaves it, with no key."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "JUDGE_MODEL"):
        monkeypatch.delenv(name, raising=False)
    assert main(["init", str(tmp_path)]) == 0
    return tmp_path / "notebooks"


@each_notebook
def test_it_runs_with_no_key(path, folder):
    cells = executed(folder / path.name, folder).cells
    assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
    assert {file.name for file in folder.iterdir() if file.suffix != ".ipynb"} <= {"output"}


def test_the_rubric_notebook_uses_an_llm_if_one_is_named(folder, scripted_server, monkeypatch):
    server = scripted_server(lambda request: request.valid(grade=1 + request.number % 5))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("JUDGE_MODEL", "named")
    executed(folder / "4_rubrics.ipynb", folder)
    assert {request.body["model"] for request in server.requests} == {"named"}
    assert ek.Rubric.load(folder / "output" / "helpful.toml").version == 2


@each_notebook
def test_it_is_stored_with_static_outputs_and_ships_in_the_wheel(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pictures = [output.data.pop("image/png") for output in outputs if "image/png" in output.get("data", ())]
    assert pictures
    assert not [word for word in ("widget-", "/tmp/", "/home/", str(ROOT)) if word in json.dumps(notebook)]
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert f"notebooks/{path.name}" in wheel["force-include"]
