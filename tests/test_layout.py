"""Imports point down only, and heavy libraries have one home and load only when used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit as ek

PACKAGE = Path(ek.__file__).parent
# From the bottom up. A module may import its own package and those on earlier lines.
LAYERS = [
    "errors display statistics progress cache",
    "files frames concurrency agreement",
    "tables models",
    "cases",
    "judges",
    "methods agents",
    "suite",
    "engine",
    "runs",
    "results",
    "evaluation recorded",
    "analysis",
    "plot views",
    "widgets reports",
    "cli",
    "__init__ __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
HOMES = {"torch": "models", "sqlite3": "cache", "threading": "concurrency", "ipywidgets": "widgets"}


def imports():
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, [*node.module.split("."), alias.name]) for alias in node.names)


def test_imports_point_down():
    edges = {(part, path[1]) for part, path in imports() if path[0] == "evalkit" and path[1] != part}
    assert edges
    assert [(above, below) for above, below in edges if LEVEL[below] >= LEVEL[above]] == []


@pytest.mark.parametrize("library", HOMES)
def test_a_library_has_one_home(library):
    assert {part for part, path in imports() if path[0] == library} == {HOMES[library]}


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import evalkit.cli", "polars numpy"),
        (
            "import evalkit as ek, polars as pl; ek.TextSimilarity(); ek.LocalJudge();"
            "print(ek.evaluate(pl.DataFrame({'response': ['a']}), ek.KeywordMatch('a')))",
            "torch openai matplotlib pandas ipywidgets transformers",
        ),
    ],
)
def test_heavy_libraries_load_only_when_used(code, unwanted):
    check = f"{code}; import sys; print([name for name in {unwanted.split()} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).splitlines()[-1] == "[]"


def test_every_public_name_has_a_docstring():
    public = [getattr(home, name) for home in (ek, ek.plot, ek.widgets, ek.reports) for name in home.__all__]
    for item in [item for item in public if isinstance(item, type)]:
        members = (getattr(item, name) for name in vars(item) if not name.startswith("_"))
        public += [member for member in members if callable(member) and not issubclass(item, ek.Method)]
    # A dataclass with no docstring gets its signature as one.
    assert [item for item in public if not item.__doc__ or item.__doc__.startswith(f"{item.__name__}(")] == []
