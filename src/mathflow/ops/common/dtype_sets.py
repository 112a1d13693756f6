"""The sets of dtypes that many kernels take. Each entry is a dtype or a whole kind."""

REAL = ("float", "int")
REAL_OR_BOOL = (*REAL, "bool")
INEXACT = ("float", "complex")
NUMBERS = (*REAL, "complex")
NUMBERS_OR_BOOL = (*NUMBERS, "bool")
SIGNED = (*INEXACT, "int8", "int16", "int32", "int64")
# Many kernels for the CPU lack the 16-bit floats, although the registry lists them.
WIDE_FLOATS = ("float32", "float64")
WIDE_INEXACT = (*WIDE_FLOATS, "complex")
NO_BFLOAT = ("float16", *WIDE_FLOATS)
WIDE_INTS = ("int32", "int64")
