"""Measures the checker on a folder of other people's code: `python tools/survey.py FOLDER`.

It prints each report, the share of tensors whose shape is known, and why the others are not.

A tensor here is the result of a call, as written in the source, of an op that has a rule, of a
Keras layer or model, or of anything at which the checker says that it lost a shape. It counts once,
by the best of its visits. Its shape is *known* if it has a number or a declared name for each axis
but the first, which is usually the batch. Calls in code that is not read, and calls of objects of
which nothing is known, are not counted, so the true share is lower.

`--mutants N` makes up to N changes of each kind, one at a time, and counts those that bring a new
error. No mutant is run, and a change need not be a mistake: a hidden layer may have any width, and
code may be unused. So this share is not the recall. The kinds go from the surest to the least sure.
"""

import argparse
import ast
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mathflow import ops
from mathflow.check.analysis import Analysis, check_file
from mathflow.check.project import Project
from mathflow.check.semantics import containers
from mathflow.check.state.values import External, Value
from mathflow.check.stubs.keras.base import identity_of
from mathflow.ops.values import Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

_LEVELS = ("unknown", "known rank", "known shape")
_KINDS = ("loss", "reshape", "input rank", "collapse", "sequences", "input size", "width")
_SWAPPED_LOSSES = {
    "categorical_crossentropy": "sparse_categorical_crossentropy",
    "CategoricalCrossentropy": "SparseCategoricalCrossentropy",
}
_SWAPPED_LOSSES |= {sparse: dense for dense, sparse in _SWAPPED_LOSSES.items()}


def _level(value: Value) -> int:
    """Return an index into `_LEVELS`. Several results are as well known as the worst."""
    levels = [
        0 if not isinstance(leaf, Tensor) or leaf.rank is None else 1 + _has_sizes(leaf)
        for leaf in containers.leaves(value)
        if isinstance(leaf, Tensor | Unknown)
    ]
    return min(levels, default=0)


def _has_sizes(tensor: Tensor) -> bool:
    return all(isinstance(axis, Size) and axis.is_named for axis in tensor.shape[1:])


def _makes_tensors(callee: Value) -> bool:
    is_op = isinstance(callee, External) and callee.name.startswith("tf.") and ops.find(callee.name)
    return bool(is_op or identity_of(callee))


def tensors_in(analysis: Analysis) -> Iterator[tuple[int, str]]:
    """Yield the level of each tensor, and the cause that applies if it is unknown."""
    seen = {typed.node: typed for typed in analysis.spans.types if not typed.is_assigned}
    lost = {loss.span: loss.text for loss in analysis.spans.losses}
    for node, typed in seen.items():
        if not isinstance(node, ast.Call):
            continue
        callees = seen[node.func].values if node.func in seen else ()
        if typed.span in lost or any(map(_makes_tensors, callees)):
            given = (value for arg in node.args if arg in seen for value in seen[arg].values)
            causes = (v.loss.text for v in given if isinstance(v, Unknown) and v.loss)
            cause = lost.get(typed.span) or next(causes, "an operand was unknown already")
            yield max(map(_level, typed.values)), cause


class Mutation(NamedTuple):
    kind: str
    node: ast.expr
    replacement: str


def _name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def mutations_in(tree: ast.AST) -> Iterator[Mutation]:
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name, named = _name(call.func), {keyword.arg: keyword.value for keyword in call.keywords}
        first = call.args[0] if call.args else None
        if name == "compile" and (loss := named.get("loss")):
            yield from _of_loss(loss.func if isinstance(loss, ast.Call) else loss)
        if re.fullmatch(r"Flatten|Global(Max|Average)Pool(ing)?[123]D", name):
            yield Mutation("collapse", call, "keras_of_the_mutant.layers.Identity()")
        if isinstance(sequences := named.get("return_sequences"), ast.Constant):
            yield Mutation("sequences", sequences, str(not sequences.value))
        if name in ("Reshape", "reshape") and call.args:
            yield from _of_last_size("reshape", call.args[-1])
        if name == "Dense" and first:
            yield Mutation("width", first, f"({ast.unparse(first)}) + 1")
        if shape := named.get("shape", first) if name == "Input" else named.get("input_shape"):
            yield Mutation("input rank", shape, f"(*{ast.unparse(shape)}, 2)")
            yield from _of_last_size("input size", shape)


def _of_loss(loss: ast.expr) -> Iterator[Mutation]:
    name = str(loss.value) if isinstance(loss, ast.Constant) else _name(loss)
    if name in _SWAPPED_LOSSES:
        yield Mutation("loss", loss, ast.unparse(loss).replace(name, _SWAPPED_LOSSES[name]))


def _of_last_size(kind: str, shape: ast.expr) -> Iterator[Mutation]:
    for size in shape.elts[-1:] if isinstance(shape, ast.Tuple | ast.List) else ():
        if (text := ast.unparse(size)) not in ("-1", "None") and not text.startswith("*"):
            yield Mutation(kind, size, f"({text}) + 1")


def mutated(text: str, mutation: Mutation) -> str:
    node, lines = mutation.node, text.encode().split(b"\n")
    assert node.end_lineno is not None
    before, after = lines[node.lineno - 1], lines[node.end_lineno - 1]
    line = before[: node.col_offset] + mutation.replacement.encode() + after[node.end_col_offset :]
    return b"\n".join([*lines[: node.lineno - 1], line, *lines[node.end_lineno :]]).decode()


def _count_errors(analysis: Analysis) -> int:
    return sum(d.severity == "error" and d.code != "syntax" for d in analysis.diagnostics)


def _errors_in_copy(file: Path, text: str, folder: Path) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, "mutant.py")).write_text(
            f"import keras as keras_of_the_mutant\n{text}"
        )
        return _count_errors(check_file(Project([file.parent, folder]), copy))


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--causes", type=int, default=20, help="how many causes to list")
    parser.add_argument("--mutants", type=int, default=0, help="how many mutants of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder, project = options.folder, Project([options.folder])
    files = sorted([*folder.rglob("*.py"), *folder.rglob("*.ipynb")])
    levels, causes, unread = Counter[int](), Counter[str](), 0
    places: list[tuple[Path, str, int, Mutation]] = []
    for file in files:
        analysis = check_file(project, file)
        for found in analysis.diagnostics:
            print(f"{found.place}:{found.line}: {found.severity}[{found.code}] {found.message}")
        for level, cause in tensors_in(analysis):
            levels[level] += 1
            causes.update([cause] * (level == 0))
        unread += len(analysis.unread)
        if options.mutants and (source := analysis.source):
            errors = _count_errors(analysis)
            places += [(file, source.text, errors, one) for one in mutations_in(source.tree)]
    print(f"\n{len(files):,} files; {unread:,} statements or functions not read to their end")
    for level in (2, 1):
        count = sum(levels[better] for better in range(level, len(_LEVELS)))
        print(f"Tensors of {_LEVELS[level]}: {_share(count, levels.total())}")
    for cause, count in causes.most_common(options.causes):
        print(f"{count:7,}  {cause}")
    tried, caught = Counter[str](), Counter[str]()
    random.Random(options.seed).shuffle(places)
    of_each_kind = ([place for place in places if place[-1].kind == kind] for kind in _KINDS)
    drawn = [place for listed in of_each_kind for place in listed[: options.mutants]]
    for file, text, errors, mutation in drawn:
        tried[mutation.kind] += 1
        caught[mutation.kind] += _errors_in_copy(file, mutated(text, mutation), folder) > errors
    if drawn:
        print(f"Mutants with a new error: {_share(caught.total(), tried.total())}")
        for kind in filter(tried.__contains__, _KINDS):
            print(f"  {kind}: {_share(caught[kind], tried[kind])}")


if __name__ == "__main__":
    main()
