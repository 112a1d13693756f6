"""What `mathflow emit --main` adds to a generated module."""

import ast
import builtins
import re
import textwrap
from pathlib import Path

import mathflow
from mathflow.cli.status import Failure
from mathflow.emit.layout import INDENT, lay_out
from mathflow.frontend.expansion import Expansion
from mathflow.frontend.semantics import containers
from mathflow.frontend.state.values import Instance, options
from mathflow.graph.nodes import Graph
from mathflow.ops.values import Scalar
from mathflow.shapes import conditions, dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor

_LAUNCHER = Path(mathflow.__file__).with_name("runtime") / "launcher.py"


def text_parameters(model: Expansion) -> list[str]:
    """Return the parameters whose values need no quotes on a command line."""
    return [
        name
        for name, value in model.parameters.items()
        for option in options(value)
        if option == Scalar("string") or isinstance(option, str) or _is_one_string(option)
    ]


def _is_one_string(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype == dtypes.STRING and value.rank == 0


def entry_point(model: Expansion, graph: Graph) -> str:
    """Return the code. It is all inside one function, where no name of the user's can clash."""
    _refuse_what_cannot_run(model, graph)
    tensors = {
        name: (option.dtype.name, _axes(option))
        for name, value in model.parameters.items()
        for option in options(value)
        if isinstance(option, Tensor)
    }
    claims = (
        conditions.any_of(*(guard.negated() for guard in r.when), r.condition)
        for r in model.requirements
    )
    requirements = [str(c) for c in claims if all(_is_named(s.name) for s in c.symbols)]
    call = f"return main(model, {tensors!r}, {text_parameters(model)!r}, {requirements!r})"
    launcher, name = _launcher(), graph.new_name("_main")
    taken = {*graph.exported, *graph.constants, *(function.name for function in graph.functions)}
    hidden = sorted(taken & set(dir(builtins)) & set(re.findall(r"\w+", launcher)))
    lines = [
        f"def {name}(model):",
        f'{INDENT}"""Run the model on the ARG=VALUE words of the command line."""',
        *([f"{INDENT}from builtins import {', '.join(hidden)}\n"] if hidden else []),
        textwrap.indent(launcher, INDENT),
        *lay_out(call.replace("'", '"'), INDENT),
        "\n",
        'if __name__ == "__main__":',
        f"{INDENT}raise SystemExit({name}({graph.entry.name}))",
    ]
    return "\n\n" + "\n".join(lines) + "\n"


def _refuse_what_cannot_run(model: Expansion, graph: Graph) -> None:
    name = model.function.name
    instead = "`mathflow run` can run it"
    if model.function.scope.cls and model.function.binding != "static":
        raise Failure(f"--main cannot run `{name}`, which needs an instance; {instead}")
    if graph.captures:
        captured = ", ".join(f"`{capture}`" for capture in graph.captures)
        raise Failure(f"--main cannot run `{name}`, which reads {captured} from outside; {instead}")
    for parameter, value in model.parameters.items():
        for option in options(value):
            is_structure = containers.holds_tensors(option) and not isinstance(option, Tensor)
            if is_structure or isinstance(option, Instance):
                problem = f"`{parameter}` is neither a tensor nor a plain value"
                raise Failure(f"--main cannot run `{name}`: {problem}")


def _axes(tensor: Tensor) -> list[str] | None:
    if any(isinstance(axis, Batch) and not axis.declared for axis in tensor.shape):
        return None
    unnamed = (
        isinstance(axis, Size) and any(s.flexible or not _is_named(s.name) for s in axis.symbols)
        for axis in tensor.shape
    )
    return ["None" if free else str(a) for a, free in zip(tensor.shape, unnamed, strict=True)]


def _is_named(symbol: str) -> bool:
    return symbol.isidentifier() and symbol != "None"


def _launcher() -> str:
    """Return the launcher's code, without its docstring and its type hints."""
    text = _LAUNCHER.read_text(encoding="utf-8")
    text = "".join(text.splitlines(keepends=True)[ast.parse(text).body[1].lineno - 1 :])
    text = text.replace("from typing import Any\n", "").replace("\n\n\n", "\n\n")
    return re.sub(r": (Any|str|bool)(?=[,)]| =)| -> \w+(?=:)", "", text).replace(' = "")', '="")')
