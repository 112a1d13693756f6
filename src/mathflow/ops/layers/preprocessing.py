"""Layers that resize and augment images, and that encode ids."""

from typing import Any

from mathflow.ops.common.dtype_sets import REAL
from mathflow.ops.common.images import channels_among
from mathflow.ops.layers.call import LayerCall
from mathflow.ops.layers.layer import layer_rule
from mathflow.ops.layers.settings import count, data_format, flag, one_of
from mathflow.ops.values import UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor

_CALL = "data training=None"
_EXTENT: dict[str, Any] = {"height": count, "width": count, "data_format": data_format}
_CHANNEL_COUNTS = {"RandomHue": (3,), "RandomSaturation": (3,), "RandomGrayscale": (1, 3)}


@layer_rule(
    "RandomFlip RandomRotation RandomTranslation RandomZoom RandomShear RandomPerspective"
    " RandomSharpness RandomGaussianBlur RandomErasing AutoContrast Solarization",
    call=_CALL,
    keywords="data_format",
)
def images(c: LayerCall) -> Tensor:
    x = c.data("data")
    c.last(x, 3, "an image")
    if x.rank is not None and x.rank > 4:
        c.fail("it takes an image or a batch of images, of rank 3 or 4")
    return x


@layer_rule(
    "RandomBrightness RandomContrast RandomHue RandomSaturation RandomColorJitter RandomGrayscale"
    " RandomInvert",
    call=_CALL,
    keywords="data_format",
    data_format=data_format,
)
def colours(c: LayerCall) -> Tensor:
    """Whether integers stay as they are depends on the class, and on `training`."""
    x = images(c)
    if c["training"] is True and (counts := _CHANNEL_COUNTS.get(c.layer.title)):
        channels_among(c, c.around(x, -3 if c.channels_first else -1)[1], *counts)
    return x if c.tensor("data").dtype.kind == "float" else x.with_dtype(dtypes.ANY)


@layer_rule("CenterCrop", call=_CALL, **_EXTENT)
def center_crop(c: LayerCall) -> Tensor:
    return _resized(c, images(c), c.setting("height"), c.setting("width"))


@layer_rule("Resizing", call=_CALL, **_EXTENT)
def resizing(c: LayerCall) -> Tensor:
    """Integers stay integers in an eager call, and become floats in a traced one."""
    x = center_crop(c)
    return x if c.input("data", REAL).dtype.kind == "float" else x.with_dtype(dtypes.ANY)


@layer_rule("RandomCrop", call=_CALL, **_EXTENT)
def random_crop(c: LayerCall) -> Tensor:
    """Out of training it returns its input, and an enclosing layer may set `training`."""
    if c["training"] is True:
        return center_crop(c)
    x = _resized(c, images(c), Size.fresh(), Size.fresh())
    return x if c.tensor("data").dtype == x.dtype else x.with_dtype(dtypes.ANY)


def _resized(c: LayerCall, x: Tensor, height: Size, width: Size) -> Tensor:
    batch, (first, _, last) = c.last(x, 3)
    image = (first, height, width) if c.channels_first else (height, width, last)
    return x.with_shape([*batch, *image])


@layer_rule(
    "CategoryEncoding",
    call="inputs count_weights=None",
    num_tokens=count,
    output_mode=one_of("one_hot", "multi_hot", "binary", "count"),
    sparse=flag,
)
def category_encoding(c: LayerCall) -> Tensor:
    """The last axis of the ids gives way to the tokens. For `one_hot`, only one of size 1 does."""
    ids = c.ranked(c.tensor("inputs", REAL)) or (Size.of(1),)
    if c.given("count_weights") or c.setting("sparse"):
        raise UnknownResult(f"{c.name} has no rule for weighted counts or a sparse result")
    rows: Shape = ids[:-1]
    if c.setting("output_mode") == "one_hot":
        if (unit := len(ids) > 1 and c.solver.same(ids[-1], 1)) is None:
            raise UnknownResult(f"{c.name} drops the last axis of the ids whenever {ids[-1]} is 1")
        rows = rows if unit else ids
    elif len(ids) > 2:
        raise UnknownResult(f"{c.name} has no rule for pooling ids of rank {len(ids)}")
    return Tensor.of(c.config["variable_dtype"], [*rows, c.setting("num_tokens")])
