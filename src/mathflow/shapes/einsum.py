"""The equations of `einsum`, such as `"...ij,...jk->...ik"`."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

# One letter for each axis, or `ELLIPSIS` for a run of them.
Term: TypeAlias = tuple[str, ...]
ELLIPSIS = "..."
_LABEL = re.compile(r"\.\.\.|[a-zA-Z]")


class EquationError(ValueError):
    """The equation is wrong whatever its operands are."""


@dataclass(frozen=True, slots=True)
class Equation:
    inputs: tuple[Term, ...]
    output: Term

    def __str__(self) -> str:
        return ",".join(map("".join, self.inputs)) + "->" + "".join(self.output)


def parse(text: str) -> Equation:
    """Read an equation as TensorFlow does, and make its output explicit."""
    left, arrow, right = text.replace(" ", "").partition("->")
    inputs = tuple(map(_term, left.split(",")))
    uses = Counter(label for term in inputs for label in term)
    # Unlike NumPy, TensorFlow leaves out of an implicit output a `...` that occurs twice.
    output = _term(right) if arrow else tuple(sorted(x for x in uses if uses[x] == 1))
    for label in output:
        if output.count(label) > 1:
            raise EquationError(f"the output repeats `{label}`")
        if label not in uses and label != ELLIPSIS:
            raise EquationError(f"the output has `{label}`, which no input has")
    return Equation(inputs, output)


def _term(text: str) -> Term:
    if stray := _LABEL.sub("", text):
        raise EquationError(f"`{stray[0]}` is not a label: use letters and `...`")
    labels = tuple(_LABEL.findall(text))
    if labels.count(ELLIPSIS) > 1:
        raise EquationError(f"`{text}` has more than one `...`")
    return labels
