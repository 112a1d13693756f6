"""The data that Keras downloads."""

from __future__ import annotations

from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import arrays
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.keras import switches
from mathflow.check.stubs.registry import implements
from mathflow.ops.values import Scalar
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size

_Sample = tuple[DType, tuple[Size | int, ...]]


@implements("tf.keras.utils.get_file")
def _download(ev: Evaluator, call: Invocation, /, *args: Value, **options: Value) -> Value:
    return Scalar("string")


def _loaded(
    ev: Evaluator,
    call: Invocation,
    counts: tuple[Size | int, Size | int],
    sample: _Sample,
    label: _Sample,
    classes: int | None = None,
) -> Value:
    """Return the inputs and labels for training, and those for testing."""
    return tuple(
        (
            arrays.made(ev, call, sample[0], [rows, *sample[1]]),
            arrays.made(ev, call, label[0], [rows, *label[1]], classes),
        )
        for rows in map(Size.of, counts)
    )


def _split(total: int | None, test_split: Value) -> tuple[Size | int, Size | int]:
    if total is None or not isinstance(test_split, int | float) or not 0 <= test_split <= 1:
        return Size.fresh(), Size.fresh()
    return (rows := int(total * (1 - test_split))), total - rows


def _loaders(*names: str) -> list[str]:
    return [f"tf.keras.datasets.{name}.load_data" for name in names]


@implements(*_loaders("mnist", "fashion_mnist"))
def _mnist(ev: Evaluator, call: Invocation, path: Value = None) -> Value:
    return _loaded(ev, call, (60000, 10000), (dtypes.UINT8, (28, 28)), (dtypes.UINT8, ()), 10)


def _cifar(dtype: DType, classes: int | None, ev: Evaluator, call: Invocation) -> Value:
    layouts: dict[Value, tuple[Size | int, ...]] = {
        "channels_last": (32, 32, 3),
        "channels_first": (3, 32, 32),
    }
    image = layouts.get(switches.data_format(ev), (Size.fresh(), 32, Size.fresh()))
    return _loaded(ev, call, (50000, 10000), (dtypes.UINT8, image), (dtype, (1,)), classes)


implements(*_loaders("cifar10"))(partial(_cifar, dtypes.UINT8, 10))


@implements(*_loaders("cifar100"))
def _cifar100(ev: Evaluator, call: Invocation, label_mode: Value = "fine") -> Value:
    classes = 100 if label_mode == "fine" else 20 if label_mode == "coarse" else None
    return _cifar(dtypes.INT64, classes, ev, call)


@implements(*_loaders("imdb"))
def _imdb(
    ev: Evaluator, call: Invocation, path: Value = None, num_words: Value = None, **options: Value
) -> Value:
    # `maxlen` leaves out the longer texts.
    is_whole = options.get("maxlen") is None
    counts = _split(50000 if is_whole else None, 0.5)
    return _loaded(
        ev, call, counts, (arrays.LISTS, ()), (dtypes.INT64, ()), 2 if is_whole else None
    )


@implements(*_loaders("reuters"))
def _reuters(
    ev: Evaluator, call: Invocation, path: Value = None, num_words: Value = None, **options: Value
) -> Value:
    is_whole, share = options.get("maxlen") is None, options.get("test_split", 0.2)
    # Some topics are so rare that another split may have none of them on one side.
    classes = 46 if is_whole and share == 0.2 and options.get("seed", 113) == 113 else None
    counts = _split(11228 if is_whole else None, share)
    return _loaded(ev, call, counts, (arrays.LISTS, ()), (dtypes.INT64, ()), classes)


@implements(*_loaders("boston_housing"))
def _boston(
    ev: Evaluator, call: Invocation, path: Value = None, test_split: Value = 0.2, seed: Value = None
) -> Value:
    return _loaded(ev, call, _split(506, test_split), (dtypes.FLOAT64, (13,)), (dtypes.FLOAT64, ()))


@implements(*_loaders("california_housing"))
def _california(
    ev: Evaluator,
    call: Invocation,
    version: Value = "large",
    path: Value = None,
    test_split: Value = 0.2,
    seed: Value = None,
) -> Value:
    total = 20640 if version == "large" else 600 if version == "small" else None
    return _loaded(ev, call, _split(total, test_split), (dtypes.ANY, (8,)), (dtypes.ANY, ()))
