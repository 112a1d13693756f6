"""`sklearn.datasets`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import arrays, containers, subscripts
from mathflow.check.state.values import Dict, Invocation, Value, known_int
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.registry import implements
from mathflow.ops.values import Repeated, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size

# The samples, the features, and the classes unless the target is a measurement.
_BUNDLED = {
    "load_iris": (150, 4, 3),
    "load_wine": (178, 13, 3),
    "load_breast_cancer": (569, 30, 2),
    "load_digits": (1797, 64, 10),
    "load_diabetes": (442, 10, None),
    "load_boston": (506, 13, None),
    "fetch_california_housing": (20640, 8, None),
}
_ROWS_FOR_EACH_CLASS = 10


@dataclass(frozen=True, eq=False)
class Bunch(LibraryObject):
    """A dict whose entries are attributes too."""

    entries: Dict

    def attribute(self, ev: Evaluator, name: str) -> Value:
        held = containers.contents(self.entries)
        return held.get(name, Unknown()) if isinstance(held, dict) else Unknown()

    def assign(self, ev: Evaluator, name: str, value: Value) -> None:
        subscripts.set_entry(ev, self.entries, name, value)

    def escape(self) -> tuple[Value, ...]:
        return (self.entries,)


@implements("Bunch.__getitem__")
def _entry(ev: Evaluator, call: Invocation, bunch: Bunch, key: Value) -> Value:
    return subscripts.entry(ev, bunch.entries, key, call.node)


def _load(name: str, ev: Evaluator, call: Invocation, *, return_X_y: Value = False) -> Value:
    rows, features, classes = _BUNDLED[name]
    data = arrays.made(ev, call, dtypes.FLOAT64, [rows, features])
    target = arrays.made(ev, call, dtypes.INT64 if classes else dtypes.FLOAT64, [rows], classes)
    if return_X_y is not False:
        return (data, target) if return_X_y is True else NotImplemented
    names = containers.new_list(ev, Repeated(Scalar("string"), Size.of(features)))
    entries: dict[str, Value] = {"data": data, "target": target, "feature_names": names}
    if classes:
        entries["target_names"] = arrays.made(ev, call, dtypes.ANY, [classes])
    if name == "load_digits":
        entries["images"] = arrays.made(ev, call, dtypes.FLOAT64, [rows, 8, 8])
    return Bunch(containers.new_dict(ev, entries))


for _name in _BUNDLED:
    implements(f"sklearn.datasets.{_name}")(partial(_load, _name))


def _labelled(
    ev: Evaluator, call: Invocation, samples: Value, features: Value, classes: Value
) -> Value:
    rows, count = as_size(samples), known_int(classes)
    is_even = call.kwargs.get("shuffle", True) is True and call.kwargs.get("weights") is None
    has_all = is_even and count and (rows.value or 0) >= _ROWS_FOR_EACH_CLASS * count
    return (
        arrays.made(ev, call, dtypes.FLOAT64, [rows, as_size(features)]),
        arrays.made(ev, call, dtypes.INT64, [rows], count if has_all else None),
    )


@implements("sklearn.datasets.make_classification")
def _classification(
    ev: Evaluator, call: Invocation, n_samples: Value = 100, n_features: Value = 20, **named: Value
) -> Value:
    if named.get("return_X_y", True) is not True:
        return NotImplemented
    return _labelled(ev, call, n_samples, n_features, named.get("n_classes", 2))


@implements("sklearn.datasets.make_moons", "sklearn.datasets.make_circles")
def _curves(ev: Evaluator, call: Invocation, n_samples: Value = 100, **named: Value) -> Value:
    return _labelled(ev, call, n_samples, 2, 2)


@implements("sklearn.datasets.make_blobs")
def _blobs(
    ev: Evaluator, call: Invocation, n_samples: Value = 100, n_features: Value = 2, **named: Value
) -> Value:
    if "return_centers" in named:
        return NotImplemented
    centers = named.get("centers")
    # Centres that are given as points have their own number of features.
    features = n_features if centers is None or isinstance(centers, int | Size) else Unknown()
    return _labelled(ev, call, n_samples, features, 3 if centers is None else centers)


@implements("sklearn.datasets.make_regression")
def _regression(
    ev: Evaluator, call: Invocation, n_samples: Value = 100, n_features: Value = 100, **named: Value
) -> Value:
    rows, targets = as_size(n_samples), known_int(named.get("n_targets", 1))
    if "coef" in named or targets is None or rows == 1:
        return NotImplemented
    shapes = ([rows, as_size(n_features)], [rows, *[Size.of(targets)] * (targets != 1)])
    return tuple(arrays.made(ev, call, dtypes.FLOAT64, shape) for shape in shapes)


@implements("sklearn.datasets.make_multilabel_classification")
def _multilabel(
    ev: Evaluator, call: Invocation, n_samples: Value = 100, n_features: Value = 20, **named: Value
) -> Value:
    if named.keys() & {"sparse", "return_indicator", "return_distributions"}:
        return NotImplemented
    rows = as_size(n_samples)
    return (
        arrays.made(ev, call, dtypes.FLOAT64, [rows, as_size(n_features)]),
        arrays.made(ev, call, dtypes.INT64, [rows, as_size(named.get("n_classes", 5))]),
    )
