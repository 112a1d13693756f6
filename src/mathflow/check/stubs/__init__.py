"""What the evaluator knows of libraries: their names, and stubs for what they define."""

from mathflow.check.stubs.names import exports, imported, is_library, member, module
from mathflow.check.stubs.registry import all_names, find, instance_of, method

__all__ = [
    "all_names",
    "exports",
    "find",
    "imported",
    "instance_of",
    "is_library",
    "member",
    "method",
    "module",
]
