"""How labels must line up with predictions, and what to suggest when they do not."""

from mathflow.ops.call import Call
from mathflow.ops.common.indices import ids_below
from mathflow.ops.suspicious import unit_axis
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor, spell_shape


def holds_class_ids(labels: Shape, rows: Shape) -> bool:
    """Tell whether there is one label for each row of predictions."""
    return labels in (rows, (*rows, 1))


def class_id_fix(classes: Size, sparse_loss: str) -> str:
    return f"for class ids, use `{sparse_loss}` or `tf.one_hot(labels, {classes})`"


def match_elements(c: Call, labels: Tensor, predictions: Tensor) -> Shape:
    """Demand a label for each prediction."""
    fix = None
    if predictions.shape == (*labels.shape, 1):
        fix = "give the labels a last axis with `[..., None]`"
    elif labels.shape == (*predictions.shape, 1):
        fix = "drop the labels' last axis with `[..., 0]`"
    return c.same_shape(labels.shape, predictions.shape, fix=fix)


def match_class_ids(c: Call, labels: Tensor, logits: Tensor, dense_loss: str) -> Shape:
    """Demand a class id for each row of logits, and return the shape of the rows."""
    rows, (classes,) = c.last(logits, 1, "the logits")
    fix = f"give one class id for each row, in shape {spell_shape(rows)}"
    if labels.shape == (*rows, 1):
        fix = "drop the labels' last axis with `[..., 0]`"
    elif labels.shape == logits.shape:
        fix = f"for one-hot labels, use `{dense_loss}`"
    shape = c.same_shape(rows, labels.shape, "the expected and the given label shapes", fix)
    unit_axis(c, classes, "softmax cross-entropy")
    ids_below(c, labels, classes, "classes")
    return shape
