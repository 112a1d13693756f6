"""Matching values against patterns."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from mathflow import diagnostics
from mathflow.frontend.contracts import hints, instances, making
from mathflow.frontend.semantics import branches, containers, tensors
from mathflow.frontend.state import patterns
from mathflow.frontend.state.observations import Verified
from mathflow.frontend.state.patterns import (
    ANY_SHAPE,
    ELLIPSIS,
    UNNAMED,
    Anything,
    Bindings,
    Fixed,
    Many,
    Maybe,
    Number,
    Object,
    Path,
    Pattern,
    Step,
    spell_path,
)
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import (
    Class,
    Dict,
    Either,
    Function,
    Instance,
    List,
    Value,
    options,
)
from mathflow.ops.checks import Checks, provenance
from mathflow.ops.literals import Repeated, describe, kind_fits
from mathflow.ops.values import Lost, Refusal, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import equal
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Batch, Shape, Tensor, take_first, take_last

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


class Mismatch(Exception):
    def __init__(self, refusal: Refusal, syntax: ast.expr | None) -> None:
        self.refusal, self.syntax = refusal, syntax


class Place(NamedTuple):
    """A part of a value: the way to it, its own syntax if it has any, and that of the whole."""

    path: Path
    syntax: ast.expr | None = None
    whole: ast.expr | None = None

    def inside(self, step: Step, count: int) -> Place:
        written = self.syntax
        spelled_out = isinstance(written, ast.Tuple | ast.List) and len(written.elts) == count
        part = None
        if isinstance(written, ast.Tuple | ast.List) and spelled_out and isinstance(step.key, int):
            part = written.elts[step.key]
        return Place((*self.path, step), part, self.whole)


class Matcher:
    """Binds a signature's names from values, then holds each value to its pattern.

    `what` words a path for messages: "argument `{}` of `f`".
    """

    def __init__(
        self,
        ev: Evaluator,
        bindings: Bindings,
        what: str,
        shared: set[Class],
        declare: bool = False,
        complete: bool = False,
    ) -> None:
        self.ev, self.bindings, self.what, self.shared = ev, bindings, what, shared
        self.maker = making.Maker(ev, bindings, what, declare=declare, shared=shared)
        # The values are a real call's, so one that is not known is no tensor at all.
        self.complete = complete
        self.bound: set[Symbol] = set()
        self.bound_at: dict[Symbol, Path] = {}
        # What could not be proved, and so must be checked when the model runs.
        self.trusted: list[tuple[Place, Tensor]] = []

    def match(self, entries: list[tuple[Pattern, Value, Place]]) -> list[Value]:
        """Return each value as it is known from now on."""
        self.bind(entries)
        return [self._check(pattern, value, place) for pattern, value, place in entries]

    def bind(self, entries: list[tuple[Pattern, Value, Place]]) -> None:
        for solve in (False, True):
            for pattern, value, place in entries:
                self._bind(pattern, value, place, solve)
        self.bound.update(self.bindings.sizes)

    def verify(self) -> None:
        for place, expected in self.trusted:
            if place.whole:
                what = self.what.format(spell_path(place.path))
                self.ev.observe(place.whole, Verified(place.path[1:], expected, what))

    def _parts(
        self, pattern: Pattern, value: Value, place: Place
    ) -> list[tuple[Pattern, Value, Place]] | None:
        """Pair the parts of a structure with their patterns. None if it has another form."""
        held = containers.contents(value) if isinstance(value, List | Dict) else value
        if containers.is_named_tuple(value) and not isinstance(pattern, Object):
            held = tuple(containers.parts(value))
        found: list[tuple[Pattern, Value, Step]]
        match pattern, held:
            case Fixed(items), tuple() if len(items) == len(held):
                found = [
                    (p, v, Step("item", i))
                    for i, (p, v) in enumerate(zip(items, held, strict=True))
                ]
            case Fixed(items), Repeated() if (
                self.ev.solver.same(held.length, len(items)) is not False
            ):
                found = [(p, held.item, Step("item", i)) for i, p in enumerate(items)]
            case Many(container, item), tuple() if container != "dict":
                found = [(item, v, Step("item", i)) for i, v in enumerate(held)]
            case Many("dict", item), dict():
                found = [(item, v, Step("item", key)) for key, v in held.items()]
            case Many(_, item), Repeated():
                found = [(item, held.item, Step("each"))]
            case Object(cls), dict() if cls.record_kind == "dict":
                fields = hints.of_fields(self.ev, cls).items()
                found = [(p, held[name], Step("item", name)) for name, p in fields if name in held]
            case Object(cls), Instance():
                fields = instances.declared_attributes(self.ev, cls).items()
                found = [
                    (p, held.attributes.get(name), Step("attribute", name)) for name, p in fields
                ]
            case _:
                return None
        return [(p, v, place.inside(step, len(found))) for p, v, step in found if v is not UNBOUND]

    def _bind(self, pattern: Pattern, value: Value, place: Place, solve: bool) -> None:
        for option in options(branches.resolve(self.ev, value)):
            match pattern:
                case Maybe(item):
                    self._bind(item, option, place, solve)
                case Number(size=Size() as written) if isinstance(option, int | Size):
                    self._bind_size(written, Size.of(option), place.path, solve)
                case Tensor():
                    self._bind_tensor(pattern, option, place, solve)
                case Object(cls) if cls not in self.shared:
                    pass
                case _:
                    for part in self._parts(pattern, option, place) or ():
                        self._bind(*part, solve)

    def _bind_tensor(self, pattern: Tensor, value: Value, place: Place, solve: bool) -> None:
        try:
            tensor = self._as_tensor(value, place)
        except (Refusal, Lost):
            return
        firm = tensor.form not in ("numpy", "literal")
        if pattern.dtype in (dtypes.FLOAT, dtypes.INT) and (firm or solve):
            fallback = dtypes.FLOAT32 if pattern.dtype == dtypes.FLOAT else dtypes.INT32
            chosen = (
                tensor.dtype if pattern.dtype.admits(tensor.dtype) else None if firm else fallback
            )
            if chosen:
                self.bindings.dtypes.setdefault(pattern.dtype, chosen)
        if aligned := _align(pattern.shape, tensor.shape):
            for axis, written, size in aligned[0]:
                self._bind_size(written, size, (*place.path, Step("axis", axis)), solve)
            if self.bindings.batch is None and ELLIPSIS in pattern.shape:
                self.bindings.batch = aligned[1]

    def _bind_size(self, written: Size, size: Size, path: Path, solve: bool) -> None:
        sizes = self.bindings.sizes
        free = [name for name in patterns.dims_in(written) if name not in sizes]
        if len(free) != 1 or (self.maker.declare and "None" in str(size)):
            return
        if written.atom is free[0]:
            sizes[free[0]], self.bound_at[free[0]] = size, path
        elif solve:
            # `2*H + 1` with `H` not yet bound: solve for it.
            at_zero = written.substitute({**sizes, free[0]: Size.of(0)})
            slope = (written.substitute(sizes) - at_zero).divided_exactly(Size.of(free[0]))
            if slope is not None and slope.terms and not patterns.dims_in(slope):
                solved = (size - at_zero) // slope
                solved = Size.of(0) if (solved.value or 0) < 0 else solved
                sizes[free[0]], self.bound_at[free[0]] = solved, path
            elif self.maker.declare:
                # In `(N + 1)//2` the value does not tell `N`, so it is whatever fits.
                sizes[free[0]] = Size.fresh(free[0].name)

    def _as_tensor(self, value: Value, place: Place) -> Tensor:
        """Return a value as a tensor. Python data comes back as a literal, whose dtype yields."""
        if isinstance(value, Tensor):
            return value
        data = describe(tensors.as_data(self.ev, value, place.syntax or ast.Pass()), self.ev.solver)
        return replace(data.tensor(), form="tensor" if data.held else "literal")

    def _fail(
        self,
        place: Place,
        problem: str,
        code: str = diagnostics.SHAPE,
        notes: tuple[str, ...] = (),
        fix: str | None = None,
    ) -> NoReturn:
        subject = self.what.format(spell_path(place.path))
        raise Mismatch(
            Refusal(f"{subject} {problem}", code, notes, fix), place.syntax or place.whole
        )

    def _check(self, pattern: Pattern, value: Value, place: Place) -> Value:
        ev, value = self.ev, branches.resolve(self.ev, value)
        if isinstance(pattern, Anything) or (isinstance(pattern, Maybe) and value is None):
            return value
        if isinstance(value, Either):
            return branches.each_option(
                ev,
                value,
                lambda one: self._check_option(pattern, one, place, value),
                place.whole or ast.Pass(),
            )
        if isinstance(pattern, Maybe) and not isinstance(value, Unknown):
            return self._check(pattern.item, value, place)
        if isinstance(pattern, Tensor):
            return self._check_tensor(pattern, value, place)
        if not hints.has_tensors(ev, pattern) and not isinstance(pattern, Object):
            return value
        held = containers.contents(value) if isinstance(value, List | Dict) else value
        if isinstance(held, Unknown):
            return self._trust(pattern, place) if hints.has_tensors(ev, pattern) else value
        if isinstance(pattern, Number):
            return self._check_number(pattern, value, place)
        if isinstance(pattern, Object) and pattern.cls not in self.shared:
            own = Matcher(ev, Bindings(), self.what, {pattern.cls})
            own.trusted = self.trusted
            return own.match([(pattern, value, place)])[0]
        parts = self._parts(pattern, value, place)
        if parts is None and hints.has_tensors(ev, pattern):
            self._fail(place, f"must be {pattern}, but it is {containers.spell(value)}")
        return _rebuilt(ev, value, {at.path[-1]: self._check(p, v, at) for p, v, at in parts or ()})

    def _check_option(self, pattern: Pattern, value: Value, place: Place, among: Either) -> Value:
        # That a value may be None is for a type checker to judge, which sees the tests on it.
        if value is None and not isinstance(pattern, Maybe):
            return self.maker.make(pattern, place.path)
        try:
            return self._check(pattern, value, place)
        except Mismatch:
            # Unless a caller can choose this option, nothing says that it can get here.
            if among.condition.symbols <= self.ev.inputs.keys():
                raise
            return self._trust(pattern, place)

    def _trust(self, pattern: Pattern, place: Place) -> Value:
        made = self.maker.make(pattern, place.path)
        pending = [(pattern, made, place)]
        while pending:
            inner, part, at = pending.pop(0)
            if isinstance(inner, Maybe):
                pending.append(
                    (inner.item, options(part)[0], at._replace(path=(*at.path, Step("present"))))
                )
            elif isinstance(part, Tensor):
                self.trusted.append((at, part))
            else:
                pending += self._parts(inner, part, at) or ()
        return made

    def _check_number(self, pattern: Number, value: Value, place: Place) -> Value:
        assert pattern.size is not None
        if not isinstance(value, int | Size):
            self._fail(
                place, f"must be a Python int, not {containers.spell(value)}", diagnostics.DTYPE
            )
        size, expected = Size.of(value), self.maker.size(pattern.size, place.path)
        if (size.value or 0) < 0:
            self._fail(
                place, f"is the size {pattern.size} and cannot be negative, but it is {size}"
            )
        if not self.ev.solver.equate(size, expected):
            problem = f"is {size}, but {self._expectation(pattern.size, expected)}"
            self._fail(place, problem, notes=provenance([size, expected]))
        return value

    def _expectation(self, written: Size, expected: Size) -> str:
        if str(written) == str(expected):
            return f"{written} is expected"
        bound = self.bound_at.get(written.atom) if isinstance(written.atom, Symbol) else None
        return f"{written} is {expected}" + (f" (from `{spell_path(bound)}`)" if bound else "")

    def _check_tensor(self, pattern: Tensor, value: Value, place: Place) -> Value:
        ev = self.ev
        ev.ballot.vote(value, "elementwise")
        try:
            tensor = self._as_tensor(value, place)
        except Lost:
            if self.complete or isinstance(value, Dict | Function | Class):
                self._fail(place, f"must be {pattern}, but it is no tensor", diagnostics.DTYPE)
            return self._trust(pattern, place)
        except Refusal as refusal:
            self._fail(place, f"must be {pattern}, but {refusal.message}", refusal.code)
        start = ev.checkpoint()
        expected = self.maker.tensor(pattern, place.path)
        # The caller may use the callee's names for other sizes.
        meant = f", which here is {expected}" if str(pattern) == str(tensor) else ""
        clash = f"must be {pattern}{meant}, but it is {tensor}"
        dtype = self._check_dtype(expected.dtype, value, tensor, place, clash)
        shape = self._check_shape(pattern.shape, expected.shape, tensor.shape, place, clash)
        result = replace(tensor, dtype=dtype, shape=shape)
        if tensor.form in ("numpy", "literal") or not isinstance(value, Tensor):
            result = replace(
                result, form="tensor", contents=tensor.contents if dtype.kind == "int" else None
            )
            if place.syntax:
                tensors.lift(ev, value, place.syntax, dtype)
            else:
                self.trusted.append((place, result))
        vague = tensor.dtype != dtype and tensor.dtype == dtypes.ANY
        vague |= any(isinstance(a, Batch) and a not in shape for a in tensor.shape)
        if vague or not ev.settled_since(start):
            self.trusted.append((place, expected))
        return result

    def _check_dtype(
        self, wanted: DType, value: Value, tensor: Tensor, place: Place, clash: str
    ) -> DType:
        if dtypes.ANY in (wanted, tensor.dtype) or wanted == tensor.dtype:
            return tensor.dtype if wanted == dtypes.ANY else wanted
        if tensor.form not in ("numpy", "literal"):
            target = "the same dtype as the others" if wanted.generic else f"tf.{wanted}"
            same = f": {wanted} is expected" if wanted.title not in clash else ""
            self._fail(
                place, clash + same, diagnostics.DTYPE, fix=f"convert with `tf.cast` to {target}"
            )
        misfit = None if kind_fits(tensor.dtype.kind, wanted) else f"{tensor.dtype.kind} values"
        if tensor.dtype == dtypes.BOOL and tensor.form == "numpy" and kind_fits("int", wanted):
            misfit = None
        if not isinstance(value, Tensor | Scalar):
            misfit = describe(tensors.as_data(self.ev, value, ast.Pass()), self.ev.solver).misfit(
                wanted
            )
        if misfit:
            self._fail(place, f"{clash}: {wanted} cannot hold {misfit}", diagnostics.DTYPE)
        return wanted

    def _check_shape(
        self, written: Shape, expected: Shape, shape: Shape, place: Place, clash: str
    ) -> Shape:
        if written == (ANY_SHAPE,):
            return shape
        aligned, wanted = _align(written, shape), _align(written, expected)
        if aligned is None or wanted is None:
            rank = len(written) - (ELLIPSIS in written)
            needed = f"{rank} or more" if ELLIPSIS in written else str(rank)
            found = len(shape) if all(isinstance(a, Size) for a in shape) else "not fixed"
            self._fail(
                place, f"{clash}: the rank is {found}, not {needed}", fix=_rank_fix(written, shape)
            )
        sizes = []
        for (axis, name, size), (_, _, target) in zip(aligned[0], wanted[0], strict=True):
            if name is not UNNAMED and not self._agree(name, size, target):
                problem = (
                    f"{clash}: axis {axis} has size {size}, but {self._expectation(name, target)}"
                )
                fix = "transpose it" if len(shape) == 2 and shape[::-1] == expected else None
                self._fail(
                    place, problem, notes=provenance([size, *self._source_of(name)]), fix=fix
                )
            renamed = (
                name is not UNNAMED
                and size.flexible
                and (size.value is None or not target.flexible)
            )
            sizes.append(target if renamed or size.depth > target.depth else size)
        if ELLIPSIS not in written:
            return tuple(sizes)
        checks = Checks("", self.ev.solver)
        checks.subject = clash
        try:
            batch = checks.same_shape(wanted[1], aligned[1], "the axes of `...`")
        except Refusal as refusal:
            self._fail(place, refusal.message, notes=refusal.notes)
        at = written.index(ELLIPSIS)
        return (*sizes[:at], *batch, *sizes[at:])

    def _source_of(self, written: Size) -> list[Size]:
        bound = self.bindings.sizes.get(written.atom) if isinstance(written.atom, Symbol) else None
        return [] if bound is None else [bound]

    def _agree(self, written: Size, size: Size, target: Size) -> bool:
        unbound = [name for name in patterns.dims_in(written) if name not in self.bound]
        if not unbound:
            return self.ev.solver.equate(size, target)
        # The name is first seen here, so this size is what it means.
        self.bound.update(unbound)
        self.ev.solver.assume(equal(size, target))
        return self.ev.solver.same(size, target) is not False


def _align(written: Shape, shape: Shape) -> tuple[list[tuple[int, Size, Size]], Shape] | None:
    """Pair each size of a pattern with its axis in a shape, and return the axes left for `...`."""
    names = [axis for axis in written if isinstance(axis, Size)]
    if len(names) == len(written):
        sizes = [axis for axis in shape if isinstance(axis, Size)]
        batches = [axis for axis in shape if isinstance(axis, Batch)]
        fixed = not batches or any(batch.declared and not batch.parent for batch in batches)
        if len(sizes) > len(names) or (fixed and (batches or len(sizes) < len(names))):
            return None
        at = shape.index(batches[0]) if batches else 0
        sizes[at:at] = [Size.fresh() for _ in range(len(names) - len(sizes))]
        return list(zip(range(len(names)), names, sizes, strict=True)), ()
    before = next(index for index, axis in enumerate(written) if isinstance(axis, Batch))
    front = take_first(shape, before)
    back = front and take_last(front[1], len(names) - before)
    if not front or not back:
        return None
    axes = [*range(before), *range(before - len(names), 0)]
    return list(zip(axes, names, (*front[0], *back[1]), strict=True)), back[0]


def _rank_fix(written: Shape, shape: Shape) -> str | None:
    if len(shape) == len(written) + 1 and 1 in shape:
        return f"drop the axis of size 1 with `tf.squeeze(x, axis={shape.index(Size.of(1))})`"
    return "add the missing axis, as in `x[None]`" if len(shape) == len(written) - 1 else None


def _rebuilt(ev: Evaluator, value: Value, parts: dict[Step, Value]) -> Value:
    """Return a structure with its parts as they are now known. Mutable ones keep their identity."""
    if isinstance(value, tuple):
        return tuple(parts.get(Step("item", i), item) for i, item in enumerate(value))
    if containers.is_named_tuple(value) and isinstance(value, Instance):
        fields = {
            name: parts.get(Step("attribute", name), parts.get(Step("item", index), item))
            for index, (name, item) in enumerate(containers.fields_of(value).items())
        }
        return replace(containers.new_instance(ev, value.cls, fields), outside=False)
    if isinstance(value, List | Dict):
        held = value.cell.value
        if isinstance(held, Repeated):
            ev.store.write(value.cell, Repeated(parts.get(Step("each"), held.item), held.length))
        elif isinstance(held, dict):
            ev.store.write(value.cell, {k: parts.get(Step("item", k), v) for k, v in held.items()})
        elif any(isinstance(item, Unknown) for item in containers.parts(held)):
            ev.store.write(value.cell, _rebuilt(ev, held, parts))
    return value
