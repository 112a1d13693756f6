"""Every bound on the checker's work. docs/limits.md says what happens past each."""

FILE_BYTES = 20_000_000
# Most of a notebook is its outputs, which are not checked.
NOTEBOOK_BYTES = 200_000_000
LITERAL_NUMBERS = 1_000_000
EXPRESSION_DEPTH = 2_500
CALL_DEPTH = 40
MODEL_DEPTH = 400
UNROLLED_ITERATIONS = 256
EVALUATION_STEPS = 400_000
SIZE_TERMS = 200
SIZE_NESTING = 40
# The boxes, labels and bends of an SVG picture.
PICTURE_POINTS = 10_000


class LimitError(Exception):
    """The checker would have to go past one of the bounds above."""
