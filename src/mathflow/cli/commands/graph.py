"""`mathflow graph`."""

from argparse import Namespace

from mathflow.check.semantics import containers
from mathflow.check.syntax.source import deep_recursion
from mathflow.cli import output, status, targets
from mathflow.cli.picture import languages, svg
from mathflow.cli.picture.tracing import trace
from mathflow.cli.status import Failure
from mathflow.compile.lowering import lower
from mathflow.limits import LimitError

_RENDERERS = {
    ".svg": svg.render,
    ".dot": languages.graphviz,
    ".gv": languages.graphviz,
    ".mmd": languages.mermaid,
}


def execute(options: Namespace) -> int:
    if (render := _RENDERERS.get(options.out.suffix.lower())) is None:
        raise Failure(f"cannot tell the format of {options.out}: use {', '.join(_RENDERERS)}")
    target = targets.load(options.target)
    name, model = target.only()
    target.refuse_errors()
    parameters = model.parameters.items()
    inputs = {
        key: containers.format_type(v) for key, v in parameters if containers.holds_tensors(v)
    }
    with deep_recursion():
        picture = trace(lower(model).graph, name, inputs)
    try:
        text = render(picture)
    except LimitError as limit:
        raise Failure(f"cannot draw `{name}`: {limit}; draw a part, or write .dot") from None
    output.write(text, options.out, target.files)
    return status.CLEAN
