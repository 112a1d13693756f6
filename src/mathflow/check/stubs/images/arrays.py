"""The libraries whose pictures are NumPy arrays: OpenCV, scikit-image, imageio and Matplotlib."""

from __future__ import annotations

import re

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import arrays
from mathflow.check.state.values import External, Invocation, Value
from mathflow.check.stubs.common import shape_of
from mathflow.check.stubs.images.pillow import read_size
from mathflow.check.stubs.registry import implements
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Shape, Tensor, rank_of, take_first

_GREY = (0, External("cv2.IMREAD_GRAYSCALE"))
_COLOUR = (1, External("cv2.IMREAD_COLOR"))
# The conversions that keep the height and the width, which those of packed formats do not.
_CONVERSION = re.compile(r"cv2\.COLOR_[A-Za-z]+2(GRAY|RGBA?|BGRA?|HSV|HLS|LAB|Lab|YUV|YCrCb)")
_FILTERS = "GaussianBlur medianBlur blur bilateralFilter flip equalizeHist erode dilate"


def _plane() -> Shape:
    return Size.fresh(), Size.fresh()


@implements("cv2.imread", "cv2.imdecode")
def _read(ev: Evaluator, call: Invocation, source: Value, /, flags: Value = 1) -> Value:
    if flags in _GREY or flags in _COLOUR:
        return arrays.made(ev, call, dtypes.UINT8, [*_plane(), *[3] * (flags in _COLOUR)])
    return _read_any(ev, call)


@implements(
    *(f"{home}.imread" for home in ("matplotlib.pyplot", "matplotlib.image", "skimage.io")),
    *(f"{home}.imread" for home in ("imageio", "imageio.v2", "imageio.v3")),
)
def _read_any(ev: Evaluator, call: Invocation, /, *args: Value, **options: Value) -> Value:
    return arrays.array(dtypes.ANY, (*_plane(), Batch()))


def _parts(ev: Evaluator, call: Invocation, image: Value) -> tuple[Tensor, Shape, Shape]:
    """Return a picture, its plane, and its channels as OpenCV gives them: with no axis for one."""
    found = arrays.as_any_array(ev, image, call.node)
    plane, rest = take_first(found.shape, 2) or (_plane(), (Batch(),))
    if rest and not (len(rest) == 1 and arrays.differ(ev, rest[0], 1)):
        rest = () if rest == (Size.of(1),) else (Batch(),)
    return found, plane, rest


@implements("cv2.resize")
def _resize(
    ev: Evaluator, call: Invocation, src: Value, dsize: Value = None, *args: Value, **named: Value
) -> Value:
    found, _, channels = _parts(ev, call, src)
    return arrays.made(ev, call, found.dtype, [*read_size(ev, call, dsize), *channels])


@implements("cv2.cvtColor")
def _convert(ev: Evaluator, call: Invocation, src: Value, code: Value) -> Value:
    if not isinstance(code, External) or not (target := _CONVERSION.fullmatch(code.name)):
        return NotImplemented
    found, plane, _ = _parts(ev, call, src)
    channels = {"GRAY": (), "RGBA": (4,), "BGRA": (4,)}.get(target[1], (3,))
    return arrays.made(ev, call, found.dtype, [*plane, *channels])


@implements(*(f"cv2.{name}" for name in _FILTERS.split()))
def _filter(ev: Evaluator, call: Invocation, src: Value, *args: Value, **named: Value) -> Value:
    found, plane, channels = _parts(ev, call, src)
    return arrays.array(found.dtype, (*plane, *channels))


@implements("skimage.transform.resize")
def _resample(
    ev: Evaluator, call: Invocation, image: Value, output_shape: Value, **options: Value
) -> Value:
    shape, wanted = (
        arrays.as_any_array(ev, image, call.node).shape,
        shape_of(ev, output_shape, call.node),
    )
    if rank_of(wanted) is None:
        return NotImplemented
    rest = (Batch(),) if rank_of(shape) is None else shape[len(wanted) :]
    return arrays.made(ev, call, dtypes.ANY, [*wanted, *rest])


@implements("skimage.color.rgb2gray")
def _grey(ev: Evaluator, call: Invocation, rgb: Value) -> Value:
    if not isinstance(rgb, Tensor) or (rgb.rank or 0) < 3:
        return NotImplemented
    return arrays.array(dtypes.ANY, rgb.shape[:-1])
