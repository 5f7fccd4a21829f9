"""Rules of the layout that import-linter's contracts in pyproject.toml cannot state."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import grimp

ROOT = Path(__file__).parent.parent
FOLDERS = ["api", "cli", "combinators", "frames", "harness", "stores", "tools"]
MODULES = {
    path.relative_to(ROOT): ast.parse(path.read_text("utf-8"))
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.py"))
}


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside a function or under TYPE_CHECKING count."""
    graph = grimp.build_graph("frameweave", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises, naming the circle
    assert len(order) == len(MODULES)


def test_each_folder_says_what_belongs_in_it():
    silent = [
        str(path)
        for path, module in MODULES.items()
        if path.name == "__init__.py" and len((ast.get_docstring(module) or "").splitlines()) < 2
    ]
    assert not silent


def test_no_two_classes_share_a_private_name():
    names = Counter(
        node.name
        for module in MODULES.values()
        for node in module.body
        if isinstance(node, ast.ClassDef) and node.name.startswith("_")
    )
    assert not [name for name, count in names.items() if count > 1]
