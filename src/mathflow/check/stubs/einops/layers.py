"""The Keras layers of einops: `Rearrange`, `Reduce` and `EinMix`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.keras import base, subclasses
from mathflow.check.stubs.keras.base import Identity, Weight
from mathflow.check.stubs.keras.members import StandardLayer
from mathflow.check.stubs.registry import implements
from mathflow.ops.checks import Checks
from mathflow.ops.einops import axes, mixing, patterns
from mathflow.ops.values import Problem, UnknownResult
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

HOME = "einops.layers.tensorflow"
# The arguments of each, apart from the sizes. It keeps them as attributes of these names.
SETTINGS = {
    "Rearrange": ("pattern",),
    "Reduce": ("pattern", "reduction"),
    "EinMix": ("pattern", "weight_shape", "bias_shape"),
}


@dataclass(eq=False)
class EinopsLayer(StandardLayer):
    identity: Identity
    settings: dict[str, Value]
    lengths: dict[str, Value]

    def particular(self, ev: Evaluator, name: str) -> Value:
        return self.settings.get(name, UNBOUND)

    def forward(self, ev: Evaluator, call: Invocation) -> Value:
        if len(call.args) != 1 or not isinstance(call.args[0], Tensor):
            return NotImplemented
        dtype = base.as_computed(ev, self.identity.compute_dtype)
        # Keras makes a tensor of an array.
        x = subclasses.autocast(ev, call.args[0].with_shape(call.args[0].shape), dtype)
        lengths = {name: containers.loosen(size) for name, size in self.lengths.items()}
        handed_on = call.passing(x, *self.settings.values(), **lengths)
        if self.identity.title == "EinMix":
            return tensors.apply(ev, mixing.MIX, handed_on)
        return tensors.apply_named(ev, f"einops.{self.identity.title.lower()}", handed_on)

    def own_weights(self) -> list[Weight] | None:
        if self.identity.title != "EinMix":
            return []
        names = [self.settings["weight_shape"], self.settings["bias_shape"]]
        if not all(isinstance(size, int | Size) for size in self.lengths.values()):
            return None
        sizes = {
            n: Size.of(size) for n, size in self.lengths.items() if isinstance(size, int | Size)
        }
        shapes = mixing.weight_shapes(str(self.settings["pattern"]), names[0], names[1], sizes)
        types = [Tensor.of(self.identity.variable_dtype, shape) for shape in shapes]
        return [Weight((id(self), at), each, each.count, True) for at, each in enumerate(types)]


def _construct(
    title: str, ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value
) -> Value:
    names = SETTINGS[title]
    given = dict(zip(names, args, strict=False)) | kwargs
    settings = {name: given.pop(name, None) for name in names}
    required = [
        value for name, value in settings.items() if name != "bias_shape" or value is not None
    ]
    if len(args) > len(names) or not all(isinstance(value, str) for value in required):
        return NotImplemented
    c = Checks(title, ev.solver)
    try:
        with axes.reading(c, f"make `{title}`", settings["pattern"]) as text:
            if title == "EinMix":
                mixing.parse(text, settings["weight_shape"], settings["bias_shape"], given)
            else:
                patterns.parse(text, str(settings.get("reduction", "rearrange")), given)
    except UnknownResult:
        return NotImplemented
    except Problem as problem:
        return ev.refuse(call.node, problem)
    ev.objects_made += 1
    return EinopsLayer(base.identify(ev, call, title, {}), settings, given)


for _title in SETTINGS:
    implements(f"{HOME}.{_title}")(partial(_construct, _title))
