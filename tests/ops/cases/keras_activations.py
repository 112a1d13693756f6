from mathflow import ops
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape

MODULE = "tf.keras.activations."
ALONG_AXIS = [MODULE + name for name in ("softmax", "log_softmax", "sparsemax", "glu")]
POINTWISE = {name for name in ops.all_rules() if name.startswith(MODULE)} - {*ALONG_AXIS}


def operand(draw, least_rank=0):
    dtype = any_dtype(draw, "float32", "float16", "float64")
    return T("int32" if dtype == "string" else dtype, *shape(draw, least_rank, least=2))


@case(*sorted(POINTWISE - {MODULE + "threshold"}))
def pointwise(draw):
    return call(operand(draw))


@case(MODULE + "threshold")
def thresholded(draw):
    return call(operand(draw), 1, 0)


@case(MODULE + "relu")
def leaky_or_capped(draw):
    return call(operand(draw), **pick(draw, {"negative_slope": 0.1}, {"max_value": 6.0}))


@case(*ALONG_AXIS)
def along_axis(draw):
    return call(operand(draw, 1), axis=nearly(draw, pick(draw, -1, 0), 1, 3, -4))
