"""Taking both arms of a branch, and merging the paths where they meet again."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

from mathflow import diagnostics
from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import cases, containers, graph_mode, python_state, scalars, unseen
from mathflow.check.state.certainty import FreeFlag, free_flag
from mathflow.check.state.frames import Exit, Fork
from mathflow.check.state.joins import Disagreement, Joiner, clash, either_truth
from mathflow.check.state.observations import Lifted, Tested
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import (
    Clash,
    Dict,
    Either,
    External,
    Instance,
    List,
    NoGradient,
    Range,
    ShapeOf,
    Subscripted,
    Truth,
    Value,
    options,
)
from mathflow.check.syntax import names
from mathflow.check.syntax.caching import per_node
from mathflow.ops.values import Problem, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import Compare, Condition, all_of, flag
from mathflow.shapes.size import Size, Symbol, plainly_nonnegative
from mathflow.shapes.solver import Position
from mathflow.shapes.tensor import Tensor

# What an arm gives when control does not reach its end.
NO_EXIT = object()
# A test made of these alone gives the same answer while its variables keep their values.
_PURE = ast.Name | ast.Attribute | ast.Constant | ast.Compare | ast.cmpop | ast.Load
_LONGEST_REMEMBERED = 20
_VERSION_WORDS = frozenset(["version", "__version__", "VERSION"])
_GUARDING_WORDS = _VERSION_WORDS | {"shape", "get_shape", "ndim", "rank", "size", "dtype"}


class TensorFlag(FreeFlag):
    """The truth of a tensor, which only a run of the graph can tell."""


def tensor_flag() -> Condition:
    return Compare(Size.of(TensorFlag("a tensor", opposite="not a tensor")), "!=")


def on_tensor(*conditions: Condition) -> bool:
    return any(isinstance(s, TensorFlag) for condition in conditions for s in condition.symbols)


def test(ev: Evaluator, value: Value, node: ast.AST) -> bool | Condition:
    """Return the truth of a value: known, or the condition under which it is true."""
    kinds = options(value)
    tensors = [v for v in kinds if isinstance(v, Tensor) and v.form != "numpy" and ev.traced]
    unknown = any(isinstance(v, Unknown) for v in kinds) or 0 < len(tensors) < len(kinds)
    ev.observe(node, Tested("unknown" if unknown else "tensor" if tensors else "python"))
    if tensors and not unknown:
        check_condition(ev, tensors[0], node)
        return tensor_flag()
    scalars.as_condition(ev, value, node)
    truth = _python_truth(ev, value)
    if not ev.proving and not isinstance(truth, bool):
        truth = _as_before(ev, flag() if _may_guard(ev, value, truth, node) else truth, node)
    if isinstance(truth, bool):
        return truth
    graph_mode.note_test(ev, value, truth)
    decided = ev.solver.decide(truth)
    return truth if decided is None else decided


def _may_guard(ev: Evaluator, value: Value, truth: Condition, test: ast.AST) -> bool:
    """Tell whether a test that seems to be left to chance may ask about a type or a version."""
    words = _words_in(test)
    if not any(isinstance(symbol, FreeFlag) for symbol in truth.symbols):
        return not _VERSION_WORDS.isdisjoint(words)
    if isinstance(value, Tensor):
        # Integers and bools may have come from `tf.shape` or `tf.rank`, as floats hardly do.
        sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else []
        if not any(_is_float(ev.last_value(side)) for side in sides):
            return True
    return not _GUARDING_WORDS.isdisjoint(words)


@per_node
def _words_in(test: ast.AST) -> set[str]:
    return names.last_names([test])


def _is_float(value: Value) -> bool:
    return isinstance(value, float) or (isinstance(value, Tensor) and value.dtype.kind == "float")


def _as_before(ev: Evaluator, truth: Condition, test: ast.AST) -> Condition:
    """Return the truth that the same test of the same values had, so that the two agree."""
    if (pure := _text_and_variables(test)) is None:
        return truth
    (text, read), scope = pure, ev.frame.scope
    values = [owner.get(name) if (owner := scope.owner(name)) else None for name in read]
    if any(isinstance(value, List | Dict | Instance | LibraryObject) for value in values):
        return truth
    # The values are kept so that no others get their ids.
    return ev.tests.setdefault((text, *map(id, values)), (truth, values))[0]


@per_node
def _text_and_variables(test: ast.AST) -> tuple[str, list[str]] | None:
    """Return these of a short test that calls nothing."""
    parts = list(islice(ast.walk(test), _LONGEST_REMEMBERED + 1))
    if len(parts) > _LONGEST_REMEMBERED or not all(isinstance(part, _PURE) for part in parts):
        return None
    return ast.dump(test), [part.id for part in parts if isinstance(part, ast.Name)]


def check_condition(ev: Evaluator, tensor: Tensor, node: ast.AST) -> None:
    if any(isinstance(axis, Size) for axis in tensor.shape):
        fix = "reduce it with `tf.reduce_any` or `tf.reduce_all`, or select with `tf.where`"
        ev.fail(node, f"a condition must be a scalar, but this is {tensor}", fix)
    elif not tensor.dtype.admits(dtypes.BOOL):
        message = f"a condition must be a bool tensor, but this is {tensor}"
        ev.refuse(node, Problem(message, diagnostics.DTYPE, fix="compare it, as in `n != 0`"))


def _python_truth(ev: Evaluator, value: Value) -> bool | Condition:
    match value:
        case Truth(condition):
            return condition
        case NoGradient():
            return False
        case Size():
            return Compare(value, "!=")
        case Either(condition, then, otherwise):
            return either_truth(condition, _python_truth(ev, then), _python_truth(ev, otherwise))
        case List() | Dict() | Range() | ShapeOf() | tuple():
            length = containers.length(ev, value)
            return flag() if length is None else Compare(length, "!=")
        case Instance(cls=cls) if cls.member("__len__") is cls.member("__bool__") is UNBOUND:
            return not unseen.has_unseen_base(cls) or flag()
        case External(may_be_data=True) | Subscripted(External(may_be_data=True)):
            return free_flag()
        case Unknown(external=True) | Scalar() | Tensor():
            return free_flag()
        case Unknown() | Instance():
            return flag()
    return bool(value)


def fork(ev: Evaluator) -> Fork:
    return Fork(ev.store.mark(), ev.store.tick(), ev.solver.position)


def leave(ev: Evaluator, start: Fork, value: Value = None, syntax: ast.expr | None = None) -> Exit:
    return Exit(ev.store.changes(start.mark), ev.solver.position, value, syntax)


def choose(
    ev: Evaluator,
    truth: bool | Condition,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    node: ast.AST,
    syntax: tuple[ast.expr | None, ast.expr | None] = (None, None),
) -> Value:
    """Run the arm that is taken, or both if that is not known, and return what they give."""
    decided = truth if isinstance(truth, bool) else ev.solver.decide(truth)
    if isinstance(truth, bool) or decided is not None:
        return then() if decided else otherwise()
    start, exits, jumps, found = fork(ev), [], _jumps(ev), len(ev.findings)
    if not ev.proving:
        # Each question costs more as facts pile up, and plain code may have no end of branches.
        facts = ev.solver.facts
        ev.steps += len(facts.solved) + len(facts.others) + len(facts.nonnegative)
    for condition, arm, written in zip(
        (truth, truth.negated()), (then, otherwise), syntax, strict=True
    ):
        ev.store.rewind(start.mark)
        ev.solver.position = start.position.under(condition)
        if (value := arm()) is not NO_EXIT:
            exits.append(leave(ev, start, value, written))
        elif arm is then and _jumps(ev) != jumps and on_tensor(truth):
            python_state.refuse_resized_lists(ev, start, node)
    if len(ev.findings) > found and not ev.proving:
        _note_chance(ev, truth, found)
    result = merge(ev, start, exits, node)
    if len(exits) == 1 and _jumps(ev) == jumps:
        # The other arm raises, so what follows holds for every call that succeeds.
        ev.solver.position = Position(ev.solver.facts, start.position.path)
    return result


def _note_chance(ev: Evaluator, truth: Condition, since: int) -> None:
    serial = max((s.serial for s in truth.symbols if isinstance(s, FreeFlag)), default=0)
    ev.findings[since:] = [
        replace(f, chance=max(f.chance, serial)) if f.in_plain_code else f
        for f in ev.findings[since:]
    ]


def _jumps(ev: Evaluator) -> int:
    frame = ev.frame
    return len(frame.returns) + sum(len(loop.breaks) + len(loop.continues) for loop in frame.loops)


def merge(ev: Evaluator, start: Fork, exits: list[Exit], node: ast.AST) -> Value:
    """Continue from the state that stands for all the exits, and return their joined value."""
    if not exits:
        return NO_EXIT
    ev.store.rewind(start.mark)
    if len(exits) == 1:
        for cell, value in exits[0].changes.items():
            ev.store.write(cell, value)
        ev.solver.position = exits[0].position
        return exits[0].value
    columns = {
        cell: [exit.changes.get(cell, cell.value) for exit in exits]
        for cell in {cell: None for exit in exits for cell in exit.changes}
    }
    # Joining two lists reads their contents, so each cell first gets some value of its own.
    for cell, values in columns.items():
        ev.store.write(cell, next((v for v in values if v is not UNBOUND), UNBOUND))
    ev.solver.position = start.position
    joiners = [
        _joiner(ev, start, exit, exits[-1] if exit is exits[-2] else None) for exit in exits[:-1]
    ]
    for cell, values in columns.items():
        if any(value is not values[0] for value in values):
            ev.store.write(cell, _merge_cell(ev, start, cell, values, joiners, node))
    return _merge_results(ev, exits, joiners, node)


def _joiner(ev: Evaluator, start: Fork, exit: Exit, other: Exit | None) -> Joiner:
    """Return what joins an exit's values to those of the later ones. `other` is the only such."""
    taken = exit.position.path[len(start.position.path) :]
    condition = all_of(*taken) if taken else flag()
    tensor = on_tensor(condition)

    def sizes(a: Size, b: Size) -> Size:
        if a == b or start.position.facts.reduce(a - b) == 0:
            return a
        # An arm may have required its own size to be that of the other.
        if (tensor or ev.proving) and exit.position.facts.reduce(a - b) == 0:
            return b
        if ev.proving and other and other.position.facts.reduce(a - b) == 0:
            return a
        if not tensor:
            return cases.joined(ev, condition, a, b)
        signed = not (plainly_nonnegative(a) and plainly_nonnegative(b))
        return Size.of(Symbol(signed=signed))

    return Joiner(ev.store, ev.solver, sizes, condition, tensor)


def _fold(values: list[Value], joins: list[Callable[[Value, Value], Value]]) -> Value:
    result = values[-1]
    for value, join in reversed(list(zip(values, joins, strict=False))):
        result = join(value, result)
    return result


def _merge_cell(
    ev: Evaluator,
    start: Fork,
    cell: Cell,
    values: list[Value],
    joiners: list[Joiner],
    node: ast.AST,
) -> Value:
    tensor = any(joiner.on_tensor for joiner in joiners) and ev.store.is_older(cell, start.time)
    if not cell.name:
        held = _merge_contents(ev, values, joiners, node, tensor)
        settled = not tensor or isinstance(held, Unknown)
        return held if settled else python_state.joined(ev, start, cell, values, held, node)
    is_variable = ev.frame.scope.cells.get(cell.name) is cell
    if not is_variable and any(value is UNBOUND for value in values):
        ev.store.optional.add(cell)
    if tensor and is_variable and any(value is UNBOUND for value in values):
        message = f"`{cell.name}` is set in only one branch on a tensor, and used after it"
        fix = f"give `{cell.name}` a value before the branch"
        return Clash(Problem(message, diagnostics.UNSUPPORTED, fix=fix), node)
    try:
        joined = _fold(values, [joiner.join for joiner in joiners])
    except Disagreement as disagreement:
        return clash(disagreement, f"`{cell.name}`", node, in_loop=False)
    if is_variable and (problem := graph_mode.branch_mistake(ev, joined, f"`{cell.name}`")):
        return Clash(problem, node)
    if not tensor:
        return joined
    python_state.record(ev, cell, values, joined, node)
    return python_state.joined(ev, start, cell, values, joined, node)


def _merge_contents(
    ev: Evaluator, values: list[Value], joiners: list[Joiner], node: ast.AST, tensor: bool
) -> Value:
    def join(joiner: Joiner, a: Value, b: Value) -> Value:
        if a is b or a is UNBOUND or b is UNBOUND:
            return b if a is UNBOUND else a
        return joiner.contents(a, b)

    try:
        return _fold(values, [partial(join, joiner) for joiner in joiners])
    except Disagreement:
        return python_state.resized(ev, values, node) if tensor else Unknown()


def _merge_results(ev: Evaluator, exits: list[Exit], joiners: list[Joiner], node: ast.AST) -> Value:
    last = next((exit.syntax for exit in reversed(exits) if exit.syntax), node)
    where = node if isinstance(node, ast.expr) else last
    try:
        joined = _fold([exit.value for exit in exits], [joiner.join for joiner in joiners])
    except Disagreement as disagreement:
        return ev.refuse(where, clash(disagreement, "the result", where, in_loop=False).problem)
    if problem := graph_mode.branch_mistake(ev, joined, "the result"):
        return ev.refuse(where, problem)
    if any(joiner.on_tensor for joiner in joiners):
        for exit in exits:
            _lift_result(ev, exit.value, joined, exit.syntax)
    return joined


def _lift_result(ev: Evaluator, value: Value, joined: Value, syntax: ast.expr | None) -> None:
    if isinstance(joined, Tensor) and syntax and not isinstance(value, Tensor):
        ev.observe(syntax, Lifted(joined, cast=isinstance(value, Size)))
    elif isinstance(syntax, ast.Tuple) and isinstance(value, tuple) and isinstance(joined, tuple):
        for parts in zip(value, joined, syntax.elts, strict=False):
            _lift_result(ev, *parts)


def resolve(ev: Evaluator, value: Value) -> Value:
    """Narrow a value by the branches that were taken to get here."""
    while isinstance(value, Either) and (taken := ev.solver.decide(value.condition)) is not None:
        value = value.then if taken else value.otherwise
    if isinstance(value, Clash):
        return ev.refuse(value.node, value.problem)
    if isinstance(value, Tensor | Size) and value.depends_on_a_branch:
        simplify = partial(cases.narrowed, ev)
        return simplify(value) if isinstance(value, Size) else value.map_sizes(simplify)
    return value


def each_option(ev: Evaluator, value: Value, act: Callable[[Value], Value], node: ast.AST) -> Value:
    """Act on each value that an `Either` may be. If None fails, a test is trusted to guard it."""
    value = resolve(ev, value)
    if not isinstance(value, Either):
        return act(value)
    arms = [value.then, value.otherwise]
    if any(arm is None for arm in arms) and not _accepts_none(ev, act):
        return each_option(ev, arms[arms[0] is None], act, node)
    start = ev.checkpoint()
    then, otherwise = (partial(each_option, ev, arm, act, node) for arm in arms)
    result = choose(ev, value.condition, then, otherwise, node)
    if ev.failed_since(start) and not value.condition.symbols <= ev.inputs.keys():
        # Nothing says that the failing option can reach this point.
        del ev.findings[start.findings :]
        return ev.lose(node, "the type here depends on a branch that the checker cannot follow")
    return result


def _accepts_none(ev: Evaluator, act: Callable[[Value], Value]) -> bool:
    mark = ev.store.mark()
    with ev.quietly():
        result = act(None)
    ev.store.rewind(mark)
    return not isinstance(result, Unknown)
