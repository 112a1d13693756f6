"""The graph of a functional model: its nodes in Keras's order, and running them on other types."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mathflow import diagnostics
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers, symbolic
from mathflow.check.state.history import History, Node, OpenSize
from mathflow.check.state.values import ALREADY_REPORTED, Invocation, Value
from mathflow.check.stubs.keras.inputs import InputLayer
from mathflow.ops.values import Unknown
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Batch, Tensor


class Disconnected(Exception):
    """An output depends on an `Input` that is not among the model's inputs."""

    def __init__(self, missing: Node) -> None:
        super().__init__()
        self.missing = missing


@dataclass(frozen=True)
class Graph:
    # Each comes after those that it depends on. Those of the inputs are not among them.
    nodes: list[Node]
    # The layers and ops, those of the inputs too, in the order of Keras's `operations`.
    operations: list[Value]


def operands(node: Node) -> list[History]:
    leaves = containers.leaves((node.args, tuple(node.kwargs.values())))
    return [found for leaf in leaves if (found := symbolic.history(leaf))]


def between(inputs: list[Value], outputs: list[Value]) -> Graph | None:
    """Return the graph from some symbolic tensors to others, unless a part was not followed."""
    starts, ends = ([h for x in side if (h := symbolic.history(x))] for side in (inputs, outputs))
    if len(starts) != len(inputs) or len(ends) != len(outputs):
        return None
    finished: list[Node] = []
    first_seen: dict[int, int] = {}
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[History]]] = [(None, iter(ends))]
    while stack:
        if (made := next(stack[-1][1], None)) is None:
            finished += filter(None, [stack.pop()[0]])
        elif made.node not in seen:
            seen.add(made.node)
            first_seen.setdefault(id(made.node.operation), len(first_seen))
            stack.append((made.node, iter(() if made in starts else operands(made.node))))
    roots = {start.node for start in starts}
    nodes = [node for node in finished if node not in roots]
    fixed_batch = any(isinstance(x, Tensor) and not x.symbols for x in inputs)
    if not all(_is_followed(node, fixed_batch) for node in nodes):
        return None
    if missing := [node for node in nodes if isinstance(node.operation, InputLayer)]:
        raise Disconnected(missing[0])
    unused = [start.node for start in starts if start.node not in seen]
    return Graph(nodes, _by_depth(finished, roots, unused, first_seen))


def _is_followed(node: Node, fixed_batch: bool) -> bool:
    """Tell whether each argument that has no history is a constant, and no tensor that lost it."""
    given = (node.args, tuple(value for key, value in node.kwargs.items() if key != "training"))
    for leaf in containers.leaves(given):
        lost = isinstance(leaf, Tensor) and leaf.form == "tensor" and not leaf.history
        if isinstance(leaf, Tensor) and lost and (fixed_batch or leaf.count.value is None):
            return False
        if isinstance(leaf, Unknown):
            return False
    return True


def _by_depth(
    nodes: list[Node], roots: set[Node], unused: list[Node], first_seen: dict[int, int]
) -> list[Value]:
    """Keras lists first what is furthest from the outputs, and breaks ties by a walk from them."""
    depths: dict[Node, int] = {}
    deepest: dict[int, int] = {}
    for node in reversed(nodes):
        key = id(node.operation)
        depth = deepest[key] = max(depths.get(node, 0), deepest.get(key, 0))
        for parent in () if node in roots else operands(node):
            depths[parent.node] = max(depth + 1, depths.get(parent.node, 0))
    operations = {id(node.operation): node.operation for node in (*nodes, *unused)}
    order = sorted(operations, key=lambda key: (-deepest.get(key, 0), first_seen.get(key, -1)))
    return [operations[key] for key in order]


def run(
    ev: Evaluator, graph: Graph, call: Invocation, given: list[tuple[Tensor, Value]], outputs: Value
) -> Value:
    """Apply the layers again. `given` pairs each symbolic input with what takes its place."""
    values: dict[object, Value] = {declared.history: value for declared, value in given}
    sizes = _open_sizes(given)

    def current(leaf: Value) -> Value:
        if isinstance(leaf, Size):
            return _renewed(leaf, sizes, only_open=True)
        made = symbolic.history(leaf)
        return values.get(made, Unknown()) if made else leaf

    for node in graph.nodes:
        ev.steps += 1
        start, recorded = ev.checkpoint(), list(containers.leaves(node.result))
        step = symbolic.substituted(ev, call.passing(*node.args, **node.kwargs), current)
        results = [] if ev.exhausted else list(containers.leaves(ev.call(node.operation, step)))
        codes = {finding.diagnostic.code for finding in ev.findings[start.findings :]}
        if codes & {diagnostics.SHAPE, diagnostics.DTYPE}:
            return ALREADY_REPORTED
        followed = len(results) == len(recorded) and all(isinstance(x, Tensor) for x in results)
        if not followed or ev.failed_since(start) or len(ev.losses) > start.losses:
            # What Keras worked out for the symbolic tensors holds for all that the model takes.
            ev.roll_back(start)
            results = [_declared(leaf, sizes) for leaf in recorded]
        values |= {History(node, position): x for position, x in enumerate(results)}
    return containers.map_leaves(ev, outputs, current)


def by_declaration(ev: Evaluator, given: list[tuple[Tensor, Value]], outputs: Value) -> Value:
    """Return the symbolic outputs with the sizes of what is given, for want of the graph."""
    sizes = _open_sizes(given)
    return containers.map_leaves(ev, outputs, lambda leaf: _declared(leaf, sizes))


def _open_sizes(given: list[tuple[Tensor, Value]]) -> dict[Symbol, Size]:
    return {
        axis.atom: size
        for declared, value in given
        if isinstance(value, Tensor) and value.rank == declared.rank is not None
        for axis, size in zip(declared.shape, value.shape, strict=True)
        if isinstance(axis, Size) and isinstance(size, Size)
        if isinstance(axis.atom, Symbol) and not axis.is_named
    }


def _renewed(size: Size, sizes: dict[Symbol, Size], only_open: bool = False) -> Size:
    """Replace the unnamed symbols of a size by those of this call, or else by new ones."""
    for symbol in size.symbols:
        if not symbol.name and (isinstance(symbol, OpenSize) or not only_open):
            sizes.setdefault(symbol, Size.fresh())
    return size.substitute(sizes) if size.symbols else size


def _declared(leaf: Value, sizes: dict[Symbol, Size]) -> Value:
    if not isinstance(leaf, Tensor):
        return leaf
    axes = [_renewed(axis, sizes) if isinstance(axis, Size) else Batch() for axis in leaf.shape]
    if axes and isinstance(first := leaf.shape[0], Size) and first.value is not None:
        # This may be the `batch_size` of an `Input`, which data need not have.
        axes[0] = Size.fresh()
    return Tensor(leaf.dtype, tuple(axes), leaf.form)
