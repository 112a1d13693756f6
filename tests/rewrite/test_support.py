"""The functions that a generated module may carry, which are found by name."""

import ast
from collections import Counter
from pathlib import Path

import mathflow.rewrite


def test_no_two_support_functions_share_a_name():
    files = list(Path(mathflow.rewrite.__file__).parent.glob("support*.py"))
    defined = Counter(
        node.name
        for file in files
        for node in ast.parse(file.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    )
    assert "_size" in defined
    assert [name for name, count in defined.items() if count > 1] == []
