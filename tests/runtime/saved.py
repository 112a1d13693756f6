"""Programs saved in a folder, to be both imported and checked."""

import importlib
import sys
import textwrap

import pytest

from mathflow.check.analysis import check_file
from mathflow.check.project import Project

HEADER = """\
import dataclasses, functools
from typing import TYPE_CHECKING, Annotated, NamedTuple
import numpy as np
import tensorflow as tf
import mathflow as mf
from mathflow import Float32, Int32
B, D, I, N, O = mf.dims("B D I N O")
"""
POSTPONED = "from __future__ import annotations\n" + HEADER


class Folder:
    def __init__(self, root):
        self.root = root

    def path(self, module="net"):
        return self.root / f"{module.replace('.', '/')}.py"

    def save(self, text, module="net", header=HEADER):
        path = self.path(module)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = text if isinstance(text, bytes) else (header + textwrap.dedent(text)).encode()
        path.write_bytes(data)
        importlib.invalidate_caches()

    def load(self, text, module="net", header=HEADER):
        self.save(text, module, header)
        sys.modules.pop(module, None)
        return importlib.import_module(module)

    def check(self, module="net"):
        return check_file(Project(), self.path(module))

    def complaints(self, module="net"):
        """Return what `mathflow check` says of a module."""
        return "\n\n".join(found.render() for found in self.check(module).diagnostics)

    def line_of(self, words, module="net"):
        lines = self.path(module).read_text().split("\n")
        return next(number for number, line in enumerate(lines, start=1) if words in line)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield Folder(tmp_path)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def values(tensor):
    return tensor.numpy().tolist()
