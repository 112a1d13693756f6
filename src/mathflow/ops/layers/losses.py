"""Loss objects. Each wraps a loss function, then weights and reduces what that gives."""

import contextlib
from dataclasses import replace
from typing import Any

from mathflow.ops.layers.call import LayerCall
from mathflow.ops.layers.layer import layer_rule
from mathflow.ops.layers.settings import integer, integers, one_of, optional
from mathflow.ops.suspicious import broadcast_operands
from mathflow.ops.values import Lost
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor, length_of

_MODULE = "tf.keras.losses"
_UNREDUCED = ("none", None)
_AXIS: dict[str, Any] = {"axis": integer}
_CLASS_IDS: dict[str, Any] = {**_AXIS, "ignore_class": lambda c, name: c.given(name) or None}
_OVERLAP: dict[str, Any] = {"axis": optional(integers)}
# Each class, its function, and the arguments that it hands on.
_LOSSES: dict[str, tuple[str, dict[str, Any]]] = {
    "MeanSquaredError": ("mse", {}),
    "MeanAbsoluteError": ("mae", {}),
    "MeanAbsolutePercentageError": ("mape", {}),
    "MeanSquaredLogarithmicError": ("msle", {}),
    "Huber": ("huber", {}),
    "LogCosh": ("logcosh", {}),
    "Hinge": ("hinge", {}),
    "SquaredHinge": ("squared_hinge", {}),
    "CategoricalHinge": ("categorical_hinge", {}),
    "KLDivergence": ("kld", {}),
    "Poisson": ("poisson", {}),
    "CTC": ("ctc", {}),
    "CosineSimilarity": ("cosine_similarity", _AXIS),
    "BinaryCrossentropy": ("binary_crossentropy", _AXIS),
    "BinaryFocalCrossentropy": ("binary_focal_crossentropy", _AXIS),
    "CategoricalCrossentropy": ("categorical_crossentropy", _AXIS),
    "CategoricalFocalCrossentropy": ("categorical_focal_crossentropy", _AXIS),
    "SparseCategoricalCrossentropy": ("sparse_categorical_crossentropy", _CLASS_IDS),
    "SparseCategoricalFocalCrossentropy": ("sparse_categorical_focal_crossentropy", _CLASS_IDS),
    "Dice": ("dice", _OVERLAP),
    "Tversky": ("tversky", _OVERLAP),
}


def loss(c: LayerCall) -> Tensor:
    if c.setting("reduction") in _UNREDUCED:
        return _weighted(c)
    # The result is a scalar even where the operands cannot be followed.
    with contextlib.suppress(Lost):
        _weighted(c)
    return Tensor.of(c.compute_dtype)


def _weighted(c: LayerCall) -> Tensor:
    function, handed_on = _LOSSES[c.layer.title]
    truth, guess = c.data("y_true"), c.data("y_pred")
    if handed_on is not _CLASS_IDS:
        # For class ids, the function's own rule lines `[B, 1]` up with the predictions.
        truth, guess = _lined_up(c, truth, guess)
    elif isinstance(ids := c["y_true"], Tensor):
        truth = replace(truth, contents=ids.contents)
    options = {key: c.setting(key) for key in handed_on}
    losses = c.function(f"{_MODULE}.{function}", truth, guess, **options)
    if not c.given("sample_weight"):
        return losses.with_dtype(c.compute_dtype)
    shape = broadcast_operands(c, *_lined_up(c, losses, c.data("sample_weight")))
    return Tensor(c.compute_dtype, shape)


def _lined_up(c: LayerCall, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """`[B]` gains an axis to meet `[B, 1]`, and `[B, T, 1]` loses one to meet `[B, T]`."""
    for long, short in ((a, b), (b, a)):
        last = long.shape[-1] if long.shape else Size.of(0)
        unit = None if isinstance(last, Batch) else c.solver.same(last, 1)
        if unit is None and isinstance(last, Size) and not last.flexible:
            continue
        one_more = c.solver.same(length_of(long.shape), length_of(short.shape) + 1)
        if unit is False or one_more is False:
            continue
        if not (unit and one_more and short.rank is not None):
            raise Lost(f"how {c.name} lines up {a} with {b} is not known until the model runs")
        if short.rank == 1:
            evened = long, replace(short, shape=(*short.shape, last))
        else:
            evened = replace(long, shape=long.shape[:-1]), short
        return evened if long is a else (evened[1], evened[0])
    return a, b


_reduction = one_of("sum_over_batch_size", "sum", "mean", "mean_with_sample_weight", *_UNREDUCED)
for _title, (_, _settings) in _LOSSES.items():
    _register = layer_rule(
        _title,
        module=_MODULE,
        call="y_true y_pred sample_weight=None",
        reduction=_reduction,
        **_settings,
    )
    _register(loss)
