"""Arrays, what a model is to learn from them, and the ways to hand them over."""

import math
from typing import NamedTuple

_LOSSES = {
    "regression": [
        *("'mse'", "'mean_absolute_error'", "keras.losses.Huber()", "keras.losses.huber"),
        *("keras.losses.MeanSquaredError()", "distance", "Distance()"),
    ],
    "binary": [
        *("'binary_crossentropy'", "keras.losses.BinaryCrossentropy(from_logits=True)", "'hinge'"),
        *("keras.losses.binary_crossentropy", "keras.losses.BinaryFocalCrossentropy()"),
    ],
    "one-hot": [
        *("'categorical_crossentropy'", "keras.losses.CategoricalCrossentropy()", "distance"),
        *("keras.losses.categorical_crossentropy", "'kl_divergence'", "'categorical_hinge'"),
    ],
    "ids": [
        "'sparse_categorical_crossentropy'",
        "keras.losses.SparseCategoricalCrossentropy(from_logits=True)",
        "keras.losses.sparse_categorical_crossentropy",
    ],
}
_METRICS = {
    "regression": ["'mae'", "keras.metrics.RootMeanSquaredError()", "'mse'", "distance"],
    "binary": ["'accuracy'", "keras.metrics.BinaryAccuracy()", "keras.metrics.AUC()"],
    "one-hot": [
        *("'accuracy'", "keras.metrics.CategoricalAccuracy()", "keras.metrics.Precision()"),
        "keras.metrics.TopKCategoricalAccuracy(k=2)",
    ],
    "ids": [
        *("'acc'", "'sparse_categorical_accuracy'", "keras.metrics.SparseCategoricalAccuracy()"),
        "keras.metrics.SparseTopKCategoricalAccuracy(k=2)",
    ],
}
_OWN = {
    "distance": """\
def distance(y_true, y_pred):
    return tf.reduce_mean(tf.abs(tf.cast(y_true, "float32") - y_pred), axis=-1)
""",
    "Distance()": """\
class Distance(keras.losses.Loss):
    def call(self, y_true, y_pred):
        return keras.ops.mean(keras.ops.square(y_true - y_pred), axis=-1)
""",
}
_BATCHES = """\
def batches(x, y, size):
    {loop}:
        yield tf.nest.map_structure(lambda part: part[:size], (x, y))
"""
_INDEXED = """\
class Batches(keras.utils.PyDataset):
    def __init__(self, x, y, size):
        super().__init__()
        self.x, self.y, self.size = x, y, size

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return tf.nest.map_structure(lambda part: part[: self.size], (self.x, self.y))
"""


class Target(NamedTuple):
    head: str
    # The shape of one sample's labels, and whether they are class ids.
    labels: tuple[int, ...]
    are_ids: bool
    loss: str
    metric: str


def _objective(d, kind, table, task):
    others = [one for other, listed in table.items() if other != task for one in listed]
    name = d.slip(kind, d.choice(table[task]), *others)
    if name in _OWN:
        d.define(_OWN[name])
    return name


def target(d, steps, name):
    task = d.pick("task", " ".join(_LOSSES))
    units = 1 if task == "binary" else d.randint(1 if task == "regression" else 3, 4)
    is_bare = d.random() < 0.6 and (task == "ids" or units == 1)
    labels = (*steps, *(() if is_bare else (1,) if task == "ids" else (units,)))
    activation = "softmax" if task in ("one-hot", "ids") else "sigmoid"
    head = f"layers.Dense({d.size('last layer', units)}, '{activation}', name='{name}')"
    loss, metric = _objective(d, "loss", _LOSSES, task), _objective(d, "metric", _METRICS, task)
    return Target(head, labels, task == "ids", loss, metric)


def array(d, shape, are_ids=False):
    """Return an expression for an array. Ids are all 0, since no shape tells their range."""
    count, sizes = math.prod(shape), ", ".join(map(str, shape))
    ways = "zeros reshaped stacked tensor sliced"
    dtype = "'int32'" if are_ids else d.choice(["'float32'", "'float64'"])
    match d.pick("array", ways if are_ids else f"{ways} random generated transposed"):
        case "zeros":
            return f"np.zeros({shape}, dtype={dtype})"
        case "reshaped":
            return f"np.zeros({count}, {dtype}).reshape({(-1, *shape[1:])})"
        case "stacked":
            return f"np.array([np.zeros({shape[1:]}, {dtype}) for _ in range({shape[0]})])"
        case "tensor":
            return f"tf.zeros({list(shape)}, {dtype})"
        case "sliced":
            return f"np.zeros({(shape[0] + 2, *shape[1:])}, {dtype})[2:]"
        case "random":
            return f"np.random.rand({sizes}).astype({dtype})"
        case "generated":
            return f"np.random.default_rng(0).random({shape})"
    return f"np.ones({shape[::-1]}).T"


def dataset(d, parts, size):
    text = f"tf.data.Dataset.from_tensor_slices(({parts}))"
    text += d.choice(["", ".shuffle(8)", ".map(lambda *parts: parts)", ".cache()"])
    batch = f".batch({size}, drop_remainder={d.random() < 0.3})"
    return text + d.slip("batching", batch, "", batch * 2) + d.choice(["", ".prefetch(1)"])


def feed(d, x, y, size):
    """Return the arguments of `fit` or `evaluate` that hold the data."""
    match d.pick("feed", "arrays arrays arrays dataset dataset generator endless indexed"):
        case "arrays":
            return f"{x}, {y}, batch_size={size}"
        case "dataset":
            return dataset(d, f"{x}, {y}", size)
        case "generator":
            d.define(_BATCHES.format(loop="for _ in range(2)").replace("batches", "two_batches"))
            return f"two_batches({x}, {y}, {size})"
        case "endless":
            d.define(_BATCHES.format(loop="while True"))
            return f"batches({x}, {y}, {size}), {{steps}}=1"
    d.define(_INDEXED)
    return f"Batches({x}, {y}, {size})"
