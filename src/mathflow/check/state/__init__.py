"""What the evaluator works on: values, scopes, frames, and its records of what it saw."""
