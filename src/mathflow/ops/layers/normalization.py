"""Layers that normalise or rescale their input."""

from collections.abc import Sequence
from typing import Any

from mathflow.ops import costs
from mathflow.ops.common.axes import distinct_axes
from mathflow.ops.keras_dtypes import float_for
from mathflow.ops.layers.call import LayerCall
from mathflow.ops.layers.layer import Layer, layer_rule
from mathflow.ops.layers.settings import (
    extent,
    flag,
    integer,
    integers,
    never,
    one_axis,
    optional,
    wrapped,
)
from mathflow.ops.suspicious import unit_axis
from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

_RANK = {"rank": "input_spec.ndim"}
_AFFINE: dict[str, Any] = {"center": flag, "scale": flag}


def _sizes_on(c: LayerCall, x: Tensor, axes: Sequence[int] | int | Unknown) -> list[Size] | None:
    """Return the sizes on the axes that a setting names, if it is known."""
    if isinstance(axes, Unknown):
        return None
    resolved = distinct_axes(c, x.shape, [axes] if isinstance(axes, int) else list(axes), "axis")
    return [c.around(x, axis)[1] for axis in sorted(resolved)]


def _weights(c: LayerCall, sizes: list[Size] | None, **weights: str | None) -> None:
    """Give each weight these sizes. Its keyword's value is the setting that turns it on."""
    if sizes is None:
        return
    for path, switch in weights.items():
        for index, size in enumerate(sizes):
            c.fit(path, index, size, "features")
        c.weight(path, *sizes, when=switch)


@layer_rule(
    "BatchNormalization",
    cost=costs.per_input,
    call="inputs training=None mask=None",
    weights="gamma beta moving_mean moving_variance",
    fixed=_RANK,
    axis=one_axis,
    **_AFFINE,
)
def batch_normalization(c: LayerCall) -> Tensor:
    x = c.input()
    c.fix_rank(x)
    sizes = _sizes_on(c, x, c.config["axis"])
    _weights(c, sizes, gamma="scale", beta="center", moving_mean=None, moving_variance=None)
    return x.with_dtype(c.compute_dtype)


def _may_count_from_the_end(c: LayerCall, x: Tensor, axes: Sequence[int] | Unknown) -> bool:
    """Tell whether a built layer suits an input of another rank by its last axes.

    Keras 3.16 fixes a negative `axis` at the first call, but earlier releases take such an input.
    """
    if isinstance(axes, Unknown) or "gamma" not in c.weights or x.rank is None:
        return False
    sizes = c.weights["gamma"].shape
    return max(axes, default=-1) not in (-1, x.rank - 1) and x.shape[-len(sizes) :] == sizes


@layer_rule(
    "LayerNormalization",
    cost=costs.per_input,
    weights="gamma beta",
    keywords="rms_scaling",
    rms_scaling=flag,
    autocast=never,
    axis=integers,
    **_AFFINE,
)
def layer_normalization(c: LayerCall) -> Tensor:
    x, axes = c.input(), c.config["axis"]
    if _may_count_from_the_end(c, x, axes):
        return x.with_dtype(c.compute_dtype)
    sizes = _sizes_on(c, x, axes)
    if sizes is not None and x.rank:
        # Keras counts the axes from the front once it has seen a rank.
        c.config["axis"] = tuple(sorted(axis % x.rank for axis in axes))
    if sizes is not None and len(sizes) == 1:
        unit_axis(c, sizes[0], "layer normalisation")
    if c.config["rms_scaling"] is True:
        _weights(c, sizes, gamma=None)
    else:
        _weights(c, sizes, gamma="scale", beta="center")
    return x.with_dtype(c.compute_dtype)


@layer_rule(
    "GroupNormalization",
    cost=costs.per_input,
    weights="gamma beta",
    fixed=_RANK,
    autocast=never,
    groups=lambda c, name: c.size(name, signed=True),
    axis=integer,
    **_AFFINE,
)
def group_normalization(c: LayerCall) -> Tensor:
    x = c.input()
    c.fix_rank(x)
    sizes = _sizes_on(c, x, c.config["axis"])
    _weights(c, sizes, gamma="scale", beta="center")
    if sizes and c.config["groups"] == -1:
        c.config["groups"] = sizes[0]
    elif sizes and c.solver.same(groups := c.setting("groups"), -1) is False:
        c.divide(sizes[0], groups, "the number of channels", "pass `groups` that divide them")
    return x.with_dtype(c.compute_dtype)


@layer_rule("RMSNormalization", cost=costs.per_input, call="x", weights="scale", axis=integers)
def rms_normalization(c: LayerCall) -> Tensor:
    x = c.input("x")
    _weights(c, _sizes_on(c, x, c.config["axis"]), scale=None)
    return x


@layer_rule("UnitNormalization", cost=costs.per_input, axis=integers)
def unit_normalization(c: LayerCall) -> Tensor:
    x = c.input()
    _sizes_on(c, x, c.config["axis"])
    return x.with_dtype(float_for(x.dtype))


@layer_rule(
    "Normalization",
    cost=costs.per_input,
    weights="adapt_mean adapt_variance count",
    fixed={"statistics": "broadcast_shape"},
    axis=optional(integers),
    mean=optional(extent),
)
def standardization(c: LayerCall) -> Tensor:
    """Its first input, or the data of `adapt`, fixes the shape of its statistics."""
    x, axes = c.data("inputs"), c.config["axis"] or ()
    if "statistics" in c.config:
        fixed = tuple(Size.of(size).loosened() for size in c.config["statistics"])
        fix = "the layer was built for data of another width, by `adapt` or by its first input"
        return x.with_shape(c.broadcast(x.shape, fixed, fix=fix))
    if (sizes := _sizes_on(c, x, axes)) is None:
        return x
    if c.setting("mean") is None:
        c.weight("adapt_mean", *sizes)
        c.weight("adapt_variance", *sizes)
        c.weights["count"] = Tensor(dtypes.INT64, (), "variable")
    c.stretch(c.setting("mean") or (), (*sizes,), "`mean`")
    if x.rank is not None:
        kept = {axis % x.rank for axis in axes}
        c.config["statistics"] = tuple(s if at in kept else 1 for at, s in enumerate(x.shape))
    return x


@layer_rule("Rescaling", cost=costs.per_input, scale=extent, offset=extent)
def rescaling(c: LayerCall) -> Tensor:
    x, scale = c.data("inputs"), c.setting("scale")
    if len(scale) == 1 and (x.rank or 0) >= 3 and x.shape[-3] == scale[0] != x.shape[-1]:
        # Where the global data format has the channels first, so has the scale.
        scale = (*scale, Size.of(1), Size.of(1))
    return x.with_shape(c.broadcast(x.shape, scale, c.setting("offset")))


def _with_singular_vector(layer: Layer) -> dict[str, Tensor]:
    path = "layer.kernel" if "layer.kernel" in layer.weights else "layer.embeddings"
    return {first: layer.weights[first] for first in (path, "vector_u")} | dict(layer.weights)


@layer_rule(
    "SpectralNormalization", weights="vector_u", variables=_with_singular_vector, layer=wrapped
)
def spectral_normalization(c: LayerCall) -> Tensor:
    """It scales the weights of the layer inside, and casts the result to the input's dtype."""
    x = c.input()
    result = c.nested("layer", x)
    kernel = c.weights.get("layer.kernel") or c.weights.get("layer.embeddings")
    if not isinstance(result, Tensor) or kernel is None:
        c.fail(f"{c.wrapped('layer').title} has no kernel to normalise")
    c.weight("vector_u", 1, kernel.shape[-1])
    return result.with_dtype(x.dtype)
