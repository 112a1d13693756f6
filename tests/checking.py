"""Checks small programs that have what is expected of them written beside the line.

    y = x @ w  # type Float32[B, 10]
    z = x @ x  # error[tensor-shape] inner sizes
    def f(x: Float32[B, D]):  # requires D % 4 == 0

A line without such a comment must get no diagnostic at all.
"""

import ast
import importlib.util
import re
import sys
import textwrap
from typing import NamedTuple

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.check.semantics import containers

HEADER = """\
import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Optional, reveal_type
import numpy as np
import tensorflow as tf
import mathflow as mf
from mathflow import Bool, Float, Float32, Float64, Int, Int32, Int64, Tensor
B, D, H, K, M, N, S, T, W = mf.dims("B D H K M N S T W")
"""
_EXPECTED = re.compile(r"  # (?:type (.*)|(?:error|warning|note)\[([\w-]+)\] ?(.*))$")


class Expectation(NamedTuple):
    type: str | None = None
    code: str | None = None
    words: str | None = None


def expectation(line):
    return Expectation(*match.groups()) if (match := _EXPECTED.search(line)) else Expectation()


def write(folder, text, name="program", header=True):
    path = folder / f"{name}.py"
    path.write_text(HEADER * header + textwrap.dedent(text))
    return path


def check(folder, text, header=True):
    """Hold a program to its comments, and return the report."""
    path, project = write(folder, text, header=header), Project()
    report = check_file(project, path)
    for fault in [*project.faults, *(model.fault for model in report.models.values())]:
        if fault:
            raise fault
    reusing = check_file(Project(reuses_proofs=True), path)
    assert verdict(reusing) == verdict(report)
    found = {}
    for diagnostic in report.diagnostics:
        assert diagnostic.span.line not in found, diagnostic.render()
        found[diagnostic.span.line] = diagnostic
    for number, line in enumerate(path.read_text().split("\n"), start=1):
        type_, code, words = expectation(line)
        diagnostic = found.get(number)
        assert (diagnostic and diagnostic.code) == code, diagnostic.render() if diagnostic else line
        if words:
            assert words in " ".join([diagnostic.message, *diagnostic.details]), diagnostic.render()
        if type_:
            assert _type_at(report, number) == type_, line
        if required := line.partition("  # requires ")[2]:
            (model,) = (m for m in report.models.values() if m.function.node.lineno == number)
            assert "; ".join(map(str, [*model.requirements, *model.other_requirements])) == required
    return report


def verdict(report):
    """Return what must not depend on whether calls are followed or answered by proofs."""
    signatures = {name: model.signature for name, model in report.models.items()}
    return [
        (d.span, d.code, d.message) for d in (*report.diagnostics, *report.silenced)
    ], signatures


def load(folder, text, name="program"):
    """Import a program for real."""
    spec = importlib.util.spec_from_file_location(name, write(folder, text, name))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _type_at(report, line):
    for typed in report.spans.types:
        statement = isinstance(typed.node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return)
        if statement and typed.node.end_lineno == line:
            return containers.format_type(typed.values[-1])
    return None
