"""One module for each command, with an `execute` that returns the exit status."""
