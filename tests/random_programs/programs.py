"""Random programs, each as a model and as the plain TensorFlow that it must agree with."""

import itertools
import random
import re
from contextlib import contextmanager
from typing import NamedTuple

from tests.random_programs.expressions import PARAMETERS, Expressions

_HEADER = """\
import math
import numpy as np
import tensorflow as tf
import mathflow as mf
B, N = mf.dims("B N")
SCALE = 0.75
"""
_LIBRARY = "from tests.random_programs import library\n"
# What is done with a program, and for how many in a hundred. `trials.py` has a function for each.
_SCENARIOS = {"sizes": 44, "gradients": 8, "seeds": 8, "exported": 18, "saved": 3, "emitted": 19}
_DRAWS = (
    "tf.random.uniform(tf.shape(x), dtype=x.dtype)",
    "tf.random.normal(x.shape, dtype=x.dtype)",
    "tf.random.normal([len(x), 1], dtype=x.dtype, seed=3)",
    "tf.nn.dropout(x, 0.5)",
    "tf.random.shuffle(x)",
)


class Program(NamedTuple):
    """Two modules that define `f(x: [B, N], y: [N, 3], flag, k)`, and perhaps variables."""

    model: str
    plain: str
    dtype: str
    scenario: str
    features: frozenset


def generate(seed):
    chance = random.Random(seed)
    dtype = chance.choice(["float32", "float64"])
    (scenario,) = chance.choices(list(_SCENARIOS), list(_SCENARIOS.values()))
    writer = _Writer(chance, dtype, scenario)
    body = "\n".join(writer.module()) + "\n"
    text = _HEADER + _LIBRARY * ("library." in body) + body
    decorator = "@mf.model" if chance.random() < 0.85 else "@mf.model(optimize=False)"
    model = re.sub("[«»]|@DRAWS\n", "", text).replace("@MODEL", decorator)
    plain = re.sub("«(.*?)»", rf"tf.constant(\1, tf.{dtype})", text)
    # A graph draws other numbers than eager code by design, so the draws alone are traced.
    plain = re.sub(" *@MODEL\n", "", plain).replace("@DRAWS", "@tf.function")
    features = writer.features - ({"keras"} if "library." not in body else set())
    return Program(model, plain, dtype, scenario, frozenset(features))


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer(Expressions):
    def __init__(self, chance, dtype, scenario):
        super().__init__(chance, dtype, dynamic=scenario in ("exported", "saved"))
        self.scenario = scenario
        # Most programs are small, since tracing takes time and a fault needs few lines to show.
        self.is_large = chance.random() < 0.02
        self.depth = 2 if self.is_large else 1
        self.numbers = itertools.count()
        self.assignable = []
        self.results = []
        # For each loop around the current statement, whether it runs on tensors.
        self.loops = []
        self.nesting = 0

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def annotation(self, shape):
        return f"mf.{self.dtype.capitalize()}[{', '.join(shape) or '()'}]"

    def module(self):
        parameters = [f"{name}: {self.annotation(shape)}" for name, shape in PARAMETERS.items()]
        typed = ", ".join([*parameters, "flag: bool", "k: int"])
        lines, start = [], []
        for _ in range(self.pick(0, 1, 2) if self.is_large else self.pick(0, 0, 0, 1)):
            lines += self._helper(typed)
        if self.scenario == "seeds":
            draws = " + ".join(self.random.choices(_DRAWS, k=self.pick(1, 2)))
            lines += ["@DRAWS", "def draws(x):", f"    return x + {draws}"]
            start = ["noise = draws(x)"]
            self.variables["noise"] = PARAMETERS["x"]
            self.assignable.append("noise")
        self.results = [self.shape() for _ in range(2 if self.is_large else 1)]
        count, depth = (3, 2) if self.is_large else (self.pick(1, 1, 1, 2), self.pick(1, 1, 1, 2))
        body = [*start, *self._assign(), *self.block(count, depth), self._return()]
        if any("state" in line for line in [*lines, *body]):
            lines.insert(0, f"state = tf.Variable([0.5, -0.25, 1.0], dtype=tf.{self.dtype})")
        if self.scenario != "emitted" and self.random.random() < 0.15:
            self.features.add("method")
            method = _indented(["@MODEL", f"def f(self, {typed}):", *_indented(body)])
            return [*lines, "class Net(tf.Module):", *method, "f = Net().f"]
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
            count = self.pick(0, 1) if self.is_large else self.pick(0, 0, 1)
            lines = [*self._assign(), *self.block(count, depth=1), self._return()]
        return name, _indented(lines)

    def _helper(self, typed):
        self.features.add("helpers")
        name, argument, result = self.name("helper"), self.shape(), self.shape()
        parameter, body = self._body(argument, result)
        self.functions[f"{name}(x, y, flag, k, {{}})"] = argument, result
        annotated = f"def {name}({typed}, {parameter}: {self.annotation(argument)}):"
        heads = [f"def {name}(x, y, flag, k, {parameter}):"], [annotated], ["@MODEL", annotated]
        return [*self.pick(*heads), *body]

    def block(self, count, depth):
        simple = [self._assign, self._update, self._update, self._mutation]
        compound = [self._branch, self._branch, self._for, self._for, self._while, self._within]
        # Python's own state is changed only where no tensor decides whether that happens.
        outermost = [self._closure, self._containers, self._counter] * (not self.nesting)
        lines = []
        for _ in range(count):
            way = self.pick(*simple, *(compound + outermost if depth else ()))
            self.nesting += 1
            lines += way() if way in simple else way(depth - 1)
            self.nesting -= 1
        return lines

    def _mutation(self):
        self.features.add("variables")
        name, value = self.pick(*self.assignable), f"tf.sin({self.of(('3',), 0)})"
        change = f"state.{self.pick('assign', 'assign_add', 'assign_sub')}({value})"
        read = f"{name} = {name} + tf.reduce_mean(state * state)"
        return self.pick([change, read], [read, change], [read, change, read])

    def _containers(self, depth):
        self.features.add("python mutation")
        name, box = self.pick(*self.assignable), self.name("box")
        value = self.of(self.variables[name], 1)
        return self.pick(
            [f"{box} = [{name}]", f"{box}.append({value})", f"{name} = {box}.pop() - {box}[0]"],
            [f"{box} = [{name}]", f"{box}_too = {box}", f"{box}_too[0] = {value}"]
            + [f"{name} = {box}[0] * 2"],
            [f"{box} = {{'a': {name}}}", f"if {self.test(self.pick(True, False))}:"]
            + [f"    {box}['a'] = {value}", f"{name} = {name} + {box}['a']"],
            [f"{box} = x.shape.as_list()", f"{box}[0] += 1", f"{name} = {name} * {box}[0]"],
            [f"{box} = 1", f"for {box}_size in y.shape:", f"    {box} *= {box}_size"]
            + [f"{name} /= {box}"],
        )

    def _counter(self, depth):
        self.features.add("closures")
        name, total, add = self.pick(*self.assignable), self.name("total"), self.name("add")
        step = f"tf.sin({self.of(self.variables[name], 0)})"
        return self.pick(
            [f"{total} = {name}", f"def {add}():", f"    nonlocal {total}"]
            + [f"    {total} = {total} + {step}", f"{add}()", f"{add}()", f"{name} = {total}"],
            # The closure must see what is assigned after it is made.
            [f"{add} = lambda: {name} * 2", f"if {self.test(self.pick(True, False))}:"]
            + [f"    {name} = {step}", f"{name} = {add}()"],
            [f"{name} = ({total} := {step}) * 2", f"{name} = {name} - tf.cos({total})"],
        )

    def _within(self, depth):
        with self.scope():
            lines = self._update()
            if self.random.random() < 0.5:
                on_tensors = self.pick(True, False)
                lines += [f"if {self.test(on_tensors)}:", f"    {self._jump(on_tensors)}"]
            return ["with tf.name_scope('part'):", *_indented(lines)]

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
        value = f"tf.sin({self.of(self.variables[name], self.pick(0, 1))} + {self.mean(other)})"
        return [f"{name} {self.pick('=', '+=', '-=', '*=')} {value}"]

    def _return(self):
        # Most variables count towards the result, so that a wrong one shows.
        used = [name for name in self.assignable if self.random.random() < 0.9]
        extra = "".join(f" + {self.mean(name, 'tf.sin')}" for name in used)
        return "return " + ", ".join(
            self.of(shape, self.depth - 1) + extra for shape in self.results
        )

    def _jump(self, on_tensors):
        """AutoGraph cannot leave a Python loop on a tensor's say."""
        self.features.add("early exits")
        jumps = ["continue"] if self.loops else []
        if self.loops and (self.loops[-1] or not on_tensors):
            jumps += ["break"]
        if all(self.loops) or not (on_tensors or any(self.loops)):
            jumps += [self._return()]
        return self.pick(*jumps)

    def _branch(self, depth):
        on_tensors = self.pick(True, False)
        lines = []
        for head in self.pick(
            ["if"], ["if"], ["if", "else"], ["if", "else"], ["if", "elif", "else"]
        ):
            lines += ["else:" if head == "else" else f"{head} {self.test(on_tensors)}:"]
            with self.scope():
                arm = [*self.block(self.pick(0, 1) * bool(depth), depth), *self._update()]
                leaves = head != "else" and self.random.random() < 0.35
                lines += _indented([*arm, self._jump(on_tensors)] if leaves else arm)
        return lines

    def _loop_body(self, depth, on_tensors, counter):
        with self.scope():
            self.loops.append(on_tensors)
            self.features.add("tensor control flow" if on_tensors else "python loops")
            lines = self._update()
            if self.random.random() < 0.6:
                by_data = self.pick(True, False)
                test = self.test(True) if by_data else f"{counter} == 1"
                lines += [f"if {test}:", f"    {self._jump(by_data or on_tensors)}"]
            return _indented([*lines, *self.block(self.pick(0, 1), depth)])

    def _count(self, size, on_tensors):
        sized = [self.size(size, python=not on_tensors)] * (on_tensors or not self.dynamic)
        return self.pick("2", "k", *sized)

    def _for(self, depth):
        name, kind = self.name("i"), self.pick("python", "tensor", "rows")
        if kind == "rows":
            rows = self.pick(*PARAMETERS)
            with self.scope():
                self.variables[name] = PARAMETERS[rows][1:]
                return [f"for {name} in {rows}:", *self._loop_body(depth, True, "k")]
        count = self._count(self.pick("B", "N"), kind == "tensor")
        steps = f"range({count})" if kind == "python" else f"tf.range({count})"
        return [f"for {name} in {steps}:", *self._loop_body(depth, kind == "tensor", name)]

    def _while(self, depth):
        name, on_tensors = self.name("i"), self.pick(True, False)
        limit = self._count("B", on_tensors)
        start = [f"{name} = {'tf.constant(0)' if on_tensors else 0}", f"while {name} < {limit}:"]
        return [*start, f"    {name} += 1", *self._loop_body(depth, on_tensors, name)]

    def _closure(self, depth):
        self.features.add("closures")
        name, argument, result = self.name("inner"), self.shape(), self.shape()
        parameter, body = self._body(argument, result)
        self.functions[f"{name}({{}})"] = argument, result
        return [f"def {name}({parameter}):", *body, *self._assign()]
