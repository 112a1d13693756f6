"""What tracing a model takes: which of its sizes may be dynamic, and whether it needs AutoGraph.

A dynamic size is one that the trace does not know. Generated code reads it as a scalar tensor, and
all other code as None. Both answers come from whitelists: a size stays static, and AutoGraph stays
on, unless everything that the evaluator saw is known to do without.
"""
