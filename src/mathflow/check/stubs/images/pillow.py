"""Pillow's pictures."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import ArrayLike, Mutable
from mathflow.check.semantics import arrays, containers
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value, plain_int
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.registry import implements
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor, as_shape

# The axes that each mode has after the height and the width.
_CHANNELS: dict[Value, tuple[int, ...]] = {
    **dict.fromkeys(("1", "L", "P", "I", "F"), ()),
    **dict.fromkeys(("RGB", "HSV", "YCbCr", "LAB"), (3,)),
    **dict.fromkeys(("RGBA", "CMYK"), (4,)),
    "LA": (2,),
}


@dataclass(frozen=True, eq=False)
class Picture(Mutable, ArrayLike):
    """Its state is the height, the width and the mode."""

    @property
    def sizes(self) -> tuple[Size, Size]:
        height, width, _ = self.state(3)
        return as_size(height), as_size(width)

    @property
    def mode(self) -> str | None:
        return mode if isinstance(mode := self.state(3)[2], str) else None

    def as_array(self) -> Tensor:
        channels = _CHANNELS.get(self.mode, (Batch(),))
        # Keras loads grey pictures of 16 or 32 bits as they are.
        dtype = dtypes.UINT8 if self.mode in ("RGB", "RGBA") else dtypes.ANY
        return arrays.array(dtype, as_shape([*self.sizes, *channels]))

    def attribute(self, ev: Evaluator, name: str) -> Value:
        height, width = map(plain_int, self.sizes)
        return {"height": height, "width": width, "size": (width, height)}.get(name, UNBOUND)


def picture(ev: Evaluator, call: Invocation, height: Size, width: Size, mode: Value) -> Picture:
    return Picture(ev.store.new((*arrays.made(ev, call, dtypes.ANY, [height, width]).shape, mode)))


def read_size(ev: Evaluator, call: Invocation, size: Value) -> tuple[Size, Size]:
    """Return the height and the width, which Pillow and OpenCV take in the other order."""
    held = None if size is None else containers.items(ev, size, call.node)
    if isinstance(held, tuple) and len(held) == 2 and 0 not in held:
        return as_size(held[1]), as_size(held[0])
    return Size.fresh(), Size.fresh()


@implements("PIL.Image.open")
def _open(ev: Evaluator, call: Invocation, /, *args: Value, **options: Value) -> Value:
    return picture(ev, call, Size.fresh(), Size.fresh(), None)


@implements("PIL.Image.new")
def _new(ev: Evaluator, call: Invocation, mode: Value, size: Value, color: Value = 0) -> Value:
    return picture(ev, call, *read_size(ev, call, size), mode)


@implements("PIL.Image.fromarray")
def _from_array(ev: Evaluator, call: Invocation, obj: Value, mode: Value = None) -> Value:
    if not isinstance(obj, Tensor) or obj.rank not in (2, 3):
        return _open(ev, call)
    height, width, *channels = map(as_size, obj.shape)
    modes = {(): "L", (3,): "RGB", (4,): "RGBA"}
    natural = modes.get(tuple(size.value or 0 for size in channels))
    return picture(ev, call, height, width, natural if mode is None else mode)


@implements("Picture.resize", "PIL.ImageOps.fit", "PIL.ImageOps.pad")
def _resize(
    ev: Evaluator, call: Invocation, image: Value, size: Value, *args: Value, **options: Value
) -> Value:
    mode = image.mode if isinstance(image, Picture) else None
    return picture(ev, call, *read_size(ev, call, size), mode)


@implements("Picture.convert")
def _convert(ev: Evaluator, call: Invocation, image: Value, mode: Value, **options: Value) -> Value:
    sizes = image.sizes if isinstance(image, Picture) else (Size.fresh(), Size.fresh())
    return picture(ev, call, *sizes, mode)


@implements("PIL.ImageOps.grayscale")
def _grey(ev: Evaluator, call: Invocation, image: Value) -> Value:
    return _convert(ev, call, image, "L")


@implements(
    *("Picture.copy", "Picture.filter"),
    *(f"PIL.ImageOps.{name}" for name in ("invert", "mirror", "flip")),
)
def _alike(ev: Evaluator, call: Invocation, image: Value, /, *args: Value) -> Value:
    return _convert(ev, call, image, image.mode if isinstance(image, Picture) else None)


@implements("Picture.crop", "Picture.rotate", "Picture.transpose", "Picture.reduce")
def _cut(ev: Evaluator, call: Invocation, image: Picture, /, *args: Value, **named: Value) -> Value:
    return _resize(ev, call, image, None)


@implements("Picture.thumbnail", "Picture.draft", "Picture.putalpha", "Picture.seek", unspread=True)
def _change(ev: Evaluator, call: Invocation, image: Picture, /, *args: Value, **_: Value) -> Value:
    image.forget(ev)
    return NotImplemented
