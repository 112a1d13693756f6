"""Python's operators on Keras's variables and symbolic tensors, which are `keras.ops`."""

from mathflow.shapes.tensor import Tensor

FUNCTIONS = {
    operator: f"tf.keras.ops.{function}"
    for operator, function in {
        "add": "add",
        "sub": "subtract",
        "mul": "multiply",
        "truediv": "divide",
        "floordiv": "floor_divide",
        "mod": "mod",
        "pow": "power",
        "matmul": "matmul",
        "lt": "less",
        "le": "less_equal",
        "gt": "greater",
        "ge": "greater_equal",
        "eq": "equal",
        "ne": "not_equal",
        "and_": "logical_and",
        "or_": "logical_or",
        "xor": "logical_xor",
    }.items()
}


def on_variable(operator: str, *operands: object) -> str | None:
    """Return the function that an operator on a Keras variable is, where TensorFlow's differs.

    The two agree on floats of one dtype, but for a product with a vector. A tensor on the left
    applies its own operator, and gives way to the variable's only if their dtypes differ.
    """
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if len(operands) != 2 or not any(x.of_keras for x in tensors):
        return None
    leader = next(x for x in tensors if x.form not in ("numpy", "literal"))
    differs = len({x.dtype for x in tensors if x.form != "literal"}) > 1
    if leader.of_keras:
        differs |= leader.dtype.kind != "float" or operator in ("and_", "or_", "xor")
        differs |= operator == "matmul" and any(x.rank == 1 for x in tensors)
    return FUNCTIONS.get(operator) if differs else None
