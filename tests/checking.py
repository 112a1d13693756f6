"""Checks small programs that have what is expected of them written beside the line.

    y = x @ w  # type Float32[B, 10]
    z = x @ x  # error[tensor-shape] inner sizes

A line without such a comment must get no diagnostic at all.
"""

import importlib.util
import re
import sys
import textwrap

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
B, D, H, K, M, N, T, W = mf.dims("B D H K M N T W")
"""
_EXPECTED = re.compile(r"  # (?:type (.*)|(?:error|warning|note)\[([\w-]+)\] ?(.*))$")


def write(folder, text, name="program"):
    path = folder / f"{name}.py"
    path.write_text(HEADER + textwrap.dedent(text))
    return path


def check(folder, text):
    """Hold a program to its comments, and return the report."""
    path, project = write(folder, text), Project()
    report = check_file(project, path)
    for fault in [*project.faults, *(model.fault for model in report.models.values())]:
        if fault:
            raise fault
    found = {}
    for diagnostic in report.diagnostics:
        assert diagnostic.span.line not in found, diagnostic.render()
        found[diagnostic.span.line] = diagnostic
    for number, line in enumerate(path.read_text().split("\n"), start=1):
        type_, code, words = match.groups() if (match := _EXPECTED.search(line)) else [None] * 3
        diagnostic = found.get(number)
        assert (diagnostic and diagnostic.code) == code, diagnostic.render() if diagnostic else line
        if words:
            assert words in " ".join([diagnostic.message, *diagnostic.details]), diagnostic.render()
        if type_:
            assert _type_at(report, number) == type_, line
    return report


def _type_at(report, line):
    pending = [model.context for model in report.models.values()]
    for context in pending:
        pending += context.children.values()
        for node in context.observed:
            statement = type(node).__name__ in ("Assign", "AnnAssign", "AugAssign", "Return")
            if statement and node.end_lineno == line and context.values(node):
                return containers.format_type(context.values(node)[-1])
    return None


def load(folder, text, name="program"):
    """Import a program for real."""
    spec = importlib.util.spec_from_file_location(name, write(folder, text, name))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
