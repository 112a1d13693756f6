"""Name lookup in live objects: what the evaluator sees of them, and guards on what it saw."""
