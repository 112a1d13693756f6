"""What the evaluator saw at each piece of syntax. Lowering turns syntax into nodes by these.

A piece of syntax may be visited many times, in a loop or in a nested function. Lowering acts only
on what all visits agree on, and otherwise keeps the user's Python.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypeVar

from mathflow.check.model_summary import ModelSummary
from mathflow.check.state.patterns import Path
from mathflow.check.state.scopes import Scope
from mathflow.check.state.store import Store
from mathflow.check.state.values import Function, Value
from mathflow.check.state.work import Work
from mathflow.check.syntax.names import Declared
from mathflow.records import record
from mathflow.shapes.dtypes import DType
from mathflow.shapes.matrices import Property
from mathflow.shapes.size import Symbol
from mathflow.shapes.solver import Requirement
from mathflow.shapes.tensor import Tensor


@record(eq=False)
class Seen:
    """An expression had this value."""

    value: Value


@record(eq=False)
class Assigned:
    """A variable or an attribute was given this value."""

    value: Value


@record()
class Lost:
    """The checker gave up on an expression that is probably a tensor."""

    reason: str


@record(eq=False)
class Summarised:
    """A Keras model was like this when its `summary` was called."""

    model: Value
    summary: ModelSummary


@record(eq=False)
class Ran:
    """A function's body was run to its end."""

    function: Function
    arguments: dict[str, Value]
    result: Value
    has_failed: bool
    # Nothing called it: it was read for all the arguments that its annotations admit.
    is_general: bool
    # What such a reading asks of the sizes, whichever branches are taken.
    requirements: tuple[Requirement, ...]


@record()
class Applied:
    """A call or an operator was this op."""

    name: str
    effect: bool


@record()
class Lifted:
    """Python data, or a tensor that yields its dtype, must be converted to this type."""

    type: Tensor
    # It may already be a tensor of another dtype: a size, or arithmetic on literals.
    cast: bool = False


@record()
class Followed:
    """A call or a property went into a function. `receiver` is the syntax of its `self`, if any."""

    context: Context
    receiver: ast.expr | None = None


@record()
class Tested:
    """The truth of an expression was asked for, or it was looped over."""

    on: Literal["python", "tensor", "unknown"]


@record()
class Carried:
    """A variable, or one leaf of a `tf.while_loop`'s state, passes through tensor control flow."""

    name: str
    # The dtype to give it where it is still a Python number.
    dtype: DType | None = None
    # For each leaf of its structure, the axes that change size.
    growing: tuple[tuple[int, ...], ...] = ()
    # What it will hold, if it has no value before a loop that is sure to give it one.
    unset: Value = None
    type: Tensor | None = None


@record()
class Verified:
    """A value's type was taken on trust, and must be checked when it runs."""

    # Where in the value the tensor lies.
    path: Path
    type: Tensor
    what: str


@record()
class DeclaredMatrix:
    """An annotation declared properties of this variable's matrix."""

    properties: Property


@record()
class Named:
    """An annotation gave a name to a size of this variable."""

    symbol: Symbol
    path: Path


@record()
class Idiom:
    """One of a few forms that lowering spells in a way of its own."""

    form: Literal["shape", "len", "unstack", "identity", "loop_options"]


Observation: TypeAlias = (
    Seen
    | Assigned
    | Lost
    | Summarised
    | Ran
    | Applied
    | DeclaredMatrix
    | Lifted
    | Followed
    | Tested
    | Carried
    | Verified
    | Named
    | Idiom
    | Work
)
_O = TypeVar("_O", bound=Observation)


@dataclass(eq=False)
class Context:
    """One function, as called from one place. Its nested functions are recorded with it."""

    function: Function | None
    # Its own code runs, as a Keras layer's `call` does, and not a generated copy.
    native: bool = False
    children: dict[tuple[ast.AST, ast.AST], Context] = field(default_factory=dict)
    # The arguments of each call.
    arguments: list[dict[str, Value]] = field(default_factory=list)
    # The nested functions that went where the evaluator could not follow.
    escaped: set[ast.AST] = field(default_factory=set)
    signature: str | None = None
    observed: defaultdict[ast.AST, list[Observation]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def child(self, site: ast.AST, function: Function, native: bool) -> Context:
        key = (site, function.node)
        known = self.children.setdefault(key, Context(function))
        # Two closures of one `def` read different variables, which one copy cannot do.
        assert known.function is not None
        known.native |= known.function.scope is not function.scope
        # A model runs its own generated code, whoever calls it.
        known.native |= (native or self.native) and function.role != "model"
        return known

    def all(self, node: ast.AST, kind: type[_O]) -> list[_O]:
        return [seen for seen in self.observed.get(node, ()) if isinstance(seen, kind)]

    def values(self, node: ast.AST) -> list[Value]:
        return [seen.value for seen in self.all(node, Seen)]

    def always(self, node: ast.AST, kind: type[_O]) -> _O | None:
        """Return the observation of this kind, if every visit made the same one."""
        found = self.all(node, kind)
        agreed = found and len(found) >= len(self.all(node, Seen)) and len(set(found)) == 1
        return found[0] if agreed else None


class RunningScope(Scope):
    """The variables of a running function or comprehension, and where its events are recorded."""

    def __init__(self, parent: Scope, store: Store, declared: Declared, context: Context | None):
        super().__init__("function", parent, store, declared)
        self.context = context


def context_of(scope: Scope) -> Context | None:
    return scope.context if isinstance(scope, RunningScope) else None
