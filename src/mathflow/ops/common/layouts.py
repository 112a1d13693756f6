"""Where a windowed op finds its batch, space and channel axes, and its settings for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mathflow.ops.call import Call
from mathflow.ops.common.windows import Padding
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Shape, Tensor, as_shape, rank_of


@dataclass(frozen=True, slots=True)
class Layout:
    """`[batch, *space, channels]`, or `[batch, channels, *space]`, with `rank` axes of space."""

    rank: int
    channels_first: bool = False

    @staticmethod
    def read(c: Call, rank: int) -> "Layout":
        """Read `data_format`."""
        if not 1 <= rank <= 3:
            c.fail(f"it works on 1, 2 or 3 axes of space, not {rank}")
        space = "DHW"[-rank:]
        # The 1-D ops are 2-D ops underneath, and pass its names on.
        inherited = ("NHWC", "NCHW") if rank == 1 else ()
        name = c.choice("data_format", f"N{space}C", f"NC{space}", *inherited, None)
        return Layout(rank, name is not None and name.startswith("NC"))

    def __str__(self) -> str:
        space = ["depth", "height", "width"][-self.rank :]
        axes = ["channels", *space] if self.channels_first else [*space, "channels"]
        return f"[batch, {', '.join(axes)}]"

    def split(
        self, c: Call, x: Tensor | Shape, what: str = "the input", *, nested: bool = False
    ) -> tuple[Shape, tuple[Size, ...], Size]:
        """Return the batch, the space and the channels. A `nested` batch may have several axes."""
        shape = x.shape if isinstance(x, Tensor) else x
        rank, fix = self.rank + 2, f"lay it out as {self}; `tf.expand_dims` adds a missing axis"
        if nested or (len(shape) == rank and isinstance(shape[0], Batch)):
            c.last(shape, rank, what, fix)
        else:
            shape = c.exactly(shape, rank, what, fix)
        batch, sizes = c.last(shape, rank - 1)
        if self.channels_first:
            return batch, sizes[1:], sizes[0]
        return batch, sizes[:-1], sizes[-1]

    def join(self, batch: Shape, space: Iterable[Size], channels: Size) -> Shape:
        if self.channels_first:
            return as_shape([*batch, channels, *space])
        return as_shape([*batch, *space, channels])

    def setting(self, c: Call, name: str, *, short: bool = True) -> tuple[tuple[Size, ...], Size]:
        """Read `strides` or the like: a number for each axis of space, and one for the channels.

        In `short` form it may be None, one number, or a number for each axis of space alone.
        """
        one = Size.of(1)
        if c[name] is None:
            return (one,) * self.rank, one
        values = c.vector(name, scalar=short, signed=False)
        if rank_of(values) is None:
            return tuple(Size.fresh() for _ in range(self.rank)), one
        if short and len(values) in (1, self.rank):
            return c.ranked(values) * (self.rank // len(values)), one
        if len(values) != self.rank + 2:
            lengths = sorted({1, self.rank, self.rank + 2}) if short else [self.rank + 2]
            wanted = " or ".join(map(str, lengths)).replace(" or ", ", ", len(lengths) - 2)
            fix = f"give one for each axis of {self}"
            c.fail(f"`{name}` must have {wanted} entries, not {len(values)}", fix=fix)
        batch, space, channels = self.split(c, values)
        self.unit(c, c.ranked(batch)[0], name, "batch")
        return space, channels

    def spatial(self, c: Call, name: str, *, short: bool = True) -> tuple[Size, ...]:
        """Read a setting that must leave the channels alone."""
        space, channels = self.setting(c, name, short=short)
        self.unit(c, channels, name, "channel")
        return space

    def unit(self, c: Call, entry: Size, name: str, axis: str) -> None:
        c.sized(entry, 1, f"`{name}` on the {axis} axis", f"its entries follow {self}")

    def paddings(self, c: Call, *, explicit: bool = False) -> Sequence[Padding] | None:
        """Read `padding` for each axis of space, or None if it is not known."""
        padding = c["padding"]
        if isinstance(padding, Unknown | Scalar):
            return None
        if not (explicit and isinstance(padding, list | tuple)):
            return [c.choice("padding", "SAME", "VALID")] * self.rank
        rows = [c.shape(row) for row in c.items("padding")]
        if any(rank_of(row) is None for row in rows):
            return None
        if len(rows) != self.rank + 2 or any(len(row) != 2 for row in rows):
            c.fail(f"`padding` must have a pair (before, after) for each axis of {self}")
        sides = [self.split(c, side) for side in zip(*rows, strict=True)]
        for batch, _, channels in sides:
            if not all(c.solver.equate(size, 0) for size in (*c.ranked(batch), channels)):
                c.fail(
                    "the batch and the channels cannot be padded", fix=f"the pairs follow {self}"
                )
        return list(zip(sides[0][1], sides[1][1], strict=True))
