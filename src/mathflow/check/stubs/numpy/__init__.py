"""NumPy, with which data, constants and initial weights are made."""
