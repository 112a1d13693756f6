"""From source to diagnostics and graphs: name lookup, the evaluator, and lowering."""
