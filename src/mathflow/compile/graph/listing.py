"""A graph as text, one typed node a line. This is what `print(f.graph)` shows."""

import ast
import reprlib

from mathflow.compile.graph import nodes, walk
from mathflow.compile.graph.nodes import Expr, Function, Graph, Region


class ListedGraph(Graph):
    def __repr__(self) -> str:
        return "\n\n".join("\n".join(_Lister().function(f, "")) for f in self.functions)


def label(node: Expr) -> str:
    """Return a short name for what the node does."""
    match node:
        case nodes.Op():
            return node.name.removeprefix("operator.")
        case nodes.Invoke():
            return node.function.name
        case nodes.Support() | nodes.SupportName():
            return node.name
        case nodes.LayerCall():
            return f"layer {' '.join(node.layers)}"
        case nodes.KerasOp():
            return f"keras.ops.{node.name}"
        case nodes.ControlFlow():
            return type(node).__name__.lower()
        case nodes.Constant():
            return f"constant {reprlib.repr(node.value)}"
        case nodes.Python():
            return "opaque call" if isinstance(node.syntax, ast.Call) else _syntax(node.syntax)
    return type(node).__name__.lower()


def _syntax(syntax: ast.AST) -> str:
    return f"python {type(syntax).__name__.lower()}"


class _Lister:
    def __init__(self) -> None:
        self.count = 0

    def function(self, function: Function, indent: str) -> list[str]:
        head = f"{indent}function {function.name}{function.signature or ''}"
        return [head, *self.region(function.body, indent + "  ")]

    def region(self, region: Region, indent: str) -> list[str]:
        lines: list[str] = []
        for statement in region:
            if isinstance(statement, nodes.Define):
                lines += self.function(statement.function, indent)
                continue
            used = ", ".join([self.value(e, lines, indent) for e in walk.operands(statement)])
            if isinstance(statement, nodes.Verbatim):
                lines.append(f"{indent}{_syntax(statement.syntax)}({used})")
                for inner in filter(None, statement.regions):
                    lines += [f"{indent}region", *self.region(inner, indent + "  ")]
            else:
                verb = f"{statement.name} =" if isinstance(statement, nodes.Assign) else "return"
                lines.append(f"{indent}{verb} {used}")
        return lines

    def value(self, node: Expr, lines: list[str], indent: str) -> str:
        """List the nodes that compute a value, and return how to refer to it."""
        parts = [self.value(operand, lines, indent) for operand in walk.operands(node)]
        match node:
            case nodes.Name() | nodes.SupportName():
                return node.name
            case nodes.Reference():
                return node.function.name
            case nodes.Literal():
                return reprlib.repr(node.value)
            case nodes.Attribute():
                return f"{parts[0]}.{node.name}"
            case nodes.Sequence():
                return f"[{', '.join(parts)}]"
            case nodes.Slice():
                bounds = (node.start, node.stop, node.step)
                return ":".join(parts.pop(0) if bound else "" for bound in bounds)
            case nodes.Op() | nodes.Invoke():
                named = zip(node.kwargs, parts[len(node.args) :], strict=True)
                parts[len(node.args) :] = [f"{key}={part}" for (key, _), part in named]
        self.count += 1
        types = getattr(node, "results", ()) or [walk.type_of(node)]
        typed = f": {', '.join(str(type_ or 'Any') for type_ in types)}" if any(types) else ""
        lines.append(f"{indent}%{self.count}{typed} = {label(node)}({', '.join(parts)})")
        return f"%{self.count}"
