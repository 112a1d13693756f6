"""Linear algebra as written, rewritten to cost least. In the order in which they act:

op_formulas     what each op computes, as a `formula` in index notation
grouping        which values are planned together; `planner` takes each group through the rest
inference       which matrices are symmetric, definite or triangular, by the rules in `structure`
normalising     formulas are merged into the `normal_form`, which has no order of evaluation
*_rewrites      the identities: each gives `derivations` of a form by `steps` or `solver_steps`
search          the cheapest derivations under the `cost_model`, at many `group_sizes` at once
plan_building   the ops that carry those out, made by `op_builder`
plan_choice     which plans to keep, and the code that picks one when the sizes are known
"""

from mathflow.compile.optimize.algebra.grouping import Planner

__all__ = ["Planner"]
