"""What the evaluator knows of libraries: their names, and stubs for some of what they define.

Stubs and the evaluator's semantics call each other. So that their imports can form a cycle, a
module that the semantics reach is imported as a whole, and not its contents by name.
"""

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
