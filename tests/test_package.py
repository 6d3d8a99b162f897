"""What holds for the source as a whole."""

import ast
import importlib
import inspect
import pkgutil
from pathlib import Path

import tfwire

# These need a framework, or run as they are imported.
_NOT_IMPORTED = ("tfwire.integrations.", "tfwire.__main__")


def test_every_signature_can_be_inspected():
    """It cannot where an annotation names what only type checkers import, unless annotations are kept as text."""
    found = []
    for info in pkgutil.walk_packages(tfwire.__path__, "tfwire."):
        if not info.name.startswith(_NOT_IMPORTED):
            own = vars(importlib.import_module(info.name)).values()
            found += [value for value in own if getattr(value, "__module__", None) == info.name]
    found += [member for value in found if inspect.isclass(value) for member in vars(value).values()]
    signatures = {value: inspect.signature(value) for value in found if inspect.isfunction(value)}
    assert "path" in signatures[tfwire.read_scalars].parameters


def test_the_hook_of_record_has_no_syntax_that_an_old_python_lacks():
    source = (Path(tfwire.__file__).parent / "memory" / "startup" / "sitecustomize.py").read_text("utf-8")
    tree = ast.parse(source, feature_version=(3, 7))
    assert any(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body)
