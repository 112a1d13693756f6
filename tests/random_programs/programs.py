"""Random programs, each as a model and as the plain TensorFlow that it must agree with."""

import itertools
import random
import re
from contextlib import contextmanager
from typing import NamedTuple

from tests.random_programs.expressions import PARAMETERS, Expressions

_HEADER = """\
import tensorflow as tf
import mathflow as mf
B, N = mf.dims("B N")
SCALE = 0.75
"""


class Program(NamedTuple):
    """Two modules that define `f(x: [B, N], y: [N, 3], flag, k)`."""

    model: str
    plain: str
    dtype: str


def generate(seed):
    chance = random.Random(seed)
    dtype = chance.choice(["float32", "float64", "float64"])
    text = _HEADER + "\n".join(_Writer(chance, dtype).module()) + "\n"
    model = re.sub("[«»]", "", text).replace("@MODEL", "@mf.model")
    plain = re.sub("«(.*?)»", rf"tf.constant(\1, tf.{dtype})", text)
    return Program(model, plain.replace("@MODEL", "@tf.function"), dtype)


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer(Expressions):
    def __init__(self, chance, dtype):
        super().__init__(chance, dtype)
        self.numbers = itertools.count()
        self.assignable = []
        self.results = []
        # For each loop around the current statement, whether it runs on tensors.
        self.loops = []

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def annotation(self, shape):
        return f"mf.{self.dtype.capitalize()}[{', '.join(shape) or '()'}]"

    def module(self):
        parameters = [f"{name}: {self.annotation(shape)}" for name, shape in PARAMETERS.items()]
        typed = ", ".join([*parameters, "flag: bool", "k: int"])
        lines = []
        for _ in range(self.pick(0, 1, 1, 2)):
            lines += self._helper(typed)
        self.results = [self.shape() for _ in range(2)]
        body = [*self._assign(), *self.block(self.pick(2, 3, 4), depth=2), self._return()]
        return [*lines, "@MODEL", f"def f({typed}):", *_indented(body)]

    @contextmanager
    def scope(self, **changes):
        """Forget afterwards what was defined inside, which may not have run."""
        names = ("variables", "functions", "assignable", "results", "loops")
        before = {name: getattr(self, name) for name in names}
        vars(self).update({name: value.copy() for name, value in before.items()} | changes)
        yield
        vars(self).update(before)

    def _body(self, argument, result):
        name = self.name("a")
        with self.scope(assignable=[], results=[result], loops=[]):
            self.variables[name] = argument
            lines = [*self._assign(), *self.block(self.pick(0, 1), depth=1), self._return()]
        return name, _indented(lines)

    def _helper(self, typed):
        name, argument, result = self.name("helper"), self.shape(), self.shape()
        parameter, body = self._body(argument, result)
        self.functions[f"{name}(x, y, flag, k, {{}})"] = argument, result
        annotated = f"def {name}({typed}, {parameter}: {self.annotation(argument)}):"
        heads = [f"def {name}(x, y, flag, k, {parameter}):"], [annotated], ["@MODEL", annotated]
        return [*self.pick(*heads), *body]

    def block(self, count, depth):
        ways = [self._assign, self._update, self._update]
        if depth:
            ways += [self._branch, self._branch, self._for, self._for, self._while]
        if depth == 2:
            ways += [self._closure]
        lines = []
        for _ in range(count):
            way = self.pick(*ways)
            lines += way() if way in (self._assign, self._update) else way(depth - 1)
        return lines

    def _assign(self):
        results = [result for _, result in self.functions.values()]
        name, shape = self.name("v"), self.pick(self.shape(), *results, *self.results[:1])
        value = self._called(shape, 1) or self.of(shape)
        self.variables[name] = shape
        self.assignable.append(name)
        hint = self.pick("", "", f": {self.annotation(shape)}")
        return [f"{name}{hint} = {value}"]

    def _update(self):
        name, other = self.pick(*self.assignable), self.pick(*self.variables)
        value = f"tf.sin({self.of(self.variables[name], 1)} + tf.reduce_mean({other}))"
        return [f"{name} {self.pick('=', '+=', '-=', '*=')} {value}"]

    def _return(self):
        # Most variables count towards the result, so that a wrong one shows.
        used = [name for name in self.assignable if self.random.random() < 0.8]
        extra = "".join(f" + tf.reduce_mean(tf.sin({name}))" for name in used)
        return "return " + ", ".join(self.of(shape, 1) + extra for shape in self.results)

    def _jump(self, on_tensors):
        """AutoGraph cannot leave a Python loop on a tensor's say."""
        jumps = ["continue"] if self.loops else []
        if self.loops and (self.loops[-1] or not on_tensors):
            jumps += ["break"]
        if not self.loops or not (on_tensors or any(self.loops)):
            jumps += [self._return()]
        return self.pick(*jumps)

    def _branch(self, depth):
        on_tensors = self.pick(True, False)
        lines = []
        for head in self.pick(["if"], ["if", "else"], ["if", "elif", "else"]):
            lines += ["else:" if head == "else" else f"{head} {self.test(on_tensors)}:"]
            with self.scope():
                arm = [*self.block(self.pick(0, 1), depth), *self._update()]
                leaves = head != "else" and self.random.random() < 0.35
                lines += _indented([*arm, self._jump(on_tensors)] if leaves else arm)
        return lines

    def _loop_body(self, depth, on_tensors, counter):
        with self.scope():
            self.loops.append(on_tensors)
            lines = self._update()
            if self.random.random() < 0.6:
                by_data = self.pick(True, False)
                test = self.test(True) if by_data else f"{counter} == 1"
                lines += [f"if {test}:", f"    {self._jump(by_data or on_tensors)}"]
            return _indented([*lines, *self.block(1, depth)])

    def _for(self, depth):
        name, kind = self.name("i"), self.pick("python", "tensor", "rows")
        if kind == "rows":
            rows = self.pick(*PARAMETERS)
            with self.scope():
                self.variables[name] = PARAMETERS[rows][1:]
                return [f"for {name} in {rows}:", *self._loop_body(depth, True, "k")]
        count = self.pick("2", "k", self.size(self.pick("B", "N"), python=kind == "python"))
        steps = f"range({count})" if kind == "python" else f"tf.range({count})"
        return [f"for {name} in {steps}:", *self._loop_body(depth, kind == "tensor", name)]

    def _while(self, depth):
        name, on_tensors = self.name("i"), self.pick(True, False)
        limit = self.pick("2", "k", self.size("B", python=not on_tensors))
        start = [f"{name} = {'tf.constant(0)' if on_tensors else 0}", f"while {name} < {limit}:"]
        return [*start, f"    {name} += 1", *self._loop_body(depth, on_tensors, name)]

    def _closure(self, depth):
        name, argument, result = self.name("inner"), self.shape(), self.shape()
        parameter, body = self._body(argument, result)
        self.functions[f"{name}({{}})"] = argument, result
        return [f"def {name}({parameter}):", *body, *self._assign()]
