"""From statements to values."""

from dataclasses import dataclass, replace

from mathflow.graph import nodes, walk
from mathflow.graph.nodes import Expr, Statement
from mathflow.optimize import effects, liveness, values
from mathflow.optimize.values import Value

# These may return the very tensor that they were given.
_PASSING = frozenset(
    f"tf.{name}"
    for name in """
    cast convert_to_tensor constant saturate_cast add_n math.real math.conj round abs
    image.convert_image_dtype image.resize
    """.split()  # noqa: SIM905
) | {"operator.pos"}


@dataclass(slots=True)
class Run:
    """Pure assignments, and perhaps one more statement, with the value that each computes."""

    lines: list[tuple[Statement, Value]]
    # What each variable holds at the start, of those that are read before they are set.
    inputs: dict[str, Value]
    # The variables that may be read afterwards, and the values that the run is for.
    live: set[str]
    results: list[Value]


class Lifter:
    """Turns expressions into values, in the order in which they run."""

    def __init__(self, known: effects.Effects, variables: dict[str, Value]) -> None:
        self._effects = known
        self._after_effect = False
        self.variables = variables
        self.inputs: dict[str, Value] = {}
        # The variables read by code that was left as it stands.
        self.read_later: set[str] = set()

    def lift(self, tree: Expr) -> Value:
        done: list[Value] = []
        pending = [(tree, False)]
        while pending:
            node, opened = pending.pop()
            if opened:
                start = len(done) - len(walk.operands(node))
                self._after_effect |= not self._effects.is_pure_node(node)
                done[start:] = [Value(node, tuple(done[start:]), fixed=self._after_effect)]
            elif self._after_effect or not effects.is_eager(node):
                self._after_effect = True
                self.read_later |= liveness.reads(node)
                done.append(Value(node, fixed=True))
            elif isinstance(node, nodes.Name):
                done.append(self._variable(node))
            else:
                if isinstance(node, nodes.Python):
                    self.read_later |= liveness.reads(nodes.Python(node.syntax))
                pending += [(node, True), *((x, False) for x in reversed(walk.operands(node)))]
        return done[0]

    def _variable(self, node: nodes.Name) -> Value:
        if node.name not in self.variables:
            self.variables[node.name] = self.inputs[node.name] = Value(node, name=node.name)
        value = self.variables[node.name]
        if isinstance(value.node, nodes.Name) and value.type is None:
            value.node = replace(node, name=value.node.name)
        return value


def lift(
    assignments: list[nodes.Assign], last: Statement | None, live: set[str], known: effects.Effects
) -> Run:
    """`live` holds the variables that `last` needs besides its first operand, and later code."""
    lifter = Lifter(known, {})
    lines: list[tuple[Statement, Value]] = []
    for assignment in assignments:
        value = lifter.variables[assignment.name] = lifter.lift(assignment.value)
        value.name = value.name or assignment.name
        lines.append((assignment, value))
    results = []
    if last is not None and (operand := effects.first_operand(last)) is not None:
        results.append(lifter.lift(operand))
        lines.append((last, results[0]))
    live = live | lifter.read_later
    results += [value for name, value in lifter.variables.items() if name in live]
    _anchor(results)
    return Run(lines, lifter.inputs, live, results)


def _anchor(results: list[Value]) -> None:
    """Mark the results, and every value that may be reached through one."""
    pending = list(results)
    while pending:
        value = pending.pop()
        if not value.anchored:
            value.anchored = True
            if value.fixed or not is_fresh(value.node):
                pending += value.operands


def is_fresh(node: Expr) -> bool:
    """Tell whether a node makes a new tensor, and keeps hold of none of its operands."""
    if isinstance(node, nodes.Invoke):
        last = node.function.body[-1] if node.function.body else None
        result = last.value if isinstance(last, nodes.Return) else None
        simple = isinstance(result, nodes.Op) and result.name != "operator.getitem"
        return simple and result is not None and is_fresh(result)
    if isinstance(node, nodes.Support):
        return node.name in values.MEASURES
    if not isinstance(node, nodes.Op) or node.name in _PASSING:
        return False
    return node.name != "operator.getitem" or walk.type_of(node.args[0]) is not None


def share(run: Run) -> bool:
    """Make one value of those that are computed alike. Tell whether that saved any work."""
    table = values.Table()
    merged: dict[Value, Value] = {}
    saved = False
    for value in values.ordered(run.results):
        value.operands = tuple(merged.get(operand, operand) for operand in value.operands)
        # Data that has a name keeps it, and does not lend it to data that happens to be equal.
        if value.anchored or value.fixed or (value.name and not values.is_work(value)):
            continue
        if (first := table.intern(value)) is not value:
            merged[value] = first
            first.name = first.name or value.name
            saved |= values.is_work(value)
            if values.is_work(value):
                first.notes = (_SHARED,)
    for value in merged:
        # A part of a shared value goes without saying.
        for operand in value.operands:
            operand.notes = ()
    run.lines = [(statement, merged.get(value, value)) for statement, value in run.lines]
    return saved


_SHARED = "Computed once for all of its uses."
