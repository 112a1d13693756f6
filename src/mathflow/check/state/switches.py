"""Settings of a library that hold for a whole program, such as Keras's default dtype."""

from typing import NamedTuple


class Switch(NamedTuple):
    key: str
    default: str | None
    # The names of the functions that set it.
    setters: tuple[str, ...]

    def is_default(self, value: object) -> bool:
        return value == self.default or (self.default is None and value == FLOATX.default)


FLOATX = Switch("the default float", "float32", ("set_floatx",))
DATA_FORMAT = Switch(
    "the image data format", "channels_last", ("set_image_data_format", "set_image_dim_ordering")
)
# It is None until it is set, or the first layer derives it from the default float.
POLICY = Switch("the dtype policy", None, ("set_global_policy", "set_dtype_policy"))
KERAS_SWITCHES = (FLOATX, DATA_FORMAT, POLICY)
# The tensors of Keras's other backends have it too.
NUMPY_BEHAVIOR = Switch(
    "NumPy's behaviour",
    "off",
    ("experimental_enable_numpy_behavior", "enable_numpy_behavior", "KERAS_BACKEND"),
)
SWITCHES = (*KERAS_SWITCHES, NUMPY_BEHAVIOR)
