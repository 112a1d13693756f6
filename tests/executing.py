"""Executes a script on real TensorFlow, as the oracle for what the checker says of it."""

import ast
import contextlib
import io
import re
import sys
import traceback
import warnings

from tests.checking import expectation

_TENSOR_TYPE = re.compile(r"(\w+)\[([^\[\]]*)\]")


def statements(path):
    """Run each top-level statement. Yield it, the globals, and what it raised, if anything."""
    import keras

    keras.backend.clear_session(free_memory=False)
    floatx, image_format = keras.config.floatx(), keras.config.image_data_format()
    namespace, modules = {"__name__": "__main__", "__file__": str(path)}, set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        for statement in ast.parse(path.read_text()).body:
            code = compile(ast.Module([statement], []), str(path), "exec")
            yield statement, namespace, _raised_by(code, namespace)
    finally:
        sys.path.remove(str(path.parent))
        for name in sys.modules.keys() - modules:
            if str(path.parent) in str(getattr(sys.modules[name], "__file__", "")):
                del sys.modules[name]
        keras.config.set_floatx(floatx)
        keras.config.set_image_data_format(image_format)
        keras.config.set_dtype_policy(floatx)


def _raised_by(code, namespace):
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            exec(code, namespace)
    except Exception as error:
        return error
    return None


def hold_to_comments(path):
    """An error may be marked inside a function; the statement that calls it says `# raises`."""
    lines = path.read_text().split("\n")
    for statement, namespace, error in statements(path):
        own = lines[statement.lineno - 1 : statement.end_lineno]
        defines = isinstance(statement, ast.FunctionDef | ast.ClassDef)
        marked = not defines and any("  # error[" in line or "  # raises" in line for line in own)
        said = "".join(traceback.format_exception(error)) if error else "it does not raise"
        assert marked == bool(error), f"{own[0]}\n{said}"
        if isinstance(statement, ast.Assign) and (type_ := expectation(own[-1]).type):
            _hold_to_type(eval(ast.unparse(statement.targets[0]), namespace), type_)


def _hold_to_type(value, type_):
    import tensorflow as tf

    expected = [found for found in _TENSOR_TYPE.findall(type_) if found[0][0].isupper()]
    tensors = [leaf for leaf in tf.nest.flatten(value) if hasattr(leaf, "shape")]
    if type_.startswith(("list", "dict")) and len(expected) == 1:
        expected *= len(tensors)
    for tensor, (dtype, axes) in zip(tensors, expected, strict=False):
        sizes = [] if axes == "()" else axes.split(", ")
        assert len(tensor.shape) == len(sizes) or "..." in sizes, (tensor.shape, type_)
        for real, size in zip(tensor.shape, sizes if "..." not in sizes else (), strict=False):
            assert not size.isdigit() or real == int(size), (tensor.shape, type_)
        real = str(getattr(tensor.dtype, "name", tensor.dtype))
        assert dtype in ("Tensor", "String") or real.startswith(dtype.lower()), (real, type_)
