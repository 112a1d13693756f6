"""What each construct of Python does to the evaluator's values.

These modules call one another as the grammar's rules do, so they import each other as modules.
"""
