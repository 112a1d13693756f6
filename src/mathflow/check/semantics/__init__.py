"""What each construct of Python does to the evaluator's values."""
