"""It reaches TensorFlow only through another module."""

# mypy: allow-untyped-calls

import plain

plain.project(plain.ROWS[:, :3])  # error: tensor-shape
