"""Nodes as abstract syntax, with what the user wrote in the place of each."""

from __future__ import annotations

import ast
import copy
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from mathflow.check.syntax import names
from mathflow.compile.graph import nodes, walk
from mathflow.compile.graph.nodes import Expr, Function, Graph, Hole, Region, Slot, Written
from mathflow.rewrite import comments
from mathflow.rewrite.concrete import Notes
from mathflow.rewrite.layout import INDENT, WIDTH
from mathflow.shapes.dtypes import DType
from mathflow.shapes.origin import Span

_Syntax = TypeVar("_Syntax", bound=ast.AST)
_BINARY: dict[str, ast.operator] = {
    "add": ast.Add(),
    "sub": ast.Sub(),
    "mul": ast.Mult(),
    "matmul": ast.MatMult(),
    "truediv": ast.Div(),
    "floordiv": ast.FloorDiv(),
    "mod": ast.Mod(),
    "pow": ast.Pow(),
    "and_": ast.BitAnd(),
    "or_": ast.BitOr(),
    "xor": ast.BitXor(),
}
_COMPARISONS: dict[str, ast.cmpop] = {
    "lt": ast.Lt(),
    "le": ast.LtE(),
    "gt": ast.Gt(),
    "ge": ast.GtE(),
    "eq": ast.Eq(),
    "ne": ast.NotEq(),
}
_UNARY: dict[str, ast.unaryop] = {"neg": ast.USub(), "pos": ast.UAdd(), "invert": ast.Invert()}
# Python's parser allows 200 open brackets, which a long chain of `tf.matmul(` would use up.
_MOST_NESTED_CALLS = 40
_EMPTY_FUNCTION = cast(ast.FunctionDef, ast.parse("def f(): pass").body[0])


class Writer:
    def __init__(
        self,
        graph: Graph,
        function_name: Callable[[Function], str],
        support_name: Callable[[str], str],
    ) -> None:
        self.function_name, self.support_name = function_name, support_name
        self.tf = next(alias for alias, module in graph.imports.items() if module == "tensorflow")
        self.written: dict[ast.AST, Written] = {}
        self.notes: dict[ast.AST, Notes] = {}
        self._names = graph.names
        self._depth = 0
        outside = {*graph.imports, *graph.constants, *graph.captures, *graph.definitions}
        outside |= {function.name for function in graph.functions}
        # The variables that we added, and what each is called in the current function.
        self._added = {name: wanted for name, wanted in graph.wanted.items() if name not in outside}
        self._renamed: dict[str, str] = {}
        self._taken: set[str] = set()

    def _variable(self, name: str) -> str:
        """Number our own variables anew in each function, so that copies of a helper are alike."""
        if name in self._added and name not in self._renamed:
            wanted = self._added[name]
            choices = itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2)))
            free = (x for x in choices if x in self._added or x not in self._names)
            self._renamed[name] = next(x for x in free if x not in self._taken)
            self._taken.add(self._renamed[name])
        return self._renamed.get(name, name)

    # Statements

    def function(self, function: Function) -> ast.FunctionDef:
        """Return a function of the module."""
        self._renamed, self._taken = {}, set()
        made = self._definition(function)
        self.notes[made].above = _signature_lines(function.signature) if function.signature else []
        if function.written and isinstance(function.written.node, ast.FunctionDef):
            self.notes[made].above[:0] = comments.in_headers(function.written)
            self.notes[made].below = comments.below(function.written)
        return made

    def _definition(self, function: Function) -> ast.FunctionDef:
        made = copy.copy(_EMPTY_FUNCTION)
        made.name = self._variable(function.name)
        made.args = self.filled(function.parameters, function.defaults)
        made.body = self._block(function.body, function.span)
        self.notes[made] = Notes(function.span)
        if function.written and isinstance(node := function.written.node, ast.FunctionDef):
            source, defaults = function.written.source, names.defaults(made.args)
            for name, default in names.defaults(node.args).items():
                self.written[defaults[name]] = Written(source, default)
            if ast.get_docstring(node) is not None:
                made.body.insert(0, text := node.body[0])
                self.written[text], self.notes[text] = Written(source, text), Notes(function.span)
        return made

    def _block(self, region: Region, owner: Span) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in region or [nodes.Verbatim(ast.Pass(), span=owner)]:
            made = self._statement(statement)
            notes = self.notes[made] = _notes(statement)
            if statement.written and not isinstance(made, ast.FunctionDef):
                self.written[made] = statement.written
            if any(isinstance(neighbour, ast.FunctionDef) for neighbour in [*block[-1:], made]):
                notes.above.insert(0, "")
            # One blank line is enough, and a block starts with none.
            pairs = itertools.pairwise(["start" if block else "", *notes.above])
            notes.above = [line for before, line in pairs if line or before]
            block.append(made)
        return block

    def _statement(self, statement: nodes.Statement) -> ast.stmt:
        match statement:
            case nodes.Define(function=function):
                return self._definition(function)
            case nodes.Verbatim():
                blocks = [self._block(region, statement.span) for region in statement.regions]
                return self.filled(statement.syntax, statement.operands, blocks)
            case nodes.Return(value=value):
                is_bare = value == nodes.Literal(None) and not value.written
                return ast.Return(None if is_bare else self.expression(value))
        assert isinstance(statement, nodes.Assign)
        target = ast.Name(self._variable(statement.name), ast.Store())
        made = self.expression(statement.value)
        if isinstance(made, ast.BinOp) and _is_augmented(statement):
            return ast.AugAssign(target, made.op, made.right)
        return ast.Assign([target], made)

    # Expressions

    def expression(self, node: Expr) -> ast.expr:
        made = self._expression(node)
        if node.written:
            self.written[made] = node.written
        return made

    def _expression(self, node: Expr) -> ast.expr:
        match node:
            case nodes.Name(name):
                return ast.Name(self._variable(name), ast.Load())
            case nodes.Attribute(owner, name):
                return ast.Attribute(self.expression(owner), name)
            case nodes.Literal(value):
                return self.data(value)
            case nodes.Constant(value, type):
                data = self.expression(nodes.Literal(value, written=node.written))
                return ast.Call(self.tensorflow("tf.constant"), [data, self.data(type.dtype)], [])
            case nodes.Op():
                return self._op(node)
            case nodes.Sequence(items, is_list):
                return (ast.List if is_list else ast.Tuple)(
                    [self.expression(item) for item in items]
                )
            case nodes.Slice(start, stop, step):
                return ast.Slice(
                    *[self.expression(part) if part else None for part in (start, stop, step)]
                )
            case nodes.Support(name, args):
                return self._call(ast.Name(self.support_name(name), ast.Load()), args, ())
            case nodes.SupportName(name):
                return ast.Name(self.support_name(name), ast.Load())
            case nodes.Invoke(function, args, kwargs):
                return self._call(ast.Name(self.function_name(function), ast.Load()), args, kwargs)
            case nodes.Reference(function):
                return ast.Name(self.function_name(function), ast.Load())
            case nodes.Python(syntax, operands):
                return self.filled(syntax, operands)

    def filled(
        self,
        syntax: _Syntax,
        operands: tuple[Expr, ...],
        blocks: Sequence[list[ast.stmt]] = (),
    ) -> _Syntax:
        """Return a copy of syntax with an operand in each hole and a block in each slot."""

        def fill(part: Any) -> Any:
            if isinstance(part, Hole):
                return self.expression(operands[part.index])
            if isinstance(part, list):
                is_block = part and isinstance(part[0], Slot)
                return blocks[part[0].index] if is_block else [fill(item) for item in part]
            if not isinstance(part, ast.AST):
                return part
            clone = copy.copy(part)
            for name, value in ast.iter_fields(part):
                setattr(clone, name, fill(value))
            match clone:
                case ast.Name():
                    clone.id, clone.ctx = (
                        self._variable(clone.id),
                        getattr(clone, "ctx", ast.Load()),
                    )
                case ast.arg():
                    clone.arg = self._variable(clone.arg)
                case ast.Nonlocal():
                    clone.names = list(map(self._variable, clone.names))
            return clone

        result: _Syntax = fill(syntax)
        return result

    def tensorflow(self, path: str) -> ast.expr:
        found: ast.expr = ast.Name(self.tf, ast.Load())
        for part in path.split(".")[1:]:
            found = ast.Attribute(found, part)
        return found

    def data(self, value: Any) -> ast.expr:
        if isinstance(value, list | tuple):
            return (ast.List if isinstance(value, list) else ast.Tuple)(
                [self.data(item) for item in value]
            )
        if isinstance(value, DType):
            return self.tensorflow(f"tf.{value.name}")
        if isinstance(value, float) and not math.isfinite(value) and "float" not in self._names:
            return ast.Call(ast.Name("float", ast.Load()), [ast.Constant(str(value))], [])
        if isinstance(value, int | float) and repr(value).startswith("-"):
            # As an operator, so that `(-2) ** x` keeps its brackets.
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
        return ast.Constant(value)

    def _call(
        self, callee: ast.expr, args: tuple[Expr, ...], kwargs: tuple[tuple[str, Expr], ...]
    ) -> ast.expr:
        self._depth += 1
        keywords = [ast.keyword(name, self.expression(value)) for name, value in kwargs]
        call = ast.Call(callee, [self.expression(arg) for arg in args], keywords)
        self._depth -= 1
        return call

    def _op(self, node: nodes.Op) -> ast.expr:
        family, _, name = node.name.partition(".")
        if family == "tf":
            return self._call(self.tensorflow(node.spelling or node.name), node.args, node.kwargs)
        if name == "abs" or (name == "matmul" and self._depth < _MOST_NESTED_CALLS):
            return self._call(self.tensorflow(f"tf.{name}"), node.args, ())
        first, *rest = [self.expression(arg) for arg in node.args]
        if name == "getitem":
            return ast.Subscript(first, rest[0])
        if name in _COMPARISONS:
            return ast.Compare(first, [_COMPARISONS[name]], rest)
        return (
            ast.BinOp(first, _BINARY[name], rest[0]) if rest else ast.UnaryOp(_UNARY[name], first)
        )


def _is_augmented(statement: nodes.Assign) -> bool:
    """Tell whether the user wrote `x += y` of a tensor, for which that is `x = x + y`."""
    match statement.written and statement.written.node, statement.value:
        case ast.AugAssign(), nodes.Op(args=(nodes.Name(statement.name, type=type_), _)):
            return type_ is not None and type_.form == "tensor"
    return False


def _notes(statement: nodes.Statement) -> Notes:
    notes = Notes(statement.span)
    for comment in statement.comments:
        if isinstance(comment, str):
            notes.above.append(comment and f"# {comment}")
            continue
        notes.above += comments.above(comment)
        if not hasattr(comment.node, "body"):
            is_own = statement.written is comment
            notes.inside += comments.inside(comment)
            (notes.beside if is_own else notes.above).extend(comments.beside(comment))
        elif statement.written is not comment or not walk.regions(statement):
            notes.above += comments.in_headers(comment)
    is_simple = not isinstance(statement, nodes.Define) and not walk.regions(statement)
    value = next(iter(walk.operands(statement)), None) if is_simple else None
    stated = getattr(statement, "stated", None)
    if isinstance(statement, nodes.Assign | nodes.Return) and value:
        stated = stated or walk.type_of(value)
    if isinstance(value, nodes.Branch) and value.results and all(value.results):
        stated = stated or ", ".join(map(str, value.results))
    if stated and len(str(stated)) > WIDTH // 2:
        notes.above += _type_comment(str(stated))
    elif stated:
        notes.beside.append(f"# {stated}")
    return notes


def _signature_lines(signature: nodes.Signature) -> list[str]:
    lines = [str(signature._replace(requirements=()))]
    if len(f"# {lines[0]}") > WIDTH:
        lines = ["(", *(f"{INDENT}{p}," for p in signature.parameters), f") -> {signature.result}"]
    lines += (f"requires {requirement}" for requirement in signature.requirements)
    return [part for line in lines for part in _type_comment(line)]


def _type_comment(text: str) -> list[str]:
    """Return a comment's lines. A long one is broken before each field of a record."""
    if len(f"# {text}") <= WIDTH:
        return [f"# {text}"]
    first, *fields = re.split(r"(?:(?<=,) |(?<=\w\())(?=\w+: )", text)
    margin = first.removesuffix(first.lstrip()) + INDENT
    return [f"# {first}", *(f"# {margin}{field}" for field in fields)]
