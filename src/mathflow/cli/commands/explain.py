"""`mathflow explain`."""

import ast
import re
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

from mathflow.check.expansion import Expansion
from mathflow.check.semantics import containers
from mathflow.check.state.observations import Context, Lifted
from mathflow.check.state.values import Function, List, Value
from mathflow.check.syntax.notebook import Notebook
from mathflow.check.syntax.source import Source, deep_recursion
from mathflow.cli import status, targets, terminal
from mathflow.cli.abbreviation import abbreviated
from mathflow.cli.costs import Accountant, numbers_in
from mathflow.diagnostics import Painter, printable, width
from mathflow.limits import LimitError
from mathflow.ops.values import Unknown
from mathflow.shapes.origin import Note, seen_from
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

# Types line up after the longest line that is no wider than this.
_WIDEST_ALIGNED = 80
_WIDEST_SHOWN = 160
_MOST_ALTERNATIVES = 3


def execute(options: Namespace) -> int:
    target, accountant = targets.load(options.target), Accountant()
    paint = terminal.painter(sys.stdout)
    with deep_recursion():
        sections = [_explained(*model, accountant, paint) for model in target.models.items()]
    print("\n\n\n".join(sections))
    target.refuse_errors()
    return status.CLEAN


def _explained(name: str, model: Expansion, accountant: Accountant, paint: Painter) -> str:
    listings = []
    for contexts in _contexts_by_function(model.context):
        function = contexts[0].function
        assert function is not None
        own = function is model.function
        title = name + model.type if own else f"{_title(function)}, as `{name}` calls it"
        heading = f"{paint('strong', printable(title))}\n{_place(function)}"
        listings.append("\n".join([heading, *_listing(function, contexts, paint, own)]))
    facts = [*_requirements(model), *([] if model.failed else _costs(model, accountant))]
    table = "\n".join(f"{paint('strong', f'{key:<11}')} {printable(text)}" for key, text in facts)
    return "\n\n".join([*listings, table])


def _contexts_by_function(root: Context) -> list[list[Context]]:
    """Return the model's context, and then all those of each helper that it calls."""
    groups: defaultdict[ast.AST, list[Context]] = defaultdict(list)
    pending = [root]
    while pending:
        context = pending.pop()
        function = context.function
        helps = function and function.role == "helper" and not isinstance(function.node, ast.Lambda)
        if function and context.observed and (context is root or helps):
            groups[function.node].append(context)
            pending += reversed(context.children.values())
    return list(groups.values()) or [[root]]


def _title(function: Function) -> str:
    return f"{function.scope.cls.name}.{function.name}" if function.scope.cls else function.name


def _place(function: Function) -> str:
    source, line = function.source, function.node.lineno
    if isinstance(source, Notebook):
        return printable("{}:cell_{}:{}".format(source.path, *source.place(line)))
    return printable(f"{source.path}:{line}")


def _listing(
    function: Function, contexts: list[Context], paint: Painter, is_model: bool
) -> Iterator[str]:
    node, source = function.node, function.source
    notes: defaultdict[int, list[str]] = defaultdict(list)
    if not is_model:
        calls = [arguments for context in contexts for arguments in context.arguments]
        for name in calls[0] if calls else ():
            if any(containers.holds_tensors(call[name]) for call in calls):
                notes[node.lineno] += _note(name, [call[name] for call in calls])
    for statement in ast.walk(node):
        if isinstance(statement, ast.stmt):
            for name, values in _bindings(statement, node, contexts):
                notes[statement.lineno] += _note(name, values)
    numbers = range(node.lineno, (node.end_lineno or node.lineno) + 1)
    texts = {number: _shown(source, number, node.col_offset) for number in numbers}
    column = max((w for n in notes if (w := width(texts[n])) <= _WIDEST_ALIGNED), default=0)
    labels = {n: source.place(n)[1] if isinstance(source, Notebook) else n for n in numbers}
    for number, text in texts.items():
        margin = paint("margin", f"{labels[number]:>{len(str(labels[numbers[-1]]))}} |")
        beside = paint("type", printable(", ".join(notes[number])))
        yield f"{margin} {text}{' ' * (column - width(text))}   {beside}".rstrip()


def _shown(source: Source, number: int, indent: int) -> str:
    line = source.line(number).rstrip()
    line = line[indent:] if line[:indent].isspace() else line
    cut = line if len(line) <= _WIDEST_SHOWN else line[: _WIDEST_SHOWN - 3] + "..."
    return printable(cut.expandtabs(4))


def _bindings(
    statement: ast.stmt, function: ast.AST, contexts: list[Context]
) -> Iterator[tuple[str, list[Value]]]:
    """Yield what a statement binds or returns, with the value that it had at each visit."""

    def seen(node: ast.AST) -> list[Value]:
        return [value for context in contexts for value in context.values(node)]

    match statement:
        case ast.Assign(targets=[*_, target], value=value):
            values = seen(value)
            if any(isinstance(v, List) and not containers.holds_tensors(v) for v in values):
                values = _as_tensors(target, function, contexts) or values
            yield from _unpacked(target, values)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            yield from _unpacked(target, seen(statement))
        case ast.Return():
            yield "", seen(statement)
        case ast.Expr(value=value):
            yield "", [v for v in seen(value) if containers.holds_tensors(v)]


def _as_tensors(target: ast.expr, function: ast.AST, contexts: list[Context]) -> list[Value]:
    """Return the types that a literal array takes where its variable is used."""
    name = target.id if isinstance(target, ast.Name) else None
    uses = [node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name]
    return [lifted.type for c in contexts for use in uses for lifted in c.all(use, Lifted)]


def _unpacked(target: ast.expr, values: list[Value]) -> Iterator[tuple[str, list[Value]]]:
    if isinstance(target, ast.Tuple | ast.List):
        rows = [getattr(value, "axes", None) or containers.parts(value) for value in values]
        if rows and all(len(row) == len(target.elts) for row in rows):
            if all(isinstance(row[0], Tensor) and row.count(row[0]) == len(row) for row in rows):
                yield ", ".join(map(ast.unparse, target.elts)), [row[0] for row in rows]
                return
            for part, column in zip(target.elts, zip(*rows, strict=True), strict=True):
                yield from _unpacked(part, list(column))
            return
    yield ast.unparse(target), values


def _note(name: str, values: list[Value]) -> list[str]:
    spellings = list(dict.fromkeys(map(_spelled, values)))
    if len(spellings) > _MOST_ALTERNATIVES:
        spellings[_MOST_ALTERNATIVES - 1 : -1] = ["..."]
    sign = " = " if all(isinstance(value, Size) for value in values) else ": "
    return [(name + sign if name else "") + " | ".join(spellings)] if spellings else []


def _spelled(value: Value) -> str:
    if isinstance(value, Unknown):
        return "unknown"
    return str(value) if isinstance(value, Size | Tensor) else containers.format_type(value)


def _requirements(model: Expansion) -> Iterator[tuple[str, str]]:
    source = model.function.source
    for index, requirement in enumerate(model.requirements):
        cause = Note(", for ", requirement.origin) if requirement.origin else ""
        text = seen_from(source.path, Note(str(requirement), cause))
        text = source.reworded(text) if isinstance(source, Notebook) else text
        yield "" if index else "requires", text
    if not model.requirements and not model.failed:
        yield "requires", "nothing"


def _costs(model: Expansion, accountant: Accountant) -> list[tuple[str, str]]:
    try:
        costs = accountant.costs(model)
        counts = numbers_in(tuple(model.parameters.values())), costs.parameters, costs.operations
        texts = abbreviated([str(_by_name(count)) for count in counts])
    except (LimitError, ZeroDivisionError) as limit:
        return [("counts", f"not available: {limit}")]
    arguments, parameters, operations = map(_with_commas, texts)
    left_out = f", not counting {', '.join(sorted(costs.uncounted))}" if costs.uncounted else ""
    return [
        ("arguments", f"{arguments} numbers"),
        ("parameters", parameters),
        ("operations", operations + left_out),
    ]


def _by_name(count: Size) -> Size:
    """Gather the terms that read alike, such as those in the `D` of each of two layers."""
    named = {symbol.name: Size.of(symbol) for symbol in count.symbols if symbol.name}
    return count.substitute({s: named[s.name] for s in count.symbols if s.name in named})


def _with_commas(count: str) -> str:
    return re.sub(r"\b\d{4,}\b", lambda digits: f"{int(digits[0]):,}", count)
