"""NumPy, with which constants and initial weights are made."""
