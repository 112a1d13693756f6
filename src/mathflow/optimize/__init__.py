"""Rewrites of the graph. docs/optimizer.md says what is rewritten, and what never is."""

from mathflow.optimize.runs import optimize

__all__ = ["optimize"]
