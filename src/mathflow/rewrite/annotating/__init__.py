"""`mathflow annotate`: writing down the tensor types that a check has seen.

functions   which functions may be annotated, and which parts of their headers are free
proposals   from a function's runs, laid out in `columns`, to its `signatures`
vocabulary  the names that a file has, or can be given, for types and sizes
writing     the edits
annotator   tries the proposals, and keeps those with which everything checks as before
"""
