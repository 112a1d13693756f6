"""TensorFlow's control flow: functions that take functions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from mathflow import diagnostics
from mathflow.frontend.library import implements
from mathflow.frontend.semantics import branches, containers, loops, tensors
from mathflow.frontend.state import observations
from mathflow.frontend.state.values import Dict, External, Invocation, List, Special, Value
from mathflow.frontend.state.work import RanLoop
from mathflow.ops.checks import Checks
from mathflow.ops.literals import Repeated, describe
from mathflow.ops.values import Lost, Refusal, Unknown
from mathflow.shapes.conditions import at_least
from mathflow.shapes.dtypes import ANY, FLOAT32, DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


def as_tensors(ev: Evaluator, value: Value, node: ast.AST) -> Value:
    """Convert each number in a structure, as TensorFlow does with what a branch or a loop gives."""

    def convert(leaf: Value) -> Value:
        if isinstance(leaf, Tensor):
            return (
                leaf.with_shape(leaf.shape).with_contents(leaf.contents)
                if leaf.form in ("variable", "numpy", "literal")
                else leaf
            )
        with suppress(Lost, Refusal):
            return describe(tensors.as_data(ev, leaf, node), ev.solver).tensor()
        return leaf

    return containers.map_leaves(ev, value, convert)


def _truth(ev: Evaluator, predicate: Value, node: ast.AST) -> None:
    if isinstance(predicate, Tensor):
        branches.check_condition(ev, predicate, node)


def _one_of(ev: Evaluator, call: Invocation, arms: list[Value]) -> Value:
    """Return what stands for the results of functions of which the graph runs one."""

    def run(arm: Value) -> Value:
        return as_tensors(ev, ev.call(arm, call.passing()), call.node)

    first, *others = arms
    if not others:
        return run(first)
    rest = partial(_one_of, ev, call, others)
    return branches.choose(ev, branches.tensor_flag(), partial(run, first), rest, call.node)


def _unless_strict(result: Value, strict: Value) -> Value:
    """Unwrap a list of one, as `tf.cond` and `tf.case` do."""
    alone = isinstance(result, tuple | List) and len(containers.parts(result)) == 1
    return containers.parts(result)[0] if alone and strict is not True else result


@implements("tf.cond")
def _cond(
    ev: Evaluator,
    call: Invocation,
    pred: Value,
    true_fn: Value,
    false_fn: Value,
    name: Value = None,
) -> Value:
    _truth(ev, pred, call.syntax.get(0, call.node))
    return _one_of(ev, call, [true_fn, false_fn])


@implements("tf.case")
def _case(
    ev: Evaluator,
    call: Invocation,
    pred_fn_pairs: Value,
    default: Value = None,
    exclusive: Value = False,
    strict: Value = False,
    name: Value = None,
) -> Value:
    pairs = [containers.parts(pair) for pair in containers.parts(pred_fn_pairs)]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        return NotImplemented
    for predicate, _ in pairs:
        _truth(ev, predicate, call.node)
    arms = [arm for _, arm in pairs] + [default] * (default is not None)
    return _unless_strict(_one_of(ev, call, arms), strict)


@implements("tf.switch_case")
def _switch_case(
    ev: Evaluator,
    call: Invocation,
    branch_index: Value,
    branch_fns: Value,
    default: Value = None,
    name: Value = None,
) -> Value:
    arms = [arm[-1] if isinstance(arm, tuple) else arm for arm in containers.parts(branch_fns)]
    if isinstance(branch_index, Tensor) and (
        branch_index.rank or branch_index.dtype.kind not in ("int", "any")
    ):
        code = diagnostics.SHAPE if branch_index.rank else diagnostics.DTYPE
        return ev.refuse(
            call.node,
            Refusal(f"the index must be an integer scalar, but it is {branch_index}", code),
        )
    return _one_of(ev, call, arms + [default] * (default is not None)) if arms else NotImplemented


@implements("tf.while_loop")
def _while_loop(
    ev: Evaluator,
    call: Invocation,
    cond: Value,
    body: Value,
    loop_vars: Value,
    shape_invariants: Value = None,
    *,
    maximum_iterations: Value = None,
    **options: Value,
) -> Value:
    initial = containers.items(ev, as_tensors(ev, loop_vars, call.node), call.node)
    if not isinstance(initial, tuple) or isinstance(loop_vars, Tensor):
        return NotImplemented
    state = ev.store.new(initial)
    state.name = "the state of the loop"

    def step(index: Size) -> bool:
        if not isinstance(values := branches.resolve(ev, state.value), tuple):
            return False
        test = ev.call(cond, call.passing(*values))
        _truth(ev, test, call.node)
        summary.goes_on_while(test if maximum_iterations is None else None)
        result = as_tensors(ev, ev.call(body, call.passing(*values)), call.node)
        several = isinstance(result, tuple | List) or containers.is_named_tuple(result)
        new = tuple(containers.parts(result)) if several else (result,)
        ev.store.write(state, result if isinstance(result, Unknown) else _like(ev, new, values))
        return True

    summary = loops.Summary(ev, call.node, step, None, on_tensor=True)
    summary.run()
    final = branches.resolve(ev, state.value)
    if isinstance(final, tuple) and shape_invariants is None:
        for index, (before, after) in enumerate(zip(initial, final, strict=False)):
            ev.observe(
                call.node, observations.Carried(str(index), None, loops.growing_axes(before, after))
            )
    if isinstance(final, tuple) and containers.is_named_tuple(loop_vars):
        return ev.call(getattr(loop_vars, "cls", None), call.passing(*final))
    return (
        containers.new_list(ev, final)
        if isinstance(final, tuple) and isinstance(loop_vars, List)
        else final
    )


def _like(ev: Evaluator, value: Value, model: Value) -> Value:
    """Give a structure the lists and tuples of another, as TensorFlow does not tell them apart."""
    parts, others = containers.parts(value), containers.parts(model)
    if not all(isinstance(side, tuple | List) for side in (value, model)) or len(parts) != len(
        others
    ):
        return value
    items = tuple(_like(ev, part, other) for part, other in zip(parts, others, strict=True))
    return containers.new_list(ev, items) if isinstance(model, List) else items


def _rows(ev: Evaluator, elems: Value, checks: Checks, stretch: bool = False) -> tuple[Size, Value]:
    """Return the length of the first axis, which all of `elems` share, and one row of each."""
    counts: list[Size] = []

    def row(leaf: Value) -> Value:
        if not isinstance(leaf, Tensor) or leaf.form in ("ragged", "sparse"):
            raise Lost
        checks.operands.append(leaf)
        (count,), rest = checks.first(leaf, 1, "each of `elems`")
        counts.append(count)
        return leaf.with_shape(rest)

    rows = containers.map_leaves(ev, elems, row)
    if not counts:
        raise Lost
    kept = [count for count in counts if count != 1 or not stretch] or counts
    for count in kept[1:]:
        checks.equal(kept[0], count, "the lengths")
    return kept[0], rows


def _stacked(ev: Evaluator, rows: Value, count: Size, node: ast.AST) -> Value:
    def stack(leaf: Value) -> Value:
        return leaf.with_shape([count, *leaf.shape]) if isinstance(leaf, Tensor) else leaf

    return containers.map_leaves(ev, as_tensors(ev, rows, node), stack)


def _checked(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Register a stand-in that makes demands through `Checks`, which it takes first."""

    def register(function: Callable[..., Value]) -> Callable[..., Value]:
        def stand_in(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
            ev.solver.origin = ev.origin(f"`{name}`", call.node)
            try:
                return ev.call_builtin(function, call.with_first(Checks(name, ev.solver)))
            except Refusal as refusal:
                return ev.refuse(call.node, refusal)
            except Lost:
                return NotImplemented

        implements(name)(stand_in)
        return function

    return register


def _apply(ev: Evaluator, call: Invocation, count: Size, function: Value, *rows: Value) -> Value:
    """Call a function that the graph runs once for each row, and so perhaps never."""
    before, logged = ev.solver.position, len(ev.log)
    ev.solver.position = before.under(branches.tensor_flag())
    result = as_tensors(ev, ev.call(function, call.passing(*rows)), call.node)
    ev.observe(call.node, RanLoop(len(ev.log) - logged, None, count))
    ev.solver.position = before
    return result


@_checked("tf.map_fn")
def _map_fn(
    ev: Evaluator,
    call: Invocation,
    checks: Checks,
    fn: Value,
    elems: Value,
    dtype: Value = None,
    *,
    fn_output_signature: Value = None,
    **options: Value,
) -> Value:
    count, rows = _rows(ev, elems, checks)
    result = _apply(ev, call, count, fn, rows)
    promised = next(v for v in (fn_output_signature, dtype, rows) if v is not None)
    expected, actual = (list(containers.leaves(v)) for v in (promised, result))
    fix = "say what `fn` returns with `fn_output_signature`"
    if len(expected) != len(actual) and not any(
        isinstance(v, Unknown) for v in (*expected, *actual)
    ):
        checks.fail(
            f"`fn` returns {len(actual)} tensors where {len(expected)} are expected", fix=fix
        )
    for wanted, leaf in zip(expected, actual, strict=False):
        kind = wanted.dtype if isinstance(wanted, Tensor) else wanted
        if (
            isinstance(kind, DType)
            and isinstance(leaf, Tensor)
            and ANY not in (kind, leaf.dtype)
            and kind != leaf.dtype
        ):
            checks.fail(
                f"`fn` returns {leaf.dtype} where {kind} is expected",
                fix=fix,
                code=diagnostics.DTYPE,
            )
    return _stacked(ev, result, count, call.node)


@_checked("tf.vectorized_map")
def _vectorized_map(
    ev: Evaluator, call: Invocation, checks: Checks, fn: Value, elems: Value, **options: Value
) -> Value:
    count, rows = _rows(ev, elems, checks, stretch=True)
    return _stacked(ev, _apply(ev, call, count, fn, rows), count, call.node)


def _accumulate(
    ev: Evaluator, call: Invocation, checks: Checks, fn: Value, elems: Value, initializer: Value
) -> tuple[Size, Value]:
    count, rows = _rows(ev, elems, checks)
    if initializer is None:
        checks.require(at_least(count, 1), "`elems` is empty and there is no initializer")
    start = rows if initializer is None else _without_contents(ev, initializer, call)
    result = _apply(ev, call, count, fn, start, rows)
    before, after = (list(containers.leaves(v)) for v in (start, result))
    checks.subject = f"the value that {checks.name} carries changes type"
    checks.operands.clear()
    if len(before) != len(after) and not any(isinstance(v, Unknown) for v in (*before, *after)):
        checks.fail(f"it holds {len(before)} tensors, then {len(after)}")
    for old, new in zip(before, after, strict=False):
        if isinstance(old, Tensor) and isinstance(new, Tensor):
            if ANY not in (old.dtype, new.dtype) and old.dtype != new.dtype:
                checks.fail(f"it is {old}, then {new}", code=diagnostics.DTYPE)
            checks.same_shape(old.shape, new.shape)
    return count, start


@_checked("tf.scan")
def _scan(
    ev: Evaluator,
    call: Invocation,
    checks: Checks,
    fn: Value,
    elems: Value,
    initializer: Value = None,
    **options: Value,
) -> Value:
    count, carried = _accumulate(ev, call, checks, fn, elems, initializer)
    return _stacked(ev, carried, count, call.node)


@_checked("tf.foldl")
@_checked("tf.foldr")
def _fold(
    ev: Evaluator,
    call: Invocation,
    checks: Checks,
    fn: Value,
    elems: Value,
    initializer: Value = None,
    **options: Value,
) -> Value:
    return _accumulate(ev, call, checks, fn, elems, initializer)[1]


def _without_contents(ev: Evaluator, initializer: Value, call: Invocation) -> Value:
    """Forget the first value of a counter, as the function sees all the later ones too."""
    converted = as_tensors(ev, initializer, call.node)
    return containers.map_leaves(
        ev, converted, lambda v: v.with_contents(None) if isinstance(v, Tensor) else v
    )


@implements("tf.nest.flatten")
def _flatten(ev: Evaluator, call: Invocation, structure: Value) -> Value:
    return (
        containers.new_list(ev, containers.leaves(structure))
        if _is_spelled_out(structure)
        else NotImplemented
    )


def _is_spelled_out(value: Value) -> bool:
    held = value.cell.value if isinstance(value, List | Dict) else value
    return not isinstance(held, Repeated | Unknown) and all(
        map(_is_spelled_out, containers.parts(held))
    )


@implements("tf.nest.map_structure")
def _map_structure(
    ev: Evaluator, call: Invocation, func: Value, first: Value, /, *others: Value
) -> Value:
    columns = [list(containers.leaves(structure)) for structure in (first, *others)]
    if (
        any(isinstance(leaf, Unknown) for column in columns for leaf in column)
        or len(set(map(len, columns))) > 1
    ):
        return NotImplemented
    results = iter([ev.call(func, call.passing(*row)) for row in zip(*columns, strict=True)])
    return containers.map_leaves(ev, first, lambda leaf: next(results))


@implements("tf.nest.pack_sequence_as")
def _pack(ev: Evaluator, call: Invocation, structure: Value, flat_sequence: Value) -> Value:
    held = containers.items(ev, flat_sequence, call.node)
    places = len(list(containers.leaves(structure))) if _is_spelled_out(structure) else None
    if not isinstance(held, tuple) or len(held) != places:
        return NotImplemented
    items = iter(held)
    return containers.map_leaves(ev, structure, lambda leaf: next(items))


@implements("tf.signal.inverse_stft_window_fn")
def _window_function(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    ev.pin(*call.values)
    return Special()


@implements("tf.TensorSpec")
def _tensor_spec(
    ev: Evaluator, call: Invocation, shape: Value, dtype: Value = None, name: Value = None
) -> Value:
    axes = ev.call(External("tf.TensorShape"), call.passing(shape))
    return Tensor(
        dtype if isinstance(dtype, DType) else FLOAT32 if dtype is None else ANY,
        getattr(axes, "axes", (Batch(),)),
    )


@implements("tf.autograph.experimental.set_loop_options")
def _loop_options(ev: Evaluator, call: Invocation, /, **options: Value) -> Value:
    ev.observe(call.node, observations.Idiom("loop_options"))
    return None


@implements("tf.print", "tf.name_scope", "tf.device", "tf.control_dependencies", unspread=True)
def _no_result(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return None
