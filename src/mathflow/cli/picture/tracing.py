"""Following the tensors through a graph's statements, to find the boxes and wires of its picture.

Sizes and other Python values are left out, so that what remains is the mathematics.
"""

from __future__ import annotations

import ast
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

from mathflow.check.syntax import names
from mathflow.check.syntax.source import excerpt
from mathflow.cli.abbreviation import abbreviated
from mathflow.cli.picture import Box, Kind, Picture, Wire
from mathflow.compile.graph import nodes, walk
from mathflow.compile.graph.nodes import Expr, Graph, Region
from mathflow.rewrite.syntax import Writer
from mathflow.shapes.tensor import Tensor

# Helpers are opened, a level at a time, while the picture has few steps and would not get many.
_FEW_STEPS, _MANY_STEPS, _DEEPEST = 6, 60, 4
_MOST_UNROLLED = 4
_MEASURES = {"shape", "dtype", "ndim", "len", "tf.shape", "tf.size", "tf.rank", "isinstance"}
_MEASURING_SUPPORT = {"size", "sizes", "shape", "trips", "require", "tensor_range"}
_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%",
    "pow": "**", "matmul": "@", "neg": "-", "invert": "~", "and_": "&", "or_": "|", "xor": "^",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class _Flow:
    """What the picture knows of a value."""

    wires: tuple[Wire, ...] = ()
    # How it is reached from outside, as in `self.dense.w`, if it has no wire yet.
    path: str | None = None
    items: tuple[_Flow, ...] | None = None
    # What a loop over it gives, where that is not simply a part of it.
    row: _Flow | None = None
    closure: tuple[nodes.Function | nodes.Python, _Scope] | None = None


_Scope: TypeAlias = ChainMap[str, _Flow]


def trace(graph: Graph, title: str, inputs: Mapping[str, str]) -> Picture:
    """`inputs` has the type of each parameter that holds tensors."""

    def steps(picture: Picture) -> int:
        return sum(box.kind in ("op", "call") for box in picture.boxes)

    picture = _Tracer(graph, inputs, 0).picture(title)
    for depth in range(1, _DEEPEST + 1):
        if steps(picture) >= _FEW_STEPS:
            break
        deeper = _Tracer(graph, inputs, depth).picture(title)
        if steps(deeper) > _MANY_STEPS:
            break
        picture = deeper
    return picture


def _distinct(wires: Iterable[Wire]) -> tuple[Wire, ...]:
    return tuple(dict.fromkeys(wires))


class _Tracer:
    def __init__(self, graph: Graph, inputs: Mapping[str, str], depth: int) -> None:
        self.graph, self.inputs, self.depth = graph, inputs, depth
        self.writer = Writer(graph, lambda function: function.name, str)
        self.boxes: list[Box] = []
        self.wires: list[Wire] = []
        self.outside: dict[str, Wire] = {}
        # Each copy of a helper goes by the shortest of their names, which is the user's own.
        copies = sorted(graph.functions, key=lambda function: -len(function.name))
        self.titles = {function.span: function.name for function in copies}
        self.running: list[object] = []

    def picture(self, title: str) -> Picture:
        entry = self.graph.entry
        given = {p.arg: _Flow(path=p.arg) for p in names.parameters(entry.parameters)}
        result = self._run(entry, ChainMap(), given)
        for index, part in enumerate(result.items or [result]):
            self._box(f"result[{index}]" if result.items else "result", "output", [part])
        used = [wire for wire in self.wires if wire.targets]
        for wire, type_ in zip(used, abbreviated([wire.type for wire in used]), strict=True):
            wire.type = type_
        return Picture(title, self.boxes, used)

    # Boxes and wires

    def _wire(self, source: Box, type_: object) -> Wire:
        self.wires.append(Wire(source, str(type_ or "")))
        return self.wires[-1]

    def _box(self, label: str, kind: Kind, used: Iterable[_Flow], type_: object = None) -> _Flow:
        wires, box = self._wires_of(used), Box(label, kind)
        self.boxes.append(box)
        for wire in wires:
            wire.targets.append(box)
        return _Flow((self._wire(box, type_),))

    def _wires_of(self, flows: Iterable[_Flow]) -> tuple[Wire, ...]:
        found: list[Wire] = []
        for flow in flows:
            whole = flow.path and self.inputs.get(flow.path)
            found += (self._typed(flow, whole) if whole else flow).wires
            found += self._wires_of(flow.items or ())
        return _distinct(found)

    def _typed(self, flow: _Flow, type_: Tensor | str | None) -> _Flow:
        """Learn that a value is a tensor, and so give one from outside its box."""
        if type_ and flow.path:
            if flow.path not in self.outside:
                root = flow.path.replace("[", ".").partition(".")[0]
                kind: Kind = "input" if root in self.inputs else "weight"
                self.outside[flow.path] = self._box(flow.path, kind, [], type_).wires[0]
            return _Flow((self.outside[flow.path],))
        if type_ and len(flow.wires) == 1 and not flow.wires[0].type:
            flow.wires[0].type = str(type_)
        return flow

    def _text(self, node: Expr) -> str:
        return excerpt(self.writer.expression(node), 32)

    # Statements

    def _run(self, function: nodes.Function, outer: _Scope, given: dict[str, _Flow]) -> _Flow:
        scope, results = outer.new_child(given), list[_Flow]()
        for name, hole in names.defaults(function.parameters).items():
            if name not in given and isinstance(hole, nodes.Hole):
                given[name] = self._value(function.defaults[hole.index], outer)
        self.running.append(function)
        self._region(function.body, scope, results)
        self.running.pop()
        return results[0] if len(results) == 1 else _Flow(self._wires_of(results))

    def _region(self, region: Region, scope: _Scope, results: list[_Flow]) -> bool:
        """Return whether control reaches the end."""
        for statement in region:
            match statement:
                case nodes.Assign():
                    self._bind(ast.Name(statement.name), self._value(statement.value, scope), scope)
                case nodes.Return():
                    results.append(self._value(statement.value, scope))
                    return False
                case nodes.Define(function=function):
                    scope[function.name] = _Flow(closure=(function, scope))
                case nodes.Verbatim():
                    self._verbatim(statement, scope, results)
        return True

    def _bind(self, target: ast.expr, flow: _Flow, scope: _Scope, rename: bool = True) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = flow
            if rename and len(flow.wires) == 1 and flow.wires[0] not in self.outside.values():
                flow.wires[0].name = target.id
        elif isinstance(target, ast.Tuple | ast.List):
            for index, part in enumerate(target.elts):
                if flow.items and len(flow.items) == len(target.elts):
                    item = flow.items[index]
                elif flow.path:
                    item = _Flow(path=f"{flow.path}[{index}]")
                else:
                    item = self._part(flow)
                self._bind(part.value if isinstance(part, ast.Starred) else part, item, scope)

    def _part(self, flow: _Flow) -> _Flow:
        """Return one of several results, on a wire of its own."""
        sources = dict.fromkeys(wire.source for wire in self._wires_of([flow]))
        return _Flow(tuple(self._wire(source, None) for source in sources))

    def _each(self, flow: _Flow) -> _Flow:
        return flow.row or (_Flow(path=f"{flow.path}[i]") if flow.path else self._part(flow))

    def _verbatim(self, statement: nodes.Verbatim, scope: _Scope, results: list[_Flow]) -> None:
        syntax = statement.syntax
        flows = [self._value(operand, scope) for operand in statement.operands]
        match syntax:
            case ast.Assign(value=nodes.Hole(index=index)):
                for target in syntax.targets:
                    self._bind(target, flows[index], scope)
                    self._store(target, statement, flows[index], scope)
            case ast.Assign(value=ast.Call() as call):
                made = self._call(nodes.Python(call, statement.operands), flows, scope)
                self._bind(syntax.targets[0], made, scope)
            case ast.For(iter=nodes.Hole(index=index)):
                self._bind(syntax.target, self._each(flows[index]), scope)
            case _:
                for name in statement.binds:
                    scope[name] = _Flow(self._wires_of([scope.get(name, _Flow()), *flows]))
        if isinstance(syntax, ast.If | ast.For | ast.While | ast.Match):
            self._alternatives(statement, scope, results)
        else:
            for region in statement.regions:
                self._region(region, scope, results)

    def _store(self, target: ast.expr, at: nodes.Verbatim, flow: _Flow, scope: _Scope) -> None:
        """Follow `container[key] = value`."""
        if isinstance(target, ast.Subscript) and isinstance(target.value, nodes.Hole):
            self._add_to(at.operands[target.value.index], [flow], scope)

    def _add_to(self, container: Expr, flows: list[_Flow], scope: _Scope) -> bool:
        if not isinstance(container, nodes.Name) or container.name not in scope:
            return False
        scope[container.name] = _Flow(self._wires_of([scope[container.name], *flows]))
        return True

    def _alternatives(self, statement: nodes.Verbatim, scope: _Scope, results: list[_Flow]) -> None:
        """Pass what a branch or a loop changes through a box with its heading."""
        arms = [(region, scope.new_child()) for region in statement.regions]
        ends = [arm for region, arm in arms if self._region(region, arm, results)]
        is_loop = isinstance(statement.syntax, ast.For | ast.While)
        ends = ends[:1] if is_loop else ends + [scope.new_child()] * (len(arms) == 1)
        changed = dict.fromkeys(name for arm in ends for name in arm.maps[0])
        joined: dict[str, list[_Flow]] = {}
        for name in changed:
            flows = [arm.get(name, _Flow()) for arm in ends]
            joins = len(flows) > 1 and all(self._wires_of([flow]) for flow in flows)
            if joins or (is_loop and name in scope and flows[0].wires):
                joined[name] = flows
            scope[name] = next((flow for flow in flows if flow != _Flow()), _Flow())
        if joined:
            box = self._box(self._heading(statement), "call", chain(*joined.values()))
            for name in joined:
                self._bind(ast.Name(name), self._part(box), scope)

    def _heading(self, statement: nodes.Verbatim) -> str:
        blocks = [[] for _ in statement.regions]  # type: list[list[ast.stmt]]
        filled = self.writer.filled(statement.syntax, statement.operands, blocks)
        match filled:
            case ast.For(target=target, iter=iterable):
                return f"repeat for {excerpt(target)} in {excerpt(iterable)}"
            case ast.While(test=test):
                return f"repeat while {excerpt(test)}"
            case ast.If(test=test):
                return f"if {excerpt(test)}"
        return "match"

    # Expressions

    def _value(self, node: Expr, scope: _Scope) -> _Flow:
        return self._typed(self._untyped(node, scope), walk.type_of(node))

    def _untyped(self, node: Expr, scope: _Scope) -> _Flow:
        match node:
            case nodes.Name():
                return scope.get(node.name, _Flow(path=node.name))
            case nodes.Reference():
                return _Flow(closure=(node.function, ChainMap()))
            case nodes.Constant() if node.type.shape:
                return self._box("constant", "weight", [])
            case nodes.Python(syntax=ast.Lambda()):
                return _Flow(closure=(node, scope))
            case nodes.Python(syntax=syntax) if isinstance(syntax, names.Comprehension):
                return self._comprehension(node, syntax, scope.new_child())
            case nodes.Support() if node.name in _MEASURING_SUPPORT:
                return _Flow()
        flows = [self._value(operand, scope) for operand in walk.operands(node)]
        match node:
            case nodes.Attribute() if node.name in _MEASURES:
                return _Flow()
            case nodes.Attribute() if flows[0].path:
                return _Flow(path=f"{flows[0].path}.{node.name}")
            case nodes.Sequence():
                return _Flow(items=tuple(flows))
            case nodes.Op():
                return self._op(node, flows)
            case nodes.Invoke():
                keywords = [name for name, _ in node.kwargs]
                return self._invoke(node.function, ChainMap(), flows, keywords, node.type)
            case nodes.Python(syntax=ast.Call()):
                return self._call(node, flows, scope)
            case nodes.Python(syntax=ast.Subscript(value=nodes.Hole(index=index))):
                key = self._text(node).rpartition("[")[2]
                owner = flows[index]
                return _Flow(path=f"{owner.path}[{key}") if owner.path else self._part(owner)
        return _Flow(self._wires_of(flows))

    def _comprehension(self, node: nodes.Python, loop: names.Comprehension, scope: _Scope) -> _Flow:
        iterables = {g.iter.index: g for g in loop.generators if isinstance(g.iter, nodes.Hole)}
        others = [operand for index, operand in enumerate(node.operands) if index not in iterables]
        for index, generator in iterables.items():
            source = self._value(node.operands[index], scope)
            written_out = source.items and not source.row and len(source.items) <= _MOST_UNROLLED
            if written_out and len(iterables) == len(others) == 1:
                made = []
                for item in source.items or ():
                    self._bind(generator.target, item, scope, rename=False)
                    made.append(self._value(others[0], scope))
                return _Flow(items=tuple(made))
            self._bind(generator.target, self._each(source), scope)
        return _Flow(self._wires_of([self._value(operand, scope) for operand in others]))

    def _op(self, op: nodes.Op, flows: list[_Flow]) -> _Flow:
        title = op.name.removeprefix("operator.")
        if op.name in _MEASURES or (title != op.name and not self._wires_of(flows)):
            return _Flow()
        if title == "getitem":
            rest = nodes.Op(op.name, (nodes.Name(""), *op.args[1:]))
            return self._box(self._text(rest), "op", flows)
        if title in _SIGNS:
            # An operand that has no wire, such as a number, is written beside the sign.
            texts = [
                "" if self._wires_of([flow]) else self._text(operand)
                for operand, flow in zip(op.args, flows, strict=True)
            ]
            return self._box(f" {_SIGNS[title]} ".join(["", *texts][-2:]).strip(), "op", flows)
        return self._box((op.spelling or title).removeprefix("tf."), "op", flows)

    def _invoke(
        self,
        function: nodes.Function,
        outer: _Scope,
        flows: list[_Flow],
        keywords: list[str],
        type_: Tensor | None,
    ) -> _Flow:
        positional = [p.arg for p in (*function.parameters.posonlyargs, *function.parameters.args)]
        # A model's types are in its own size names, and so stay in its own picture.
        opens = len(self.running) <= self.depth and function.signature is None
        count = len(flows) - len(keywords)
        if opens and function not in self.running and count <= len(positional):
            given = dict(zip([*positional[:count], *keywords], flows, strict=True))
            return self._run(function, outer, given)
        if type_ is None and not self._wires_of(flows):
            return _Flow()
        title = self.titles.get(function.span, function.name)
        if positional[:1] == ["self"] and re.search(r"_call(_\d+)?$", title) and flows:
            title = flows[0].path or title
        # A nested function also uses what it reads from around it.
        own = {parameter.arg for parameter in names.parameters(function.parameters)}
        read = (n for s in walk.statements(function.body) for n in walk.expressions(s))
        around = [
            outer[n.name]
            for n in read
            if isinstance(n, nodes.Name) and n.name in outer.keys() - own
        ]
        return self._box(title, "call", [*flows, *around])

    def _call(self, node: nodes.Python, flows: list[_Flow], scope: _Scope) -> _Flow:
        call = node.syntax
        assert isinstance(call, ast.Call)
        callee, title, arguments = None, "call", flows
        if isinstance(call.func, nodes.Hole):
            callee, arguments = node.operands[call.func.index], flows[1:]
            title = flows[0].path or self._text(callee)
        if title in _MEASURES:
            return _Flow()
        if title in ("zip", "enumerate"):
            lists = [_Flow()] * (title == "enumerate") + arguments[: len(call.args)]
            return _Flow(items=tuple(lists), row=_Flow(items=tuple(map(self._each, lists))))
        if callee and (closure := flows[0].closure) and isinstance(closure[0], nodes.Function):
            keywords = [keyword.arg or "" for keyword in call.keywords]
            return self._invoke(closure[0], closure[1], arguments, keywords, node.type)
        if isinstance(callee, nodes.Attribute) and callee.name in ("append", "extend", "insert"):
            self._add_to(callee.owner, arguments, scope)
            return _Flow()
        data = [flow for flow in flows if not flow.closure]
        used = [self._callback(flow, data) if flow.closure else flow for flow in flows]
        if node.type is None and not self._wires_of(used):
            return _Flow()
        return self._box(title.removeprefix("tf."), "call", used)

    def _callback(self, flow: _Flow, data: list[_Flow]) -> _Flow:
        """Draw a function that a library calls, such as a loop's body, as if it ran once."""
        assert flow.closure is not None
        function, outer = flow.closure
        if function in self.running:
            return _Flow()
        if isinstance(function, nodes.Function):
            spec = function.parameters
        else:
            assert isinstance(function.syntax, ast.Lambda)
            spec = function.syntax.args
        wanted = [p.arg for p in names.parameters(spec) if p.arg not in names.defaults(spec)]
        state = next((f.items for f in data if f.items and len(f.items) == len(wanted)), None)
        values = state or [self._part(_Flow(items=tuple(data))) for _ in wanted]
        given = dict(zip(wanted, values, strict=True))
        if isinstance(function, nodes.Function):
            return self._run(function, outer, given)
        return _Flow(items=tuple(self._value(o, outer.new_child(given)) for o in function.operands))
