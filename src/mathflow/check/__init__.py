"""From source to an `Analysis`: name lookup, the evaluator, and its stubs for libraries."""
