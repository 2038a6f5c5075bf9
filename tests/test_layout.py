"""Imports point down the layers of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import scorefleet

ROOT = Path(__file__).parents[1]
LAYERS = """
    __main__ cli __init__ training sweep verify report api runtime storage stats presets datasets metrics models text
    inputs options notes hashing files columns errors
""".split()


def imported(source):
    """The full name of everything that is imported, at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layers_of(source):
    for package, name, *_ in (f"{name}.__init__".split(".") for name in imported(source)):
        if package == "scorefleet" and name != "__version__":
            yield "__init__" if name in scorefleet.__all__ else name


@pytest.mark.parametrize(
    ("source", "layer"),
    [
        ("from scorefleet import api", "api"),
        ("from scorefleet import Scorer", "__init__"),
        ("import scorefleet", "__init__"),
        ("import scorefleet.cli.app as app", "cli"),
        ("def late():\n    from scorefleet.storage.store import Store", "storage"),
    ],
)
def test_every_form_of_import_is_seen(source, layer):
    assert list(layers_of(source)) == [layer]


def test_imports_point_one_way():
    upward = []
    for file in ROOT.glob("engine/scorefleet/**/*.py"):
        own = file.relative_to(ROOT / "engine/scorefleet").parts[0].removesuffix(".py")
        upward += [(file, layer) for layer in layers_of(file.read_text()) if LAYERS.index(layer) < LAYERS.index(own)]
    assert upward == []


@pytest.mark.parametrize(
    ("files", "forbidden"),
    [("kernels/**/*.py", {"scorefleet", "ray", "pyarrow"}), ("fixtures/*.py", {"benchmarks"})],
)
def test_packages_that_a_folder_may_not_import(files, forbidden):
    for file in ROOT.glob(files):
        assert not {name.partition(".")[0] for name in imported(file.read_text())} & forbidden, file
