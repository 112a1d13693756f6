"""What `grouping` hands to `planner`."""

from dataclasses import dataclass

from mathflow.compile.optimize.algebra.formula import Formula
from mathflow.compile.optimize.dataflow import Value


@dataclass(slots=True)
class Group:
    """Values that are planned together. Between its inputs and its roots, any value may go."""

    roots: list[Value]
    # Of the roots and of all that they may look into, operands first.
    formulas: dict[Value, Formula]
    inputs: dict[Value, None]


class TooLarge(Exception):
    """A group has more ways to be computed than can be tried quickly."""
