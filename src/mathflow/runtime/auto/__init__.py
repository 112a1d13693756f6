"""`jit="auto"`: compiling what XLA leaves unchanged, and keeping that if it is faster."""
