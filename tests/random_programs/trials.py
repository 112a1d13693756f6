"""Running one random program as a model and eagerly, and comparing all that can be seen of both."""

import importlib.util
import linecache
import re
import sys
import tempfile
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import mathflow as mf
from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.check.semantics import containers
from mathflow.rewrite import generate as generate_module
from tests.random_programs.programs import Program, generate

_ROOT = Path(__file__).parents[2]
_TOLERANCES = {"float32": 2e-3, "float64": 1e-7}


class Outcome(NamedTuple):
    """Verdicts: "agreed", "refused", "disagreed", or "not ours" if `tf.function` is as wrong."""

    seed: int
    program: Program
    calls: int
    verdict: str
    details: str = ""


class Refused(Exception):
    """The checker has an error for a program that runs."""


def run(seed):
    program = generate(seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trial = _Trial(seed, program, Path(folder))
        try:
            trial.compare(trial.as_model)
        except (mf.MathflowError, Refused):
            return Outcome(seed, program, trial.calls, "refused", traceback.format_exc(limit=0))
        except Exception as error:
            verdict = "not ours" if trial.tf_function_fails_with(error) else "disagreed"
            return Outcome(seed, program, trial.calls, verdict, traceback.format_exc(limit=-3))
    return Outcome(seed, program, trial.calls, "agreed")


class _Trial:
    def __init__(self, seed, program, folder):
        self.seed, self.program, self.folder, self.calls = seed, program, folder, 0

    def arguments(self):
        """A second size makes a trace dynamic, and a third shows what it took for granted."""
        chance, scenario = np.random.default_rng(self.seed), self.program.scenario
        batches, widths = chance.permutation(4) + 1, chance.permutation(4) + 1
        flag, k = bool(chance.integers(2)), int(chance.integers(1, 4))
        sizes = [(batches[i], widths[i * (self.seed % 3 > 0)]) for i in (0, 1, 2, 0)]
        sizes = {"seeds": sizes[:1] * 4, "gradients": sizes[:2]}.get(scenario, sizes)
        for index, (b, n) in enumerate(sizes):
            x, y = (chance.uniform(-1, 1, shape) for shape in ([b, n], [n, 3]))
            changed = index == 3 and scenario in ("sizes", "emitted") and self.seed % 4 == 0
            options = (not flag, k % 3 + 1) if changed else (flag, k)
            yield tf.constant(x, self.program.dtype), tf.constant(y, self.program.dtype), *options

    @contextmanager
    def loaded(self, text, name):
        (path := self.folder / f"{name}.py").write_text(text, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(f"random_{name}", path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(text, path, "exec"), vars(module))
            yield module
        finally:
            del sys.modules[spec.name]
            linecache.cache.pop(str(path), None)

    def observe(self, function, module):
        """Return, for each call, its results, its gradients and the variable's value after it."""
        seen = []
        for index, (x, y, *options) in enumerate(self.arguments()):
            if self.program.scenario == "seeds" and index in (0, 3):
                tf.random.set_seed(self.seed)
            if self.program.scenario == "gradients":
                results = _with_gradients(function, x, y, *options)
            else:
                results = tf.nest.flatten(function(x, y, *options))
            state = [module.state] if hasattr(module, "state") else []
            seen.append([tf.convert_to_tensor(part).numpy() for part in (*results, *state)])
        return seen

    def compare(self, subject):
        try:
            with self.loaded(self.program.plain, "plain") as plain:
                self.expected = self.observe(plain.f, plain)
            with subject() as (function, module):
                found = self.observe(function, module)
        finally:
            if self.program.scenario == "seeds":
                tf.random.set_seed(None)
        self.calls = self.calls or len(found)
        for ours, theirs in zip(found, self.expected, strict=True):
            for one, other in zip(ours, theirs, strict=True):
                margin = _TOLERANCES[self.program.dtype] * max(1, abs(other).max())
                np.testing.assert_allclose(one, other, rtol=0, atol=margin, strict=True)

    @contextmanager
    def as_model(self):
        scenario = self.program.scenario
        with self.loaded(self.program.model, "model") as module:
            if scenario == "emitted":
                with self.loaded(self.checked_source(module), "emitted") as emitted:
                    missing = [name for name, value in vars(emitted).items() if value is ...]
                    vars(emitted).update({name: _captured(module, name) for name in missing})
                    module = emitted if hasattr(emitted, "state") else module
                    yield tf.function(emitted.f) if self.seed % 4 == 1 else emitted.f, module
            elif scenario in ("exported", "saved"):
                yield self.served(module.f, module)
            else:
                yield module.f, module

    def served(self, function, module):
        """Return one trace for all sizes, and what holds its variable."""
        _, _, flag, k = next(self.arguments())
        specs = [tf.TensorSpec(shape, self.program.dtype) for shape in ([None, None], [None, 3])]
        if self.program.scenario == "exported" and self.seed % 2:
            return function.get_concrete_function(*specs, flag, k), module
        root = tf.Module()
        root.serve = tf.function(lambda x, y: function(x, y, flag, k), specs, autograph=False)
        if self.program.scenario == "saved":
            variables = root.serve.get_concrete_function().variables
            root.held = [v for v in variables if v is not getattr(module, "state", None)]
            if hasattr(module, "state"):
                root.state = module.state
            tf.saved_model.save(root, self.folder / "saved")
            module = root = tf.saved_model.load(self.folder / "saved")
        return (lambda x, y, *options: root.serve(x, y)), module

    def checked_source(self, module):
        """Check the file as the command does, hold its types to the results, and emit it."""
        analysis = check_file(Project(roots=[_ROOT]), self.folder / "model.py")
        if errors := [d.render() for d in analysis.diagnostics if d.severity == "error"]:
            raise Refused("\n".join(errors))
        model = analysis.models["f"]
        types = list(map(containers.format_type, containers.leaves(model.result)))
        if "library." not in self.program.model:
            assert [d.render() for d in analysis.diagnostics if d.severity != "warning"] == []
            assert module.f.signature == model.signature
            for (x, *_), results in zip(self.arguments(), self.expected, strict=True):
                actual = [(array.dtype.name, array.shape) for array in results[: len(types)]]
                assert [_evaluated(text, x) for text in types] == actual
        return generate_module(*analysis.models.values()).source

    def tf_function_fails_with(self, error):
        """Tell whether TensorFlow's own graph of the program has the fault that ours has."""

        @contextmanager
        def traced():
            with self.loaded(self.program.plain, "traced") as module:
                is_dynamic = self.program.scenario in ("exported", "saved")
                function = tf.function(module.f)
                yield self.served(function, module) if is_dynamic else (function, module)

        try:
            self.compare(traced)
        except Exception as theirs:
            # The message of an op's error names nodes, which differ from one graph to another.
            endings = {str(one).rstrip()[-40:] for one in (theirs, error)}
            alike = isinstance(error, tf.errors.OpError) or len(endings) == 1
            return alike and type(theirs) is type(error)
        return False


def _captured(module, name):
    # A name that the generated module uses for something else gets a number.
    name = name if hasattr(module, name) else re.sub(r"_\d+$", "", name)
    return getattr(module if hasattr(module, name) else module.library, name)


def _with_gradients(function, x, y, *options):
    with tf.GradientTape() as tape:
        tape.watch([x, y])
        results = tf.nest.flatten(function(x, y, *options))
        loss = sum(tf.reduce_sum(tf.sin(result)) for result in results)
    return [*results, *tape.gradient(loss, [x, y], unconnected_gradients="zero")]


def _evaluated(type_text, x):
    """Return the dtype and the shape that a type stands for in a call."""
    dtype, _, axes = type_text.partition("[")
    shape = eval(f"[{axes}", dict(zip("BN", x.shape, strict=True)))
    return dtype.lower(), () if shape == [()] else tuple(shape)
